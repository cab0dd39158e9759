"""Filling a cohort from a DICOM node, by a list of patient IDs."""

from typing import Any

from fastapi import Request, Response
from pydantic import Field
from starlette.datastructures import FormData

from app.clinic.accounts.roles import Actor
from app.clinic.clinic import Clinic
from app.clinic.cohorts import cohorts, from_cases
from app.clinic.cohorts.cohorts import Naming
from app.clinic.links.dicom import cohort_filling
from app.clinic.links.dicom.cohort_filling import PatientList
from app.clinic.storage.schema import now
from app.toolkit.contract.inputs import entry, validate
from app.ui.access import ModelBuilder, Posted, TheClinic
from app.ui.forms.form import Form
from app.ui.rendering.pages import redirect, render
from app.ui.routing import Router
from app.web.cohorts.api import Keying
from app.web.jobs import job_json

pages = Router(prefix="/cohorts")
api = Router(prefix="/cohorts", tags=["Cohorts"])


class NamedList(PatientList, Naming):
    """A new cohort's name and patients."""


class NewCohort(NamedList):
    tool: str = entry("Tool", max_length=40)
    options: dict[str, Any] = Field(default_factory=dict, description="See /cohorts/schemas/{tool}.")


def _new(request: Request, clinic: Clinic, actor: Actor, tool: str, posted: FormData | None) -> Response:
    form = Form(NamedList, posted or {"name": f"Past patients, {now().astimezone():%Y-%m-%d}"})
    options = Form(from_cases.extraction_of(clinic, tool).options, posted)
    if posted:
        with options.catching():
            chosen = options.parse()
            with form.catching():
                asked = form.parse()
                job = cohort_filling.new_cohort(clinic, actor, tool, asked.name, chosen, asked)
                return redirect(f"/cohorts/{job.cohort_id}")
    values = {"form": form, "options": options, "cohort": None, "tool": clinic.tool(tool)}
    return render(request, "links/cohort_retrieval.html", max(form.status, options.status), **values)


def _more(
    request: Request, clinic: Clinic, actor: Actor, cohort_id: str, posted: FormData | None
) -> Response:
    with clinic.reading() as session:
        cohort = cohorts.find(session, cohort_id)
        lacking = cohort_filling.without_files(session, cohort_id)
    form = Form(PatientList, posted or {"patient_ids": lacking})
    if posted:
        with form.catching():
            cohort_filling.add_patients(clinic, actor, cohort_id, form.parse())
            return redirect(f"/cohorts/{cohort_id}")
    values = {"form": form, "cohort": cohort, "tool": clinic.tool(cohort.tool), "lacking": lacking}
    return render(request, "links/cohort_retrieval.html", form.status, **values)


@pages.get("/new/{tool}/retrieval")
def new_page(tool: str, request: Request, clinic: TheClinic, actor: ModelBuilder) -> Response:
    return _new(request, clinic, actor, tool, None)


@pages.post("/new/{tool}/retrieval")
def new_form(tool: str, request: Request, clinic: TheClinic, actor: ModelBuilder, posted: Posted) -> Response:
    return _new(request, clinic, actor, tool, posted)


@pages.get("/{cohort_id}/retrieval")
def more_page(cohort_id: str, request: Request, clinic: TheClinic, actor: ModelBuilder) -> Response:
    return _more(request, clinic, actor, cohort_id, None)


@pages.post("/{cohort_id}/retrieval")
def more_form(
    cohort_id: str, request: Request, clinic: TheClinic, actor: ModelBuilder, posted: Posted
) -> Response:
    return _more(request, clinic, actor, cohort_id, posted)


@api.post("/retrieval", status_code=202)
def retrieve_a_new_cohort(
    asked: NewCohort, clinic: TheClinic, actor: ModelBuilder, key_of: Keying
) -> dict[str, Any]:
    """The job that retrieves and reads the patients' files, whose `cohort_id` is the new cohort."""
    options = validate(from_cases.extraction_of(clinic, asked.tool).options, asked.options)
    job = cohort_filling.new_cohort(clinic, actor, asked.tool, asked.name, options, asked, key_of(asked))
    return job_json(job)


@api.post("/{cohort_id}/retrieval", status_code=202)
def retrieve_more_patients(
    cohort_id: str, asked: PatientList, clinic: TheClinic, actor: ModelBuilder, key_of: Keying
) -> dict[str, Any]:
    """A patient who already has files in the cohort is left as they are."""
    return job_json(cohort_filling.add_patients(clinic, actor, cohort_id, asked, key_of(asked)))
