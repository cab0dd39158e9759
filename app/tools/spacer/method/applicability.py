"""Which model speaks for a patient's regimen, when it doesn't apply, and when it is extrapolated."""

from collections.abc import Iterator, Mapping

import numpy as np

from app.errors import AmbiguousError
from app.notices import Notice
from app.toolkit.contract.regimen import Regimen
from app.toolkit.models.ranges import outside_range
from app.tools.spacer.method.equations import CONVENTIONAL_LEVEL_GY, SpacerParameters, Treatment, Variant
from app.tools.spacer.method.facts import PatientFacts
from app.tools.spacer.paper import OMEGA1_PCT, OMEGA2_PCT, PREDICTORS, Contours, Values

# Planning systems expand on a grid, so a measured margin is never quite the one that was asked for.
# A whole millimetre is another protocol, though.
MARGIN_TOLERANCE_MM = 0.9
# From 74 Gy in 37 to 81 Gy in 45, with room for a plan's reference point.
_CONVENTIONAL_GY = (73.2, 81.8)
_CONVENTIONAL_FRACTION_GY = (1.78, 2.02)


def completed(stated: Regimen, default: Regimen) -> Regimen:
    """What is stated, completed from the clinic's default unless it contradicts that."""
    if stated.fraction_groups or stated.differs_from(default):
        return stated
    return Regimen(stated.prescription_gy or default.prescription_gy, stated.fractions or default.fractions)


def is_conventional(regimen: Regimen) -> bool:
    if not (regimen.prescription_gy and regimen.fractions):
        return False
    (low_gy, high_gy), (least_gy, most_gy) = _CONVENTIONAL_GY, _CONVENTIONAL_FRACTION_GY
    fraction_gy = regimen.prescription_gy / regimen.fractions
    return low_gy <= regimen.prescription_gy <= high_gy and least_gy <= fraction_gy <= most_gy


def stands_in(parameters: SpacerParameters, regimen: Regimen) -> bool:
    """Whether the model's V55Gy at 60 Gy in 20 stands for this regimen's V70Gy, as the paper chose it to."""
    return parameters.has_papers_metric and is_conventional(regimen)


def read_for(parameters: SpacerParameters, regimen: Regimen) -> SpacerParameters:
    """The parameters as a result names them: with V70Gy, where they stand in for it."""
    if stands_in(parameters, regimen):
        return parameters.model_copy(update={"dose_level_gy": CONVENTIONAL_LEVEL_GY})
    return parameters


def fitting_slots(regimen: Regimen, active: Mapping[str, SpacerParameters]) -> list[str]:
    """The slot of the regimen's own model, or else of one that stands in for it."""
    own = {
        slot: each.treatment
        for slot, each in active.items()
        if not regimen.differs_from(each.treatment.regimen)
    }
    if len(own) > 1 and not (regimen.prescription_gy and regimen.fractions):
        field = "fractions" if regimen.prescription_gy else "prescription_gy"
        cause = f"The treatment is {regimen}, which could be {' or '.join(own)}."
        raise AmbiguousError(cause, "Enter both the prescription and the fractions.", field=field)
    nearest = sorted(own, key=lambda slot: abs(own[slot].prescription_gy - (regimen.prescription_gy or 0)))
    return (nearest or [slot for slot, each in active.items() if stands_in(each, regimen)])[:1]


def obstacles(parameters: SpacerParameters, facts: PatientFacts, regimen: Regimen) -> Iterator[Notice]:
    """Each reason why the model says nothing about this patient, in one sentence."""
    if facts.spacer_evidence:
        message = f"{facts.spacer_evidence}, and the model needs the anatomy before the implant."
        yield Notice(code="spacer_present", message=message)
    own = parameters.treatment.regimen
    if regimen.differs_from(own) and not stands_in(parameters, regimen):
        message = f"The treatment is {regimen}, and the model holds only for {own}."
        if regimen.prescription_gy and not regimen.fractions and regimen.prescription_gy > 70:
            message += " Enter the number of fractions, since conventional fractionation can be estimated."
        yield Notice(code="other_regimen", message=message)
    if facts.measurements.overlap_cc == 0:
        message = "The rectum doesn't overlap the PTV, and the model holds only where it does."
        yield Notice(code="no_overlap", message=message)


