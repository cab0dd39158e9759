"""The compose file's own commands and variables, as plain processes on loopback."""

import os
import re
import socket
import socketserver
import struct
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import yaml

from tests.support.environment import ROOT, program
from tests.support.links import free_port

WEB_ADDRESSES = ("127.0.0.1", "127.0.0.4")


def configure(folder, *overrides, **variables):
    """What `docker-compose config` says, with these as the only variables."""
    (folder / "env").write_text("".join(f"{name}='{value}'\n" for name, value in variables.items()))
    command = [program("docker-compose"), "--env-file", folder / "env", "-f", ROOT / "docker-compose.yml"]
    command += [word for file in overrides for word in ("-f", file)]
    return subprocess.run([*command, "config"], env={"PATH": os.defpath}, capture_output=True, text=True)


class _Names(socketserver.BaseRequestHandler):
    """Stands in for Docker's name server, which answers with the address of every replica (RFC 1035)."""

    def handle(self):
        query, connection = self.request
        question = query[12 : query.index(0, 12) + 5]
        addresses = WEB_ADDRESSES if question.endswith(b"\0\1\0\1") else ()
        header = query[:2] + struct.pack("!5H", 0x8580, 1, len(addresses), 0, 0)
        answers = (struct.pack("!3HIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(each) for each in addresses)
        connection.sendto(header + question + b"".join(answers), self.client_address)


class Deployment(ExitStack):
    """Only places are changed: ports, addresses and paths. `postgres` stands in for the db service."""

    def __init__(self, folder, postgres, **variables):
        super().__init__()
        self.folder, self.postgres = folder, postgres
        configured = configure(folder, DATABASE_PASSWORD=postgres.password, **variables)
        assert configured.returncode == 0, configured.stderr
        self.services = yaml.safe_load(configured.stdout)["services"]
        self.ports = {port: free_port() for port in (8000, 8080, 8443, 11112)} | {5432: postgres.port}
        names = self.enter_context(socketserver.UDPServer(("127.0.0.1", 0), _Names))
        threading.Thread(target=names.serve_forever, daemon=True).start()
        self.callback(names.shutdown)
        self.places = {
            **{rf"\b{port}\b": str(ours) for port, ours in self.ports.items()},
            r"0\.0\.0\.0|(?<=@)db\b": "127.0.0.1",
            r"(?=refresh )": f"resolvers udp/127.0.0.1:{names.server_address[1]}\n",
            r"^/data$": str(folder / "data"),
            r"^/etc/caddy": str(folder),
        }
        (folder / "Caddyfile").write_text(self._placed((ROOT / "deploy" / "Caddyfile").read_text()))
        self._set_up_the_database()

    def _set_up_the_database(self):
        """Run the script that PostgreSQL's image runs, as its superuser."""
        server = ("-h", "127.0.0.1", "-p", str(self.postgres.port), "-U", "postgres")
        script = ("-v", "ON_ERROR_STOP=1", "-f", ROOT / "deploy" / "database.sql")
        variables = {**self.services["db"]["environment"], "PGPASSWORD": self.postgres.password}
        subprocess.run([self.postgres.programs / "psql", *server, *script], env=variables, check=True)

    def _placed(self, text):
        pattern = "|".join(f"({each})" for each in self.places)
        return re.sub(pattern, lambda found: [*self.places.values()][found.lastindex - 1], str(text))

    def _process(self, service, words):
        variables = {
            name: self._placed(value) for name, value in self.services[service]["environment"].items()
        }
        path = os.pathsep.join(
            [str(Path(sys.executable).parent), str(self.postgres.programs), os.environ["PATH"]]
        )
        environment = {"PATH": path, "HOME": str(self.folder), "PYTHONPATH": str(ROOT), **variables}
        return {"args": [*map(self._placed, words)], "env": environment, "cwd": self.folder, "text": True}

    def start(self, service, *more):
        log = self.enter_context((self.folder / f"{service}.log").open("a"))
        described = self._process(service, [*self.services[service]["command"], *more])
        process = self.enter_context(subprocess.Popen(**described, stdout=log, stderr=log))
        self.callback(process.terminate)
        return process

    def execute(self, service, *words, input=None):
        return subprocess.run(**self._process(service, words), input=input, capture_output=True)

    def is_healthy(self, service):
        return self.execute(service, *self.services[service]["healthcheck"]["test"][1:]).returncode == 0

    def log(self, service):
        return (self.folder / f"{service}.log").read_text()

    def wait_for(self, service, words, times=1):
        deadline = time.monotonic() + 120
        while self.log(service).count(words) < times:
            assert time.monotonic() < deadline and "Error" not in self.log(service), self.log(service)
            time.sleep(0.1)
