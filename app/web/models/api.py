"""The API of the model registry."""

from typing import Annotated, Any

from fastapi import Body, File, Query, Response, UploadFile

from app.clinic.cohorts import withdrawn
from app.clinic.models import acceptance, approval, drafts, registry, review
from app.clinic.models.approval import Approval, Comment, Prescription
from app.errors import NotFoundError
from app.toolkit.contract.inputs import validate
from app.toolkit.models.training import kind_of
from app.ui.access import Admin, ModelBuilder, TheClinic
from app.ui.forms.uploads import uploaded
from app.ui.routing import Router
from app.web.jobs import job_json
from app.web.models import display
from app.web.models.display import CohortChoice, HistoryQuery, version_json
from app.web.models.pages import download_a_model

api = Router(prefix="/models", tags=["Models"])

api.get("/{model_id}/file", response_class=Response)(download_a_model)


@api.get("")
def list_models(clinic: TheClinic, tool: str | None = None) -> dict[str, Any]:
    """Every version, with its status: draft, active, retired, rejected or superseded."""
    names = [clinic.tool(tool).name] if tool else clinic.tools
    with clinic.reading() as session:
        return {
            "models": [version_json(*each) for name in names for each in approval.statuses(session, name)]
        }


@api.post("", status_code=201)
def upload_a_model(
    file: Annotated[UploadFile, File(description="A model file.")], clinic: TheClinic, actor: Admin
) -> dict[str, Any]:
    """A valid file that reproduces its check cases becomes a draft. A repeat gives the same draft."""
    with uploaded([file], "file") as (source,):
        return version_json(drafts.upload(clinic, actor, source), "draft")


@api.post("/entry/{tool}", status_code=201)
def enter_a_model(
    tool: str, values: Annotated[dict[str, Any], Body()], clinic: TheClinic, actor: Admin
) -> dict[str, Any]:
    """A draft from coefficients or a table fitted elsewhere. `/cohorts/schemas/{tool}` gives the fields."""
    inputs = validate(drafts.manual_entry_of(clinic, tool).inputs, values)
    return version_json(drafts.enter(clinic, actor, tool, inputs), "draft")


@api.get("/history")
def read_the_history(query: Annotated[HistoryQuery, Query()], clinic: TheClinic) -> dict[str, Any]:
    """When each version was active, newest first."""
    with clinic.reading() as session:
        return {"periods": [display.period_json(each) for each in display.periods(clinic, session, query)]}


@api.get("/{model_id}")
def read_a_model(model_id: str, clinic: TheClinic) -> dict[str, Any]:
    """Its purpose, card, validation and history. `differences` are from the version that it would replace."""
    with clinic.reading() as session:
        loaded = registry.load(clinic, session, model_id)
        about = version_json(loaded.version, approval.status(session, loaded.version)) | {
            "purpose": display.purpose(clinic, loaded),
            "differences": display.differences(clinic, session, loaded),
            "criteria": acceptance.criteria(clinic, session, loaded.version),
            "events": display.events(session, loaded.version),
            "warnings": withdrawn.cautions_for(session, loaded.version),
        }
    card = kind_of(clinic.tool(loaded.version.tool)).describe(loaded.file)
    return loaded.file.model_dump(mode="json", exclude={"parameters", "checks"}) | about | {"card": card}


@api.post("/{model_id}/comparison", status_code=202)
def compare_with_the_active_model(
    model_id: str, choice: CohortChoice, clinic: TheClinic, actor: ModelBuilder
) -> dict[str, Any]:
    """Each new draft is compared by itself; this does it again, or on another cohort."""
    return job_json(review.start(clinic, actor, model_id, choice.cohort_id))


@api.get("/{model_id}/comparison")
def read_the_comparison(model_id: str, clinic: TheClinic, _: ModelBuilder) -> dict[str, Any]:
    """The latest comparison's job. Its `result` has both models' figures and the changed records."""
    with clinic.reading() as session:
        compared = display.compared(clinic, session, registry.find(session, model_id))
    if compared.job is None:
        raise NotFoundError("This version has not been compared.", "POST to this address to compare it.")
    return job_json(compared.job) | {"outdated": compared.outdated}


@api.post("/{model_id}/activation")
def activate_a_model(model_id: str, given: Approval, clinic: TheClinic, actor: Admin) -> dict[str, Any]:
    """A draft needs another admin than the one who made it, unless the clinic allows self-approval."""
    return version_json(approval.activate(clinic, actor, model_id, given), "active")


@api.post("/{model_id}/prescription", status_code=201)
def state_a_prescription(
    model_id: str, given: Prescription, clinic: TheClinic, actor: Admin
) -> dict[str, Any]:
    """A new draft, which is this model with its prescription stated. Only then can it be activated."""
    return version_json(drafts.state_prescription(clinic, actor, model_id, given.prescription_gy), "draft")


@api.post("/{model_id}/rejection")
def reject_a_draft(model_id: str, given: Comment, clinic: TheClinic, actor: Admin) -> dict[str, Any]:
    return version_json(approval.reject(clinic, actor, model_id, given.comment), "rejected")


@api.post("/{model_id}/rollback")
def roll_back_a_model(model_id: str, given: Comment, clinic: TheClinic, actor: Admin) -> dict[str, Any]:
    """Take this active version out of use. `active` is the one before it, which is now in use, if any."""
    restored = approval.roll_back(clinic, actor, model_id, given.comment)
    return {"active": version_json(restored, "active") if restored else None}
