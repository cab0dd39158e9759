"""What a cohort says about shapes: their mean, and how they vary within and between patients.

A shape here is any vector. A covariance is kept as a factor F, one mode a row, and stands for FᵀF.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.tools.rectum.method.surface import Floats
from app.tools.rectum.schemas import MAX_MODES


@dataclass(frozen=True)
class Anchor:
    """T, the linear map from a shape to the translation by which a patient's shapes were all moved."""

    reads: Floats
    moves: Floats

    def of(self, rows: Floats) -> Floats:
        return rows @ self.reads.T @ self.moves


@dataclass(frozen=True)
class Population:
    mean: Floats  # μ0
    within: Floats  # the factor of R0
    between: Floats  # the factor of Λ
    anchor: Anchor | None = None


def fit_population(patients: Sequence[Floats], anchor: Anchor | None = None) -> Population:
    """Each patient is an array with one scan a row."""
    counts = np.array([len(scans) for scans in patients])
    means = np.array([scans.mean(axis=0) for scans in patients])
    residuals = np.concatenate([scans - mean for scans, mean in zip(patients, means, strict=True)])
    within = principal_modes(residuals / np.sqrt(counts.sum() - len(patients)), MAX_MODES)

    # Λ = the covariance of the patients' means − mean(1/J)·R0, without its negative eigenvalues.
    spread = (means - means.mean(axis=0)) / np.sqrt(len(patients) - 1)
    basis = orthonormal(spread, within)
    of_means, of_days = spread @ basis.T, within @ basis.T
    between = factor_of(of_means.T @ of_means - np.mean(1 / counts) * of_days.T @ of_days)[:MAX_MODES]
    return Population(means.mean(axis=0), within, between @ basis, anchor)


def factor_of(symmetric: Floats) -> Floats:
    """The factor of a small matrix's positive part, the largest mode first."""
    values, vectors = np.linalg.eigh(symmetric)
    keep = values > 1e-10 * np.abs(values).max(initial=0)
    return (vectors[:, keep] * np.sqrt(values[keep])).T[::-1]


def principal_modes(factor: Floats, most: int | None = None) -> Floats:
    """The same covariance as orthogonal modes, the largest first, through the smaller Gram matrix."""
    if len(factor) > factor.shape[1]:
        return factor_of(factor.T @ factor)[:most]
    return _unit(factor_of(factor @ factor.T)[:most]) @ factor


def orthonormal(*factors: Floats, most: int | None = None) -> Floats:
    """Orthonormal rows that span the rows given, or their `most` leading directions."""
    return _unit(principal_modes(np.concatenate(factors), most))


def total_variance(factor: Floats) -> float:
    return float(np.vdot(factor, factor))


def _unit(rows: Floats) -> Floats:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
