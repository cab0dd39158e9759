"""What is asked about a case's DVHs, and the answer."""

from typing import Literal

from app.dosimetry.metrics import METRIC_EXAMPLES, Metric, parse_metric
from app.notices import Notice
from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.contract.planned import AddedPlan, SumInputs
from app.toolkit.contract.results import Result

DEFAULT_METRICS = ("Min[Gy]", "Mean[Gy]", "Max[Gy]", "D95%[Gy]", "D0.03cc[Gy]")
MOST_METRICS = 200
MOST_ISODOSES = 12
DoseSource = Literal["grid", "stored", "export", "none"]
View = Literal["axial", "sagittal", "coronal"]


class _OnePlan(Inputs):
    structure: tuple[str, ...] = entry("Structures", (), hint="All of them, unless some are named.")
    metric: tuple[str, ...] = entry(
        "Metrics", (), hint=f"Such as {METRIC_EXAMPLES}.", max_length=MOST_METRICS
    )
    structure_set: str | None = entry("Structure set", None, hint="Its label or UID, if there are several.")
    plan: str | None = entry("Plan", None, hint="Its label or UID, if there are several.")
    prescription_gy: float | None = entry(
        "Prescription",
        None,
        unit="Gy",
        hint="Needed for relative doses and conformity indices. It defaults to the plan's.",
        gt=0,
        le=500,
    )
    fractions: int | None = entry(
        "Fractions", None, hint="For EQD2 and BED. It defaults to the plan's.", ge=1, le=200
    )


class DvhRequest(SumInputs, _OnePlan):
    def parsed_metrics(self) -> dict[str, Metric]:
        """The metrics, under their names as they were typed."""
        return {text: parse_metric(text) for text in self.metric or DEFAULT_METRICS}


class StructureSummary(Frozen):
    name: str
    volume_cc: float | None  # None where an export doesn't state it, or the contours can't be read
    metrics: dict[str, float | None]
    withheld: dict[str, str]  # why each metric that is None is missing
    empty: bool
    covered_fraction: float | None
    plan: str | None  # an export can hold one structure in several plans
    note: str | None
    warnings: tuple[Notice, ...] = ()  # those of the summary's that are about this structure


class DvhSummary(Result):
    dose_source: DoseSource
    structure_set: str | None
    plan: str | None
    prescription_gy: float | None
    structures: tuple[StructureSummary, ...]
    added_plans: tuple[AddedPlan, ...] = ()
    sum_alpha_beta_gy: float | None = None  # given where the doses are a sum in EQD2


class SliceRequest(Inputs):
    view: View = entry("View", "axial")
    position_mm: float = entry(
        "Position", unit="mm", hint="Along the axis through the view.", ge=-5000, le=5000
    )
    structure: tuple[str, ...] = entry("Structures", (), hint="All of them, unless some are named.")
    isodose_gy: tuple[float, ...] = entry("Isodose levels", (), unit="Gy", max_length=MOST_ISODOSES)
    structure_set: str | None = entry("Structure set", None)
    plan: str | None = entry("Plan", None)
