"""The warnings that must stay with any figure that is copied or downloaded."""

from collections.abc import Iterable, Sequence

from app.formats.tables.csv_export import write_csv

SIMULATED = "SIMULATED: not for treating anyone"
UNCALIBRATED = "Reference plan: a physics estimate that this clinic's plans haven't calibrated"
EXTRAPOLATION = "Extrapolation"


def marks_of(simulated: bool, uncalibrated: bool = False, extrapolation: bool = False) -> list[str]:
    return [SIMULATED] * simulated + [UNCALIBRATED] * uncalibrated + [EXTRAPOLATION] * extrapolation


def marked_csv(
    header: Sequence[str], rows: Iterable[Iterable[object]], marks: Sequence[str], decimals: int
) -> bytes:
    """A table with its numbers rounded, and with any marks as a last column of every row."""
    note = ["; ".join(marks)] if marks else []
    rounded = ([round(cell, decimals) if isinstance(cell, float) else cell for cell in row] for row in rows)
    return write_csv([*header, *["note"] * len(note)], (row + note for row in rounded))
