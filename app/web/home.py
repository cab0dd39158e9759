"""The home page, the page of management tasks, and the health check."""

from fastapi import Request, Response
from sqlalchemy import select

from app import __version__
from app.clinic.accounts.roles import Permission
from app.clinic.records import search
from app.ui.access import ModelBuilder, TheClinic, User
from app.ui.rendering.pages import render
from app.ui.routing import Router
from app.web.cases import inbox
from app.web.commissioning import routes
from app.web.models import monitoring
from app.web.models import pages as models

pages = Router()

_SHOWN = 6


@pages.get("/")
def home(request: Request, clinic: TheClinic, actor: User) -> Response:
    with clinic.reading() as session:
        recent = search.newest(session, _SHOWN)
        undecided = search.awaiting_decision(session, _SHOWN) if actor.may(Permission.DECIDE) else []
        decided = search.decided(session, recent)
    tasks = [
        task
        for waiting in (monitoring.waiting, models.waiting, inbox.waiting, routes.waiting)
        for task in waiting(clinic, actor)
    ]
    return render(request, "home.html", recent=recent, decided=decided, undecided=undecided, tasks=tasks)


@pages.get("/admin")
def manage(request: Request, _: ModelBuilder) -> Response:
    return render(request, "admin/index.html")


@pages.get("/healthz")
def health(clinic: TheClinic) -> dict[str, str]:
    with clinic.reading() as session:
        session.execute(select(1))
    return {"status": "ok", "version": __version__}
