"""Listing and finding records, in a time that doesn't grow with their number."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from sqlalchemy import ColumnElement, exists, select
from sqlalchemy.orm import Session, aliased

from app.clinic.records.orm import Record, RecordEntry, RecordTerm

_MAX_TERM = 64
_MAX_WORDS = 6
_FEW = 300
_RECENT = 200  # how far back the home page looks for records that await a decision


def fold(text: str) -> str:
    """Without case or accents, so that "muller" finds Müller."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter)).strip()


def _words(text: str) -> list[str]:
    return [word[:_MAX_TERM] for word in re.findall(r"[^\W_]+", fold(text))]


def id_term(patient_id: str) -> str:
    return fold(patient_id)[:_MAX_TERM]


def terms_for(ids: Iterable[str], names: Iterable[str]) -> set[str]:
    """Each ID whole, and each word of the IDs and names, with and without leading zeros."""
    ids = list(ids)
    words = {word for text in (*ids, *names) for word in _words(text)}
    return (words | {word.lstrip("0") for word in words} | set(map(id_term, ids))) - {""}


def newest(session: Session, count: int, offset: int = 0, *, tool: str = "") -> Sequence[Record]:
    records = select(Record).order_by(Record.number.desc()).limit(count).offset(offset)
    return session.scalars(records.where(Record.tool == tool) if tool else records).all()


def of_case(session: Session, case_id: str) -> Sequence[Record]:
    return session.scalars(
        select(Record).where(Record.case_id == case_id).order_by(Record.number.desc())
    ).all()


def search(session: Session, query: str, count: int, offset: int = 0, *, tool: str = "") -> Sequence[Record]:
    """Records where each word starts a word of the patient's ID or name: by that word, then newest first."""
    words = sorted(_words(query)[:_MAX_WORDS], key=len, reverse=True)
    if not words:
        return [] if query.strip() else newest(session, count, offset, tool=tool)
    # The whole text is an ID, more often than not, and its words alone ("RT", "2027") could match everyone.
    whole = id_term(query)
    if len(words) > 1 and session.scalar(select(exists().where(_starts(RecordTerm, whole)))):
        words = [whole]

    def also(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
        return exists().where(other.record_number == RecordTerm.record_number, *conditions)

    other = aliased(RecordTerm)
    numbers = select(
        RecordTerm.record_number
    ).where(
        _starts(RecordTerm, words[0]),
        ~also(other.term >= words[0], other.term < RecordTerm.term),  # once, if two of its terms match
        *(also(_starts(other, word)) for word in words[1:]),
    )
    if tool:
        numbers = numbers.where(
            exists().where(Record.number == RecordTerm.record_number, Record.tool == tool)
        )
    # Where the first word is common and the rest is rare, all its records would be tried to fill a page.
    narrowing = [select(RecordTerm.record_number).where(_starts(RecordTerm, word)) for word in words[1:]]
    for each in (*narrowing, *([select(Record.number).where(Record.tool == tool)] if tool else [])):
        if len(few := session.scalars(each.limit(_FEW)).all()) < _FEW:
            numbers = numbers.where(RecordTerm.record_number.in_(few))
            break
    ordered = numbers.order_by(RecordTerm.term, RecordTerm.record_number.desc()).limit(count).offset(offset)
    page = session.scalars(ordered).all()
    found = {
        record.number: record for record in session.scalars(select(Record).where(Record.number.in_(page)))
    }
    return [found[number] for number in page if number in found]


def _starts(table: type[RecordTerm], prefix: str) -> ColumnElement[bool]:
    return (table.term >= prefix) & (table.term < prefix + chr(0x10FFFF))


def decided(session: Session, records: Sequence[Record]) -> set[str]:
    """The IDs of those that have a clinical decision."""
    ids = [record.id for record in records if record.decidable]
    having = select(RecordEntry.record_id).where(
        RecordEntry.record_id.in_(ids), RecordEntry.kind == "decision"
    )
    return set(session.scalars(having)) if ids else set()


_NEWEST_NUMBERS = select(Record.number).order_by(Record.number.desc()).limit(_RECENT).subquery()
_UNDECIDED = (
    select(Record)
    .where(
        Record.number.in_(select(_NEWEST_NUMBERS)),
        Record.decidable,
        ~exists().where(RecordEntry.record_id == Record.id, RecordEntry.kind == "decision"),
    )
    .order_by(Record.number.desc())
)


def awaiting_decision(session: Session, count: int) -> Sequence[Record]:
    return session.scalars(_UNDECIDED.limit(count)).all()
