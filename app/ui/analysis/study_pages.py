"""The page of a study: give a table or cases, see the result, and save it, alone or added to a saved study.

A table travels in the form and is read again at each step, so only a draft holds it before Save.
"""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from fastapi import APIRouter, Request, Response
from starlette.datastructures import FormData, UploadFile

from app.clinic.accounts.roles import Actor
from app.clinic.cases import cases, uploads
from app.clinic.cases.orm import StoredCase
from app.clinic.clinic import Clinic
from app.clinic.records import saving, studies
from app.errors import ForedoseError, InputError
from app.formats.cases.intake import find_cases
from app.formats.limits import MB, Limit
from app.formats.patient import patient_key
from app.formats.sources import Source
from app.toolkit.contract.analysis import Analysis
from app.toolkit.contract.inputs import Inputs, validate
from app.toolkit.contract.study import Study
from app.ui.access import Posted
from app.ui.forms.form import Form
from app.ui.forms.uploads import uploaded
from app.ui.rendering.pages import is_live, redirect, render
from app.ui.routing import save_key

# Encoded, it must fit one field of a form.
TABLE_BYTES = Limit(4 * MB, "bytes", "Keep only the columns that you need, or use the command or the API.")
_RECENT_CASES = 20


def _has_files(posted: FormData, name: str) -> bool:
    return any(isinstance(part, UploadFile) and part.filename for part in posted.getlist(name))


@dataclass(frozen=True)
class GivenTable:
    """A table that was pasted, or uploaded with this request or an earlier one."""

    source: Source | None = None
    is_file: bool = False

    @classmethod
    def of(cls, posted: FormData) -> "GivenTable":
        if _has_files(posted, "table"):
            with uploaded(posted.getlist("table"), "table") as sources:
                return cls(Source.from_bytes(sources[0].name, sources[0].read(TABLE_BYTES)), True)
        if held := posted.get("table_data"):
            try:
                data = base64.urlsafe_b64decode(str(held))
            except ValueError:
                raise InputError("The form came back incomplete.", "Start again.") from None
            return cls(Source.from_bytes(str(posted.get("table_name", "")), data), True)
        # A leading tab is an empty cell, so the text isn't stripped. The mark saves guessing its encoding.
        text = str(posted.get("values", "")).replace("\r\n", "\n")
        return cls(Source.from_bytes("Pasted values", text.encode("utf-8-sig")) if text.strip() else None)

    @property
    def encoded(self) -> str:
        return base64.urlsafe_b64encode(self.source.read()).decode() if self.source else ""


@dataclass
class ChosenCases:
    """The cases that are ticked, and those just uploaded."""

    chosen: list[StoredCase]
    recent: list[StoredCase] = field(default_factory=list)  # others to offer
    errors: list[ForedoseError] = field(default_factory=list)

    @property
    def ids(self) -> list[str]:
        return [each.id for each in self.chosen]

    @classmethod
    def of(cls, clinic: Clinic, actor: Actor, posted: FormData, form: Form[Any]) -> "ChosenCases":
        found = cls(studies.stored_cases(clinic, map(str, posted.getlist("case"))))
        if _has_files(posted, "files"):
            with form.catching(), uploaded(posted.getlist("files")) as sources:
                found._add(clinic, actor, sources)
        with clinic.reading() as session:
            taken = set(found.ids)
            found.recent = [each for each in cases.newest(session, _RECENT_CASES) if each.id not in taken]
        return found

    def _add(self, clinic: Clinic, actor: Actor, sources: list[Source]) -> None:
        """Store uploaded files. Those of a chosen patient join that patient's case."""
        intake = find_cases(sources)
        self.errors += intake.errors
        places = {patient_key(each.patient_id): at for at, each in enumerate(self.chosen) if each.patient_id}
        intake.cases.reverse()
        while intake.cases:  # each is dropped once it is stored, with all that was read of it
            case = intake.cases.pop()
            try:
                if (place := places.get(patient_key(case.patient.id))) is not None:
                    self.chosen[place] = uploads.add_files(clinic, actor, self.chosen[place].id, case.sources)
                elif (stored := cases.store(clinic, actor, case)).id not in self.ids:
                    self.chosen.append(stored)
            except InputError as error:
                self.errors.append(error)


