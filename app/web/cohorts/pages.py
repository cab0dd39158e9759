"""The pages of the cohorts that exist: their rows, changing them, and training on them."""

from functools import partial
from typing import Any

from fastapi import Request, Response

from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.cohorts import cohorts, from_cases
from app.clinic.cohorts.cohorts import SetAside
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
from app.ui.rendering.paging import PAGE_SIZE, PageNumber, page_of
from app.ui.routing import Router
from app.web.cohorts.display import RowNumber, flattened, rounded, shown_values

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
    request: Request, clinic: Clinic, cohort_id: str, page: int = 1, left_page: int = 1, **sent: Form[Any]
) -> Response:
    with clinic.reading() as session:
        summary = cohorts.summary(session, cohort_id)
        cohort, running = summary.cohort, jobs.unfinished(session, cohort_id)
        used = page_of(partial(cohorts.members, session, cohort_id, True), page)
        values = {
            "left_out": page_of(partial(cohorts.members, session, cohort_id, False), left_page),
            "first_case": (page - 1) * PAGE_SIZE + 1,
            "running": [(job, jobs.lacks_worker(clinic, job)) for job in running],
            "past": [job for job in jobs.recent(session, 1, cohort_id=cohort_id) if job.state == "failed"],
            "versions": registry.trained_on(session, cohort_id),
        }
    tool, options = clinic.tool(cohort.tool), reading_options(clinic, cohort_id)
    trainer = trainer_of(tool)
    forms = {"training": Form(trainer.options), "reading": Form(options, cohort.options, "reading-")} | sent
    titles, cells = shown_values(trainer.row, [member.row or {} for member in used.rows])
    chosen = options.model_validate(cohort.options).model_dump(mode="json", exclude_defaults=True)
    values |= {"titles": titles, "cells": cells, "read_with": labelled(options, chosen)}
    status = max(form.status for form in forms.values())
    return render(
        request, "cohorts/cohort.html", status, summary=summary, tool=tool, used=used, **values, **forms
    )


@pages.get("/{cohort_id}")
def cohort_page(
    cohort_id: str,
    request: Request,
    clinic: TheClinic,
    _: ModelBuilder,
    page: PageNumber = 1,
    left_page: PageNumber = 1,
) -> Response:
    return _show(request, clinic, cohort_id, page, left_page)


@pages.get("/{cohort_id}/export")
def export_a_cohort(cohort_id: str, clinic: TheClinic, actor: ModelBuilder) -> Response:
    """The rows that are used, as CSV."""
    with clinic.reading() as session:
        used = cohorts.members(session, cohorts.find(session, cohort_id).id, True)
        rows = [{"case_number": n} | flattened(member.row or {}) for n, member in enumerate(used, 1)]
    with clinic.transaction() as session:
        audit.log(session, actor, "cohort.export", cohort_id)
    header = list(dict.fromkeys(["case_number", "patient_id", *(field for row in rows for field in row)]))
    return download_csv(header, ([row.get(field) for field in header] for row in rows), "cohort.csv")


@pages.post("/{cohort_id}/training")
def training_form(
    cohort_id: str, request: Request, clinic: TheClinic, actor: ModelBuilder, posted: Posted
) -> Response:
    form = Form(trainer_for(clinic, cohort_id).options, posted)
    with form.catching():
        return redirect(f"/jobs/{drafts.start_training(clinic, actor, cohort_id, form.parse()).id}")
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
def more_files_form(cohort_id: str, clinic: TheClinic, actor: ModelBuilder, posted: Posted) -> Response:
    with uploaded(posted.getlist("files")) as sources:
        from_cases.add_cases(clinic, actor, cohort_id, sources)
    return redirect(f"/cohorts/{cohort_id}")


def _row(request: Request, clinic: Clinic, cohort_id: str, row_id: int, form: Form[SetAside]) -> Response:
    with clinic.reading() as session:
        summary, member = cohorts.summary(session, cohort_id), cohorts.member(session, cohort_id, row_id)
        row = rounded(member.row or {})
    items = labelled(trainer_for(clinic, cohort_id).row, row)
    return render(
        request, "cohorts/row.html", form.status, summary=summary, member=member, items=items, form=form
    )


@pages.get("/{cohort_id}/rows/{row_id}")
def row_page(
    cohort_id: str, row_id: RowNumber, request: Request, clinic: TheClinic, _: ModelBuilder
) -> Response:
    return _row(request, clinic, cohort_id, row_id, Form(SetAside))


@pages.post("/{cohort_id}/rows/{row_id}")
def row_form(
    cohort_id: str,
    row_id: RowNumber,
    request: Request,
    clinic: TheClinic,
    actor: ModelBuilder,
    posted: Posted,
) -> Response:
    form = Form(SetAside, posted)
    with form.catching():
        reason = None if "take_back" in posted else form.parse().reason
        cohorts.set_aside(clinic, actor, cohort_id, row_id, reason)
        return redirect(
            f"/cohorts/{cohort_id}", "The row is set aside." if reason else "The row is taken back."
        )
    return _row(request, clinic, cohort_id, row_id, form)


@pages.post("/{cohort_id}/copy")
def copy_form(cohort_id: str, clinic: TheClinic, actor: ModelBuilder) -> Response:
    return redirect(f"/cohorts/{cohorts.copy(clinic, actor, cohort_id).id}", "This copy can be changed.")


@pages.post("/{cohort_id}/delete")
def delete_form(cohort_id: str, clinic: TheClinic, actor: ModelBuilder) -> Response:
    cohorts.remove(clinic, actor, cohort_id)
    return redirect("/cohorts", "The cohort is deleted.")
