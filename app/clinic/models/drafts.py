"""The ways to a new version: training, a file, or typed coefficients. Each gives a draft."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.clinic import policies
from app.clinic.accounts.roles import Actor, Permission
from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.cohorts import cohorts, screening, withdrawn
from app.clinic.jobs import jobs
from app.clinic.jobs.orm import Job
from app.clinic.models import registry, review
from app.clinic.models.orm import ModelVersion, Rejection
from app.clinic.request_keys import made_before, remember
from app.clinic.storage.database import lock
from app.errors import ConflictError, InputError, NotFoundError
from app.formats.sources import Source
from app.toolkit.contract.inputs import Inputs
from app.toolkit.models.model_file import (
    MAX_MODEL_BYTES,
    ManualEntry,
    ModelDescription,
    ModelFile,
    load_model,
)
from app.toolkit.models.trainer import Progress, regimen_in
from app.toolkit.models.training import kind_of, train, trainer_of


def start_training(
    clinic: Clinic,
    actor: Actor,
    cohort_id: str,
    options: Inputs,
    key: str | None = None,
    regimen: str | None = None,
) -> Job:
    """Queue a job that trains on a cohort, or one of its regimens. Its `model_id` is the draft."""
    actor.require(Permission.TRAIN)
    with clinic.transaction() as session:
        if earlier := made_before(session, key, Job):
            return earlier
        cohort = cohorts.hold(session, cohort_id)
        if any(job.fills_cohort for job in jobs.unfinished(session, cohort_id)):
            raise ConflictError("The cohort's files are still being read.", "Train once that has finished.")
        if not cohorts.summary(session, cohort_id).frozen and not jobs.unfinished(session, cohort_id):
            withdrawn.leave_out(session, cohort, cohort)  # those withdrawn while an earlier job held it
            screening.settle(clinic, session, cohort)
        if not cohorts.summary(session, cohort_id).used:
            raise InputError(
                "The cohort has no usable patient.", "See why each was excluded, and correct that."
            )
        jobs.require_room(session)
        given = options.model_dump(mode="json", exclude_unset=True)
        is_pooled = regimen == screening.ALL_REGIMENS and trainer_of(clinic.tool(cohort.tool)).pools_regimens
        if not is_pooled and (
            regimen := screening.regimen_to_train(session, cohort_id, regimen, regimen_in(options))
        ):
            given["regimen"] = regimen
        job = jobs.submit(session, actor, "training", cohort.tool, cohort_id=cohort_id, options=given)
        return remember(session, key, job)


def fit(clinic: Clinic, job: Job, _: Mapping[str, Any], progress: Progress) -> Callable[[Session, Job], None]:
    tool = clinic.tool(job.tool)
    options = dict(job.options)
    regimen = options.pop("regimen", None)
    with clinic.reading() as session:
        rows = cohorts.rows(clinic, session, cohorts.find(session, job.cohort_id or ""), regimen)
        hospital = policies.in_force(clinic, session, policies.CLINIC).values.name
    model = train(tool, rows, trainer_of(tool).options.model_validate(options), progress)
    if "Hospital" not in model.conditions:
        model = ModelDescription(hospital=hospital).added_to(model)

    def store(session: Session, job: Job) -> None:
        job.model_id = _add(clinic, session, Actor(job.user_name, ()), model, job.cohort_id).id

    return store


def upload(clinic: Clinic, actor: Actor, source: Source) -> ModelVersion:
    actor.require(Permission.ADMINISTER)
    return _accept(clinic, actor, source.head(MAX_MODEL_BYTES + 1), source.name)


def _accept(clinic: Clinic, actor: Actor, data: bytes, file_name: str | None = None) -> ModelVersion:
    model = load_model(data, registry.kinds(clinic), file_name)
    kind = kind_of(clinic.tool(model.kind))
    # A file can claim anything, and only the paper's own model may be shown as published.
    if model.origin == "published" and not (kind.published and kind.published().sha256() == model.sha256()):
        model = model.model_copy(update={"origin": "local"})
    try:
        kind.describe(model)
    except (LookupError, ValueError, TypeError, ArithmeticError):
        cause = "The model lacks something that its card needs, such as the range of an input."
        raise InputError(cause, "See the model format in the manual.", file=file_name) from None
    if model.origin == "local" and _is_simulated_here(clinic, model):
        model = model.model_copy(update={"origin": "simulated"})
    with clinic.transaction() as session:
        lock(session, f"models {model.kind}")
        return registry.draft_of(session, model) or _add(clinic, session, actor, model)


def _is_simulated_here(clinic: Clinic, model: ModelFile[Any]) -> bool:
    """Whether it is one of this clinic's simulated versions under another label."""
    simulated = select(ModelVersion.content).filter_by(tool=model.kind, origin="simulated")
    parameters = json.loads(model.parameters.model_dump_json())
    with clinic.reading() as session:
        return any(json.loads(content)["parameters"] == parameters for content in session.scalars(simulated))


