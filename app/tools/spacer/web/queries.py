"""What the spacer's own pages and API routes both read from the clinic."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from app.clinic.clinic import Clinic
from app.clinic.cohorts import cohorts
from app.clinic.cohorts.orm import Cohort
from app.clinic.models import registry
from app.clinic.models.registry import LoadedModel
from app.clinic.records.answering import prepare, with_model_for
from app.errors import InputError, NotFoundError
from app.notices import Notice
from app.toolkit.contract.inputs import entry
from app.toolkit.contract.regimen import Regimen
from app.tools.spacer.display.nomogram import nomogram_drawing
from app.tools.spacer.display.text import formula
from app.tools.spacer.schemas import AssessmentInputs, Limits, VariantChoice, cutoff_before, cutoff_reduction
from app.tools.spacer.tool import ASSESSMENT
from app.tools.spacer.training import cutoffs
from app.tools.spacer.training.rows import CohortRow, require_alike


def in_force(
    clinic: Clinic, rows: Sequence[CohortRow], model_id: str | None = None
) -> tuple[LoadedModel, Limits]:
    """The model that is named, or else the one for a cohort's regimen, with its cut-offs."""
    regimen = next((row.regimen for row in rows if row.prescription_gy and row.fractions), Regimen())
    inputs = AssessmentInputs(prescription_gy=regimen.prescription_gy, fractions=regimen.fractions)
    setting = with_model_for(prepare(clinic, ASSESSMENT), inputs)
    model = setting.model
    if model_id:
        with clinic.reading() as session:
            model = registry.load(clinic, session, model_id)
    if model is None or model.version.tool != ASSESSMENT.tool:
        raise InputError("That is not a spacer model.", "Choose another.", field="model_id")
    return model, model.file.parameters.limits(setting.context.policy)


class NomogramChoice(VariantChoice):
    slot: str | None = entry(
        "Regimen", None, hint="An active model's. Left empty, the default.", max_length=200
    )


class Blanks:
    """The active model's nomograms with no patient marked, and the equation behind each."""

    def __init__(self, clinic: Clinic, choice: NomogramChoice) -> None:
        setting = prepare(clinic, ASSESSMENT, slot=choice.slot)
        assert setting.model is not None  # the published model answers where no other does
        self.model, parameters = setting.model, setting.model.file.parameters
        self.slots = tuple(setting.active)  # every regimen that has a model
        self.limits = parameters.limits(setting.context.policy)
        self.variant, variant = parameters.variant(choice.variant)
        self.nomograms = {
            quantity: (
                f"{parameters.names[quantity]} = {formula(equation)}",
                nomogram_drawing(parameters, self.variant, quantity, self.limits.of(quantity)),
            )
            for quantity, equation in variant.equations.items()
        }


class Trial(VariantChoice):
    """Cut-offs to try on a cohort. What is left out is the clinic's own."""

    omega1_pct: float | None = cutoff_before(None)
    omega2_pct: float | None = cutoff_reduction(None)
    model_id: str | None = entry("Model", None, max_length=64)


@dataclass(frozen=True)
class Exploration:
    model: LoadedModel
    variant: int
    pool: cutoffs.Pool
    notices: list[Notice]


def spacer_cohort(clinic: Clinic, cohort_id: str) -> tuple[Cohort, list[CohortRow]]:
    with clinic.reading() as session:
        cohort = cohorts.find(session, cohort_id)
        if cohort.tool != ASSESSMENT.tool:
            raise NotFoundError("That is not a spacer cohort.", "Choose one from the list of cohorts.")
        return cohort, cast(list[CohortRow], cohorts.rows(clinic, session, cohort))


def explore(clinic: Clinic, cohort: Cohort, rows: Sequence[CohortRow], trial: Trial) -> Exploration:
    """What the trial's cut-offs and model would have advised for a cohort's patients."""
    model, limits = in_force(clinic, rows, trial.model_id)
    if not rows:
        raise InputError("The cohort has no usable patient.", "See on its page why each was left out.")
    parameters = model.file.parameters
    require_alike(parameters, rows)
    number, variant = parameters.variant(trial.variant)
    usable = cutoffs.usable_rows(variant, rows)
    limits = limits.model_copy(update=trial.model_dump(include=set(Limits.model_fields), exclude_none=True))
    pool = cutoffs.Pool.of(usable, cutoffs.predictions(variant, usable), limits, parameters.dose_level_gy)

    notices = []
    if model.version.origin == "simulated" or any(row.simulated for row in rows):
        message = "The cohort or the model is simulated, so this is no clinical evidence."
        notices.append(Notice(code="simulated", message=message))
    if model.version.cohort_id == cohort.id:
        message = "This model was trained on these patients, so it will misclassify somewhat more new ones."
        notices.append(Notice(code="in_sample", message=message))
    if lacking := len(rows) - len(usable):
        message = f"{lacking} of {len(rows)} patients are left out: they lack a measurement of the wall."
        notices.append(Notice(code="rows_lacking", message=message))
    return Exploration(model, number, pool, notices)
