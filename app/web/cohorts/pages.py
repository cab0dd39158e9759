"""The pages of the cohorts that exist: their rows, changing them, and training on them."""

from functools import partial
from typing import Any, Literal

from fastapi import Request, Response

from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.cohorts import cohorts, corrections, from_cases, screening
from app.clinic.cohorts.corrections import NameChoice
from app.clinic.jobs import jobs
from app.clinic.models import drafts, registry
from app.toolkit.contract.inputs import Inputs
from app.toolkit.models.trainer import Trainer
from app.toolkit.models.training import trainer_of
from app.ui.access import ModelBuilder, Posted, TheClinic
from app.ui.analysis.record_facts import labelled
from app.ui.forms.form import Form
from app.ui.forms.uploads import uploaded
from app.ui.rendering.pages import download_csv, redirect, render
from app.ui.rendering.paging import PageNumber, page_of
from app.ui.routing import Router
from app.web.cohorts import grid
from app.web.cohorts.display import as_table, shown_values

pages = Router(prefix="/cohorts")


def trainer_for(clinic: Clinic, cohort_id: str) -> Trainer:
    with clinic.reading() as session:
        return trainer_of(clinic.tool(cohorts.find(session, cohort_id).tool))


def reading_options(clinic: Clinic, cohort_id: str) -> type[Inputs]:
    extraction = trainer_for(clinic, cohort_id).extraction
    return extraction.options if extraction else Inputs


@pages.get("")
def list_page(request: Request, clinic: TheClinic, _: ModelBuilder) -> Response:
    with clinic.reading() as session:
        return render(request, "cohorts/list.html", summaries=cohorts.summaries(session))


def _show(
    request: Request,
    clinic: Clinic,
    cohort_id: str,
    page: int = 1,
    left_page: int = 1,
    view: str = "used",
    **sent: Form[Any],
) -> Response:
    with clinic.reading() as session:
        summary = cohorts.summary(session, cohort_id)
        cohort, running = summary.cohort, jobs.unfinished(session, cohort_id)
        used = page_of(partial(cohorts.members, session, cohort_id, view), page)
        left_out = page_of(partial(cohorts.members, session, cohort_id, "left_out"), left_page)
        has_files = cohort.origin == "dicom"
        values = {
            "case_numbers": cohorts.case_numbers(session, cohort_id),
            "outliers": cohorts.count(session, cohort_id, "outliers"),
            "regimens": screening.regimens(session, cohort_id),
            "gaps": corrections.gaps(clinic, session, cohort) if not running else [],
            "running": [(job, jobs.lacks_worker(clinic, job)) for job in running],
            "past": [job for job in jobs.recent(session, 1, cohort_id=cohort_id) if job.state == "failed"],
            "versions": registry.trained_on(session, cohort_id),
        }
    tool, options = clinic.tool(cohort.tool), reading_options(clinic, cohort_id)
    trainer = trainer_of(tool)
    forms: dict[str, Form[Any]] = {
        "training": Form(trainer.options),
        "reading": Form(options, cohort.options, "reading-"),
        "naming": Form(NameChoice, prefix="names-"),
        "adding": Form(Inputs),
        **sent,
    }
    surveys = {member.id: corrections.survey_of(member) for member in (*used.rows, *left_out.rows)}
    parts = corrections.parts_of(clinic, cohort) if has_files else []
    columns = grid.columns(parts, list(surveys.values()))
    titles, cells = shown_values(trainer.row, [member.row or {} for member in used.rows])
    chosen = options.model_validate(cohort.options).model_dump(mode="json", exclude_defaults=True)
    values |= {
        "used": used,
        "left_out": left_out,
        "view": view,
        "surveys": surveys,
        "part_labels": {need.field: need.label for need in parts},
        "columns": [need.label for need in columns],
        "matches": {key: [grid.shown(s.cell(need.field)) for need in columns] for key, s in surveys.items()},
        "titles": titles,
        "cells": cells,
        "read_with": labelled(options, chosen),
    }
    status = max(form.status for form in forms.values())
    return render(request, "cohorts/cohort.html", status, summary=summary, tool=tool, **values, **forms)


