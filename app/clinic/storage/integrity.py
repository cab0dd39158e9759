"""Checking the database, and the files that it names, and saying how to mend each gap."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from sqlalchemy import Connection, MetaData, select
from sqlalchemy.exc import DatabaseError

from app.clinic.clinic import Clinic
from app.clinic.storage.migrate import is_current
from app.clinic.storage.outages import code_of, is_damage
from app.clinic.storage.table_copy import tables_of
from app.clinic.storage.tables import METADATA

_FROM_A_BACKUP = "run `foredose verify --mend-from BACKUP`"
# Each table that names files: the column that says whose they are, what such a file is, and a way to mend it.
_USES = {
    "case_files": ("case_id", "a file of case {}", "add the same file to the case again"),
    "set_aside_files": ("case_id", "an object set aside from case {}", "send it again, or discard it"),
    "cohort_files": ("cohort_id", "a file of cohort {}", "add the patient's files to the cohort again"),
    "record_reports": ("record_id", "an issued report of record {}", "give --mend-from a downloaded copy"),
    "commissioning_runs": ("id", "the report of commissioning run {}", "give --mend-from a downloaded copy"),
}


@dataclass(frozen=True)
class Gap:
    """A file that the database names and the store doesn't hold intact. Its text names no patient."""

    sha256: str
    fault: str
    use: str
    remedy: str

    def __str__(self) -> str:
        place = f"files/{self.sha256[:2]}/{self.sha256}"
        return f"{place} is {self.fault}. It is {self.use}. To mend it, {self.remedy}, or {_FROM_A_BACKUP}."


def file_gaps(clinic: Clinic, connection: Connection, hashes: Collection[str]) -> list[Gap]:
    """A gap for each use of each of these files that isn't intact."""
    faults = {sha256: fault for sha256 in hashes if (fault := clinic.files.fault(sha256))}
    uses = _uses(connection, tables_of(connection)) if faults else ()
    return [Gap(sha256, faults[sha256], use, remedy) for sha256, use, remedy in uses if sha256 in faults]


def _uses(connection: Connection, metadata: MetaData) -> Iterator[tuple[str, str, str]]:
    tables = metadata.tables
    for name, (owner, use, remedy) in _USES.items():
        rows = tables[name].join(tables["cohort_members"]) if name == "cohort_files" else tables[name]
        columns = {column.name: column for column in rows.c}
        owners = select(columns["sha256"], columns[owner]).select_from(rows).distinct()
        for sha256, owner_id in connection.execute(owners):
            yield sha256, use.format(owner_id), remedy
    records = tables["records"].c
    for record_id, exports in connection.execute(select(records.id, records.basis["exports"])):
        for sha256 in exports.values():
            yield sha256, f"an export of record {record_id}", "give --mend-from a downloaded copy"


def database_damage(clinic: Clinic) -> str | None:
    """What is wrong with the database's own files, or None. It reads all of them."""
    try:
        with clinic.engine.connect() as connection:
            tables = tables_of(connection).tables
            if is_current(connection) and (lost := METADATA.tables.keys() - tables.keys()):
                return f"it lacks {', '.join(sorted(lost))}"
            if connection.dialect.name == "sqlite":
                verdict = str(connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar())
                return None if verdict == "ok" else verdict.splitlines()[-1]
            for name in METADATA.tables.keys() & tables.keys():
                # As text, so that long values, which are stored apart, are read too.
                connection.exec_driver_sql(f"SELECT sum(length(each::text)) FROM {name} AS each")
            return None
    except DatabaseError as error:
        if is_damage(error):
            return code_of(error)
        raise
