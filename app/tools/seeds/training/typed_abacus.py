"""An abacus that was made elsewhere, pasted in as a table."""

from collections.abc import Iterator
from itertools import pairwise
from typing import ClassVar

from app.errors import InputError
from app.formats.tables.table import read_table
from app.toolkit.contract.inputs import entry, validate
from app.toolkit.display.numbers import counted
from app.toolkit.models.cohort_columns import match_columns, title_of
from app.toolkit.models.model_file import ManualEntry, ModelFile
from app.toolkit.models.trainer import Row
from app.toolkit.models.typed_model import TypedModel
from app.tools.seeds.model import build
from app.tools.seeds.schemas import (
    ASSUMED_SD_SEEDS,
    MAX_SEEDS,
    PRESCRIPTION_GY,
    STRENGTH_U,
    VOLUME_CC,
    Abacus,
    AbacusRow,
)

_MOST_ROWS = 400
# A count read off a chart can dip by a seed or two. More than this is a slip of the finger.
_LARGEST_DIP = 0.05


class TypedAbacus(TypedModel):
    table: str = entry(
        "Nomogram",
        hint="Paste a header and a row for each volume: volume_cc, seeds, strength_u. "
        "A strength holds up to the next row.",
        lines=10,
        min_length=1,
        max_length=20_000,
    )
    prescription_gy: float = entry("Prescription", unit="Gy", hint="With I-125 seeds.", **PRESCRIPTION_GY)
    sd_seeds: float = entry(
        "SD of the seeds implanted", ASSUMED_SD_SEEDS, unit="seeds", hint="About the table.", ge=0.5, le=30
    )
    margin_pct: float = entry("Margin added to the volume", 10, unit="%", ge=0, le=50)
    largest_cc: float | None = entry(
        "Largest volume", None, unit="cc", hint="Left empty, it is the last row's.", **VOLUME_CC
    )


class Line(Row):
    volume_cc: float = entry("Prostate volume", unit="cc", **VOLUME_CC)
    seeds: float = entry("Expected seeds", ge=10, le=MAX_SEEDS)
    strength_u: float = entry("Seed strength", unit="U", **STRENGTH_U)

    other_names: ClassVar[dict[str, tuple[str, ...]]] = {
        "volume_cc": ("pre-implant prostate volume",),
        "seeds": ("expected number of seeds",),
        "strength_u": ("suggested seed activity",),
    }


def _from_form(typed: TypedAbacus) -> ModelFile[Abacus]:
    try:
        lines = sorted(_lines(typed.table), key=lambda line: line.volume_cc)
        _check(lines)
    except InputError as error:
        raise InputError(error.cause, error.remedy, field="table") from None
    first_cc, last_cc = lines[0].volume_cc, lines[-1].volume_cc
    largest_cc = typed.largest_cc or last_cc
    if not first_cc < largest_cc <= last_cc + 10:
        remedy = f"Enter a volume above {first_cc:g} cc and up to {last_cc + 10:g} cc, or add rows."
        raise InputError("The table doesn't support that largest volume.", remedy, field="largest_cc")
    abacus = Abacus(
        rows=tuple(
            AbacusRow(volume_cc=n.volume_cc, seeds=n.seeds, strength_u=n.strength_u, sd_seeds=typed.sd_seeds)
            for n in lines
        ),
        largest_cc=largest_cc,
        prescription_gy=typed.prescription_gy,
        margin_pct=typed.margin_pct,
    )
    return build(abacus, name=typed.name, source=typed.source, patients=typed.patients)


def _lines(text: str) -> Iterator[Line]:
    table = read_table(text, Line.model_fields)
    matches = match_columns(Line, table.columns, {}, {})
    columns = {field: table.numbers(matches[field].index) for field in ("volume_cc", "seeds", "strength_u")}
    for position, number in enumerate(table.row_numbers):
        values = {}
        try:
            for field, column in columns.items():
                if isinstance(value := column[position], InputError):
                    raise InputError(f"{title_of(Line, field)}: {value.cause}", value.remedy)
                values[field] = None if value is None else round(value * matches[field].factor, 9)
            yield validate(Line, values)
        except InputError as error:
            raise InputError(f"Row {number}: {error.cause}", error.remedy) from None


def _check(lines: list[Line]) -> None:
    if not 2 <= len(lines) <= _MOST_ROWS:
        raise InputError(
            f"The table has {counted(len(lines), 'row')}.", f"Give 2 to {_MOST_ROWS}, under a header."
        )
    for a, b, allowed in [*((a, b, _LARGEST_DIP) for a, b in pairwise(lines)), (lines[0], lines[-1], 0)]:
        if a.volume_cc == b.volume_cc:
            raise InputError(f"There are two rows for {a.volume_cc:g} cc.", "Keep one.")
        before_u, after_u = a.seeds * a.strength_u, b.seeds * b.strength_u
        if after_u < before_u * (1 - allowed):
            cause = (
                f"Total strength falls from {before_u:.1f} U at {a.volume_cc:g} cc "
                f"to {after_u:.1f} U at {b.volume_cc:g} cc."
            )
            raise InputError(cause, "Check the seeds and the strength in those rows.")


MANUAL_ENTRY = ManualEntry("Enter a nomogram as a table", TypedAbacus, _from_form)
