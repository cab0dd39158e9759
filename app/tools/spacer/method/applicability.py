"""When a model doesn't apply, and when its answer is an extrapolation."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from app.notices import Notice
from app.toolkit.display.numbers import counted
from app.tools.spacer.method.equations import Range, Treatment, Variant
from app.tools.spacer.method.predictors import ALWAYS_KNOWN, PREDICTORS, PredictorName

SIDES = ("left", "right", "anterior", "posterior", "superior", "inferior")
# A plan's stated dose is often a reference point's, a little off the round prescription.
PRESCRIPTION_TOLERANCE = 0.01
# Planning systems expand on a grid, so a measured margin is never quite the one that was asked for.
# A whole millimetre is another protocol, though.
MARGIN_TOLERANCE_MM = 0.9


class Regimen(NamedTuple):
    prescription_gy: float | None = None
    fractions: int | None = None
    brachytherapy: bool = False

    def __str__(self) -> str:
        if self.brachytherapy:
            return "brachytherapy"
        dose = "" if self.prescription_gy is None else f"{self.prescription_gy:.4g} Gy"
        count = "" if self.fractions is None else counted(self.fractions, "fraction")
        return " in ".join(filter(None, (dose, count)))

    def differs_from(self, other: "Regimen | Treatment") -> bool:
        """Judged on what both state."""
        if self.fractions and other.fractions and self.fractions != other.fractions:
            return True
        if self.prescription_gy and other.prescription_gy:
            return abs(self.prescription_gy / other.prescription_gy - 1) > PRESCRIPTION_TOLERANCE
        return self.brachytherapy


def obstacles(
    treatment: Treatment, regimen: Regimen, overlap_cc: float, spacer_evidence: str | None
) -> Iterator[Notice]:
    """Why the model says nothing about this patient. Each message is one sentence."""
    if spacer_evidence:
        message = f"{spacer_evidence}, and the model needs the anatomy before the implant."
        yield Notice(code="spacer_present", message=message)
    if regimen.brachytherapy or regimen.differs_from(treatment):
        message = f"The treatment is {regimen}, and the model holds only for {treatment.regimen}."
        yield Notice(code="other_regimen", message=message)
    if overlap_cc == 0:
        message = "The rectum doesn't overlap the PTV, and the model holds only where it does."
        yield Notice(code="no_overlap", message=message)


def assumptions(treatment: Treatment, regimen: Regimen) -> Iterator[Notice]:
    if regimen.prescription_gy is None or regimen.fractions is None:
        stated = f"Only {regimen} is stated" if str(regimen) else "No regimen is stated"
        message = f"{stated}, so this assumes {treatment.regimen}."
        yield Notice(code="regimen_assumed", message=message, severity="note")


def outside_ranges(
    fitted_ranges: Mapping[PredictorName, Range], variant: Variant, values: Mapping[PredictorName, float]
) -> Iterator[Notice]:
    # A rectum unlike any in the cohort matters even where its volume enters only as a divisor.
    checked = variant.reads.union(ALWAYS_KNOWN)
    for name, (low, high) in fitted_ranges.items():
        if name in checked and not low - 1e-9 <= values[name] <= high + 1e-9:
            predictor = PREDICTORS[name]
            amount = predictor.amount(values[name])
            if f"{values[name]:.4g}" in (f"{low:.4g}", f"{high:.4g}"):
                amount = f"just {'under' if values[name] < low else 'over'} {amount}"
            message = (
                f"{predictor.label} is {amount}, outside the {low:.4g} to {high:.4g} "
                "that the model was fitted on. The result is an extrapolation."
            )
            yield Notice(code="extrapolation", message=message)


def model_margins_mm(treatment: Treatment) -> dict[str, float]:
    return dict.fromkeys(SIDES, treatment.margin_mm) | {"posterior": treatment.posterior_margin_mm}


def other_margins(
    treatment: Treatment, margins_mm: Mapping[str, float], slice_mm: float | None
) -> Iterator[Notice]:
    """`slice_mm` is None for margins that were typed, and so are exact."""
    expected_mm = model_margins_mm(treatment)
    differing: dict[str, list[str]] = {}
    for side, margin_mm in margins_mm.items():
        tolerance_mm = 0.05 if slice_mm is None else MARGIN_TOLERANCE_MM
        if slice_mm and side in ("superior", "inferior"):
            # Along the patient, a margin comes in whole slices.
            tolerance_mm = max(tolerance_mm, slice_mm - 0.05)
        if abs(margin_mm - expected_mm[side]) > tolerance_mm:
            differing.setdefault(f"{round(margin_mm, 1) + 0.0:g} mm", []).append(side)
    if differing:
        found = "; ".join(f"{margin} {', '.join(sides)}" for margin, sides in differing.items())
        message = (
            f"The PTV's margins ({found}) differ from the model's ({treatment.margins}). "
            "The result is an extrapolation."
        )
        yield Notice(code="extrapolation_margins", message=message)
