"""A throwaway PostgreSQL server, from the programs on this machine."""

import os
import secrets
import shutil
import signal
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
    return Path(on_path or debian[-1]).resolve().parent


class Postgres:
    def __init__(self, folder, durable, superuser):
        self.programs, self.folder, self.durable = _programs(), folder, durable
        self.user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self.password = secrets.token_hex(8)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        (folder / "password").write_text(self.password)
        if self.user:
            shutil.chown(folder, self.user)
        login = ("-U", superuser, "--auth=password", "--pwfile=password")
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

    @contextmanager
    def frozen(self):
        """Its processes are stopped, as on a paused virtual machine, so its port accepts and says nothing."""
        leader = int((self.folder / "data" / "postmaster.pid").read_text().split()[0])
        os.kill(leader, signal.SIGSTOP)
        listed = subprocess.run(["ps", "-o", "pid=", "--ppid", str(leader)], capture_output=True).stdout
        children = [int(pid) for pid in listed.split()]
        try:
            for pid in children:
                os.kill(pid, signal.SIGSTOP)
            yield
        finally:
            for pid in (*children, leader):
                os.kill(pid, signal.SIGCONT)

    def url(self, database):
        return f"postgresql://foredose:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self, template="template1"):
        """The URL of an empty database, or of a copy of the one with this URL, which nobody may be using."""
        name = f"test_{secrets.token_hex(6)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template.rpartition('/')[2]}")
        return self.url(name)


@contextmanager
def postgres_server(durable=False, superuser="foredose"):
    with tempfile.TemporaryDirectory(prefix="foredose-postgres-") as folder:
        server = Postgres(Path(folder), durable, superuser)
        server.start()
        try:
            yield server
        finally:
            server.stop()
