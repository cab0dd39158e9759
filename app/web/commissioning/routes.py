"""Running commissioning on the server itself, and the runs that are kept."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from fastapi import Request, Response

from app import __version__
from app.clinic import commissioning_runs, policies
from app.clinic.accounts.roles import Actor, Permission
from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.commissioning_runs import CommissioningRun
from app.clinic.storage.schema import new_id
from app.toolkit.commissioning.checks import Run
from app.ui.access import ModelBuilder, TheClinic
from app.ui.rendering.pages import download, redirect, render
from app.ui.rendering.paging import PageNumber, page_of
from app.ui.routing import Router
from app.web.commissioning import report, running

PAGE = "/admin/commissioning"
pages = Router(prefix=PAGE)
api = Router(prefix="/commissioning", tags=["Commissioning"])


def _run_and_keep(clinic: Clinic, actor: Actor) -> CommissioningRun:
    """In this process, and not in a worker, since this is the one that computes patients' results."""
    run, run_id = running.commission(), new_id()
    with clinic.reading() as session:
        clinic_name = policies.in_force(clinic, session, policies.CLINIC).values.name
    kept = CommissioningRun(
        id=run_id,
        at=run.at,
        user_name=actor.name,
        software_version=__version__,
        checks=run.count,
        misses=len(run.misses),
        result=run.model_dump(mode="json"),
        sha256=clinic.files.put(report.pdf(run, f"Run {run_id}, by {actor.name}.", clinic_name)),
    )
    with clinic.transaction() as session:
        session.add(kept)
        audit.log(session, actor, "commissioning.run", run_id, misses=kept.misses, sha256=kept.sha256)
    return kept


def _find(clinic: Clinic, run_id: str) -> CommissioningRun:
    with clinic.reading() as session:
        return commissioning_runs.find(session, run_id)


def waiting(clinic: Clinic, actor: Actor) -> Iterator[tuple[str, str]]:
    if actor.may(Permission.TRAIN):
        with clinic.reading() as session:
            last = commissioning_runs.last_verdict(session)
        if last and last.misses:
            yield "The last commissioning run failed.", PAGE
        elif not clinic.demo and (last is None or last.software_version != __version__):
            yield f"Foredose {__version__} has not been commissioned here.", PAGE


@pages.get("")
def list_page(request: Request, clinic: TheClinic, _: ModelBuilder, page: PageNumber = 1) -> Response:
    with clinic.reading() as session:
        found = page_of(partial(commissioning_runs.newest, session), page)
    return render(request, "admin/commissioning.html", page=found)


@pages.post("")
def run_form(clinic: TheClinic, actor: ModelBuilder) -> Response:
    return redirect(f"{PAGE}/{_run_and_keep(clinic, actor).id}")


@pages.get("/{run_id}")
def run_page(run_id: str, request: Request, clinic: TheClinic, _: ModelBuilder) -> Response:
    kept = _find(clinic, run_id)
    shown = report.present(Run.model_validate(kept.result))
    return render(request, "admin/commissioning_run.html", run=kept, presentation=shown)


def _summary_json(kept: CommissioningRun) -> dict[str, Any]:
    about = {key: getattr(kept, key) for key in ("id", "at", "software_version", "misses")}
    return about | {"passed": not kept.misses, "user": kept.user_name, "report_sha256": kept.sha256}


def _run_json(kept: CommissioningRun) -> dict[str, Any]:
    return Run.model_validate(kept.result).as_json() | _summary_json(kept)


@api.post("", status_code=201)
def run_commissioning(clinic: TheClinic, actor: ModelBuilder) -> dict[str, Any]:
    """It takes a few seconds. A run that misses is kept too, with `passed` false."""
    return _run_json(_run_and_keep(clinic, actor))


@api.get("")
def list_commissioning_runs(clinic: TheClinic, _: ModelBuilder, page: PageNumber = 1) -> dict[str, Any]:
    """Newest first."""
    with clinic.reading() as session:
        found = page_of(partial(commissioning_runs.newest, session), page)
    return {"runs": [_summary_json(kept) for kept in found.rows], **found.place_json()}


@api.get("/{run_id}")
def read_a_commissioning_run(run_id: str, clinic: TheClinic, _: ModelBuilder) -> dict[str, Any]:
    return _run_json(_find(clinic, run_id))


@pages.get("/{run_id}/report.pdf")
@api.get("/{run_id}/report.pdf", response_class=Response)
def download_the_commissioning_report(run_id: str, clinic: TheClinic, _: ModelBuilder) -> Response:
    kept = _find(clinic, run_id)
    name = f"commissioning-{kept.at:%Y-%m-%d}-{kept.id[:8]}.pdf"
    return download(clinic.files.read(kept.sha256), name, "application/pdf")
