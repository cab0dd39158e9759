"""A throwaway PostgreSQL server, from the programs on this machine."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.environment import require


def _programs():
    on_path = shutil.which("initdb")
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    require(on_path or debian, "PostgreSQL's server programs")
    return Path(on_path or debian[-1]).parent


class Postgres:
    def __init__(self, folder, durable):
        self.programs, self.folder, self.durable = _programs(), folder, durable
        self.user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self.password = secrets.token_hex(8)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        (folder / "password").write_text(self.password)
        if self.user:
            shutil.chown(folder, self.user)
        login = ("-U", "foredose", "--auth=password", "--pwfile=password")
        self._run("initdb", "-D", "data", *login, "--encoding=UTF8", "--no-locale", "--no-sync")

    def _run(self, program, *words):
        command = [self.programs / program, *words]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c max_connections=300"
        self._run(
            "pg_ctl", "start", "-D", "data", "-l", "log", "-o", options + ("" if self.durable else " -F")
        )

    def stop(self):
        """As a crash would."""
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def url(self, database):
        return f"postgresql://foredose:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"test_{secrets.token_hex(6)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


@contextmanager
def postgres_server(durable=False):
    with tempfile.TemporaryDirectory(prefix="foredose-postgres-") as folder:
        server = Postgres(Path(folder), durable)
        server.start()
        try:
            yield server
        finally:
            server.stop()
