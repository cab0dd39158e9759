"""A cohort and its rows as pages, exports and the API show them."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from fastapi import Path

from app.clinic.cohorts.cohorts import Summary
from app.clinic.cohorts.orm import Member
from app.toolkit.models.cohort_columns import fields_of
from app.toolkit.models.trainer import Row, Trainer, heading

RowNumber = Annotated[int, Path(ge=1, le=2**62)]

_MOST_SHOWN = 8


def _plain_fields(schema: type[Row], rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """The tool's fields that hold a single value in some row. Shapes and curves don't fit in a cell."""
    own = (field for field in schema.model_fields if field not in Row.model_fields)
    return [field for field in own if any(isinstance(row.get(field), int | float | str) for row in rows)]


def as_table(trainer: Trainer, rows: Sequence[Row]) -> tuple[list[str], list[list[Any]]]:
    """Headings with units, and each row's cells. An optional column that nobody has is left out."""
    schema, values = trainer.table_row or trainer.row, [row.table_values() for row in rows]
    # Without a prescription column, an import asks whether another column in Gy is the prescription.
    fields = [
        field
        for field in fields_of(schema)
        if field in ("patient_id", "prescription_gy") or any(each.get(field) is not None for each in values)
    ]
    return [heading(schema, field) for field in fields], [[each.get(f) for f in fields] for each in values]


def rounded(row: Mapping[str, Any]) -> dict[str, Any]:
    """The tool's own values, for reading. Shapes are left out."""

    def short(value: Any) -> Any:
        if isinstance(value, list):
            return [short(each) for each in value]
        return float(f"{value:.5g}") if isinstance(value, float) else value

    return {f: short(v) for f, v in row.items() if f not in Row.model_fields and not isinstance(v, dict)}


def shown_values(schema: type[Row], rows: Sequence[Mapping[str, Any]]) -> tuple[list[str], list[list[str]]]:
    """Column titles with units, and each row's cells. A column that only holds its default is left out."""
    fields = schema.model_fields
    shown = [f for f in _plain_fields(schema, rows) if any(row.get(f) != fields[f].default for row in rows)]
    shown = shown[:_MOST_SHOWN]
    titles = [heading(schema, field) for field in shown]
    return titles, [[_cell(row.get(field)) for field in shown] for row in rows]


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if isinstance(value, float):
        is_typed = round(value, 2) == value  # so that 36.25 Gy stays as it is
        return f"{value:,g}" if is_typed else f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"
    return "" if value is None else str(value)


def cohort_json(summary: Summary) -> dict[str, Any]:
    about = {
        k: getattr(summary.cohort, k)
        for k in ("id", "tool", "name", "origin", "options", "notes", "created_at")
    }
    counts = {key: getattr(summary, key) for key in ("used", "left_out", "simulated", "frozen")}
    return about | counts | {"user": summary.cohort.user_name}


def member_json(member: Member) -> dict[str, Any]:
    place = ("id", "place", "patient_id")
    verdict = ("state", "reason", "regimen", "outlier")
    return {key: getattr(member, key) for key in (*place, *verdict, "corrections", "survey", "row")}
