"""What the pages of a study share: the table and the cases that the user gives, and saving.

A table travels in the form and is read again at each step, so only a draft holds it before Save.
"""

import base64
import binascii
from dataclasses import dataclass, field
from typing import Any

from fastapi import Response
from starlette.datastructures import FormData, UploadFile

from app.clinic.accounts.roles import Actor
from app.clinic.cases import cases, uploads
from app.clinic.cases.orm import StoredCase
from app.clinic.clinic import Clinic
from app.clinic.records import saving
from app.clinic.records.answering import Evaluation
from app.clinic.records.studies import stored_cases
from app.errors import ForedoseError, InputError
from app.formats.cases.intake import find_cases
from app.formats.limits import MB, Limit
from app.formats.patient import patient_key
from app.formats.sources import Source
from app.toolkit.contract.inputs import Inputs, entry
from app.ui.forms.form import Form
from app.ui.forms.uploads import uploaded
from app.ui.rendering.pages import redirect

# Encoded, it must fit one field of a form.
TABLE_BYTES = Limit(4 * MB, "bytes", "Keep only the columns that you need, or use the command or the API.")
_RECENT_CASES = 20


class Pasted(Inputs):
    values: str = entry("Paired values", "", lines=8)


def _has_files(posted: FormData, name: str) -> bool:
    return any(isinstance(part, UploadFile) and part.filename for part in posted.getlist(name))


@dataclass(frozen=True)
class GivenTable:
    """A table that was pasted, or uploaded with this request or an earlier one."""

    source: Source | None = None
    is_file: bool = False

    @classmethod
    def of(cls, clinic: Clinic, posted: FormData) -> "GivenTable":
        if _has_files(posted, "table"):
            with uploaded(posted.getlist("table"), "table") as sources:
                return cls(Source.from_bytes(sources[0].name, sources[0].read(TABLE_BYTES)), True)
        if held := posted.get("table_data"):
            try:
                return cls(
                    Source.from_bytes(str(posted.get("table_name", "")), base64.urlsafe_b64decode(str(held))),
                    True,
                )
            except (binascii.Error, ValueError):
                raise InputError("The form came back incomplete.", "Start again.") from None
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
        found = cls(stored_cases(clinic, map(str, posted.getlist("case"))))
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


def save_study(clinic: Clinic, actor: Actor, evaluation: Evaluation, posted: FormData) -> Response:
    record = saving.save(clinic, actor, evaluation, str(posted.get("save_key", "")))
    return redirect(f"/records/{record.id}", "The study is saved.")
