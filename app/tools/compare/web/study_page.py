"""The page of a study: paste or upload values, see the result as you go, and save it."""

import hashlib
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from fastapi import Request, Response
from starlette.datastructures import FormData

from app.clinic.clinic import Clinic
from app.clinic.records import records
from app.clinic.storage.schema import new_id
from app.errors import InputError
from app.toolkit.contract.inputs import validate
from app.toolkit.models.cohort_columns import NO_COLUMN
from app.tools.compare.schemas import Columns, PairedRows, Settings, Study, StudyResult
from app.tools.compare.tool import STUDY
from app.tools.compare.web import queries
from app.tools.compare.web.page_inputs import GivenTable, Pasted, carried
from app.ui.access import Posted, TheClinic, User
from app.ui.forms.form import Form
from app.ui.rendering.pages import is_live, redirect, render

if TYPE_CHECKING:
    from app.formats.tables.table import Table


def start(request: Request, clinic: TheClinic, actor: User) -> Response:
    """`?from=` opens a saved study, to see another group in detail or to add patients."""
    return submit(request, clinic, actor, FormData({"from": request.query_params.get("from", "")}))


def submit(request: Request, clinic: TheClinic, actor: User, posted: Posted) -> Response:
    page = _Page(clinic, posted)
    evaluation = None
    with page.settings.catching():
        if study := page.study():
            evaluation = queries.answer(clinic, STUDY, study)
        if evaluation and posted.get("action") == "save":
            record = records.save(clinic, actor, evaluation, str(posted.get("save_key", "")))
            return redirect(f"/records/{record.id}", "The study is saved.")
    page.place_problems()
    values: dict[str, Any] = {
        "page": page,
        "live": is_live(request),
        "presentation": None,
        "save_key": new_id(),
    }
    if evaluation:
        from app.tools.compare.display.result import DETAIL

        result = evaluation.answer.result
        assert isinstance(result, StudyResult)
        values |= {"presentation": evaluation.answer.present(), "result": result, "DETAIL": DETAIL}
    if is_live(request):
        return render(request, "compare/study_result.html", **values)
    return render(request, "compare/study.html", 422 if page.problems else 200, **values)


def _fingerprint(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


class _Page:
    """Choices that depend on the table are posted with a fingerprint of it, and lapse when it changes."""

    def __init__(self, clinic: Clinic, posted: FormData) -> None:
        self.clinic, self.posted = clinic, posted
        self.earlier_id, self.plan_rows = str(posted.get("from", "")), str(posted.get("rows", ""))
        self.earlier = queries.saved(clinic, self.earlier_id, Study) if self.earlier_id else None
        self.pasted, self.columns = Form(Pasted, posted), Form(Columns, posted)
        self.settings = Form(Settings, posted if "seed" in posted or not self.earlier else dict(self.earlier))
        self.given = GivenTable()
        self.headings: list[str] = []
        self.header = self.groups = ""

    @property
    def problems(self) -> list[Any]:
        return [*self.pasted.problems, *self.columns.problems, *self.settings.problems]

    def place_problems(self) -> None:
        """Each goes to the form that has its field. One about the table as a whole points at the table."""
        problems, self.settings.problems = self.settings.problems, []
        for problem in problems:
            if problem.field in self.columns.specs and self.headings:
                self.columns.problems.append(problem)
            elif problem.field in self.settings.specs:
                self.settings.problems.append(problem)
            else:
                pasting = not (self.given.is_file or self.plan_rows or problem.field == "table")
                problem.field = "values" if pasting else None
                self.pasted.problems.append(problem)

    def study(self) -> Study | None:
        rows = carried(PairedRows, self.plan_rows) if self.plan_rows else self._table_rows()
        if rows and self.earlier:
            from app.tools.compare.service import extend

            rows = extend(self.earlier, self.earlier_id, rows)
        if (rows := rows or self.earlier) is None:
            if self.posted.get("action"):
                raise InputError("There are no values yet.", "Paste them, or upload a table.")
            return None
        self.groups = _fingerprint(rows.group_keys())
        if self.posted.get("groups", self.groups) != self.groups:
            self.settings.set("detail_group", None)
        return validate(Study, dict(rows) | dict(self.settings.parse()))

    def _table_rows(self) -> PairedRows | None:
        from app.tools.compare.reading.table_rows import open_table, table_rows

        self.given = GivenTable.of(self.clinic, self.posted)
        if self.given.source is None:
            return None
        table = open_table(self.given.source, Columns())
        self.headings, self.header = table.columns, _fingerprint(table.columns)
        if self.posted.get("header") != self.header:
            self._propose(table)
        chosen = self.columns.parse()
        return table_rows(self.given.source, table, chosen)

    def _propose(self, table: "Table") -> None:
        from app.tools.compare.reading.table_columns import group_like, lay_out, patient_column

        patient = patient_column(table, None)
        values: dict[str, Any] = {
            "a": None,
            "b": None,
            "patient": NO_COLUMN if patient is None else table.columns[patient],
            "by": [table.columns[index] for index in group_like(table)],
        }
        if earlier := self.earlier:
            for name, label in ("a", earlier.a_label), ("b", earlier.b_label):
                with suppress(InputError):
                    values[name] = table.columns[table.column(label)]
            with suppress(InputError):
                values["by"] = [table.columns[table.column(name)] for name in earlier.group_columns]
        with suppress(InputError):  # reading the rows says the same, beside the choices
            layout = lay_out(table, validate(Columns, values))
            values |= {"a": table.columns[layout.a], "b": table.columns[layout.b]}
        for name, value in values.items():
            self.columns.set(name, value)
