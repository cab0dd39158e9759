"""The home page, the page of management tasks, and the health check."""

from fastapi import APIRouter, Request, Response
from sqlalchemy import select

from app import __version__
from app.clinic import record_search
from app.clinic.roles import Permission
from app.ui.access import ModelBuilder, TheClinic, User
from app.ui.rendering import render
from app.web import commissioning, inbox, models, monitoring

pages = APIRouter()

_SHOWN = 6


@pages.get("/")
def home(request: Request, clinic: TheClinic, actor: User) -> Response:
    with clinic.reading() as session:
        recent = record_search.newest(session, _SHOWN)
        undecided = record_search.awaiting_decision(session, _SHOWN) if actor.may(Permission.DECIDE) else []
        decided = record_search.decided(session, recent)
    tasks = [
        task
        for waiting in (monitoring.waiting, models.waiting, inbox.waiting, commissioning.waiting)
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
