"""A cohort's rows, from a table or from patients' files. Whatever is left out is listed with its reason."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from app.errors import AmbiguousError, ForedoseError, InputError
from app.formats.cases.case import Case
from app.formats.limits import Limit
from app.formats.patient import identifying, patient_key
from app.formats.sources import Source
from app.formats.tables.csv_export import write_csv
from app.formats.tables.roles import may_be_summary
from app.formats.tables.table import Table, read_table
from app.notices import Notice
from app.toolkit.contract.inputs import detail, specs_of, validate
from app.toolkit.models.cohort_columns import Match, fields_of, is_named_for, match_columns, title_of
from app.toolkit.models.trainer import Row, Trainer

COHORT_ROWS = Limit(50_000, "rows", "Keep the most recent patients.")

_NOT_GIVEN = {"", "-", "–", "—", "?", "na", "n/a", "#n/a", "n.a.", "nan", "null", "unknown", "missing"}


@dataclass(frozen=True)
class Entry:
    """A row, or the reason why there is none. `place` is a row's number or a file's name."""

    place: str
    row: Row | None = None
    reason: str = ""
    patient_id: str | None = None
    notices: tuple[Notice, ...] = ()  # about the patient's files


def used(entries: Iterable[Entry]) -> list[Row]:
    return [entry.row for entry in entries if entry.row is not None]


def table_schema(trainer: Trainer) -> type[Row]:
    if trainer.table_row is None:
        raise InputError("This model can't be trained from a table.", "Give the patients' DICOM files.")
    return trainer.table_row


def template(trainer: Trainer) -> bytes:
    """An empty table with every column."""
    return write_csv([field for field in fields_of(table_schema(trainer)) if field != "simulated"], [])


def open_table(trainer: Trainer, source: Source) -> Table:
    schema = table_schema(trainer)
    table = read_table(source, [*schema.model_fields, *(title_of(schema, f) for f in schema.model_fields)])
    if not table.has_header:
        remedy = f"Add one, such as: {', '.join(fields_of(schema)[:6])}."
        raise InputError("The table has no header row.", remedy, file=source.name)
    if not table.rows:
        raise InputError("The table has only its header.", "Add a row for each patient.", file=source.name)
    COHORT_ROWS.check(len(table.rows), source.name)
    return table


def table_entries(
    trainer: Trainer,
    table: Table,
    columns: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    for_every_row: Mapping[str, Any] | None = None,
) -> tuple[list[Entry], list[str]]:
    """An entry for each of the table's rows, and notes on how its columns were read.

    `for_every_row` can stand in for a required column, as a prescription that all the plans share does.
    """
    schema = table_schema(trainer)
    shared = {
        field: value
        for field, info in schema.model_fields.items()
        if info.is_required() and (value := (for_every_row or {}).get(field)) is not None
    }
    matches = match_columns(schema, table.columns, columns or {}, units or {}, shared)
    values = {field: _values(schema, field, table, match) for field, match in matches.items()}
    _refuse_fractions(schema, table, matches, values, units or {})
    entries = []
    for position, (number, cells) in enumerate(zip(table.row_numbers, table.rows, strict=True)):
        given = {field: column[position] for field, column in values.items()}
        given |= {field: value for field, value in shared.items() if given.get(field) is None}
        entry = Entry(f"Row {number}", patient_id=given.get("patient_id"))
        try:
            entries.append(replace(entry, row=trainer.from_table(_row(schema, given, cells))))
        except InputError as error:
            entries.append(replace(entry, reason=str(error)))
    skipped = [f"Row {number} was skipped. {why}" for number, why in table.skipped]
    return entries, [*_notes(schema, table, matches), *skipped]


def _row(schema: type[Row], given: Mapping[str, Any], cells: Sequence[str]) -> Row:
    label = next((cell for cell in cells if cell.strip()), "")
    if may_be_summary(label):
        raise InputError("It is a summary of other rows.", "Only patients are used.")
    for value in given.values():
        if isinstance(value, ForedoseError):
            raise InputError(re.sub(r"^Row \d+, c", "C", value.cause), value.remedy)
    return validate(schema, given)


def _values(schema: type[Row], field: str, table: Table, match: Match) -> list[Any]:
    spec, texts = specs_of(schema)[field], [row[match.index].strip() for row in table.rows]
    values: list[Any] = list(table.numbers(match.index) if spec.is_number else map(spec.choice, texts))
    if match.factor != 1:
        # Rounding keeps 2500 cGy at 25 Gy exactly, for a limit or a whole number.
        values = [float(f"{v * match.factor:.12g}") if isinstance(v, float) else v for v in values]
    return [None if text.casefold() in _NOT_GIVEN else v for text, v in zip(texts, values, strict=True)]


def _refuse_fractions(
    schema: type[Row],
    table: Table,
    matches: Mapping[str, Match],
    values: Mapping[str, Sequence[Any]],
    units: Mapping[str, str],
) -> None:
    """5% is often kept as 0.05, which is also a valid percentage."""
    fields = [field for field in matches if detail(schema, field, "unit") == "%"]
    if any(units.get(field) or matches[field].factor != 1 for field in fields):
        return
    numbers = [value for field in fields for value in values[field] if isinstance(value, float)]
    signed = any("%" in row[matches[field].index] for field in fields for row in table.rows)
    if len(numbers) >= 6 and 0 < max(numbers) < 1 and not signed:
        names = " and ".join(title_of(schema, field) for field in fields)
        remedy = "Write them as percentages (5.3 for 5.3%), or end each header with “(fraction)”."
        raise AmbiguousError(
            f"Every value of {names} is below 1: they may be fractions.", remedy, field=fields[0]
        )


def _notes(schema: type[Row], table: Table, matches: Mapping[str, Match]) -> Iterator[str]:
    columns = table.columns
    for field, match in matches.items():
        if not is_named_for(schema, field, columns[match.index]):
            yield f"The column “{columns[match.index][:60]}” was taken as {title_of(schema, field)}."
        if field == "patient_id" and _holds_names([row[match.index] for row in table.rows]):
            yield (
                f"The column “{columns[match.index][:60]}” seems to hold names, not IDs. "
                "Erasing a patient by their ID won't find these rows."
            )
        if match.factor != 1:
            size = f"{match.factor:.4g} {detail(schema, field, 'unit')}".strip()
            yield f"{title_of(schema, field)} was converted: 1 {match.unit} = {size}."
    taken = {match.index for match in matches.values()}
    if spare := [
        header[:40] for index, header in enumerate(columns) if index not in taken and header.strip()
    ]:
        yield f"Columns that were not used: {', '.join(spare[:30])}{'…' if len(spare) > 30 else ''}."


def _holds_names(cells: Sequence[str]) -> bool:
    return 2 * sum(bool(re.fullmatch(r"\D{3,}", cell)) for cell in cells) > len(cells)


def case_entry(case: Case, outcome: Row | ForedoseError, notices: Sequence[Notice] = ()) -> Entry:
    place = case.sources[0].name if case.sources else ""
    entry = Entry(place, patient_id=case.patient.id or None, notices=tuple(notices))
    return replace(entry, row=outcome) if isinstance(outcome, Row) else replace(entry, reason=str(outcome))


def error_entry(error: ForedoseError) -> Entry:
    """For a file that couldn't be read far enough to tell whose it is."""
    return Entry(error.file or "", reason=f"{error.cause} {error.remedy}")


def _values_of(entry: Entry) -> Row | None:
    """A row without its ID, which two rows of one patient may spell differently."""
    return entry.row and entry.row.model_copy(update={"patient_id": None})


def without_duplicates(entries: Sequence[Entry]) -> list[Entry]:
    """A patient counts once, or validation would test on what it trained on. Rows with no ID all count."""
    by_patient: dict[str, list[int]] = defaultdict(list)
    for index, entry in enumerate(entries):
        if entry.row is not None and (patient_id := identifying(entry.patient_id or "")):
            by_patient[patient_key(patient_id)].append(index)
    settled = list(entries)
    for first, *repeats in by_patient.values():
        if all(_values_of(entries[index]) == _values_of(entries[first]) for index in repeats):
            reason = f"It repeats {entries[first].place}."
        else:
            places = ", ".join(entries[index].place for index in [first, *repeats][:5])
            reason = f"One patient has rows that differ ({places}). Keep the right one."
            repeats.append(first)
        for index in repeats:
            settled[index] = replace(entries[index], row=None, reason=reason)
    return settled