def manual_entry_of(clinic: Clinic, tool: str) -> ManualEntry:
    form = kind_of(clinic.tool(tool)).manual_entry
    if form is None:
        raise NotFoundError("This kind of model can't be typed in.", "Train one, or upload its file.")
    return form


def enter(clinic: Clinic, actor: Actor, tool: str, inputs: Inputs) -> ModelVersion:
    actor.require(Permission.ADMINISTER)
    model = manual_entry_of(clinic, tool).build(inputs)
    if isinstance(inputs, ModelDescription):
        model = inputs.added_to(model)
    return _accept(clinic, actor, model.to_bytes())


def lacks_prescription(clinic: Clinic, version: ModelVersion) -> bool:
    return not version.slot and kind_of(clinic.tool(version.tool)).with_prescription is not None


def state_prescription(clinic: Clinic, actor: Actor, model_id: str, prescription_gy: float) -> ModelVersion:
    """A draft that is this version with its prescription stated. It keeps the version's maker and cohort."""
    actor.require(Permission.ADMINISTER)
    with clinic.transaction() as session:
        loaded = registry.load(clinic, session, model_id)
        version, with_prescription = loaded.version, kind_of(clinic.tool(loaded.file.kind)).with_prescription
        if version.slot or with_prescription is None:
            cause = "This version's prescription can't be changed."
            raise InputError(cause, "Leave it out, or train a model for it.", field="prescription_gy")
        lock(session, f"models {version.tool}")
        model = with_prescription(loaded.file, prescription_gy)
        if stated := registry.draft_of(session, model):
            return stated
        rejection = session.get(Rejection, model_id)
        if rejection and not rejection.superseded:
            raise ConflictError("This version was rejected.", "Train or upload a new one.")
        stated = _add(clinic, session, Actor(version.user_name, ()), model, version.cohort_id)
        if (draft := registry.draft_of(session, loaded.file)) and draft.id == model_id:
            comment = f"Version {stated.number} is this model, for {stated.slot}."
            session.add(Rejection(model_id=model_id, superseded=True, comment=comment, user_name=actor.name))
        audit.log(session, actor, "model.prescription", stated.id, of=model_id, gy=prescription_gy)
        return stated


def _add(
    clinic: Clinic, session: Session, actor: Actor, model: ModelFile[Any], cohort_id: str | None = None
) -> ModelVersion:
    scored_on = cohort_id or _newest_cohort(clinic, session, model.kind)
    version = registry.add_version(clinic, session, actor, model, cohort_id)
    review.submit(session, actor, version, scored_on)
    return version


def _newest_cohort(clinic: Clinic, session: Session, tool: str) -> str | None:
    """A model from elsewhere is first scored on the clinic's latest patients."""
    for each in cohorts.summaries(session, tool=tool):
        if each.used and (clinic.demo or not each.simulated):
            return cohorts.hold(session, each.cohort.id).id
    return None