def assumptions(parameters: SpacerParameters, regimen: Regimen, used: Regimen) -> Iterator[Notice]:
    """What is assumed of the patient's regimen and of the cohort's. Fraction groups are never added up."""
    assumed = parameters.treatment.regimen
    if regimen.fraction_groups and regimen.fractions is None:
        cause = f"The plan is {regimen}, and doesn't say whether the groups follow each other or share days."
        raise AmbiguousError(cause, "Enter the number of fractions.", field="fractions")
    if parameters.regimen_assumed:
        message = f"The model's cohort didn't state its regimen. The model holds only if that was {assumed}."
        yield Notice(code="cohort_regimen_assumed", message=message)
    if regimen.prescription_gy is None or regimen.fractions is None:
        stated = f"Only {regimen} is stated" if str(regimen) else "No regimen is stated"
        yield Notice(code="regimen_assumed", message=f"{stated}, so this assumes {used}.", severity="note")
    if parameters.cutoffs_pct == (OMEGA1_PCT, OMEGA2_PCT):
        message = (
            "The cut-offs are those that the paper proposes for V55Gy at 60 Gy in 20 fractions, not for "
            f"{parameters.metric} at {assumed}. Train the model with your own."
        )
        yield Notice(code="papers_cutoffs", message=message)


def extrapolations(
    parameters: SpacerParameters,
    variant: Variant,
    facts: PatientFacts,
    regimen: Regimen,
    reduction_pct: float,
) -> Iterator[Notice]:
    """Each way in which the patient is unlike the model's cohort, though it still gives an answer."""
    if stands_in(parameters, regimen):
        message = (
            f"The model predicts V55Gy at {parameters.treatment.regimen}, which the paper chose to stand for "
            f"V70Gy at 78 Gy in 39 fractions. It has not been tested at {regimen}."
        )
        yield Notice(code="extrapolation_regimen", message=message)
    if outside := " ".join(_outside_ranges(parameters, variant, facts.measurements.predictors)):
        yield Notice(code="extrapolation", message=f"{outside} The result is an extrapolation.")
    if reduction_pct > (largest_pct := parameters.largest_reduction_pct):
        message = (
            f"The predicted reduction is above {largest_pct:.3g} percentage points, beyond any in the "
            "model's cohort, and may have a large error."
        )
        yield Notice(code="extrapolation_reduction", message=message)
    if differing := other_margins(parameters.treatment, facts.margins_mm, facts.contours):
        yield Notice(code="extrapolation_margins", message=differing)


def _outside_ranges(parameters: SpacerParameters, variant: Variant, values: Values) -> Iterator[str]:
    for name, fitted in parameters.ranges_of(variant).items():
        predictor = PREDICTORS[name]
        unit = predictor.unit.removesuffix(" of rectum")
        if outside := outside_range(predictor.label, values[name], fitted, unit):
            yield outside


def other_margins(
    treatment: Treatment, margins_mm: Mapping[str, float], contours: Contours | None
) -> str | None:
    """The sentence that says the PTV's margins aren't the model's, or None. Typed ones must match exactly."""
    differing: dict[str, list[str]] = {}
    for side, margin_mm in margins_mm.items():
        tolerance_mm = 0.05 if contours is None else MARGIN_TOLERANCE_MM
        if contours and side in ("superior", "inferior"):
            # Along the patient, a margin comes in whole slices.
            slice_mm = float(np.median(contours.ptv.upper_mm - contours.ptv.lower_mm))
            tolerance_mm = max(tolerance_mm, slice_mm - 0.05)
        if abs(margin_mm - treatment.margins_mm[side]) > tolerance_mm:
            differing.setdefault(f"{round(margin_mm, 1):zg} mm", []).append(side)
    found = "; ".join(f"{margin} {', '.join(sides)}" for margin, sides in differing.items())
    return f"The PTV's margins ({found}) differ from the model's ({treatment.margins})." if found else None
