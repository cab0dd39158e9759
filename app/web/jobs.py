"""Watching and cancelling background jobs."""

from functools import partial
from typing import Any

from fastapi import Request, Response

from app.clinic.cohorts.orm import Cohort
from app.clinic.jobs import jobs
from app.clinic.jobs.orm import Job
from app.ui.access import ModelBuilder, TheClinic
from app.ui.rendering.pages import redirect, render
from app.ui.rendering.paging import PageNumber, page_of
from app.ui.routing import Router

pages = Router(prefix="/jobs")
api = Router(prefix="/jobs", tags=["Jobs"])


def job_json(job: Job) -> dict[str, Any]:
    about = ("id", "kind", "tool", "cohort_id", "model_id", "options")
    course = ("state", "progress", "message", "result", "created_at", "finished_at")
    return {key: getattr(job, key) for key in about + course} | {"user": job.user_name}


@pages.get("")
def list_page(request: Request, clinic: TheClinic, _: ModelBuilder, page: PageNumber = 1) -> Response:
    with clinic.reading() as session:
        found = page_of(partial(jobs.recent, session), page)
        named = {job.id: session.get(Cohort, job.cohort_id) for job in found.rows if job.cohort_id}
    return render(request, "jobs/list.html", page=found, cohorts=named)


@pages.get("/{job_id}")
def job_page(job_id: str, request: Request, clinic: TheClinic, _: ModelBuilder) -> Response:
    with clinic.reading() as session:
        job = jobs.find(session, job_id)
        cohort = session.get(Cohort, job.cohort_id) if job.cohort_id else None
    return render(request, "jobs/job.html", job=job, cohort=cohort, unattended=jobs.lacks_worker(clinic, job))


@pages.get("/{job_id}/progress")
def progress_part(job_id: str, request: Request, clinic: TheClinic, _: ModelBuilder) -> Response:
    """Once the job has ended, the page that asks is loaded again, to show its result."""
    with clinic.reading() as session:
        job = jobs.find(session, job_id)
        if job.finished_at:
            return Response(headers={"HX-Refresh": "true"})
        return render(request, "jobs/progress.html", job=job, unattended=jobs.lacks_worker(clinic, job))


@pages.post("/{job_id}/cancel")
def cancel_form(job_id: str, clinic: TheClinic, actor: ModelBuilder) -> Response:
    jobs.cancel(clinic, actor, job_id)
    return redirect(f"/jobs/{job_id}")


@api.get("")
def list_jobs(clinic: TheClinic, _: ModelBuilder, page: PageNumber = 1) -> dict[str, Any]:
    """Newest first."""
    with clinic.reading() as session:
        found = page_of(partial(jobs.recent, session), page)
    return {"jobs": [job_json(job) for job in found.rows], **found.place_json()}


@api.get("/{job_id}")
def read_a_job(job_id: str, clinic: TheClinic, _: ModelBuilder) -> dict[str, Any]:
    """`state` is waiting, running, done, failed or cancelled. A training job's `model_id` is its draft."""
    with clinic.reading() as session:
        return job_json(jobs.find(session, job_id))


@api.post("/{job_id}/cancel")
def cancel_a_job(job_id: str, clinic: TheClinic, actor: ModelBuilder) -> dict[str, Any]:
    return job_json(jobs.cancel(clinic, actor, job_id))
