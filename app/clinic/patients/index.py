"""Finding a patient's rows in any table, by their ID or by the start of a word of their ID or name."""

import re
from collections.abc import Sequence
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Select, Text, cast, delete, exists, select
from sqlalchemy.orm import Session, aliased

from app.clinic.patients.mentions import is_distinctive
from app.clinic.patients.orm import NamesPatients, PatientTerm
from app.clinic.patients.terms import KEY, WORD, as_one_word, key_term, words_of
from app.clinic.storage.schema import Base
from app.errors import InputError

Row = TypeVar("Row", bound=NamesPatients)

_MAX_WORDS = 6
_FEW = 300


def stores() -> list[type[NamesPatients]]:
    """Every table that names patients, each before those that it refers to."""
    classes = {mapper.local_table: mapper.class_ for mapper in Base.registry.mappers}
    ordered = (classes[table] for table in reversed(Base.metadata.sorted_tables) if table in classes)
    return [each for each in ordered if issubclass(each, NamesPatients)]


def _terms(store: type[NamesPatients], kind: str, table: Any = PatientTerm) -> ColumnElement[bool]:
    return (table.store == store.__table__.name) & (table.kind == kind)


def _any_key() -> ColumnElement[bool]:
    # Naming the stores lets the database use the index, which starts with them.
    return PatientTerm.store.in_([each.__table__.name for each in stores()]) & (PatientTerm.kind == KEY)


def of_patient(store: type[NamesPatients], patient_id: str) -> ColumnElement[bool]:
    """The condition that a row of `store` is about this patient. An empty ID matches no row."""
    column = store.item_column()
    theirs = _terms(store, KEY), PatientTerm.term == key_term(patient_id)
    return column.in_(select(cast(PatientTerm.item, column.type)).where(*theirs))


def rows_of(session: Session, patient_id: str) -> dict[type[NamesPatients], list[Any]]:
    """A patient's rows in every store."""
    return {
        store: list(session.scalars(select(store).where(of_patient(store, patient_id)))) for store in stores()
    }


def keys_containing(session: Session, text: str) -> set[str]:
    """The keys of the stored IDs that hold `text`."""
    holding = _any_key(), PatientTerm.term.contains(text, autoescape=True)
    return set(session.scalars(select(PatientTerm.term).where(*holding)))


def refuse_patient_ids(session: Session, text: str, field: str) -> None:
    """Refuse a text for the audit log, which no erasure reaches, if it holds a stored patient's ID."""
    words = re.findall(r"[^\W_](?:[\w./-]*[^\W_])?", text)
    keys = {key for key in map(key_term, words) if is_distinctive(key)}
    if session.scalar(select(exists().where(_any_key(), PatientTerm.term.in_(keys)))):
        remedy = "Reword it: the audit log is kept for good."
        raise InputError(f"The {field} holds a patient's ID.", remedy, field=field)


def search(
    session: Session,
    store: type[Row],
    query: str,
    count: int,
    offset: int = 0,
    only: ColumnElement[bool] | None = None,
) -> Sequence[Row]:
    """The rows where each word of `query` starts a word of an ID or name: by that word, then newest first.

    `only` is a further condition on the rows. The time doesn't grow with their number.
    """
    words = sorted(words_of(query)[:_MAX_WORDS], key=len, reverse=True)
    if not words:
        return []
    column, other = store.item_column(), aliased(PatientTerm)

    def starting(prefix: str, table: Any = PatientTerm) -> ColumnElement[bool]:
        return _terms(store, WORD, table) & (table.term >= prefix) & (table.term < prefix + chr(0x10FFFF))

    def also(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
        return exists().where(other.item == PatientTerm.item, *conditions)

    # The whole text is an ID, more often than not, and its words alone ("RT", "2027") could match everyone.
    if len(words) > 1 and session.scalar(select(exists().where(starting(as_one_word(query))))):
        words = [as_one_word(query)]
    first, *rest = words
    items = select(PatientTerm.item).where(
        starting(first),
        ~also(starting(first, other), other.term < PatientTerm.term),  # once, if two of its terms match
        *(also(starting(word, other)) for word in rest),
    )
    narrowing: list[Select[Any]] = [select(PatientTerm.item).where(starting(word)) for word in rest]
    if only is not None:
        items = items.where(exists().where(column == cast(PatientTerm.item, column.type), only))
        narrowing.append(select(cast(column, Text)).where(only))
    # Where the first word is common and the rest is rare, all its rows would be tried to fill a page.
    by_word: ColumnElement[str] = PatientTerm.term.expression
    for each in narrowing:
        if len(few := session.scalars(each.limit(_FEW)).all()) < _FEW:
            items = items.where(PatientTerm.item.in_(few))
            by_word += ""  # or the database would walk the index for its order all the same
            break
    order = by_word, PatientTerm.position.desc(), PatientTerm.item
    page = session.scalars(items.order_by(*order).limit(count).offset(offset)).all()
    rows = select(store).where(column.in_([column.type.python_type(item) for item in page]))
    found = {row.item: row for row in session.scalars(rows)}
    return [found[item] for item in page if item in found]


def prune(session: Session, store: type[NamesPatients]) -> None:
    """Drop the terms of rows that were deleted in bulk or by a cascade, which the ORM doesn't see."""
    session.flush()
    gone = ~exists().where(cast(store.item_column(), Text) == PatientTerm.item)
    session.connection().execute(delete(PatientTerm).where(PatientTerm.store == store.__table__.name, gone))
