"""Three regressions of what real plans add to the reference plan's doses.

The first two have fixed penalties, and are shrunk toward no correction while the plans are few.
"""

from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from app.toolkit.contract.frozen import Frozen
from app.toolkit.dose_prediction.anatomy import POINT_COUNT, POINT_VALUES
from app.toolkit.dose_prediction.curves import LEVELS_PCT, OUTPUTS, SCORED_COLUMNS, Floats, curve_of_points
from app.toolkit.dose_prediction.learning import voxels
from app.toolkit.dose_prediction.learning.examples import PLACE_VALUES, USUAL, Examples
from app.toolkit.dose_prediction.learning.kernels import Process, matern, require_shapes, standardiser
from app.toolkit.dose_prediction.planning import SPARINGS
from app.toolkit.models.arrays import Array

_CURVE_PENALTY, _VOXEL_PENALTY = 0.1, 0.002  # beside a sum over plans of each one's mean squared error
_CURVE_TERMS = 6 + len(SPARINGS) - 1
_VOLUME_SHARES = np.append(np.array(LEVELS_PCT) / 100, 0.5)
_EXTREMES = [0, len(SPARINGS) - 1]
_IMPORTANCE = np.concatenate([voxels.IMPORTANCE, [2] * 3, [1] * 3, [2] * PLACE_VALUES])
_EVERY = 3  # Neighbouring points err alike, so a third of them teach as much.
_PROCESS_COLUMNS = [OUTPUTS.index(f"D{pct}%[Gy]") for pct in (0, 10, 30, 50, 70, 90)] + [-1]
_PROCESS_FEATURES = 3 + 3 * (POINT_VALUES - 3) + 3 * len(_PROCESS_COLUMNS)


class CurveCorrection(Frozen):
    """Ridge regression of the DVH's error on its shape, and on how it moves as organs are spared harder."""

    type: Literal["curve_correction"] = "curve_correction"
    coefficients: Array

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        require_shapes(coefficients=(self.coefficients, (_CURVE_TERMS,)))
        return self

    @classmethod
    def fit(cls, examples: Examples, _random: np.random.Generator) -> Self:
        x = _curve_terms(examples)[:, SCORED_COLUMNS].reshape(-1, _CURVE_TERMS)
        y = (examples.curves - examples.reference)[:, SCORED_COLUMNS].ravel()
        penalty = _CURVE_PENALTY * len(SCORED_COLUMNS) * np.eye(_CURVE_TERMS)
        return cls(coefficients=Array.of(_trust(examples) * np.linalg.solve(x.T @ x + penalty, x.T @ y)))

    def predict(self, examples: Examples) -> Floats:
        return examples.reference + _curve_terms(examples) @ self.coefficients.values()


class VoxelCorrection(voxels.VoxelRegression):
    """Kernel ridge regression of each point's error on its geometry and its reference doses."""

    type: Literal["voxel_correction"] = "voxel_correction"

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        return self.with_features(len(_IMPORTANCE))

    @classmethod
    def fit(cls, examples: Examples, random: np.random.Generator) -> Self:
        x = _voxel_features(examples)[:, ::_EVERY]
        errors = (examples.point_doses - examples.reference_points[..., USUAL])[:, ::_EVERY]
        (centre, spread), landmarks = voxels.scaling_and_landmarks(x, _IMPORTANCE, random)
        smoothness = matern(landmarks, landmarks, voxels.LENGTH) + 1e-5 * np.eye(len(landmarks))
        gram, moment = _VOXEL_PENALTY * x.shape[1] * smoothness, np.zeros(len(landmarks))
        for points, own in zip(x, errors, strict=True):
            basis = matern((points - centre) / spread, landmarks, voxels.LENGTH)
            gram += basis.T @ basis
            moment += own @ basis
        weights = _trust(examples) * np.linalg.solve(gram, moment)
        return cls(
            scaling=Array.of([centre, spread]),
            landmarks=Array.of(landmarks, "<f4"),
            weights=Array.of(weights),
        )

    def predict(self, examples: Examples) -> Floats:
        added = self.at(_voxel_features(examples))
        doses = examples.reference_points[..., USUAL].astype(float)
        return examples.reference + curve_of_points(doses + added) - curve_of_points(doses)


class ProcessCorrection(Process):
    """Gaussian-process regression of the DVH's error on the whole organ's geometry and reference doses."""

    type: Literal["process_correction"] = "process_correction"

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        return self.with_features(_PROCESS_FEATURES)

    @classmethod
    def fit(cls, examples: Examples, _random: np.random.Generator) -> Self:
        x = _organ_features(examples)
        return cls.fitted(x, standardiser(x), examples.curves - examples.reference)

    def predict(self, examples: Examples) -> Floats:
        return examples.reference + self.at(_organ_features(examples))


Correction = CurveCorrection | VoxelCorrection | ProcessCorrection


def _trust(examples: Examples) -> float:
    """The share of a fitted correction that is used: about half from five plans, and 83% from ten."""
    return len(examples) ** 2 / (len(examples) ** 2 + 20)


def _changes(examples: Examples) -> Floats:
    """[patient, sparing, output]: how the curve moves from that of the usual sparing."""
    curves = curve_of_points(examples.reference_points[..., : len(SPARINGS)].swapaxes(1, 2).astype(float))
    return curves - curves[:, [USUAL]]


def _curve_terms(examples: Examples) -> Floats:
    """[patient, output, term], each scaled to the size that its coefficient is expected to have."""
    dose, logs = examples.reference, examples.log_volumes
    gradient = 4 * dose * (1 - np.minimum(dose, 1))  # Plans differ most midway between no dose and all of it.
    shape = [
        np.full_like(dose, 0.3),
        0.3 * (dose - 0.5),
        0.5 * gradient,
        0.5 * gradient * (2 * _VOLUME_SHARES - 1),
        gradient * (dose[:, -1:] - 0.4),
        0.3 * gradient * np.clip(logs[:, 2:] - logs[:, :1] + 3, -2, 2),
    ]
    return np.stack([*shape, *(3 * np.delete(_changes(examples), USUAL, axis=1)).swapaxes(0, 1)], axis=-1)


def _voxel_features(examples: Examples) -> Floats:
    own = examples.reference_points
    usual, extremes = own[..., [USUAL]], own[..., _EXTREMES]
    mean = np.repeat(examples.reference[:, None, -1:], POINT_COUNT, axis=1)
    doses, place = [usual, extremes, extremes - usual, mean], own[..., len(SPARINGS) :]
    return np.concatenate([voxels.point_features(examples), *doses, place], axis=-1, dtype=np.float32)


def _organ_features(examples: Examples) -> Floats:
    changes = _changes(examples)[:, _EXTREMES][..., _PROCESS_COLUMNS].reshape(len(examples), -1)
    reference = examples.reference[:, _PROCESS_COLUMNS]
    return np.hstack([examples.log_volumes, voxels.percentiles(examples), reference, changes])
