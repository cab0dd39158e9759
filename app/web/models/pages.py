"""The pages of the model registry: the list, each card, adding a version, and approving it."""

from typing import Any

from fastapi import Request, Response

from app.clinic.accounts.roles import Actor, Permission
from app.clinic.clinic import Clinic
from app.clinic.cohorts import cohorts, withdrawn
from app.clinic.models import acceptance, approval, drafts, registry, review
from app.clinic.models.approval import Approval, Comment, Prescription
from app.toolkit.contract.inputs import Inputs
from app.toolkit.display.numbers import counted
from app.toolkit.models.model_file import MAX_MODEL_BYTES
from app.toolkit.models.training import kind_of
from app.ui.access import Admin, ModelBuilder, Posted, TheClinic, User
from app.ui.forms.form import Form
from app.ui.forms.uploads import uploaded
from app.ui.rendering.pages import download, redirect, render
from app.ui.routing import Router
from app.web.models import display
from app.web.models.display import CohortChoice, HistoryQuery

pages = Router(prefix="/models")

_DRAFT_ADDED = "The model reproduces its check cases, and is stored as a draft."


def waiting(clinic: Clinic, actor: Actor) -> list[tuple[str, str]]:
    """For the home page: the drafts that this admin can decide on."""
    if not actor.may(Permission.ADMINISTER):
        return []
    with clinic.reading() as session:
        return [
            (
                f"{tool.title}: review the draft “{each.name}”, by {each.user_name}",
                f"/models/{each.id}/review",
            )
            for tool in clinic.tools.values()
            for each, status in approval.statuses(session, tool.name)
            if status == "draft" and not approval.obstacle(clinic, session, actor, each)
        ]


def _list(request: Request, clinic: Clinic, form: Form[Inputs]) -> Response:
    with clinic.reading() as session:
        groups = [
            (tool, approval.statuses(session, tool.name)) for tool in clinic.tools.values() if tool.model
        ]
    return render(
        request, "models/list.html", form.status, groups=groups, form=form, limit_mb=MAX_MODEL_BYTES >> 20
    )


@pages.get("")
def list_page(request: Request, clinic: TheClinic) -> Response:
    return _list(request, clinic, Form(Inputs))


@pages.post("")
def upload_form(request: Request, clinic: TheClinic, actor: Admin, posted: Posted) -> Response:
    form = Form(Inputs)
    with form.catching(), uploaded(posted.getlist("file"), "file") as (source, *_):
        version = drafts.upload(clinic, actor, source)
        return redirect(f"/models/{version.id}/review", _DRAFT_ADDED)
    return _list(request, clinic, form)


@pages.get("/history")
def history_page(request: Request, clinic: TheClinic) -> Response:
    form, periods = Form(HistoryQuery, request.query_params), []
    with form.catching(), clinic.reading() as session:
        periods = display.periods(clinic, session, form.parse())
    choices = {tool.name: tool.title for tool in clinic.tools.values() if tool.model}
    return render(request, "models/history.html", form.status, form=form, periods=periods, choices=choices)


@pages.get("/entry/{tool}")
@pages.post("/entry/{tool}")
def entry_page(tool: str, request: Request, clinic: TheClinic, actor: Admin, posted: Posted) -> Response:
    manual = drafts.manual_entry_of(clinic, tool)
    form = Form(manual.inputs, posted)
    if request.method == "POST":
        with form.catching():
            version = drafts.enter(clinic, actor, tool, form.parse())
            return redirect(f"/models/{version.id}/review", "The model is stored as a draft.")
    values = {"tool": clinic.tool(tool), "title": manual.title, "form": form}
    return render(request, "models/entry.html", form.status, **values)


