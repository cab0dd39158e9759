"""A clinic of its own for each test, and clients that use it as people and programs do."""

import html
import re
import shutil
import socket
import threading
import time
from contextlib import closing, contextmanager
from datetime import timedelta

import uvicorn
from fastapi.testclient import TestClient
from sqlalchemy import update

from app.clinic.accounts import accounts, credentials, sign_in
from app.clinic.accounts.orm import Credential
from app.clinic.accounts.roles import ROLES, SYSTEM, Actor
from app.clinic.clinic import Clinic
from app.clinic.settings import Settings
from app.clinic.startup import open_clinic
from app.clinic.storage.schema import now
from app.ui.access import cookie_name, csrf_token

# A user named for each role, and a second admin to approve the first one's models.
USERS = {role: (role,) for role in ROLES} | {"admin2": ("admin",)}


def actor(name):
    return Actor(name, USERS[name])


def add_users(clinic):
    with clinic.transaction() as session:
        for name, roles in USERS.items():
            accounts.add(session, SYSTEM, name, None, roles)


class ClinicMaker:
    """Opens new installations. Each is a copy of the first of its kind, to save running the migrations."""

    def __init__(self, folder):
        self.folder, self.templates = folder, {}

    def __call__(self, data_dir, postgres, tools):
        """On SQLite, unless given a PostgreSQL server."""
        kind = "-".join(["postgresql" if postgres else "sqlite", *tools])
        if kind not in self.templates:
            url = postgres.new_database() if postgres else ""
            with closing(
                open_clinic(Settings(data_dir=self.folder / kind, database_url=url), tools)
            ) as first:
                add_users(first)
            self.templates[kind] = url
        shutil.copytree(self.folder / kind, data_dir)
        url = postgres.new_database(self.templates[kind]) if postgres else ""
        return Clinic(Settings(data_dir=data_dir, database_url=url), tools)


def sign_in_secret(clinic, name):
    with clinic.transaction() as session:
        return sign_in.start(clinic, session, name)


def end_sign_ins(clinic):
    """As if everyone had been idle for a day."""
    with clinic.transaction() as session:
        session.execute(update(Credential).values(used_at=now() - timedelta(days=1)))


def token(clinic, name):
    return credentials.create_token(clinic, SYSTEM, name, "test")[1]


class Client(TestClient):
    def __init__(self, application, **options):
        super().__init__(application, base_url="http://localhost", **options)


def api_client(application, name):
    bearer = token(application.state.clinic, name)
    return Client(application, headers={"Authorization": f"Bearer {bearer}"})


class PageClient(Client):
    """A browser without JavaScript. `submit` posts a form with its CSRF token."""

    def __init__(self, application, name=None):
        super().__init__(application)
        self.cookie = cookie_name(application.state.clinic)
        if name:
            self.cookies.set(self.cookie, sign_in_secret(application.state.clinic, name), "localhost.local")

    def submit(self, url, data=None, **options):
        return self.post(url, data={"csrf": csrf_token(self.cookies[self.cookie]), **(data or {})}, **options)


def text_of(response):
    """What a page says, without its markup."""
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", response.text)).split())


@contextmanager
def serving(application):
    """The application on a free loopback port, in a thread. Gives its URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(application, log_level="warning", timeout_graceful_shutdown=2))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        while not server.started and thread.is_alive():
            time.sleep(0.01)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(10)
