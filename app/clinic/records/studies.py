"""Studies in the clinic: reading stored cases for one, keeping what was read until Save, and their versions.

A reading is the rows that the server took from files, with their provenance. It waits in the data folder and
the client holds only its key, so a study's file hashes and its mark of simulated data are the server's own.
"""

import hashlib
import json
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.clinic.cases import aliases, cases
from app.clinic.cases.orm import StoredCase
from app.clinic.clinic import Clinic
from app.clinic.records import records
from app.clinic.records.answering import Evaluation, Subject, evaluate, prepare
from app.clinic.records.orm import Record, StudyVersion
from app.errors import InputError, LimitError, NotFoundError
from app.formats.whole_files import replacing
from app.notices import Notice
from app.toolkit.contract.analysis import Analysis
from app.toolkit.contract.inputs import validate
from app.toolkit.contract.study import CaseReader, Gathered, Provenance, Study, read_case

T = TypeVar("T")
S = TypeVar("S", bound=Study)

READINGS_FOLDER = "readings"  # erasure searches it
MOST_CASES = 1000
_KEEP_SECONDS = 24 * 3600
_UNTRACED = Notice(
    code="not_from_files",
    message="These aren't the values that Foredose read from files, so no file is recorded as their source.",
)


def stored_cases(clinic: Clinic, case_ids: Iterable[str]) -> list[StoredCase]:
    wanted = list(dict.fromkeys(case_ids))
    if len(wanted) > MOST_CASES:
        cause = f"There are more than {MOST_CASES:,} cases."
        raise LimitError(cause, "Use the command for a cohort this large.")
    with clinic.reading() as session:
        return [cases.get(session, case_id) for case_id in wanted]


def read_cases(clinic: Clinic, readers: Mapping[str, CaseReader[T]]) -> Gathered[T]:
    """Read stored cases, each with the reader under its ID. One that can't be used is listed as refused."""
    with clinic.reading() as session:
        known = aliases.known(session)
    gathered = Gathered[T]()
    for stored in stored_cases(clinic, readers):
        case = cases.load(clinic, stored)
        try:
            gathered.add(case, read_case(readers[stored.id], known, case), stored.id)
        except InputError as error:
            gathered.add(case, error, stored.id)
    return gathered


def keep_reading(clinic: Clinic, rows: Study) -> str:
    """Keep rows that were read from files for a day, and return their key."""
    folder = clinic.folder(READINGS_FOLDER)
    for path in folder.glob("*.json"):
        with suppress(FileNotFoundError):  # another process is sweeping too
            if time.time() - path.stat().st_mtime > _KEEP_SECONDS:
                path.unlink()
    data = rows.model_dump_json().encode()
    key = hashlib.sha256(data).hexdigest()
    with replacing(folder / f"{key}.json", flush=False) as file:
        file.write(data)
    return key


def kept_reading(clinic: Clinic, key: str, schema: type[S]) -> S:
    if re.fullmatch("[0-9a-f]{64}", key):
        with suppress(FileNotFoundError):
            return validate(schema, json.loads((clinic.folder(READINGS_FOLDER) / f"{key}.json").read_bytes()))
    cause = "The values that were read from the files are no longer kept."
    raise InputError(cause, "Read the files again.", field="reading")


def with_kept_provenance(clinic: Clinic, given: S, key: str | None) -> S:
    """A client's study with the provenance of the reading that it names, in place of any that it states.

    Values that the client wrote or changed are taken, but aren't credited to any file.
    """
    source = kept_reading(clinic, key, type(given)) if key else given
    provenance = {name: getattr(source, name) for name in Provenance.model_fields}
    provenance["simulated"] |= given.simulated
    if source.origins and not (key and source.rows == given.rows):
        provenance |= {"origins": (), "notices": (*source.notices, _UNTRACED)}
    return given.model_copy(update=provenance)


def saved(clinic: Clinic, analysis: Analysis, record_id: str) -> Any:
    """The inputs of a saved study."""
    with clinic.reading() as session:
        record = records.get(session, record_id)
    if record.kind != analysis.kind:
        raise NotFoundError("That record is another kind of study.", "Open it from the records.")
    return validate(analysis.inputs, record.inputs)


def extended(clinic: Clinic, analysis: Analysis, rows: Study, record_id: str | None) -> Study:
    """The saved study with `rows` added to it; or `rows` alone, where there is no record."""
    if not (record_id and analysis.extend):
        return rows
    return analysis.extend(saved(clinic, analysis, record_id), rows).model_copy(update={"extends": record_id})


def evaluate_study(clinic: Clinic, analysis: Analysis, study: Study) -> Evaluation:
    return evaluate(prepare(clinic, analysis), study, Subject())


def link_version(session: Session, record: Record) -> None:
    """Link a new study to the one that it extends, if that still exists."""
    earlier_id = record.inputs.get("extends")
    if earlier_id and session.scalar(select(Record.number).where(Record.id == earlier_id)):
        session.add(StudyVersion(record_id=record.id, earlier_id=earlier_id))


def earlier_versions(session: Session, record: Record) -> list[Record]:
    """The versions that led to a study, oldest first."""
    found: list[Record] = []
    while record.study and (step := session.get(StudyVersion, record.id)):
        record = records.get(session, step.earlier_id)
        found.insert(0, record)
    return found


def later_versions(session: Session, record: Record) -> Sequence[Record]:
    """The versions made from a study, or from those, oldest first."""
    found: list[Record] = []
    ids = [record.id] if record.study else []
    while ids:
        made = select(Record).join(StudyVersion, StudyVersion.record_id == Record.id)
        step = session.scalars(made.where(StudyVersion.earlier_id.in_(ids))).all()
        found, ids = [*found, *step], [each.id for each in step]
    return sorted(found, key=lambda each: each.number)
