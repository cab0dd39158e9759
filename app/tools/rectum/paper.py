"""The published method: a patient's mean rectum shape, from their scans and a population's.

[1] Rørtveit et al. 2021, "Reducing systematic errors due to deformation of organs at risk in radiotherapy".
[2] "An organ deformation model using Bayesian inference to combine population and patient-specific data".

The method rests on the abstract of [1] and on excerpts of [2], which give κ, ν and the shrinkage factor. The
equations are restated from the authors' public implementation. "Ours" marks what those leave open.

A shape s is a vector: the stacked coordinates of corresponding surface points. A patient's `scans` are the
rows s1 … sJ, the planning CT first, with mean m. A covariance is too large to form, so it is kept as a factor
F, one mode a row, and stands for FᵀF: stacking factors adds their covariances.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from app.dosimetry.dvh import Dvh
from app.dosimetry.radiobiology import RECTUM_LKB, geud

Floats = NDArray[Any]

KAPPA = 0.25  # κ in [2]: the weight of the population's mean, counted in scans
SHRINKAGE = 0.2  # λ, the shrinkage factor of [1]. Its value is from [2]: κ/(κ + 1), by equation 18
NU = 6  # ν in [2], the Wishart distribution's degrees of freedom, for both of its models
DVH_RANGE_GY = (52.5, 65)  # where [1] found the DVH's bias reduced
MAX_MODES = 60  # ours: the limit on each covariance's rank
MAX_DIRECTIONS = 400  # ours: the rank at which a large cohort's scans are held
_MOST_VALUES = 4_000_000  # in a stack of factors, before it is cut to that rank
_MOST_STEPS = 1000  # of the variational iteration


# 1. The population: its mean shape [1], and its covariances [2]
# The papers first put all shapes in point-to-point correspondence, by deformable registration. The shapes
# here already correspond and are aligned, by methods of ours (method/correspondence.py, method/alignment.py).


@dataclass(frozen=True)
class Population:
    """The mean shape of the training patients, and how shapes vary within and between them."""

    mean: Floats  # μ0, the population mean shape
    within: Floats  # the factor of R0, the covariance of a patient's shape from day to day
    between: Floats  # the factor of Λ, the covariance of patients' true mean shapes


def fit_population(patients: Sequence[Floats]) -> Population:
    """μ0, R0 and Λ, from each training patient's scans."""
    counts = np.array([len(scans) for scans in patients])
    means = np.array([scans.mean(axis=0) for scans in patients])
    mu0 = means.mean(axis=0)

    # R0 = ΣΣ(s − m)(s − m)ᵀ / (scans − patients)
    residuals = stacked(scans - m for scans, m in zip(patients, means, strict=True))
    residuals /= np.sqrt(counts.sum() - len(patients))
    within = principal_modes(residuals, MAX_MODES)

    # Λ = the covariance of the patients' means − mean(1/J)·R0, without its negative eigenvalues
    spread = (means - mu0) / np.sqrt(len(patients) - 1)
    basis = orthonormal(np.concatenate([spread, within]))
    between = factor_of(covariance_in(basis, spread) - np.mean(1 / counts) * covariance_in(basis, within))
    return Population(mu0, within, between[:MAX_MODES] @ basis)


# 2. Shrinkage, from the planning CT alone [1]


def shrinkage(scan: Floats, population: Population, weight: float = SHRINKAGE) -> Floats:
    """The estimate (1 − λ)·s + λ·μ0 of a patient's mean shape, where s is `scan` and λ is `weight`."""
    return (1 - weight) * scan + weight * population.mean


# 3. The normal-inverse-Wishart model, from J scans [2]


def normal_inverse_wishart(
    scans: Floats, population: Population, kappa: float = KAPPA, nu: float = NU
) -> tuple[Floats, Floats]:
    """The mean shape, and the factor of its day-to-day covariance Ψ′/(ν + J).

    The mean is (κ·μ0 + J·m)/(κ + J). For J = 1 that is shrinkage, as [2] says of its equation 22.
    Ψ′ = ν·R0 + Σ(s − m)(s − m)ᵀ + κJ/(κ + J)·(m − μ0)(m − μ0)ᵀ.
    """
    j, m, mu0 = len(scans), scans.mean(axis=0), population.mean
    offset = np.sqrt(kappa * j / (kappa + j)) * (m - mu0)
    psi = np.vstack([np.sqrt(nu) * population.within, scans - m, offset])
    return (kappa * mu0 + j * m) / (kappa + j), psi / np.sqrt(nu + j)


# 4. The variational model, from J scans [2]


@dataclass(frozen=True)
class Posterior:
    """The variational model's estimate of one patient's mean shape and covariances.

    The matrices are in `basis`, whose rows span the modes and the scans. μ* − μ0 lies wholly in it.
    """

    mean: Floats  # μ*, as a shape
    lambda_star: Floats  # Λ*, the covariance of that mean
    psi_star: Floats  # Ψ*; the day-to-day covariance is Ψ*/(ν + J)
    gain: Floats  # G, for which μ* = μ0 + G(m − μ0)
    basis: Floats


