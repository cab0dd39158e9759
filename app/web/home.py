"""The home page, the page of management tasks, and the health check."""

from fastapi import Request, Response
from sqlalchemy import select

from app import __version__
from app.clinic.accounts.roles import Permission
from app.clinic.operations import first_steps
from app.clinic.operations.status import status_of
from app.clinic.records import records, standing
from app.clinic.records.worklist import Step
from app.ui.access import ModelBuilder, TheClinic, User
from app.ui.rendering.pages import render
from app.ui.routing import Router
from app.web.cases import inbox
from app.web.commissioning import routes
from app.web.models import monitoring
from app.web.models import pages as models
from app.web.records import worklist

pages = Router()

_SHOWN = 6


@pages.get("/")
def home(request: Request, clinic: TheClinic, actor: User) -> Response:
    with clinic.reading() as session:
        recent = standing.of_each(session, records.newest(session, _SHOWN))
    step: Step = "decision" if actor.may(Permission.DECIDE) else "outcome"
    work = worklist.listed(clinic, step, size=_SHOWN)
    tasks = [
        task
        for waiting in (monitoring.waiting, models.waiting, inbox.waiting, routes.waiting)
        for task in waiting(clinic, actor)
    ]
    is_admin = actor.may(Permission.ADMINISTER)
    return render(
        request,
        "home.html",
        recent=recent,
        work=work,
        step=step,
        tasks=tasks,
        health=status_of(clinic) if is_admin else None,
        steps=first_steps.states(clinic) if is_admin and not clinic.demo else {},
        waivable=first_steps.WAIVABLE,
    )


@pages.get("/admin")
def manage(request: Request, _: ModelBuilder) -> Response:
    return render(request, "admin/index.html")


@pages.get("/healthz")
def health(clinic: TheClinic) -> dict[str, str]:
    with clinic.reading() as session:
        session.execute(select(1))
    return {"status": "ok", "version": __version__}
