"""What the spacer's own pages and API routes both read from the clinic."""

from dataclasses import dataclass
from typing import cast

from app.clinic.clinic import Clinic
from app.clinic.cohorts import cohorts
from app.clinic.cohorts.orm import Cohort
from app.clinic.models import registry
from app.clinic.models.registry import LoadedModel
from app.clinic.records.answering import prepare
from app.errors import InputError, NotFoundError
from app.notices import Notice
from app.toolkit.contract.inputs import entry
from app.toolkit.display.drawings import Drawing
from app.tools.spacer.display.nomogram import nomogram_drawing
from app.tools.spacer.display.text import formula
from app.tools.spacer.paper import QUANTITIES, Quantity
from app.tools.spacer.schemas import Limits, VariantChoice
from app.tools.spacer.tool import ASSESSMENT
from app.tools.spacer.training import cutoffs
from app.tools.spacer.training.rows import CohortRow


def in_force(clinic: Clinic) -> tuple[LoadedModel, Limits]:
    setting = prepare(clinic, ASSESSMENT)
    assert setting.model is not None  # the published model can be replaced, but never just withdrawn
    return setting.model, setting.context.policy


@dataclass(frozen=True)
class Blanks:
    """The active model's nomograms with no patient marked, and the equation behind each."""

    model: LoadedModel
    limits: Limits
    variant: int
    nomograms: dict[Quantity, tuple[str, Drawing]]


def blank_nomograms(clinic: Clinic, asked: int | None) -> Blanks:
    model, limits = in_force(clinic)
    parameters = model.file.parameters
    number, variant = parameters.variant(asked)
    nomograms = {
        quantity: (
            f"{QUANTITIES[quantity]} = {formula(equation)}",
            nomogram_drawing(parameters, number, quantity, limits.of(quantity)),
        )
        for quantity, equation in variant.equations.items()
    }
    return Blanks(model, limits, number, nomograms)


class Trial(VariantChoice):
    """Cut-offs to try on a cohort. What is left out is the clinic's own."""

    omega1_pct: float | None = entry("ω1: least Pre-RV55", None, unit="%", ge=0, le=30)
    omega2_pct: float | None = entry("ω2: least ΔRV55", None, unit="%", ge=0, le=30)
    model_id: str | None = entry("Model", None, max_length=64)


@dataclass(frozen=True)
class Exploration:
    model: LoadedModel
    variant: int
    patients: list[cutoffs.Patient]
    pool: cutoffs.Pool
    notices: list[Notice]


def spacer_cohort(clinic: Clinic, cohort_id: str) -> Cohort:
    with clinic.reading() as session:
        cohort = cohorts.find(session, cohort_id)
    if cohort.tool != ASSESSMENT.tool:
        raise NotFoundError("That is not a spacer cohort.", "Choose one from the list of cohorts.")
    return cohort


def explore(clinic: Clinic, cohort: Cohort, trial: Trial) -> Exploration:
    model, clinic_limits = in_force(clinic)
    with clinic.reading() as session:
        rows = cast(list[CohortRow], cohorts.rows(clinic, session, cohort))
        if trial.model_id:
            model = registry.load(clinic, session, trial.model_id)
    if model.version.tool != ASSESSMENT.tool:
        raise InputError("That is not a spacer model.", "Choose another.", field="model_id")
    if not rows:
        raise InputError("The cohort has no usable patient.", "See on its page why each was left out.")
    regimen = model.file.parameters.treatment.regimen
    if other := next((row.regimen for row in rows if row.regimen.differs_from(regimen)), None):
        cause = f"The model is for {regimen}, and the cohort has {other}."
        raise InputError(cause, "Choose a model of the cohort's regimen.", field="model_id")
    number, variant = model.file.parameters.variant(trial.variant)
    patients = cutoffs.predicted_by(variant, cutoffs.usable_rows(variant, rows))
    tried = trial.model_dump(include=set(Limits.model_fields), exclude_none=True)
    pool = cutoffs.pool(patients, clinic_limits.model_copy(update=tried))

    notices = []
    if model.version.origin == "simulated" or any(row.simulated for row in rows):
        message = "The cohort or the model is simulated, so this is no clinical evidence."
        notices.append(Notice(code="simulated", message=message))
    if model.version.cohort_id == cohort.id:
        message = "This model was trained on these patients, so it will misjudge somewhat more new ones."
        notices.append(Notice(code="in_sample", message=message))
    if lacking := len(rows) - len(patients):
        message = f"{lacking} of {len(rows)} patients are left out: they lack a measurement of the wall."
        notices.append(Notice(code="rows_lacking", message=message))
    return Exploration(model, number, patients, pool, notices)
