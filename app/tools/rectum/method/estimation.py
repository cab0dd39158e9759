"""Foredose's additions to the estimators: the mean's error, sampled shapes, and rectums that turn back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtri, stdtrit

from app.tools.rectum import paper
from app.tools.rectum.method.surface import as_shape
from app.tools.rectum.paper import Floats, Population, covariance_in, factor_of, principal_modes
from app.tools.rectum.schemas import BAND, POINTS, RINGS, UPRIGHT_RINGS, Method, Settings, ShapeParameters

_MOST_SAMPLED_MODES = 100
_BLEND_RINGS = 6
_UPRIGHT_COSINE = 0.8


@dataclass(frozen=True)
class Anchor:
    """The linear map from a shape to the translation by which a patient's shapes were all centred."""

    reads: Floats
    moves: Floats

    def of(self, rows: Floats) -> Floats:
        return rows @ self.reads.T @ self.moves


# The caudal half's centroid, to first order: the mean of the lower half's points.
_CAUDAL = np.repeat(np.arange(RINGS) < RINGS // 2, POINTS)
CAUDAL_ANCHOR = Anchor(np.kron(_CAUDAL / _CAUDAL.sum(), np.eye(3)), np.tile(np.eye(3), RINGS * POINTS))


@dataclass(frozen=True)
class Estimate:
    mean: Floats
    daily: Floats  # the factor of the covariance from day to day
    doubt: Floats  # the factor of the covariance of the error in `mean`
    stretch: float = 1  # of intervals from its samples, where the covariance is itself from a few scans

    def sample(self, count: int, days: float = 1, seed: int = 0) -> Floats:
        """Shapes that the patient's average over `days` days could be, in mirrored pairs."""
        pairs = count // 2
        factor = principal_modes(np.vstack([self.doubt, self.daily / np.sqrt(days)]), _MOST_SAMPLED_MODES)
        # Orthogonal weights give the samples the right variance in every direction, with no luck in it.
        left, _, right = np.linalg.svd(np.random.default_rng(seed).normal(size=(pairs, len(factor))), False)
        steps = np.sqrt(max(pairs, len(factor))) * left @ right @ factor
        return self.mean + np.concatenate([steps, -steps])

    def moved(self, shift_mm: Floats) -> "Estimate":
        return replace(self, mean=(as_shape(self.mean) + shift_mm).ravel())


def estimate(
    method: Method,
    scans: Floats,
    population: Population,
    settings: Settings,
    anchor: Anchor | None = CAUDAL_ANCHOR,
) -> Estimate:
    """One of the papers' three estimates, with its error.

    Each is m − P(m − μ0), where `pull` applies P. Its error is the scans' own noise, (I − P)·R/J·(I − P)ᵀ,
    and what is borrowed from other patients, P·Λ·Pᵀ. But the shapes were centred on the planning scan, so the
    population can't tell how that day's rectum was displaced: that translation stays in the error whole.
    """
    pull: Callable[[Floats], Floats]
    count = 1 if method == "shrinkage" else len(scans)
    if method == "shrinkage":
        mean, daily = paper.shrinkage(scans[0], population, settings.shrinkage), population.within
        pull = partial(np.multiply, settings.shrinkage)
    elif method == "niw":
        mean, daily = paper.normal_inverse_wishart(scans, population, settings.kappa, settings.nu)
        pull = partial(np.multiply, settings.kappa / (settings.kappa + count))
    else:
        mean, daily, pull = _variational(scans, population, settings)
    anchored = anchor.of if anchor else np.zeros_like
    displaced = anchored(daily)
    doubt = [(daily - pull(daily - displaced)) / np.sqrt(count)]
    doubt.append(pull(population.between - anchored(population.between)))
    if count > 1:
        doubt.append(pull(principal_modes(displaced)) * np.sqrt(1 - 1 / count))
    return Estimate(mean, daily, np.vstack(doubt) * settings.widening.get(method, 1))


def own_estimate(scans: Floats) -> Estimate:
    """The patient's own mean shape and covariance, from at least two scans (Söhn et al. 2005).

    Its intervals are Student's. They are stretched after sampling, since shapes sampled that widely from two
    or three scans would turn inside out.
    """
    count, mean, level = len(scans), scans.mean(axis=0), (1 + BAND) / 2
    daily = (scans - mean) / np.sqrt(count - 1)
    return Estimate(mean, daily, daily / np.sqrt(count), float(stdtrit(count - 1, level) / ndtri(level)))


def _variational(
    scans: Floats, population: Population, settings: Settings
) -> tuple[Floats, Floats, Callable[[Floats], Floats]]:
    """The mean, the daily factor and the pull. The δ·I terms would sample as noise, so they are left out."""
    nu, count = settings.nu, len(scans)
    found = paper.variational(scans, population, nu, (settings.delta_between_mm2, settings.delta_within_mm2))
    basis, gain, rest = found.basis, found.gain, np.eye(len(found.gain)) - found.gain
    scatter = nu * covariance_in(basis, population.within) + covariance_in(basis, scans - found.mean)
    doubt = borrowed = rest @ covariance_in(basis, population.between) @ rest.T
    for _ in range(12):  # each round cuts the error by ν + J
        daily = (scatter + count * doubt) / (nu + count)
        doubt = gain @ daily @ gain.T / count + borrowed
    return found.mean, factor_of(daily) @ basis, lambda rows: rows - rows @ basis.T @ gain.T @ basis


def population_of(parameters: ShapeParameters) -> Population:
    """The population that a model file holds."""
    arrays = parameters.mean_mm, parameters.within_mm, parameters.between_mm
    mean, within, between = (each.values().reshape(-1, RINGS * POINTS * 3).astype(float) for each in arrays)
    return Population(mean[0], within, between)


def prior_for(planning: Floats, population: Population) -> Population:
    """The population, with a mean that this planning shape can be blended with."""
    return replace(population, mean=comparable_mean(planning, population.mean))


def comparable_mean(planning: Floats, mean: Floats) -> Floats:
    """μ0, unless one of the two shapes turns back and the other doesn't.

    Then their upper parts are different stretches of bowel, and a blend of them is worse than either. So
    from the turn on, the patient's own shape stands in for μ0, moved to join it.
    """
    own, common = as_shape(planning), as_shape(mean)
    facings = _facing(own), _facing(common)
    if (facings[0].min() < 0) == (facings[1].min() < 0):
        return mean
    turn = min(int(np.argmax(np.minimum(*facings) < _UPRIGHT_COSINE)), UPRIGHT_RINGS)
    joined = own + (common - own)[max(turn - _BLEND_RINGS, 0)].mean(axis=0)
    share = np.clip((np.arange(RINGS) - turn) / _BLEND_RINGS + 1, 0, 1)[:, None, None]
    return ((1 - share) * common + share * joined).ravel()


def _facing(shape: Floats) -> Floats:
    """The z of each ring's unit normal: 1 where the rectum runs up, and −1 where it runs back down."""
    normals = np.cross(shape, np.roll(shape, -1, axis=1)).sum(axis=1)
    return normals[:, 2] / np.maximum(np.linalg.norm(normals, axis=1), 1e-9)
