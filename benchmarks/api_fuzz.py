"""Schemathesis over the whole API, on both engines, in a clinic that is stocked as the demo is.

`python -m benchmarks.api_fuzz [--examples N] [--st PROGRAM]` exits non-zero on any 5xx, on a job that met
a bug, or on a route that got no request. It needs the tests' programs, and Schemathesis in an environment of
its own (`uv tool install schemathesis`).
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

from sqlalchemy import select

from app.cli import serve
from app.cli.worker import worker_process
from app.clinic.accounts import accounts, credentials
from app.clinic.accounts.roles import ROLES, SYSTEM
from app.clinic.jobs.orm import Job
from app.clinic.settings import Settings
from app.clinic.startup import open_clinic, reach_clinic
from app.clinic.storage import backup
from app.clinic.storage.restore import restore
from app.tools import load_tools
from app.web.demo import stocking
from benchmarks.api_fuzz_links import hospital
from benchmarks.api_fuzz_requests import PASSWORD, known
from benchmarks.server import Client, free_port, running
from tests.support.postgres import postgres_server

USER = "fuzzer"


def write_stocked_backup(folder, target):
    with closing(open_clinic(Settings(data_dir=folder, database_url=""), load_tools(), demo=True)) as clinic:
        stocking.stock(clinic)
        with worker_process(clinic):
            stocking.train_models(clinic)
        backup.back_up(clinic, target)


def serve_demo(port):
    """Only a demo may use simulated models, and `foredose demo` takes no PostgreSQL."""
    serve.run(open_clinic(Settings(), load_tools(), demo=True), serve.listen("127.0.0.1", port)[0])


def fuzz(stocked, database_url, options):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        clinic = reach_clinic(
            Settings(data_dir=folder / "data", database_url=database_url), load_tools(), demo=True
        )
        restore(clinic, stocked)
        with clinic.transaction() as session:
            accounts.add(session, SYSTEM, USER, accounts.PASSWORDS.hash(PASSWORD), ROLES)
        token, secret = credentials.create_token(clinic, SYSTEM, USER, "")
        client = Client(free_port(), secret)
        place = {"FOREDOSE_DATA_DIR": str(folder / "data"), "FOREDOSE_DATABASE_URL": database_url}
        server = [
            sys.executable,
            "-c",
            f"from benchmarks.api_fuzz import serve_demo; serve_demo({client.port})",
        ]
        with hospital(folder / "hospital") as mocks, running(server, client.port, **place):
            real = known(clinic, client, folder, *mocks) | {"own": [USER, token.id]}
            (folder / "known.json").write_text(json.dumps(real))
            paths = client.get("/openapi.json")["paths"]  # built on first use; Schemathesis waits only 10 s
            command = [
                *(options.st, "run", f"http://127.0.0.1:{client.port}/openapi.json"),
                *("--header", f"Authorization: Bearer {secret}", "--max-redirects", "0"),
                *("--checks", "not_a_server_error", "--phases", options.phases, "--continue-on-failure"),
                *("--max-examples", str(options.examples), "--seed", str(options.seed), "--no-shrink"),
                *("--suppress-health-check", "all", "--warnings", "off", "--request-timeout", "120"),
            ]
            hooks = {"SCHEMATHESIS_HOOKS": str(Path(__file__).resolve().with_name("api_fuzz_hooks.py"))}
            failed = subprocess.run(command, cwd=folder, env=os.environ | hooks).returncode
            client.get("/api/v1/account")  # its token still works
        with closing(clinic), clinic.reading() as session:
            bugs = session.scalars(select(Job.message).where(Job.message.startswith("Foredose failed"))).all()
        answers = [line.rsplit(" ", 1) for line in (folder / "answers.txt").read_text().splitlines()]
    reached = {operation for operation, status in answers if status < "300"}
    print(f"{len(answers):,} requests: {dict(sorted(Counter(status for _, status in answers).items()))}")
    refused = sorted({operation for operation, _ in answers} - reached)
    print(f"{len(reached)} operations succeeded. Only refused: {refused}")
    declared = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    unsent = sorted(declared - {operation for operation, _ in answers})
    print(f"Of {len(declared)} operations, never requested: {unsent}")
    print(f"Jobs that met a bug: {bugs}", flush=True)
    return failed or bugs or unsent


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=50, help="for each operation")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--phases", default="coverage,fuzzing")
    parser.add_argument("--engine", action="append", choices=["sqlite", "postgresql"])
    parser.add_argument("--st", default="st", help="the Schemathesis program")
    parser.add_argument("--stocked", type=Path, help="keeps the stocked clinic between runs, as a backup")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, postgres_server() as server:
        kept = given.stocked or Path(scratch) / "stocked.zip"
        if not kept.exists():
            write_stocked_backup(Path(scratch) / "demo", kept)
        urls = {"sqlite": "", "postgresql": server.new_database()}
        faults = [fuzz(kept, urls[engine], given) for engine in given.engine or urls]
    sys.exit(any(faults))