def variational(
    scans: Floats, population: Population, nu: float, deltas: tuple[float, float], settled: float = 1e-9
) -> Posterior:
    """The variational posterior, by iterating the updates of Λ*, μ* and Ψ* from Ψ* = Ψ = ν·R0.

    Λ and Ψ are of low rank, so each has δ·I added: `deltas` is (δ for Λ, δ for Ψ). Ours: the iteration ends
    when a step changes Ψ* by only the share `settled`. `lambda_` is Λ, and not the shrinkage factor λ.
    """
    basis = orthonormal(np.concatenate([population.within, population.between, scans - population.mean]))
    s = (scans - population.mean) @ basis.T  # so μ0 is 0 below
    j, m, identity = len(s), s.mean(axis=0), np.eye(len(basis))
    lambda_ = covariance_in(basis, population.between) + deltas[0] * identity
    psi = psi_star = nu * covariance_in(basis, population.within) + deltas[1] * identity
    for _ in range(_MOST_STEPS):
        # With G = Λ(Λ + Ψ*/(J(ν + J)))⁻¹, the first two updates need no other inverse.
        gain = np.linalg.solve(lambda_ + psi_star / (j * (nu + j)), lambda_).T
        lambda_star = lambda_ - gain @ lambda_  # Λ* = (Λ⁻¹ + J(ν + J)·Ψ*⁻¹)⁻¹
        mu_star = gain @ m  # μ* = Λ*(Λ⁻¹·μ0 + J(ν + J)·Ψ*⁻¹·m)
        last, residuals = psi_star, s - mu_star
        psi_star = psi + residuals.T @ residuals + j * lambda_star  # Ψ* = Ψ + Σ(s − μ*)(s − μ*)ᵀ + J·Λ*
        # μ* can pause while Ψ* is still changing, so it is Ψ* that must settle.
        if np.linalg.norm(psi_star - last) <= settled * np.linalg.norm(last):
            break
    return Posterior(population.mean + mu_star @ basis, lambda_star, psi_star, gain, basis)


# 5. Evaluation against the mean shape of each patient's treatment CTs [1]
# In its 37 patients, shrinkage raised Dice from 0.74 to 0.78, cut the Hausdorff distance from 15.6 to
# 13.4 mm and the DVH's bias from −1.3 to −0.2 points, and didn't significantly improve EUD or D5%.


def leave_one_out(patients: Sequence[Floats], step: int = 1) -> Iterator[tuple[Floats, Population]]:
    """Each patient's scans, or every `step`th's, with the population that is fitted without them."""
    for index in range(0, len(patients), step):
        yield patients[index], fit_population([*patients[:index], *patients[index + 1 :]])


def dice(voxels: NDArray[np.intp], others: NDArray[np.intp]) -> float:
    """The Dice similarity index 2|A ∩ B|/(|A| + |B|), of two shapes given as their voxels' numbers."""
    shared = np.isin(voxels, others, kind="table").sum()
    return float(2 * shared / max(len(voxels) + len(others), 1))


def surface_distances_mm(points: Floats, reference: Floats) -> tuple[float, float]:
    """The Hausdorff distance and the mean bidirectional local distance, between two surfaces' points.

    At a reference point, the local distance is the greater of two: to the nearest of `points`, and from the
    farthest of `points` to which it is the nearest. Its maximum is the Hausdorff distance.
    """
    local, _ = KDTree(points).query(reference)
    backward, nearest = KDTree(reference).query(points)
    np.maximum.at(local, nearest, backward)
    return float(local.max()), float(local.mean())


def dvh_error_points(dvh: Dvh, truth: Dvh, levels_gy: Floats) -> Floats:
    """A DVH's error at each dose, in percentage points of volume. Its mean over patients is the bias."""
    return 100 * (dvh.fraction_at(levels_gy) - truth.fraction_at(levels_gy))


def eud_gy(dvh: Dvh) -> float:
    """The equivalent uniform dose (Σ v·Dᵃ)^(1/a), where v is the share of the volume at dose D.

    Ours: a = 1/n, with QUANTEC's n of 0.09 for the rectum. The abstract gives no a.
    """
    return geud(dvh, 1 / RECTUM_LKB.n)


def d5_gy(dvh: Dvh) -> float:
    """D5%, the minimum dose to the hottest 5% of the volume.

    `settled` refuses it if a part of the rectum outside the dose grid could change it.
    """
    return dvh.settled("D5%", lambda whole: float(whole.dose_at(0.05)))


# The algebra of factors, which is no part of the papers


def stacked(factors: Iterable[Floats]) -> Floats:
    """The factor of a sum of covariances. A large one is cut to its leading modes as it grows."""
    held, size = [], 0
    for factor in factors:
        held.append(factor)
        size += factor.size
        if size > _MOST_VALUES:
            held = [principal_modes(np.concatenate(held), MAX_DIRECTIONS)]
            size = held[0].size
    return np.concatenate(held)


def covariance_in(basis: Floats, factor: Floats) -> Floats:
    """The covariance FᵀF as a small matrix, in the coordinates of an orthonormal basis."""
    projected = factor @ basis.T
    return projected.T @ projected


def factor_of(symmetric: Floats) -> Floats:
    """The factor of a small matrix without its negative eigenvalues, the largest mode first."""
    values, vectors = np.linalg.eigh(symmetric)
    keep = values > 1e-10 * np.abs(values).max(initial=0)
    return (vectors[:, keep] * np.sqrt(values[keep])).T[::-1]


def principal_modes(factor: Floats, most: int | None = None) -> Floats:
    """The same covariance as orthogonal modes, the largest first, through the smaller Gram matrix."""
    if len(factor) > factor.shape[1]:
        return factor_of(factor.T @ factor)[:most].copy()  # a view would keep every mode in memory
    return _unit(factor_of(factor @ factor.T)[:most]) @ factor


def orthonormal(rows: Floats, most: int | None = None) -> Floats:
    """Orthonormal rows that span the rows given, or their `most` leading directions."""
    return _unit(principal_modes(rows, most))


def _unit(rows: Floats) -> Floats:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
