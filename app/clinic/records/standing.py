"""Where a record stands: the decision and the outcome in force, and whether it is withdrawn."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.clinic.records.orm import Record, RecordEntry, Waiting, Withdrawal


@dataclass(frozen=True)
class Standing:
    """A record with all that was appended to it. Every list, page, answer and PDF reads it from this."""

    record: Record
    entries: Sequence[RecordEntry] = ()  # oldest first
    withdrawal: Withdrawal | None = None
    replaces: Sequence[str] = ()  # the IDs of the withdrawn records that it corrects
    awaiting: str | None = None  # "decision" or "outcome"

    @property
    def decisions(self) -> list[RecordEntry]:
        return [each for each in self.entries if each.kind == "decision"]

    @property
    def outcome_entries(self) -> list[RecordEntry]:
        """Its outcomes, and their withdrawals."""
        return [each for each in self.entries if each.kind != "decision"]

    @property
    def decision(self) -> RecordEntry | None:
        return next(reversed(self.decisions), None)

    @property
    def choice(self) -> str | None:
        return self.decision.values["choice"] if self.decision else None

    @property
    def outcome(self) -> RecordEntry | None:
        last = next(reversed(self.outcome_entries), None)
        return last if last and last.kind == "outcome" else None


def of_each(session: Session, records: Sequence[Record]) -> list[Standing]:
    if not records:
        return []
    ids, numbers = [record.id for record in records], [record.number for record in records]
    entries, replaces = defaultdict(list), defaultdict(list)
    appended = select(RecordEntry).where(RecordEntry.record_id.in_(ids))
    for entry in sorted(session.scalars(appended), key=lambda entry: entry.id):
        entries[entry.record_id].append(entry)
    withdrawals = {}
    touching = Withdrawal.record_id.in_(ids) | Withdrawal.replaced_by.in_(ids)
    for each in session.scalars(select(Withdrawal).where(touching)):
        withdrawals[each.record_id] = each
        replaces[each.replaced_by].append(each.record_id)
    waiting = session.execute(select(Waiting.number, Waiting.step).where(Waiting.number.in_(numbers)))
    steps = {each.number: each.step for each in waiting}
    return [
        Standing(each, entries[each.id], withdrawals.get(each.id), replaces[each.id], steps.get(each.number))
        for each in records
    ]


def of(session: Session, record: Record) -> Standing:
    return of_each(session, [record])[0]
