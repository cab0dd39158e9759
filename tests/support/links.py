"""A hospital's certificate authority, and servers on loopback that refuse, hang or fail."""

import os
import secrets
import signal
import socket
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme

from app.clinic.accounts.roles import SYSTEM
from app.clinic.links import links


@cache
def authority():
    return trustme.CA(organization_name="Simulated Hospital")


def authority_pem():
    return authority().cert_pem.bytes().decode()


def write_certificate(folder, name="127.0.0.1"):
    """Write a server's certificate and key. Returns their paths."""
    issued, certificate, key = authority().issue_cert(name), folder / "server.pem", folder / "server.key"
    issued.cert_chain_pems[0].write_to_path(certificate)
    issued.private_key_pem.write_to_path(key)
    return certificate, key


def set_up(clinic, kind, **values):
    """Set a link up, or change the only one of its kind. Returns it, ready for use."""
    with clinic.reading() as session:
        existing = None if kind.several or not links.stored(session, kind) else kind.name
    row = links.save(clinic, SYSTEM, kind, values, existing)
    return links.use(clinic, kind, row.id) if row.settings["enabled"] else None


def change(clinic, link, **values):
    """Change some of a link's settings."""
    links.save(clinic, SYSTEM, link.kind, values, link.id)


def free_port():
    """A port that stays free until a server takes it, being below those that the system hands out."""
    while True:
        port = 20_000 + secrets.randbelow(12_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def wait_until_listening(process, port):
    while process.poll() is None:
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.02)
    raise AssertionError(f"{process.args[0]} ended with status {process.returncode}")


class Server:
    """A server's process. It has a `command`, `folder` and `port`, and a link's `kind` and `settings`."""

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log)
        wait_until_listening(self.process, self.port)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def link(self, clinic, **changes):
        """Set up the clinic's link to this server."""
        return set_up(clinic, self.kind, **self.settings | changes)


@contextmanager
def frozen(process):
    """A server that hangs: its port accepts, and nothing answers until the block ends."""
    os.kill(process.pid, signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)  # until then, one of its threads could still answer
    try:
        yield
    finally:
        os.kill(process.pid, signal.SIGCONT)


@contextmanager
def refusing_port():
    """A port that is held, on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@contextmanager
def silent_port():
    """A port that accepts, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@contextmanager
def https_server(answer, name="127.0.0.1"):
    """Gives the URL of a server whose `answer(request)` returns a status, a body and any (header, value)s."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
            status, body, *headers = answer(self)
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_PUT = do_GET

        def log_message(self, *_):
            pass

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority().issue_cert(name).configure_cert(context)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
