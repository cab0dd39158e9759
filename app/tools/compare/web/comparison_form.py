"""What the comparison's page posts: a table or a reading of plans, its columns, and the settings."""

import hashlib
from contextlib import suppress
from typing import Any

from starlette.datastructures import FormData

from app.clinic.clinic import Clinic
from app.clinic.records import studies
from app.errors import InputError
from app.formats.tables.table import Table
from app.toolkit.contract.inputs import validate
from app.tools.compare.reading.table_columns import as_in_study, group_like, lay_out
from app.tools.compare.reading.table_rows import open_table, table_rows
from app.tools.compare.schemas import Columns, Comparison, PairedRows, Settings
from app.tools.compare.service import COMPARISON
from app.ui.analysis.study_pages import GivenTable, Pasted
from app.ui.forms.form import Form


def _fingerprint(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


class ComparisonForm:
    """The page's forms. Choices that depend on the table carry a fingerprint, and lapse when it changes."""

    def __init__(self, clinic: Clinic, posted: FormData) -> None:
        self.clinic, self.posted = clinic, posted
        self.earlier_id, self.reading = str(posted.get("from", "")), str(posted.get("reading", ""))
        self.pairing = str(posted.get("pairing", ""))  # the fields of the form that made the reading
        self.earlier = studies.saved(clinic, COMPARISON, self.earlier_id) if self.earlier_id else None
        self.pasted, self.columns = Form(Pasted, posted), Form(Columns, posted)
        self.settings = Form(Settings, posted if "seed" in posted or not self.earlier else dict(self.earlier))
        self.given = GivenTable()
        self.headings: list[str] = []
        self.header = self.groups = ""

    @property
    def problems(self) -> list[Any]:
        return [*self.pasted.problems, *self.columns.problems, *self.settings.problems]

    def place_problems(self) -> None:
        """Move each problem to the form that has its field. One about the whole table points at the table."""
        problems, self.settings.problems = self.settings.problems, []
        for problem in problems:
            if problem.field in self.columns.specs and self.headings:
                self.columns.problems.append(problem)
            elif problem.field in self.settings.specs:
                self.settings.problems.append(problem)
            else:
                pasting = not (self.given.is_file or self.reading or problem.field == "table")
                problem.field = "values" if pasting else None
                self.pasted.problems.append(problem)

    def study(self) -> Comparison | None:
        rows: Any = (
            studies.kept_reading(self.clinic, self.reading, PairedRows)
            if self.reading
            else self._table_rows()
        )
        if rows:
            rows = studies.extended(self.clinic, COMPARISON, rows, self.earlier_id)
        if (rows := rows or self.earlier) is None:
            if self.posted.get("action"):
                raise InputError("There are no values yet.", "Paste them, or upload a table.")
            return None
        self.groups = _fingerprint(rows.group_keys())
        if self.posted.get("groups", self.groups) != self.groups:
            self.settings.set("detail_group", None)
        version_of = {"extends": self.earlier_id or None}
        return validate(Comparison, dict(rows) | dict(self.settings.parse()) | version_of)

    def _table_rows(self) -> PairedRows | None:
        self.given = GivenTable.of(self.clinic, self.posted)
        if self.given.source is None:
            return None
        table = open_table(self.given.source, Columns())
        self.headings, self.header = table.columns, _fingerprint(table.columns)
        if self.posted.get("header") != self.header:
            self._propose(table)
        chosen = self.columns.parse()
        return table_rows(self.given.source, table, chosen)

    def _propose(self, table: Table) -> None:
        values: dict[str, Any] = {"a": None, "b": None, "patient": None}
        values["by"] = [table.columns[index] for index in group_like(table)]
        values |= as_in_study(table, self.earlier) if self.earlier else {}
        with suppress(InputError):  # reading the rows says the same, beside the choices
            layout = lay_out(table, validate(Columns, values))
            found = {"a": layout.a, "b": layout.b, "patient": layout.patient}
            values |= {name: table.columns[index] for name, index in found.items() if index is not None}
        for name, value in values.items():
            self.columns.set(name, value)
