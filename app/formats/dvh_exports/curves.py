"""What every DVH export comes down to, and the steps that their readers share."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from app.dosimetry.dvh import Dvh
from app.errors import AmbiguousError, InputError
from app.formats import limits
from app.formats.dicom.decimals import parse_decimals
from app.formats.numbers import decimal_marks, read_with

Values = NDArray[np.float64]
EXPORT_AGAIN = "Export the cumulative DVH again, over the whole dose range."
GY_PER_UNIT = {"gy": 1.0, "cgy": 0.01}
# Between these, no product or quotient of a file's numbers overflows.
SMALLEST, LARGEST = 1e-30, 1e12


@dataclass(frozen=True)
class Curve:
    """One structure's DVH in one plan. `stated_mean_gy` is the planning system's mean, if it gives one."""

    structure: str
    plan: str
    dvh: Dvh
    prescription_gy: float | None = None
    stated_mean_gy: float | None = None


@dataclass
class Contents:
    """What a reader found: the curves, the (structure, plan) of each block without one, and notes."""

    curves: list[Curve] = field(default_factory=list)
    empty: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, structure: str, plan: str, dvh: Dvh | None) -> None:
        limits.TEXT_CURVES.check(len(self.curves) + len(self.empty) + 1, None)
        if dvh:
            self.curves.append(Curve(structure, plan, dvh))
        else:
            self.empty.append((structure, plan))


def gy_per_unit(unit: str | None, structure: str) -> float:
    if factor := GY_PER_UNIT.get((unit or "").strip().lower()):
        return factor
    stated = "is relative, with no prescription" if unit and "%" in unit else "has no known unit"
    raise AmbiguousError(
        f"The dose of “{structure}” {stated}.", "Export it with absolute dose, in Gy or cGy."
    )


def is_cc(unit: str | None) -> bool:
    """Whether a unit is cm³, in any of the forms that a change of encoding leaves it in."""
    return bool(re.fullmatch(r"cc|ml|cm\D{0,3}3?", (unit or "").strip().lower()))


def rows_of_numbers(rows: Sequence[tuple[int, str]], width: int) -> Values:
    """An array from (line number, text), where each text is `width` numbers with spaces between."""
    cells = [text.split() for _, text in rows]
    flat = [cell for row in cells for cell in row]
    joined = "\\".join(flat)
    regular = all(len(row) == width for row in cells)
    # A planning system groups no thousands, so where it writes no point a comma is the decimal mark.
    plain = joined if "." in joined else joined.replace(",", ".")
    values = parse_decimals(plain.encode()) if regular and flat else None
    if values is None or len(values) != len(flat):
        mark = "," if decimal_marks(flat) == {","} else "."
        parsed = [[read_with(cell, mark) for cell in row] for row in cells]
        for (line, _), row in zip(rows, parsed, strict=True):
            if len(row) != width or None in row:
                cause = f"Line {line} isn't a row of {width} numbers, so the file is damaged or cut short."
                raise InputError(cause, EXPORT_AGAIN)
        values = np.array(parsed, np.float64)
    if np.abs(values).max(initial=0) > LARGEST:
        raise InputError(f"A number from line {rows[0][0]} on is too large for a DVH.", EXPORT_AGAIN)
    return np.where(np.abs(values) < SMALLEST, 0, values).reshape(-1, width)


def cumulative_dvh(
    structure: str, dose_gy: Values, volume: Values, *, volume_cc: float | None = None, covered: float = 1.0
) -> Dvh | None:
    """The DVH, or None if it has no volume. `volume` is in any unit, and starts at the covered part."""
    if not volume.any():
        return None
    try:
        if not volume[0] > 1e-12 or (np.diff(dose_gy) < 0).any() or np.abs(dose_gy).max() > LARGEST:
            raise InputError("The DVH's doses must rise, and its volumes fall.", EXPORT_AGAIN)
        return Dvh.from_cumulative(dose_gy, volume / volume[0] * covered, volume_cc)
    except InputError as error:
        raise InputError(f"“{structure}”: {error.cause}", error.remedy) from None


def header_value(text: str, key: str) -> str:
    """What follows the first `key:` that starts a line. The key is a regular expression."""
    found = re.search(rf"(?im)^[ \t]*{key}[ \t]*:(.*)", text)
    return found[1].strip() if found else ""


def check_one_patient(patient_ids: Iterable[str]) -> None:
    """Refuse a file to which several patients' exports were appended."""
    if len({text.strip() for text in patient_ids} - {""}) > 1:
        raise InputError(
            "It holds the DVHs of several patients.", "Save each patient's in a file of its own."
        )


def check_reaches_zero(structure: str, volume: Values, within: float = 0.0) -> None:
    if len(volume) and volume[-1] > within * volume[0]:
        raise cut_short(structure)


def check_start(structure: str, dose: Values, volume: Values, unit: str) -> None:
    """Refuse a curve whose first row isn't the whole structure, since every volume is a part of that."""
    if len(volume) < 2 or not volume.any():
        return
    # A spreadsheet may hold 100% as 1.
    if ("%" not in unit or volume[0] == 1) and (dose[0] == 0 or volume[0] == volume[1]):
        return
    if is_cc(unit):
        raise InputError(
            f"The DVH of “{structure}” doesn't start at 0 Gy, so its volume is unknown.", EXPORT_AGAIN
        )
    if abs(volume[0] - 100) > 0.5 and ("%" in unit or volume[0] != 1):
        cause = f"The DVH of “{structure}” starts at {volume[0]:.4g}%, not at its whole volume."
        raise InputError(cause, EXPORT_AGAIN)


def cut_short(structure: str) -> InputError:
    return InputError(
        f"The DVH of “{structure}” stops before its highest dose, so it is cut short.", EXPORT_AGAIN
    )
