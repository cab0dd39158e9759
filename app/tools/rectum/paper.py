"""A patient's mean shape and its variation, from J scans and the population (Rørtveit et al.).

`scans` has one scan a row. Covariances are factors, as in `population`; none is ever formed in full.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from app.tools.rectum.method.population import (
    Population,
    factor_of,
    orthonormal,
    principal_modes,
    total_variance,
)
from app.tools.rectum.method.surface import Floats
from app.tools.rectum.schemas import Method, Settings

_MOST_SAMPLED_MODES = 100
_MOST_STEPS = 1000


@dataclass(frozen=True)
class Estimate:
    mean: Floats
    daily: Floats  # the factor of the covariance from day to day
    doubt: Floats  # the factor of the covariance of the error in `mean`

    def sample(self, count: int, days: float = 1, seed: int = 0) -> Floats:
        """Shapes that the patient's average over `days` days could be, in mirrored pairs."""
        pairs = count // 2
        factor = principal_modes(
            np.concatenate([self.doubt, self.daily / np.sqrt(days)]), _MOST_SAMPLED_MODES
        )
        # Orthogonal weights give the samples the right variance in every direction, with no luck in it.
        left, _, right = np.linalg.svd(np.random.default_rng(seed).normal(size=(pairs, len(factor))), False)
        steps = np.sqrt(max(pairs, len(factor))) * left @ right @ factor
        return self.mean + np.concatenate([steps, -steps])


def estimate(method: Method, scans: Floats, population: Population, settings: Settings) -> Estimate:
    if method == "shrinkage":
        found = shrinkage(scans[0], population, settings.shrinkage)
    elif method == "niw":
        found = normal_inverse_wishart(scans, population, settings.kappa, settings.nu)
    else:
        deltas = settings.delta_between_mm2, settings.delta_within_mm2
        found = Variational.of(scans, population).solve(settings.nu, *deltas).estimate()
    return replace(found, doubt=found.doubt * settings.widening.get(method, 1))


def shrinkage(scan: Floats, population: Population, weight: float) -> Estimate:
    """(1 − λ)·s + λ·μ0, where λ is `weight`."""
    mean = (1 - weight) * scan + weight * population.mean
    return Estimate(
        mean, population.within, _doubt(lambda rows: weight * rows, 1, population.within, population)
    )


def normal_inverse_wishart(scans: Floats, population: Population, kappa: float, nu: float) -> Estimate:
    count, m = len(scans), scans.mean(axis=0)
    mean = (kappa * population.mean + count * m) / (kappa + count)
    # Ψ′ = ν·R0 + Σ(s − m)(s − m)ᵀ + κJ/(κ + J)·(m − μ0)(m − μ0)ᵀ
    offset = np.sqrt(kappa * count / (kappa + count)) * (m - population.mean)
    daily = np.vstack([np.sqrt(nu) * population.within, scans - m, offset]) / np.sqrt(nu + count)
    return Estimate(
        mean, daily, _doubt(lambda rows: kappa / (kappa + count) * rows, count, daily, population)
    )


def _doubt(pull: Callable[[Floats], Floats], count: int, daily: Floats, population: Population) -> Floats:
    """The error of an estimate m − P(m − μ0), where `pull` applies P. For shrinkage, P is λ.

    It is the scans' own noise, (I − P)·R/J·(I − P)ᵀ, and what is borrowed from others, P·Λ·Pᵀ. But the
    shapes were centred on the planning scan, so the population can't tell where that day's rectum was
    displaced to: that translation isn't pulled back, and stays in the error whole.
    """
    anchored = population.anchor.of if population.anchor else np.zeros_like
    displaced = anchored(daily)
    noise = (daily - pull(daily - displaced)) / np.sqrt(count)
    borrowed = pull(population.between - anchored(population.between))
    if count == 1:
        return np.concatenate([noise, borrowed])
    return np.concatenate([noise, borrowed, pull(principal_modes(displaced)) * np.sqrt(1 - 1 / count)])


@dataclass(frozen=True)
class Variational:
    """The variational model, in a basis that spans the modes and the scans, with μ0 as the origin.

    Across that basis every matrix is a multiple of I and the scans are zero, so μ* has no part there.
    """

    population: Population
    basis: Floats
    scans: Floats
    within: Floats  # R0
    between: Floats  # Λ, without its δ·I

    @classmethod
    def of(cls, scans: Floats, population: Population) -> "Variational":
        scans = scans - population.mean
        basis = orthonormal(population.within, population.between, scans)
        within, between = population.within @ basis.T, population.between @ basis.T
        return cls(population, basis, scans @ basis.T, within.T @ within, between.T @ between)

    def solve(
        self, nu: float, delta_between: float, delta_within: float, settled: float = 1e-9
    ) -> "Solution":
        """It stops when a step changes Ψ* by the share `settled`."""
        count, m, identity = len(self.scans), self.scans.mean(axis=0), np.eye(len(self.basis))
        prior = self.between + delta_between * identity  # Λ
        psi = psi_star = nu * self.within + delta_within * identity
        for _ in range(_MOST_STEPS):
            # With the gain G = Λ(Λ + Ψ*/(J(ν + J)))⁻¹, the paper's two updates need no other inverse:
            # Λ* = (Λ⁻¹ + J(ν + J)Ψ*⁻¹)⁻¹ = (I − G)Λ, and μ* = μ0 + G(m − μ0).
            gain = np.linalg.solve(prior + psi_star / (count * (nu + count)), prior).T
            lambda_star = prior - gain @ prior
            mu_star = gain @ m
            residuals, last = self.scans - mu_star, psi_star
            psi_star = psi + residuals.T @ residuals + count * lambda_star
            # μ* follows from Ψ*, and can pause while Ψ* is still on its way.
            if np.linalg.norm(psi_star - last) <= settled * np.linalg.norm(last):
                break
        return Solution(self, nu, gain, mu_star, lambda_star, psi_star)


@dataclass(frozen=True)
class Solution:
    problem: Variational
    nu: float
    gain: Floats
    mu_star: Floats
    lambda_star: Floats
    psi_star: Floats

    @property
    def mean(self) -> Floats:
        return self.problem.population.mean + self.mu_star @ self.problem.basis

    def estimate(self) -> Estimate:
        """Its covariance is Ψ*/(ν + J), less the δ·I terms, which would sample as noise on each point."""
        problem, count = self.problem, len(self.problem.scans)
        residuals, rest = problem.scans - self.mu_star, np.eye(len(self.gain)) - self.gain
        scatter = self.nu * problem.within + residuals.T @ residuals
        doubt = borrowed = rest @ problem.between @ rest.T
        for _ in range(12):  # each round cuts the error by ν + J
            daily = (scatter + count * doubt) / (self.nu + count)
            doubt = self.gain @ daily @ self.gain.T / count + borrowed
        factor = factor_of(daily) @ problem.basis
        return Estimate(self.mean, factor, _doubt(self._pull, count, factor, problem.population))

    def _pull(self, rows: Floats) -> Floats:
        return rows - rows @ self.problem.basis.T @ self.gain.T @ self.problem.basis


def delta_candidates(population: Population, nu: float) -> list[tuple[float, float]]:
    """Pairs of δ for Λ and for Ψ, as shares of their traces, for cross-validation to choose from."""
    within = total_variance(population.within)
    between = max(total_variance(population.between), within / 10)
    return [
        (a * share * between, share * nu * within) for share in (0.001, 0.01, 0.1, 1) for a in (0.4, 1, 2.5)
    ]
