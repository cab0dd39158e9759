"""DVH text from Eclipse, RayStation, Monaco, TomoTherapy, PlanIQ and Brainlab, and plain tables."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace

from app.errors import InputError
from app.formats import limits
from app.formats.dicom.files import HEAD_BYTES
from app.formats.dvh_exports import eclipse, monaco, raystation, tabular
from app.formats.dvh_exports.curves import EXPORT_AGAIN, Contents, Curve, check_one_patient
from app.formats.dvh_exports.resaved import as_exported
from app.formats.patient import Patient
from app.formats.sources import Source
from app.formats.tables.table import table_in
from app.formats.tables.workbooks import Sheets, read_sheets
from app.formats.text import decode

_SYSTEMS = {"RayStation": raystation, "Monaco": monaco, "Eclipse": eclipse}
_HEADINGS = ("dose", "dosis", "structure", "volume")
# Enough of a table to tell whether it holds DVHs, even with hundreds of columns.
_FIRST_BYTES, _FIRST_ROWS = 250_000, 200


@dataclass(frozen=True)
class DvhExport:
    """One file's curves, each with its own structure and plan. `empty` has those of blocks without one."""

    system: str
    patient: Patient
    source: Source
    curves: list[Curve]
    empty: list[tuple[str, str]]
    notes: list[str]

    @property
    def plans(self) -> list[str]:
        return list(dict.fromkeys(curve.plan for curve in self.curves))


def identify(source: Source, head: bytes) -> Patient | None:
    """Whose DVHs these are, from the file's first bytes; None if it isn't a DVH export."""
    with suppress(InputError):
        content = _sheets(source, _FIRST_ROWS) or decode(head)
        text = as_exported(content)[:HEAD_BYTES]
        if found := _system_of(text):
            return found[1]
        if eclipse.is_translated(text):
            return Patient()
        if tabular.DOSE_WORD.search(text):
            rows = _first_lines(source) if isinstance(content, str) else content
            return Patient() if tabular.holds_dvhs(table_in(source.name, rows, _HEADINGS)) else None
    return None


def read_dvh_text(source: Source) -> DvhExport:
    try:
        system, patient, contents = _read(source)
        if not contents.curves:
            raise InputError("There is no DVH in it.", EXPORT_AGAIN)
    except InputError as error:
        error.file = source.name
        raise
    return DvhExport(system, patient, source, _told_apart(contents.curves), contents.empty, contents.notes)


def _read(source: Source) -> tuple[str, Patient, Contents]:
    content = _sheets(source) or decode(source.read(limits.TEXT_BYTES))
    opening = as_exported(content[:HEAD_BYTES] if isinstance(content, str) else content)[:HEAD_BYTES]
    if found := _system_of(opening):
        system, patient = found
        text = as_exported(content)
        limits.TEXT_LINES.check(text.count("\n"), source.name)
        check_one_patient(re.findall(r"(?im)^[ \t]*#?patient ?id[ \t]*:([^|\n]*)", text))
        return system, patient, _SYSTEMS[system].read([line.strip() for line in text.split("\n")])
    if eclipse.is_translated(opening):
        cause = "It looks like an Eclipse DVH export in another language than English."
        raise InputError(cause, "Export it with Eclipse set to English, or give the DICOM files.")
    limits.TABLE_BYTES.check(source.size, source.name)
    table = table_in(source.name, content, _HEADINGS)
    return "TomoTherapy" if tabular.is_tomotherapy(table) else "Table", Patient(), tabular.read(table)


def _system_of(text: str) -> tuple[str, Patient] | None:
    return next(
        ((name, found) for name, system in _SYSTEMS.items() if (found := system.patient_of(text))), None
    )


def _sheets(source: Source, first_rows: int | None = None) -> Sheets | None:
    if not source.name.lower().endswith((".xlsx", ".xlsm")):
        return None
    return read_sheets(source.name, source.read(limits.TABLE_BYTES), first_rows)


def _first_lines(source: Source) -> str:
    text = decode(source.head(_FIRST_BYTES))
    return text if source.size <= _FIRST_BYTES else text[: max(text.rfind("\n"), text.rfind("\r"))]


def _told_apart(curves: list[Curve]) -> list[Curve]:
    """The curves, with a number after any structure's name that is used twice in a plan."""
    seen = Counter[tuple[str, str]]()
    uses = Counter((curve.structure, curve.plan) for curve in curves)
    named = []
    for curve in curves:
        key = (curve.structure, curve.plan)
        seen[key] += 1
        named.append(
            replace(curve, structure=f"{curve.structure} (ROI {seen[key]})") if uses[key] > 1 else curve
        )
    return named
