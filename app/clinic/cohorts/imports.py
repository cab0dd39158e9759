"""A cohort from a table, or from the outcomes that users have added to records."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import Self

from pydantic import model_validator
from sqlalchemy import delete

from app.clinic.accounts.roles import Actor, Permission
from app.clinic.clinic import Clinic
from app.clinic.cohorts import cohorts, withdrawn
from app.clinic.cohorts.orm import Cohort, TableImport
from app.clinic.cohorts.screening import settle
from app.clinic.records import outcomes
from app.clinic.request_keys import made_before, remember
from app.clinic.storage.schema import now
from app.errors import ConflictError, InputError, NotFoundError
from app.formats.limits import TABLE_BYTES
from app.formats.patient import patient_key
from app.formats.sources import Source
from app.toolkit.contract.inputs import Inputs, entry, validate
from app.toolkit.models import cohort_columns, cohort_rows
from app.toolkit.models.cohort_rows import Entry
from app.toolkit.models.training import trainer_of

KEPT_FOR = timedelta(hours=12)


class Period(Inputs):
    """The days on which records were saved, both ends included."""

    since: date | None = entry("Records from", None)
    until: date | None = entry("Records until", None)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.since and self.until and self.until < self.since:
            raise InputError("The last day is before the first.", "Correct one of them.", field="until")
        return self

    def holds(self, time: datetime) -> bool:
        return (self.since or date.min) <= time.astimezone().date() <= (self.until or date.max)

    def __str__(self) -> str:
        ends = (("from", self.since), ("until", self.until))
        return " ".join(f"{word} {day}" for word, day in ends if day)


@dataclass(frozen=True)
class Preview:
    """How a table would be read. With an `error`, its columns have yet to be matched."""

    headers: list[str]
    first_rows: list[list[str]]
    columns: dict[str, str]  # each field's header, as chosen or else as proposed
    entries: list[Entry]
    notes: list[str]
    error: InputError | None = None


def preview(
    clinic: Clinic, tool: str, source: Source, columns: Mapping[str, str], units: Mapping[str, str]
) -> Preview:
    trainer = trainer_of(clinic.tool(tool))
    schema, table = cohort_rows.table_schema(trainer), cohort_rows.open_table(trainer, source)
    shown = {}
    for field in cohort_columns.fields_of(schema):
        found = cohort_columns.propose(schema, field, table.columns)
        to_ask = schema.model_fields[field].is_required() or cohort_columns.in_doubt(field, table.columns)
        nothing = "" if found or to_ask else cohort_columns.NO_COLUMN
        shown[field] = columns.get(field) or (table.columns[found[0]] if len(found) == 1 else nothing)
    seen = Preview(list(table.columns), [list(row) for row in table.rows[:5]], shown, [], [])
    try:
        entries, notes = cohort_rows.table_entries(trainer, table, columns, units)
    except InputError as error:
        return replace(seen, error=error)
    return replace(seen, entries=entries, notes=notes)


def keep_table(clinic: Clinic, actor: Actor, tool: str, source: Source) -> TableImport:
    """Hold a readable table while its columns are matched."""
    actor.require(Permission.TRAIN)
    cohort_rows.open_table(trainer_of(clinic.tool(tool)), source)
    kept = TableImport(tool=tool, file_name=source.name, content=source.read(TABLE_BYTES))
    with clinic.transaction() as session:
        session.add(kept)
    return kept


def forget_abandoned_tables(clinic: Clinic) -> None:
    # One from the future was kept before the clock was set back.
    recent = TableImport.created_at.between(now() - KEPT_FOR, now() + KEPT_FOR)
    with clinic.transaction() as session:
        session.execute(delete(TableImport).where(~recent))


def kept_table(clinic: Clinic, import_id: str) -> tuple[str, Source]:
    """A waiting table's tool and file."""
    with clinic.reading() as session:
        kept = session.get(TableImport, import_id)
    if kept is None:
        raise NotFoundError(
            "This table is no longer waiting.", "See the list of cohorts, or upload it again."
        )
    return kept.tool, Source.from_bytes(kept.file_name, kept.content)


def from_table(
    clinic: Clinic,
    actor: Actor,
    tool: str,
    name: str,
    seen: Preview,
    import_id: str | None = None,
    key: str | None = None,
) -> Cohort:
    actor.require(Permission.TRAIN)
    if seen.error:
        raise seen.error
    if not cohort_rows.used(seen.entries):
        first = "".join(f" {each.place}: {each.reason}" for each in seen.entries[:1])
        raise InputError(f"No row of the table can be used.{first}", "Check its columns and their units.")
    with clinic.transaction() as session:
        if earlier := made_before(session, key, Cohort):
            return earlier
        waiting = delete(TableImport).where(TableImport.id == import_id)
        if import_id and not session.connection().execute(waiting).rowcount:
            raise ConflictError("This table has already been imported.", "See the list of cohorts.")
        cohort = cohorts.create(session, actor, tool, name, "table", notes=seen.notes)
        cohorts.add_entries(session, cohort, seen.entries)
        settle(clinic, session, cohort)
        return remember(session, key, cohort)


def from_outcomes(
    clinic: Clinic, actor: Actor, tool: str, name: str, key: str | None = None, period: Period | None = None
) -> Cohort:
    """Make a cohort of each patient's newest outcome that gives a row, under whichever model."""
    actor.require(Permission.TRAIN)
    schema = trainer_of(clinic.tool(tool)).row
    entries: list[Entry] = []
    taken: set[str] = set()
    with clinic.reading() as session:
        found = outcomes.newest_first(session, cohort_rows.COHORT_ROWS.most, tool=tool)
    period = period or Period()
    for each in (each for each in found if period.holds(each.predicted_at)):
        made = Entry(withdrawn.place_of(each.record_id), patient_id=each.patient_id or None)
        if each.finding.get("row") is None:
            made = replace(made, reason="Its outcome is incomplete, or the model didn't apply to it.")
        elif each.simulated and not clinic.demo:
            made = replace(made, reason="It is simulated.")
        elif patient_key(each.patient_id) in taken:
            made = replace(made, reason="The patient has a later record with an outcome.")
        else:
            marks = {"patient_id": made.patient_id} | ({"simulated": True} if each.simulated else {})
            try:
                made = replace(made, row=validate(schema, each.finding["row"] | marks))
                taken |= {patient_key(each.patient_id)} - {""}
            except InputError as error:
                made = replace(made, reason=str(error))
        entries.append(made)
    if found and not entries:
        raise InputError(f"No record {period} has an outcome.", "Widen the dates.", field="since")
    if not entries:
        raise InputError(
            "No record of this tool has an outcome yet.", "Add outcomes to records, or import a cohort."
        )
    notes = [f"These are the outcomes of records {period}."] if str(period) else []
    with clinic.transaction() as session:
        if earlier := made_before(session, key, Cohort):
            return earlier
        cohort = cohorts.create(session, actor, tool, name, "outcomes", notes=notes)
        cohorts.add_entries(session, cohort, reversed(entries))
        settle(clinic, session, cohort)
        return remember(session, key, cohort)
