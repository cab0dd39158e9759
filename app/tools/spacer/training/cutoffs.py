"""What a pair of cut-offs does to a cohort: who gets a spacer, what is gained, and who is misclassified."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from app.errors import InputError
from app.tools.spacer.method.equations import Variant
from app.tools.spacer.paper import Floats, reaches
from app.tools.spacer.schemas import Limits
from app.tools.spacer.training.rows import CohortRow

Mask = NDArray[np.bool_]  # one for each patient


def usable_rows(variant: Variant, rows: Sequence[CohortRow]) -> list[CohortRow]:
    """The rows that have every measurement that the variant reads."""
    reads = variant.reads
    usable = [row for row in rows if reads <= row.predictors.keys()]
    if not usable:
        cause = "No patient of the cohort has the wall's volume or distance that this model uses."
        raise InputError(cause, "Import the cohort with that column, or choose another model.")
    return usable


def predictions(variant: Variant, rows: Sequence[CohortRow]) -> list[list[float]]:
    """Each patient's Pre-RV55 and ΔRV55 by a model."""
    equations = variant.equations.values()
    return [[each.mean(row.predictors) for each in equations] for row in rows]


@dataclass
class Pool:
    """A cohort, split by the flowchart into those who are kept for an implant and those who are dropped.

    A patient is misclassified if their measured values go the other way.
    """

    labels: NDArray[np.str_]
    measured: Floats  # a row for each patient: Pre-RV55 and ΔRV55, in % of the rectum
    predicted: Floats
    limits: Limits
    dose_level_gy: float

    @classmethod
    def of(
        cls, rows: Sequence[CohortRow], predicted: ArrayLike, limits: Limits, dose_level_gy: float
    ) -> Self:
        labels = np.array([row.patient_id or f"Patient {number}" for number, row in enumerate(rows, 1)])
        measured = np.array([(row.pre_rv55_pct, row.delta_rv55_pct) for row in rows])
        return cls(labels, measured, np.clip(predicted, 0, 100), limits, dose_level_gy)

    def __post_init__(self) -> None:
        self.kept = self._advised(self.predicted)
        self.misjudged: Mask = self.kept != self._advised(self.measured)
        self.wrongly_kept = self.misjudged & self.kept
        self.wrongly_dropped = self.misjudged & ~self.kept
        self.implanted_pct = 100 * int(self.kept.sum()) / len(self.labels)
        self.misjudged_pct = 100 * int(self.misjudged.sum()) / len(self.labels)

    def _advised(self, values: Floats) -> Mask:
        return reaches(values, np.array(self.limits.pair)).all(axis=1)

    @property
    def sparing_pct(self) -> float | None:
        """The reduction in V55Gy that is gained, as a share of what implanting everyone gave."""
        reductions = self.measured[:, 1]
        return float(100 * reductions[self.kept].sum() / reductions.sum()) if reductions.sum() > 0 else None

    def figures(self) -> dict[str, float | None]:
        def mean(values: Floats) -> float | None:
            return float(values.mean()) if values.size else None

        pre_pct, delta_pct = self.measured.T
        return {
            "omega1_pct": self.limits.omega1_pct,
            "omega2_pct": self.limits.omega2_pct,
            "patients": len(self.labels),
            "implanted": int(self.kept.sum()),
            "implanted_pct": self.implanted_pct,
            "sparing_pct": self.sparing_pct,
            "wrongly_kept": int(self.wrongly_kept.sum()),
            "wrongly_dropped": int(self.wrongly_dropped.sum()),
            "implanted_mean_delta_rv55_pct": mean(delta_pct[self.kept]),
            "implanted_mean_post_rv55_pct": mean((pre_pct - delta_pct)[self.kept]),
            "dropped_mean_pre_rv55_pct": mean(pre_pct[~self.kept]),
        }