def _show(
    request: Request, clinic: Clinic, actor: Actor, model_id: str, page: str, form: Form[Any]
) -> Response:
    with clinic.reading() as session:
        loaded = registry.load(clinic, session, model_id)
        version, tool = loaded.version, clinic.tool(loaded.version.tool)
        active_id = registry.active_id(session, version)
        values: dict[str, Any] = {
            "version": version,
            "tool": tool,
            "status": approval.status(session, version),
            "facts": display.facts(loaded),
            "source": loaded.file.source,
            "cohort": cohorts.find(session, version.cohort_id) if version.cohort_id else None,
            "cautions": withdrawn.cautions_for(session, version),
            "card": kind_of(tool).describe(loaded.file),
            "report": loaded.file.report,
            "active": registry.find(session, active_id) if active_id else None,
            "events": display.events(session, version),
            "purpose": display.purpose(clinic, loaded),
            "differences": display.differences(clinic, session, loaded),
            "lacks_prescription": drafts.lacks_prescription(clinic, version),
        }
        if page == "review":
            usable = [each for each in cohorts.summaries(session, tool=tool.name) if each.used]
            compared = display.compared(clinic, session, version)
            values |= {
                "compared": compared,
                "cohorts": {
                    each.cohort.id: f"{each.cohort.name} ({counted(each.used, 'patient')})" for each in usable
                },
                "choice": Form(CohortChoice, {"cohort_id": compared.job and compared.job.cohort_id}),
                "obstacle": approval.obstacle(clinic, session, actor, version),
                "criteria": acceptance.criteria(clinic, session, version),
                "approvers": approval.approvers(clinic, session, version),
            }
        elif active_id == model_id:
            values["earlier"] = approval.predecessor(session, version)
            values["can_roll_back"] = approval.can_roll_back(session, version)
    return render(request, f"models/{page}.html", form.status, form=form, **values)


@pages.get("/{model_id}")
def card_page(model_id: str, request: Request, clinic: TheClinic, actor: User) -> Response:
    return _show(request, clinic, actor, model_id, "card", Form(Comment))


@pages.get("/{model_id}/file")
def download_a_model(model_id: str, clinic: TheClinic) -> Response:
    with clinic.reading() as session:
        version = registry.find(session, model_id)
        name = f"{version.tool}-model-{version.number}{'-simulated' * (version.origin == 'simulated')}.json"
        return download(version.content, name, "application/json")


@pages.get("/{model_id}/review")
def review_page(model_id: str, request: Request, clinic: TheClinic, actor: ModelBuilder) -> Response:
    return _show(request, clinic, actor, model_id, "review", Form(Approval))


@pages.get("/{model_id}/comparison")
def comparison_part(model_id: str, request: Request, clinic: TheClinic, _: ModelBuilder) -> Response:
    """Asked for while the comparison runs, so that a comment that is being typed stays."""
    with clinic.reading() as session:
        version = registry.find(session, model_id)
        compared = display.compared(clinic, session, version)
    return render(request, "models/comparison.html", version=version, compared=compared, is_part=True)


@pages.post("/{model_id}/comparison")
def comparison_form(model_id: str, clinic: TheClinic, actor: ModelBuilder, posted: Posted) -> Response:
    review.start(clinic, actor, model_id, Form(CohortChoice, posted).parse().cohort_id)
    return redirect(f"/models/{model_id}/review")


@pages.post("/{model_id}/activation")
def activation_form(
    model_id: str, request: Request, clinic: TheClinic, actor: Admin, posted: Posted
) -> Response:
    form = Form(Approval, posted)
    with form.catching():
        version = approval.activate(clinic, actor, model_id, form.parse())
        return redirect(
            f"/models/{version.id}", f"Version {version.number} is active. Saved records keep their own."
        )
    return _show(request, clinic, actor, model_id, "review", form)


@pages.post("/{model_id}/prescription")
def prescription_form(
    model_id: str, request: Request, clinic: TheClinic, actor: Admin, posted: Posted
) -> Response:
    form = Form(Approval, posted)
    with form.catching():
        prescription_gy = Form(Prescription, posted).parse().prescription_gy
        version = drafts.state_prescription(clinic, actor, model_id, prescription_gy)
        return redirect(f"/models/{version.id}/review", f"This draft is the same model, for {version.slot}.")
    return _show(request, clinic, actor, model_id, "review", form)


@pages.post("/{model_id}/rejection")
def rejection_form(
    model_id: str, request: Request, clinic: TheClinic, actor: Admin, posted: Posted
) -> Response:
    form = Form(Approval, posted)
    with form.catching():
        version = approval.reject(clinic, actor, model_id, form.parse().comment)
        return redirect("/models", f"Version {version.number} is rejected.")
    return _show(request, clinic, actor, model_id, "review", form)


@pages.post("/{model_id}/rollback")
def rollback_form(
    model_id: str, request: Request, clinic: TheClinic, actor: Admin, posted: Posted
) -> Response:
    form = Form(Comment, posted)
    with form.catching():
        if restored := approval.roll_back(clinic, actor, model_id, form.parse().comment):
            return redirect(
                f"/models/{restored.id}", f"Rolled back. Version {restored.number} is active again."
            )
        return redirect("/models", "Rolled back. No version is active in its place.")
    return _show(request, clinic, actor, model_id, "card", form)
