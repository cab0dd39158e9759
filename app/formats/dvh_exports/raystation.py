"""RayStation's .dvh: `#key:value` lines, then rows of dose and percent volume."""

import re

import numpy as np

from app.errors import InputError
from app.formats.dicom.files import display_name
from app.formats.dvh_exports.curves import (
    EXPORT_AGAIN,
    Contents,
    check_reaches_zero,
    check_start,
    cumulative_dvh,
    cut_short,
    gy_per_unit,
    header_value,
    rows_of_numbers,
)
from app.formats.numbers import read_with
from app.formats.patient import Patient


def patient_of(text: str) -> Patient | None:
    if not re.search(r"(?im)^[ \t]*#RoiName:", text):
        return None
    return Patient(header_value(text, "#PatientId"), display_name(header_value(text, "#PatientName")))


def read(lines: list[str]) -> Contents:
    blocks: list[tuple[dict[str, str], list[tuple[int, str]]]] = []
    plan = ""
    for number, line in enumerate(lines, 1):
        if line.startswith("#"):
            key, _, value = (part.strip() for part in line[1:].partition(":"))
            if key.lower() == "dosename":
                plan = value.removeprefix("Plan dose:").strip()
            elif key.lower() == "roiname":
                blocks.append(({"plan": plan}, []))
            if blocks:
                blocks[-1][0][key.lower()] = value
        elif line and blocks:
            blocks[-1][1].append((number, line))
    contents = Contents()
    for fields, rows in blocks:
        structure = fields["roiname"]
        if not rows and rows is blocks[-1][1]:
            raise cut_short(structure)
        dose, volume_pct = rows_of_numbers(rows, 2).T
        check_start(structure, dose, volume_pct, "%")
        check_reaches_zero(structure, volume_pct)
        outside = fields.get("roi volume fraction outside grid", "0").rstrip(" %")
        outside_pct = read_with(outside.replace(",", "."), ".")
        if outside_pct is None or not 0 <= outside_pct <= 100:
            raise InputError(
                f"The part of “{structure}” outside the dose grid is no percentage.", EXPORT_AGAIN
            )
        # RayStation counts what lies outside the grid as 0 Gy, where its dose is really unknown.
        volume_pct = np.minimum(volume_pct, 100 - outside_pct)
        dose_gy = dose * gy_per_unit(fields.get("dose unit", fields.get("unit")), structure) if rows else dose
        dvh = cumulative_dvh(structure, dose_gy, volume_pct, covered=1 - outside_pct / 100)
        contents.add(structure, fields["plan"], dvh)
    return contents
