"""Finding a patient's rows in any table, by their ID or by any part of their ID or name."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Text, cast, delete, exists, intersect, or_, select, union_all
from sqlalchemy.orm import Session

from app.clinic.patients.mentions import is_distinctive
from app.clinic.patients.orm import NamesPatients, PatientTerm
from app.clinic.patients.terms import ENDING, KEY, PAIR, WORD, as_one_word, key_term, pair_term, words_of
from app.clinic.storage.schema import Base
from app.errors import InputError

Row = TypeVar("Row", bound=NamesPatients)

_Way = tuple[str, str, list[str]]  # a kind of term, its prefix, and other words that the row must hold

_MAX_WORDS = 6
_FEW = 300
_OTHER = PatientTerm.__table__.alias().c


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


def items_of(
    session: Session, store: type[NamesPatients], patient_ids: Sequence[str]
) -> dict[str, list[str]]:
    """The IDs of each patient's rows in `store`."""
    theirs = _terms(store, KEY), PatientTerm.term.in_(set(map(key_term, patient_ids)))
    found = session.execute(select(PatientTerm.term, PatientTerm.item).where(*theirs)).all()
    keys = {each: key_term(each) for each in patient_ids}
    return {each: [item for term, item in found if term == key] for each, key in keys.items()}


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
    """The rows whose ID or name holds each word of `query`: the closest match first, then the newest.

    `only` is a further condition on the rows. The time doesn't grow with their number.
    """
    column, wanted = store.item_column(), offset + count
    items: dict[str, None] = {}
    for ways in _ways_to_match(query):
        for kind, prefix, also in ways:
            if len(items) < wanted:
                items |= dict.fromkeys(_items(session, store, kind, prefix, also, only, wanted + len(items)))
        if items:
            break
    page = list(items)[offset:wanted]
    rows = select(store).where(column.in_([column.type.python_type(item) for item in page]))
    found = {row.item: row for row in session.scalars(rows)} if page else {}
    return [found[item] for item in page if item in found]


def _ways_to_match(query: str) -> Iterator[list[_Way]]:
    """Groups of ways to look a query up, the closest first. The first group that finds a row is used."""
    words = sorted(words_of(query)[:_MAX_WORDS], key=len, reverse=True)
    if not words:
        return
    whole = as_one_word(query)
    as_typed: list[_Way] = [(KEY, key_term(query), []), (WORD, whole, []), (ENDING, whole, [])]
    if len(words) == 1:
        yield as_typed
        return
    first, *rest = words
    as_name = [(PAIR, pair_term(first, rest[0]), words)] if len(first) > 2 else []
    each_word = [(WORD, first, rest), (ENDING, first, rest)]
    # The words of an ID ("RT", "2027") could each match everyone, so it is tried whole first.
    if re.search(r"\d", query):
        yield from (as_typed, as_name + each_word)
    else:
        yield [as_typed[0], *as_name, as_typed[1], *each_word]


def _starting(store: type[NamesPatients], kind: str, prefix: str, table: Any = PatientTerm) -> Any:
    if kind == KEY:
        return _terms(store, kind, table) & (table.term == prefix)
    return _terms(store, kind, table) & (table.term >= prefix) & (table.term < prefix + chr(0x10FFFF))


def _items(
    session: Session,
    store: type[NamesPatients],
    kind: str,
    prefix: str,
    also: Sequence[str],
    only: ColumnElement[bool] | None,
    count: int,
) -> Sequence[str]:
    """The first items with a term of this kind that starts with `prefix`, and with each word of `also`."""
    column = store.item_column()

    def has(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
        return exists().where(_OTHER.item == PatientTerm.item, *conditions)

    def holds(word: str) -> ColumnElement[bool]:
        return or_(*(has(_starting(store, each, word, _OTHER)) for each in (WORD, ENDING)))

    def holding(word: str) -> Any:
        return union_all(
            *(select(PatientTerm.item).where(_starting(store, each, word)) for each in (WORD, ENDING))
        )

    items = select(PatientTerm.item).where(
        _starting(store, kind, prefix),
        ~has(_starting(store, kind, prefix, _OTHER), _OTHER.term < PatientTerm.term),  # once, if two match
        *map(holds, also),
    )
    narrowing = [holding(word) for word in also if kind != PAIR]
    if narrowing and len(also[0]) > 2 and (prefix + also[0]).isalpha():
        # Two common names, which few rows have together, or their pair would have filled the page.
        narrowing[0] = intersect(
            select(narrowing[0].subquery()), select(PatientTerm.item).where(_starting(store, kind, prefix))
        )
    if only is not None:
        items = items.where(exists().where(column == cast(PatientTerm.item, column.type), only))
        narrowing.append(select(cast(column, Text)).where(only))
    # Where the prefix is common and the rest is rare, all its rows would be tried to fill a page.
    by_term: ColumnElement[str] = PatientTerm.term.expression
    for each in narrowing:
        if len(few := session.scalars(each.limit(_FEW)).all()) < _FEW:
            items = items.where(PatientTerm.item.in_(few))
            by_term += ""  # or the database would walk the index for its order all the same
            break
    return session.scalars(
        items.order_by(by_term, PatientTerm.position.desc(), PatientTerm.item).limit(count)
    ).all()


def prune(session: Session, store: type[NamesPatients]) -> None:
    """Drop the terms of rows that were deleted in bulk or by a cascade, which the ORM doesn't see."""
    session.flush()
    ours = PatientTerm.store == store.__table__.name
    # Not NOT EXISTS, in which the cast would have the table scanned once for every term.
    gone = select(PatientTerm.item).where(ours).except_(select(cast(store.item_column(), Text)))
    session.connection().execute(delete(PatientTerm).where(ours, PatientTerm.item.in_(gone)))