@pages.get("/{cohort_id}")
def cohort_page(
    cohort_id: str,
    request: Request,
    clinic: TheClinic,
    _: ModelBuilder,
    page: PageNumber = 1,
    left_page: PageNumber = 1,
    view: Literal["used", "outliers"] = "used",
) -> Response:
    return _show(request, clinic, cohort_id, page, left_page, view)


@pages.get("/{cohort_id}/export")
def export_a_cohort(cohort_id: str, clinic: TheClinic, actor: ModelBuilder) -> Response:
    """The rows that are used, as CSV. A tool that trains on tables imports it again."""
    with clinic.reading() as session:
        cohort = cohorts.find(session, cohort_id)
        numbers = cohorts.case_numbers(session, cohort_id)
        rows = cohorts.rows(clinic, session, cohort)
    with clinic.transaction() as session:
        audit.log(session, actor, "cohort.export", cohort_id)
    header, cells = as_table(trainer_of(clinic.tool(cohort.tool)), rows)
    numbered = ([numbers[key], *row] for key, row in zip(sorted(numbers), cells, strict=True))
    return download_csv(["Case", *header], numbered, "cohort.csv")


@pages.post("/{cohort_id}/training")
def training_form(
    cohort_id: str, request: Request, clinic: TheClinic, actor: ModelBuilder, posted: Posted
) -> Response:
    form = Form(trainer_for(clinic, cohort_id).options, posted)
    with form.catching():
        regimen = str(posted.get("regimen", "")) or None
        job = drafts.start_training(clinic, actor, cohort_id, form.parse(), regimen=regimen)
        return redirect(f"/jobs/{job.id}")
    return _show(request, clinic, cohort_id, training=form)


@pages.post("/{cohort_id}/reading")
def reading_form(
    cohort_id: str, request: Request, clinic: TheClinic, actor: ModelBuilder, posted: Posted
) -> Response:
    form = Form(reading_options(clinic, cohort_id), posted, "reading-")
    with form.catching():
        from_cases.read_again(clinic, actor, cohort_id, form.parse())
        return redirect(f"/cohorts/{cohort_id}")
    return _show(request, clinic, cohort_id, reading=form)


@pages.post("/{cohort_id}/files")
def more_files_form(
    cohort_id: str, request: Request, clinic: TheClinic, actor: ModelBuilder, posted: Posted
) -> Response:
    form = Form(Inputs)
    with form.catching(), uploaded(posted.getlist("files")) as sources:
        from_cases.add_cases(clinic, actor, cohort_id, sources)
        return redirect(f"/cohorts/{cohort_id}")
    return _show(request, clinic, cohort_id, adding=form)


@pages.post("/{cohort_id}/names")
def name_form(
    cohort_id: str, request: Request, clinic: TheClinic, actor: ModelBuilder, posted: Posted
) -> Response:
    form = Form(NameChoice, posted, "names-")
    with form.catching():
        corrections.choose_name(clinic, actor, cohort_id, form.parse())
        return redirect(f"/cohorts/{cohort_id}", "The correction is saved.")
    return _show(request, clinic, cohort_id, naming=form)


@pages.post("/{cohort_id}/copy")
def copy_form(cohort_id: str, clinic: TheClinic, actor: ModelBuilder) -> Response:
    return redirect(f"/cohorts/{cohorts.copy(clinic, actor, cohort_id).id}", "This copy can be changed.")


@pages.post("/{cohort_id}/delete")
def delete_form(cohort_id: str, clinic: TheClinic, actor: ModelBuilder) -> Response:
    cohorts.remove(clinic, actor, cohort_id)
    return redirect("/cohorts", "The cohort is deleted.")
