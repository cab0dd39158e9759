"""A form for linear equations that were fitted elsewhere, such as in R or a spreadsheet."""

import math
from itertools import product
from typing import Any

from pydantic import ValidationError, create_model

from app.errors import InputError
from app.toolkit.contract.inputs import Inputs, detail, entry, validate
from app.toolkit.display.numbers import counted
from app.toolkit.models.model_file import Check, ManualEntry, ModelFile
from app.toolkit.models.typed_model import TYPED_TOLERANCE, TypedModel, require_range, require_reproduced
from app.tools.spacer.method.equations import Equation, SpacerParameters, Variant
from app.tools.spacer.model import build
from app.tools.spacer.paper import (
    MARGIN_MM,
    POSTERIOR_MARGIN_MM,
    PREDICTORS,
    QUANTITIES,
    PredictorName,
    Quantity,
    Range,
)
from app.tools.spacer.schemas import MEASUREMENTS, Limits, Measurements
from app.tools.spacer.training.rows import CohortTreatment, cohort_level_gy, cohort_treatment, with_cutoffs

_PREFIXES: dict[Quantity, str] = {"pre_rv55_pct": "pre", "delta_rv55_pct": "delta"}
_RANGED = [name for name, predictor in PREDICTORS.items() if predictor.read_as == name]


def _equation_fields(quantity: Quantity) -> dict[str, Any]:
    name, prefix = QUANTITIES[quantity], _PREFIXES[quantity]
    fields: dict[str, Any] = {
        f"{prefix}_intercept": (float, entry(f"{name}: constant", unit="%", ge=-1000, le=1000))
    }
    for key, each in PREDICTORS.items():
        title, hint = f"{name}: coefficient of {each.symbol}", f"{each.title}. Leave it empty if unused."
        fields[f"{prefix}_{key}"] = (float | None, entry(title, None, hint=hint, ge=-1e4, le=1e4))
    hint = "R's residual standard error, or a spreadsheet's standard error of the estimate."
    fields[f"{prefix}_residual_sd"] = (float, entry(f"{name}: residual SD", unit="%", hint=hint, gt=0, le=30))
    return fields


def _fields() -> dict[str, Any]:
    """The form's fields, in pairs, so that two columns have the equations side by side."""
    fields: dict[str, Any] = {}
    for pair in zip(*(_equation_fields(quantity).items() for quantity in QUANTITIES), strict=True):
        fields.update(pair)
    for key, (end, word) in product(_RANGED, (("low", "lowest"), ("high", "highest"))):
        each = PREDICTORS[key]
        title, hint = f"{each.label}: {word} in the cohort", f"Needed if an equation uses {each.symbol}."
        fields[f"{key}_{end}"] = (float | None, entry(title, None, hint=hint, unit=each.unit, ge=0, le=1e5))
    for measured, info in Measurements.model_fields.items():
        default, unit = ... if info.is_required() else None, detail(Measurements, measured, "unit")
        fields[f"check_{measured}"] = (
            info.annotation,
            entry(f"Check patient: {info.title}", default, unit=unit),
        )
    for quantity, name in QUANTITIES.items():
        hint = "As your own software predicts it. It guards against a slip of typing or of units."
        fields[f"check_{quantity}"] = (float, entry(f"Check patient: predicted {name}", unit="%", hint=hint))
    return fields


_Equations: Any = create_model("Equations", __base__=Inputs, __module__=__name__, **_fields())


class LinearModel(Limits, CohortTreatment, TypedModel, _Equations):
    """Two linear equations with a check patient, and the cohort that they were fitted on."""

    patients: int = entry("Patients in the cohort", ge=5, le=100_000)
    margin_mm: float = entry("PTV margin", MARGIN_MM, unit="mm", ge=0, le=30)
    posterior_margin_mm: float = entry("Posterior margin", POSTERIOR_MARGIN_MM, unit="mm", ge=0, le=30)


def _from_form(form: LinearModel) -> ModelFile[SpacerParameters]:
    variant = Variant(**{quantity: _equation(form, quantity) for quantity in QUANTITIES})
    slot = "model_1" if "distance_cm" in variant.reads else "model_2"
    treatment, _ = cohort_treatment(form)
    assumed = None in (form.prescription_gy, form.fractions)
    try:
        parameters = SpacerParameters(
            **{slot: variant},
            treatment=treatment,
            fitted_ranges=_ranges(form, variant),
            regimen_assumed=assumed,
            dose_level_gy=cohort_level_gy(treatment.prescription_gy, form),
        )
    except ValidationError as error:
        raise InputError(f"The model is not valid: {error.errors()[0]['msg']}.", "Correct it.") from None
    model = build(with_cutoffs(parameters, form), name=form.name, source=form.source, patients=form.patients)
    return model.model_copy(update={"checks": (_check(form, variant), *model.checks)})


def _equation(form: Any, quantity: Quantity) -> Equation:
    prefix, name = _PREFIXES[quantity], QUANTITIES[quantity]
    typed = {key: getattr(form, f"{prefix}_{key}") or 0 for key in PREDICTORS}
    coefficients = {key: beta for key, beta in typed.items() if abs(beta) > 1e-12}
    if not coefficients:
        raise InputError(f"{name} has no predictor.", "Enter a coefficient.", field=f"{prefix}_overlap_pct")
    terms = len(coefficients) + 1
    if form.patients <= terms:
        cause = f"{name} has {terms} terms, which {counted(form.patients, 'patient')} can't determine."
        raise InputError(cause, "Check the number of patients.", field="patients")
    return Equation(
        intercept=getattr(form, f"{prefix}_intercept"),
        coefficients=coefficients,
        # With no covariance, allow for the coefficients' own error at a patient of average leverage.
        residual_sd=getattr(form, f"{prefix}_residual_sd") * math.sqrt(1 + terms / form.patients),
        degrees_of_freedom=form.patients - terms,
    )


def _ranges(form: Any, variant: Variant) -> dict[PredictorName, Range]:
    ranges = {}
    for name in _RANGED:
        low, high = getattr(form, f"{name}_low"), getattr(form, f"{name}_high")
        if name in variant.reads or (low, high) != (None, None):
            require_range(PREDICTORS[name].label, low, high, (f"{name}_low", f"{name}_high"))
            ranges[name] = (low, high)
    return ranges


def _check(form: Any, variant: Variant) -> Check:
    try:
        patient = validate(Measurements, {name: getattr(form, f"check_{name}") for name in MEASUREMENTS})
    except InputError as error:
        raise InputError(
            f"Check patient: {error.cause}", error.remedy, field=f"check_{error.field}"
        ) from None
    values = patient.predictors
    for name in variant.reads - values.keys():
        raise InputError(
            "The check patient lacks a value that the model uses.", "Enter it.", field=f"check_{name}"
        )
    remedy = "Check each coefficient's digits, sign and unit: percentages, cc and cm."
    expected: dict[str, float] = {quantity: getattr(form, f"check_{quantity}") for quantity in QUANTITIES}
    for quantity, equation in variant.equations.items():
        require_reproduced(
            QUANTITIES[quantity], equation.mean(values), expected[quantity], remedy, f"check_{quantity}"
        )
    return Check(inputs=patient.model_dump(exclude_none=True), outputs=expected, tolerance=TYPED_TOLERANCE)


MANUAL_ENTRY = ManualEntry("Linear coefficients", LinearModel, _from_form)
