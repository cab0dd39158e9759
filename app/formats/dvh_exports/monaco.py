"""Elekta Monaco: one line of settings, then rows of structure, dose and volume, and the date."""

import re
from itertools import groupby

from app.formats.dvh_exports.curves import (
    Contents,
    check_reaches_zero,
    check_start,
    cumulative_dvh,
    gy_per_unit,
    is_cc,
    rows_of_numbers,
)
from app.formats.patient import Patient

_SETTINGS = re.compile(r"(?im)^[ \t]*Patient ID:.*\|[ \t]*Dose Units:.*")
# The column titles, the number format's name, and the date in any locale.
_NO_ROW = re.compile(r"Structure Name|.*Format In-use|\d{1,4}([-/.])\d\d?\1\d{2,4}.*:")


def patient_of(text: str) -> Patient | None:
    found = _SETTINGS.search(text)
    # The clinic's number comes before the tilde.
    return Patient(_settings(found[0])["patient id"].rpartition("~")[2]) if found else None


def read(lines: list[str]) -> Contents:
    settings: dict[str, str] = {}
    rows = []
    for number, line in enumerate(lines, 1):
        if "|" in line and _SETTINGS.match(line):
            settings = _settings(line)
        elif settings and line and not _NO_ROW.match(line):
            name, *values = line.rsplit(None, 2)
            rows.append((name, settings, number, " ".join(values)))
    contents = Contents()
    for (structure, settings), block in groupby(rows, key=lambda row: row[:2]):
        dose, volume = rows_of_numbers([row[2:] for row in block], 2).T
        absolute = is_cc(settings.get("volume units"))
        check_start(structure, dose, volume, "cc" if absolute else "%")
        check_reaches_zero(structure, volume)
        dose_gy = dose * gy_per_unit(settings.get("dose units"), structure)
        dvh = cumulative_dvh(structure, dose_gy, volume, volume_cc=float(volume[0]) if absolute else None)
        contents.add(structure, settings.get("plan name", ""), dvh)
    return contents


def _settings(line: str) -> dict[str, str]:
    pairs = (part.partition(":") for part in line.split("|"))
    return {key.strip().lower(): value.strip() for key, _, value in pairs}
