"""DVH text from Eclipse, RayStation, Monaco, TomoTherapy, PlanIQ and Brainlab, and plain tables."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace

from app.errors import InputError
from app.formats import limits
from app.formats.dicom.files import HEAD_BYTES
from app.formats.dvh_exports import eclipse, monaco, raystation, resaved, tabular
from app.formats.dvh_exports.curves import EXPORT_AGAIN, Contents, Curve, check_one_patient
from app.formats.patient import Patient
from app.formats.sources import Source
from app.formats.tables.table import read_table
from app.formats.tables.workbooks import read_sheets
from app.formats.text import decode

_SYSTEMS = {"RayStation": raystation, "Monaco": monaco, "Eclipse": eclipse}
_HEADINGS = ("dose", "dosis", "structure", "volume")


@dataclass(frozen=True)
class DvhExport:
    """No two curves have the same structure and plan. `empty` has those of the blocks without a curve."""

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
    is_workbook = _is_workbook(source)
    with suppress(InputError):
        text = _text(source, source.read(limits.TABLE_BYTES) if is_workbook else head)[:HEAD_BYTES]
        if found := _system_of(text):
            return found[1]
        if eclipse.is_translated(text):
            return Patient()
        if is_workbook or tabular.DOSE_WORD.search(text):
            return Patient() if tabular.holds_dvhs(read_table(source, _HEADINGS)) else None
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
    text = _text(source, source.read(limits.TEXT_BYTES))
    if found := _system_of(text[:HEAD_BYTES]):
        limits.TEXT_LINES.check(text.count("\n"), source.name)
        system, patient = found
        check_one_patient(re.findall(r"(?im)^[ \t]*#?patient ?id[ \t]*:([^|\n]*)", text))
        return system, patient, _SYSTEMS[system].read([line.strip() for line in text.split("\n")])
    if eclipse.is_translated(text[:HEAD_BYTES]):
        cause = "It looks like an Eclipse DVH export in another language than English."
        raise InputError(cause, "Export it with Eclipse set to English, or give the DICOM files.")
    del text  # A table is large enough without a second copy.
    table = read_table(source, _HEADINGS)
    return "TomoTherapy" if tabular.is_tomotherapy(table) else "Table", Patient(), tabular.read(table)


def _system_of(text: str) -> tuple[str, Patient] | None:
    return next(
        ((name, found) for name, system in _SYSTEMS.items() if (found := system.patient_of(text))), None
    )


def _is_workbook(source: Source) -> bool:
    return source.name.lower().endswith((".xlsx", ".xlsm"))


def _text(source: Source, data: bytes) -> str:
    if not _is_workbook(source):
        return resaved.as_exported(_one_line_ending(decode(data)))
    return "\n".join(map(resaved.from_rows, read_sheets(source.name, data).values()))


def _one_line_ending(text: str) -> str:
    return (
        text.replace("\r\n", "\n")
        .replace("\r", "\n")
        .replace("\ufeff", "")
        .replace("\xa0", " ")
        .rstrip("\x1a")
    )


def _told_apart(curves: list[Curve]) -> list[Curve]:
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
