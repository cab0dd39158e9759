"""Lists, search, the worklist and a patient's page at 100,000 records and at 1,000, on both engines.

Each record has its own patient and audit entry, and one in four a case. One in ten awaits a decision, and the
rest an outcome. The two servers are asked in turn, so that a busy
machine slows both alike.
"""

import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from datetime import timedelta
from pathlib import Path
from random import Random

from sqlalchemy import insert, select

from app.clinic.accounts import accounts, credentials, sign_in
from app.clinic.accounts.roles import ROLES, SYSTEM
from app.clinic.audit.orm import AuditEntry
from app.clinic.cases.orm import StoredCase
from app.clinic.patients.orm import PatientTerm
from app.clinic.patients.terms import part_terms, terms_for
from app.clinic.records import saving
from app.clinic.records.answering import Subject, evaluate, prepare
from app.clinic.records.orm import Record, RecordEntry, Waiting
from app.clinic.settings import Settings
from app.clinic.startup import open_clinic
from app.clinic.storage.schema import now
from app.tools import load_tools
from benchmarks.harness import FOREDOSE, Row, main
from benchmarks.server import Client, free_port, running
from tests.support.postgres import postgres_server

SMALL, LARGE = 1_000, 100_000
_SYLLABLES = [first + second for first in "bdfklmnprst" for second in "aeiou"]
_EXAMPLES = {
    "spacer.assessment": {"rectum_cc": 79.2, "ctv_cc": 39.9, "overlap_cc": 2.4},
    "seeds.order": {"volume_cc": 42},
}


def _name(number):
    """One in 30 has the commonest family name, so that it fills a page at either size."""
    random = Random(number)
    family = "Simulated" if number % 30 == 0 else "".join(random.choices(_SYLLABLES, k=3)).title()
    return f"{family}, {random.choice(_SYLLABLES).title()}n"


def _id(number):
    return f"RT-{number:07d}"


def _rows(number, example, at):
    key = f"{number:024x}"
    patient = {"patient_id": _id(number), "patient_name": _name(number), "patient_birth_date": "1950-01-01"}
    by = {"user_name": "benchmark"}
    stores = ("records",) if number % 4 else ("records", "cases")
    if "cases" in stores:
        yield (
            StoredCase,
            {
                "id": key,
                "origin": "upload",
                "simulated": True,
                "updated_at": at,
                "arrival": number,
                **by,
                **patient,
            },
        )
    yield Record, {**example, "number": number, "id": key, "created_at": at, **patient}
    for kind, term in terms_for([_id(number)], [_name(number)]) | part_terms(_id(number), _name(number)):
        for store in stores:
            yield PatientTerm, {"store": store, "item": key, "kind": kind, "term": term, "position": number}
    if number % 10:
        said = {"choice": "spacer", "label": "Go ahead", "reason": "", "overrides": False}
        yield RecordEntry, {"record_id": key, "kind": "decision", "values": said, "finding": {}, **by}
    yield (
        Waiting,
        {"number": number, "step": "outcome" if number % 10 else "decision", "tool": example["tool"]},
    )
    yield AuditEntry, {"at": at, "action": "record.save", "subject": key, "details": {}, **by}


def fill(clinic, count):
    """Copies of two saved records."""
    for kind, values in _EXAMPLES.items():
        analysis = clinic.analyses[kind]
        saving.save(clinic, SYSTEM, evaluate(prepare(clinic, analysis), analysis.inputs(**values), Subject()))
    with clinic.transaction() as session:
        connection = session.connection()
        examples = connection.execute(select(Record.__table__)).mappings().all()
        for first in range(3, count + 1, 5000):
            tables = {}
            for number in range(first, min(first + 5000, count + 1)):
                for table, row in _rows(
                    number, examples[number % 2], now() - timedelta(hours=count - number)
                ):
                    tables.setdefault(table, []).append(row)
            for table, rows in tables.items():
                connection.execute(insert(table), rows)
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql("ANALYZE")  # as its autovacuum would have by now


def _serve(stack, database_url, count):
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    settings = Settings(data_dir=Path(folder), database_url=database_url)
    with closing(open_clinic(settings, load_tools())) as clinic:
        fill(clinic, count)
        with clinic.transaction() as session:
            accounts.add(session, SYSTEM, "benchmark", None, ROLES)
            secret = sign_in.start(clinic, session, "benchmark")
        client = Client(free_port(), credentials.create_token(clinic, SYSTEM, "benchmark", "")[1], secret)
    command = [FOREDOSE, "serve", "--port", str(client.port), "--no-worker"]
    stack.enter_context(
        running(command, client.port, FOREDOSE_DATA_DIR=folder, FOREDOSE_DATABASE_URL=database_url)
    )
    return client


def _search(query, tool=""):
    return lambda client: client.submit("/records", {"query": query, "tool": tool})


def _find(query):
    return lambda client: client.submit("/patients", {"query": query})


REQUESTS = {
    "Home page": lambda client: client.get("/"),
    "List of records": lambda client: client.get("/records"),
    "List of records, page 20": lambda client: client.get("/records?page=20"),
    "List of an unused tool's records": _search("", "rectum"),
    "Search by ID": _search(_id(500)),
    "Search by one letter": _search("s"),
    "Search by a common name": _search("simulated"),
    "Search by a whole name": _search(_name(500)),
    "Search by a common name and a given name": _search(_name(510)),
    "Search by a common name, in one tool": _search("simulated", "spacer"),
    "Search by a common name, in an unused tool": _search("simulated", "rectum"),
    "Search that finds nothing": _search("nobody"),
    "Search by the middle of an ID": _search("00050"),
    "Search by the middle of a name": _search("mulat"),
    "Search by two initials": _search("s b"),
    "Search by two common names that nobody has together": _search("simulated kan ban"),
    "Search by a common name and part of another": _search("simulated ula"),
    "Search by two common family names": _search("simulated kab"),
    "Patients": lambda client: client.get("/patients"),
    "Patient by ID": _find(_id(500)),
    "Patient by part of a name": _find("mulat"),
    "Patient by a common name and a given name": _find(_name(510)),
    "A patient's page": lambda client: client.get(f"/patients/{500:024x}"),
    "Worklist of decisions": lambda client: client.get("/worklist"),
    "Worklist of outcomes": lambda client: client.get("/worklist?awaiting=outcome"),
    "Worklist of one tool": lambda client: client.get("/worklist?awaiting=outcome&tool=seeds"),
    "List of cases": lambda client: client.get("/cases"),
    "Search of cases": lambda client: client.submit("/cases/search", {"query": _id(500)}),
    "Inbox": lambda client: client.get("/inbox"),
    "Audit log": lambda client: client.get("/admin/audit"),
    "Audit log of one record": lambda client: client.submit("/admin/audit", {"subject": f"{500:024x}"}),
}


def _seconds(ask, client):
    start = time.perf_counter()
    ask(client)
    return time.perf_counter() - start


def measure():
    rows = []
    with postgres_server() as server:
        for engine, new_database in ("SQLite", str), ("PostgreSQL", server.new_database):
            with ExitStack() as stack:
                large, small = (_serve(stack, new_database(), count) for count in (LARGE, SMALL))
                for name, ask in REQUESTS.items():
                    turns = [(_seconds(ask, large), _seconds(ask, small)) for _ in range(31)]
                    large_s, small_s = map(statistics.median, zip(*turns, strict=True))
                    rows.append(
                        Row(
                            name, "page", f"{LARGE:,} records", large_s, f"{SMALL:,} records", small_s, engine
                        )
                    )
    return rows


if __name__ == "__main__":
    main(measure)
