"""Real server processes on loopback, and a client light enough not to hide their time."""

import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

from app.clinic.accounts import accounts, credentials, sign_in
from app.clinic.accounts.roles import ROLES, SYSTEM
from app.clinic.settings import Settings
from app.clinic.startup import open_clinic
from app.tools import load_tools
from app.ui.access import csrf_token
from benchmarks.harness import FOREDOSE, ROOT


class Client:
    """Paths under /api/ are sent with the token, and others with the cookie."""

    def __init__(self, port, token="", secret=""):
        self.port, self.token, self.secret = port, token, secret
        self.location = None  # of the last redirect
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)
        self.used = time.monotonic()

    def send(self, method, path, body=None, **headers):
        if time.monotonic() - self.used > 4:  # the server closes an idle connection after 5 s
            self.connection.close()
        who = {"Authorization": f"Bearer {self.token}"} if path.startswith("/api/") else {}
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        self.connection.request(method, path, body, (who or {"Cookie": f"foredose={self.secret}"}) | headers)
        response = self.connection.getresponse()
        content, self.location, self.used = response.read(), response.getheader("location"), time.monotonic()
        if response.status >= 400:
            raise RuntimeError(f"{method} {path}: {response.status} {content[-2000:]}")
        is_json = response.getheader("content-type") == "application/json"
        return json.loads(content) if is_json else content

    def get(self, path):
        return self.send("GET", path)

    def post(self, path, values):
        return self.send("POST", path, json.dumps(values).encode(), Content_Type="application/json")

    def submit(self, path, values, live=False):
        body = urlencode({"csrf": csrf_token(self.secret), **values}, doseq=True).encode()
        extra = {"HX_Request": "true"} if live else {}
        return self.send("POST", path, body, Content_Type="application/x-www-form-urlencoded", **extra)

    def upload(self, path, files, field="files", **values):
        """`files` are paths, or (name, bytes)."""
        values |= {} if path.startswith("/api/") else {"csrf": csrf_token(self.secret)}
        parts = [(f'name="{name}"', str(value).encode()) for name, value in values.items()]
        for file in files:
            name, data = (file.name, file.read_bytes()) if isinstance(file, Path) else file
            parts.append((f'name="{field}"; filename="{name}"', data))
        boundary = "foredose-benchmark-boundary"
        body = b"".join(
            f"--{boundary}\r\nContent-Disposition: form-data; {head}\r\n\r\n".encode() + data + b"\r\n"
            for head, data in parts
        )
        kind = f"multipart/form-data; boundary={boundary}"
        return self.send("POST", path, body + f"--{boundary}--\r\n".encode(), Content_Type=kind)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(command, port, **variables):
    with subprocess.Popen(
        command, cwd=ROOT, env=os.environ | variables, stdout=subprocess.DEVNULL
    ) as process:
        try:
            while process.poll() is None:
                try:
                    Client(port).get("/healthz")
                    break
                except ConnectionError:
                    time.sleep(0.1)
            yield process
        finally:
            process.terminate()


@contextmanager
def foredose_server(*options):
    """A client with every role. It has the `clinic`, for setting things up, and the server's `process`."""
    with tempfile.TemporaryDirectory() as folder:
        clinic = open_clinic(Settings(data_dir=Path(folder), database_url=""), load_tools())
        with clinic.transaction() as session:
            accounts.add(session, SYSTEM, "benchmark", None, ROLES)
            secret = sign_in.start(clinic, session, "benchmark")
        client = Client(free_port(), credentials.create_token(clinic, SYSTEM, "benchmark", "")[1], secret)
        command = [FOREDOSE, "serve", "--port", str(client.port), *options]
        with running(command, client.port, FOREDOSE_DATA_DIR=folder, FOREDOSE_DATABASE_URL="") as process:
            client.clinic, client.process = clinic, process
            yield client
        clinic.close()


@contextmanager
def bare_server():
    """GET /healthz is a Jinja page, and POST /rows commits one SQLite row."""
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "uvicorn",
        "benchmarks.bare:app",
        "--port",
        str(port),
        "--log-level=error",
    ]
    with (
        tempfile.TemporaryDirectory() as folder,
        running(command, port, BARE_DATABASE=f"{folder}/bare.sqlite"),
    ):
        yield Client(port)
