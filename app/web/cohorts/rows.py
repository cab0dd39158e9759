"""The page of one patient in a cohort: pictures, structures, plan and files, and correcting them."""

from contextlib import suppress
from typing import Annotated, Any, NamedTuple

from fastapi import Depends, Request, Response
from starlette.datastructures import FormData

from app.clinic.clinic import Clinic
from app.clinic.cohorts import cohorts, corrections, member_files
from app.clinic.cohorts.cohorts import SetAside
from app.clinic.cohorts.corrections import Correction
from app.clinic.jobs import jobs
from app.clinic.turns import take_turn
from app.errors import ForedoseError
from app.toolkit.contract.inputs import validate
from app.toolkit.models.training import trainer_of
from app.ui.access import ModelBuilder, Posted, TheClinic
from app.ui.analysis.record_facts import labelled
from app.ui.forms.form import Form
from app.ui.rendering.pages import redirect, render
from app.ui.routing import Router
from app.web.cohorts import grid
from app.web.cohorts.display import RowNumber, rounded

pages = Router(prefix="/cohorts/{cohort_id}/rows/{row_id}")


class _Row(NamedTuple):
    """The row that an address names."""

    cohort_id: str
    row_id: RowNumber

    def done(self, note: str) -> Response:
        return redirect(f"/cohorts/{self.cohort_id}", note)


TheRow = Annotated[_Row, Depends()]


def _show(request: Request, clinic: Clinic, cohort_id: str, row_id: int, **sent: Form[Any]) -> Response:
    with clinic.reading() as session:
        summary, member = cohorts.summary(session, cohort_id), cohorts.member(session, cohort_id, row_id)
        stored, survey = member.row, corrections.survey_of(member)
        files = member_files.of_member(session, row_id)
        is_open = not summary.frozen and not jobs.unfinished(session, cohort_id)
    trainer = trainer_of(clinic.tool(summary.cohort.tool))
    row = trainer.row.model_validate(stored) if stored else None
    case = None
    if files and survey.cells:
        take_turn()
        with suppress(ForedoseError):  # the row's reason, or its next reading, tells of a damaged file
            case = member_files.case_of(clinic, files)
    parts = corrections.parts_of(clinic, summary.cohort) if files else []
    values = (row.table_values() if trainer.table_row and row else stored) or {}
    forms: dict[str, Form[Any]] = {"form": Form(SetAside), "correcting": Form(Correction), **sent}
    return render(
        request,
        "cohorts/row.html",
        max(form.status for form in forms.values()),
        summary=summary,
        member=member,
        is_open=is_open,
        survey=survey,
        parts=[(need, cell, grid.shown(cell)) for need in parts if (cell := survey.cell(need.field))],
        files=files,
        pictures=grid.pictures(case, survey, row),
        items=labelled(trainer.table_row or trainer.row, rounded(values)),
        **forms,
    )


@pages.get("")
def row_page(row: TheRow, request: Request, clinic: TheClinic, _: ModelBuilder) -> Response:
    return _show(request, clinic, *row)


@pages.post("")
def row_form(
    row: TheRow, request: Request, clinic: TheClinic, actor: ModelBuilder, posted: Posted
) -> Response:
    form = Form(SetAside, posted)
    with form.catching():
        reason = None if "take_back" in posted else form.parse().reason
        cohorts.set_aside(clinic, actor, *row, reason)
        return row.done(
            "The patient is excluded from training." if reason else "The patient is included again."
        )
    return _show(request, clinic, *row, form=form)


def _choices(posted: FormData) -> dict[str, list[str]]:
    """The names that were sent for each part. An empty one only says that the part was on the form."""
    return {
        key.removeprefix("part."): [name for name in posted.getlist(key) if name and isinstance(name, str)]
        for key in posted
        if key.startswith("part.")
    }


@pages.post("/correction")
def correction_form(
    row: TheRow, request: Request, clinic: TheClinic, actor: ModelBuilder, posted: Posted
) -> Response:
    form = Form(Correction, posted)
    with form.catching():
        if "match_again" in posted:
            corrections.match_again(clinic, actor, *row)
        else:
            given = validate(Correction, form.values() | {"choices": _choices(posted)})
            corrections.correct(clinic, actor, *row, given)
        return row.done("The correction is saved.")
    return _show(request, clinic, *row, correcting=form)


@pages.post("/files/delete")
def file_removal_form(row: TheRow, clinic: TheClinic, actor: ModelBuilder, posted: Posted) -> Response:
    corrections.remove_file(clinic, actor, *row, str(posted.get("sha256", "")))
    return row.done("The file is removed.")


@pages.post("/delete")
def removal_form(row: TheRow, clinic: TheClinic, actor: ModelBuilder) -> Response:
    cohorts.remove_member(clinic, actor, *row)
    return row.done("The patient is removed from the cohort.")