class StudyPage:
    """One request to a study's page. A tool's subclass declares its form, and reads the new rows."""

    analysis: ClassVar[Analysis]
    fields: ClassVar[type[Inputs]]  # the study's settings, its options for reading, and pasted `values`
    template: ClassVar[str]  # it extends study.html
    takes_cases: ClassVar[bool] = False  # it is then calculated on request, and not as the user types

    def __init__(self, request: Request, posted: FormData) -> None:
        self.request, self.posted, self.clinic = request, posted, request.app.state.clinic
        self.action, self.earlier_id = posted.get("action"), str(posted.get("from", ""))
        self.reading = str(posted.get("reading", ""))  # the key of rows that another page has read
        self.earlier = studies.saved(self.clinic, self.analysis, self.earlier_id) if self.earlier_id else None
        self.form: Form[Any] = Form(self.fields, posted, initial=self.initial())
        self.table, self.cases = GivenTable(), ChosenCases([])
        if self.takes_cases:
            self.cases = ChosenCases.of(self.clinic, request.state.actor, posted, self.form)
        with self.form.catching():
            self.table = GivenTable.of(posted)

    @classmethod
    def add_to(cls, router: APIRouter, path: str) -> None:
        @router.get(path)
        def open_study(request: Request) -> Response:
            """`?from=` opens a saved study, to change its settings or add to it. `?case=` chooses cases."""
            given = [each for each in request.query_params.multi_items() if each[0] in ("from", "case")]
            shown = [("action", "calculate")] if request.query_params.get("from") else []
            return cls(request, FormData([*given, *shown])).respond()

        @router.post(path)
        def submit_study(request: Request, posted: Posted) -> Response:
            return cls(request, posted).respond()

    def initial(self) -> Mapping[str, Any]:
        """The values of the fields that weren't posted."""
        return dict(self.earlier or {})

    def new_rows(self) -> Study | None:
        """The rows in the given table and cases, or None if nothing is given."""
        raise NotImplementedError

    def settings(self, rows: Study) -> dict[str, Any]:
        """The form's settings for the study of these rows."""
        return self.form.parse().model_dump(include=set(self.analysis.inputs.model_fields))

    def respond(self) -> Response:
        """Show the result, or save it. Saving calculates again, so the record has what the form says now."""
        if self.form.problems or (self.takes_cases and self.action in (None, "update")):
            return self.show()
        answer = None
        with self.form.catching():
            if study := self._study():
                evaluation = studies.evaluate_study(self.clinic, self.analysis, study)
                answer = evaluation.answer
                if self.action == "save" and not self.cases.errors:
                    actor, key = self.request.state.actor, str(self.posted.get("save_key", ""))
                    record = saving.save(self.clinic, actor, evaluation, key)
                    return redirect(f"/records/{record.id}", "The study is saved.")
        return self.show(answer=answer)

    def _study(self) -> Study | None:
        """The saved study and the new rows together, under the form's settings."""
        schema: Any = self.analysis.inputs
        rows = studies.kept_reading(self.clinic, self.reading, schema) if self.reading else self.new_rows()
        whole = studies.extended(self.clinic, self.analysis, rows, self.earlier_id) if rows else self.earlier
        if whole:
            return validate(schema, dict(whole) | self.settings(whole) | {"extends": self.earlier_id or None})
        if self.action:
            raise InputError("There are no values yet.", "Paste them, or upload a table.", field="values")
        return None

    def show(self, **values: Any) -> Response:
        form, live = self.form, is_live(self.request)
        for problem in form.problems:
            if problem.field not in (*form.specs, "files", "table"):  # it is about the values as a whole
                problem.field = "values" if self.table.source and not self.table.is_file else None
        shared = {
            "page": self,
            "form": form,
            "answer": None,
            "live": live,
            "save_key": save_key(self.request),
        }
        return render(self.request, self.template, 200 if live else form.status, **shared | values)
