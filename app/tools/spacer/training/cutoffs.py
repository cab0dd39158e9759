"""What a pair of cut-offs does to a cohort: who gets a spacer, what is gained, and who is misjudged."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from app.errors import InputError
from app.tools.spacer.method.equations import PAPER_LEVEL_GY, Variant, clip_pct
from app.tools.spacer.paper import stopped_at
from app.tools.spacer.schemas import Limits
from app.tools.spacer.training.rows import CohortRow

Pair = tuple[float, float]  # Pre-RV55 and ΔRV55, in % of the rectum


class Patient(NamedTuple):
    label: str
    measured: Pair
    predicted: Pair


def patients(rows: Sequence[CohortRow], predictions: Sequence[Pair]) -> list[Patient]:
    return [
        Patient(
            row.patient_id or f"Patient {number}",
            (row.pre_rv55_pct, row.delta_rv55_pct),
            (clip_pct(pre_pct), clip_pct(delta_pct)),
        )
        for number, (row, (pre_pct, delta_pct)) in enumerate(zip(rows, predictions, strict=True), 1)
    ]


def usable_rows(variant: Variant, rows: Sequence[CohortRow]) -> list[CohortRow]:
    """The rows that have every measurement that the variant reads."""
    reads = variant.reads
    usable = [row for row in rows if reads <= row.predictors.keys()]
    if not usable:
        cause = "No patient of the cohort has the wall's volume or distance that this model uses."
        raise InputError(cause, "Import the cohort with that column, or choose another model.")
    return usable


def predicted_by(variant: Variant, rows: Sequence[CohortRow]) -> list[Patient]:
    pre, delta = variant.pre_rv55_pct, variant.delta_rv55_pct
    return patients(rows, [(pre.mean(row.predictors), delta.mean(row.predictors)) for row in rows])


@dataclass(frozen=True)
class Pool:
    """A cohort, split by the flowchart. A patient is misjudged if their measured values go the other way."""

    limits: Limits
    rightly_kept: list[Patient]
    wrongly_kept: list[Patient]
    wrongly_dropped: list[Patient]
    rightly_dropped: list[Patient]
    dose_level_gy: float

    @property
    def kept(self) -> list[Patient]:
        return self.rightly_kept + self.wrongly_kept

    @property
    def dropped(self) -> list[Patient]:
        return self.wrongly_dropped + self.rightly_dropped

    @property
    def count(self) -> int:
        return len(self.kept) + len(self.dropped)

    @property
    def implanted_pct(self) -> float:
        return 100 * len(self.kept) / self.count

    @property
    def misjudged_pct(self) -> float:
        return 100 * (len(self.wrongly_kept) + len(self.wrongly_dropped)) / self.count

    @property
    def sparing_pct(self) -> float | None:
        """The reduction in V55Gy that is gained, as a share of what implanting everyone gave."""
        gained, forgone = (sum(each.measured[1] for each in group) for group in (self.kept, self.dropped))
        return 100 * gained / (gained + forgone) if gained + forgone > 0 else None

    def figures(self) -> dict[str, float | None]:
        def mean(values: list[float]) -> float | None:
            return fmean(values) if values else None

        return {
            "omega1_pct": self.limits.omega1_pct,
            "omega2_pct": self.limits.omega2_pct,
            "patients": self.count,
            "implanted": len(self.kept),
            "implanted_pct": self.implanted_pct,
            "sparing_pct": self.sparing_pct,
            "wrongly_kept": len(self.wrongly_kept),
            "wrongly_dropped": len(self.wrongly_dropped),
            "implanted_mean_delta_rv55_pct": mean([each.measured[1] for each in self.kept]),
            "implanted_mean_post_rv55_pct": mean([each.measured[0] - each.measured[1] for each in self.kept]),
            "dropped_mean_pre_rv55_pct": mean([each.measured[0] for each in self.dropped]),
        }


def pool(cohort: Sequence[Patient], limits: Limits, dose_level_gy: float = PAPER_LEVEL_GY) -> Pool:
    omegas = limits.omega1_pct, limits.omega2_pct
    groups: list[list[Patient]] = [[], [], [], []]
    for patient in cohort:
        dropped = stopped_at(*patient.predicted, *omegas) is not None
        should_drop = stopped_at(*patient.measured, *omegas) is not None
        groups[2 * dropped + should_drop].append(patient)
    return Pool(limits, groups[0], groups[1], groups[2], groups[3], dose_level_gy)
