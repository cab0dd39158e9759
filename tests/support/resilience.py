"""A server and a worker that are killed at random, while clients save, upload and start jobs."""

import os
import re
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

from sqlalchemy import select
from sqlalchemy.exc import OperationalError

from app.clinic.accounts import accounts, credentials
from app.clinic.accounts.roles import ROLES, SYSTEM
from app.clinic.jobs.orm import Piece
from app.clinic.settings import Settings
from app.clinic.startup import open_clinic
from app.tools import load_tools
from tests.support.processes import COMMAND
from tests.support.resilience_load import Load, faults_in

_PIECES_AHEAD = 16


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return met


class Site:
    """A server and a worker, as processes that can be killed."""

    def __init__(self, folder, postgres=None):
        url = postgres.new_database() if postgres else ""
        self.postgres, self.processes = postgres, {}
        self.clinic = open_clinic(Settings(data_dir=folder, database_url=url), load_tools())
        self.variables = os.environ | {"FOREDOSE_DATA_DIR": str(folder), "FOREDOSE_DATABASE_URL": url}
        with self.clinic.transaction() as session:
            for name in ("author", "approver"):
                accounts.add(session, SYSTEM, name, None, ROLES)
        self.tokens = [
            credentials.create_token(self.clinic, SYSTEM, n, "")[1] for n in ("author", "approver")
        ]
        self.load = Load(self.tokens[1])

    def start(self, name):
        words = ["serve", "--port", "0", "--no-worker"] if name == "server" else ["worker"]
        process = subprocess.Popen([*COMMAND, *words], env=self.variables, stdout=subprocess.PIPE, text=True)
        self.processes[name] = process
        if name == "server":
            self.load.url = re.search(r"http://[\w.:]+", process.stdout.readline())[0]
            self.load.up.set()

    def kill(self, name):
        if name == "server":
            self.load.up.clear()
        with self.processes.pop(name) as process:
            if process.poll() is not None:
                self.load.told.faults.append(f"The {name} had ended by itself.")
            process.kill()

    def pieces(self):
        try:
            with self.clinic.reading() as session:
                return set(session.scalars(select(Piece.id)))
        except OperationalError:
            return set()

    def strike(self, victims, random):
        """At a random moment, once the victims are seen to be at work."""
        saved, waiting = len(self.load.told.records), self.pieces()
        wait_until(lambda: len(self.load.told.records) > saved + 10, 60)
        if "worker" in victims:
            wait_until(lambda: waiting - self.pieces(), 20 * bool(waiting))
        time.sleep(random.uniform(0, 1))
        if victims == ("database",):
            # A worker that starts without its database says so and exits, so wait until it is at work.
            wait_until(lambda: self.pieces(), 120)
            waiting = self.pieces()
            wait_until(lambda: waiting - self.pieces(), 120)
            self.load.database_may_be_away = True
            self.postgres.stop()
            time.sleep(1)
            self.postgres.start()
            return
        for name in victims:
            self.kill(name)
        for name in victims:
            self.start(name)

    def close(self):
        for name in [*self.processes]:
            self.kill(name)
        self.load.up.set()
        self.load.close()
        self.clinic.close()


def _client(site, number, stop):
    load, random = site.load, Random(number)
    while not stop.is_set():
        if number >= 2:
            random.choices([load.save_record, load.upload_case, load.activate_model], [6, 2, 2])[0](random)
        elif len(site.pieces()) < _PIECES_AHEAD:
            (load.read_cohort, load.train_model)[number](random)
        stop.wait(random.uniform(0, 0.5) + (number < 2))


def run(site, strikes, clients=32):
    """The faults. Each strike names its victims: the server, the worker or both, or the database."""
    stop, random = threading.Event(), Random(1)
    site.start("worker")
    site.start("server")
    site.load.draft_models(site.tokens[0])
    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(_client, site, number, stop) for number in range(clients)]
        try:
            for victims in strikes:
                site.strike(victims, random)
        except BaseException:
            site.close()  # or the clients would go on retrying
            raise
        finally:
            stop.set()
    wait_until(lambda: not site.pieces(), 300)
    return [
        *(repr(each.exception()) for each in running if each.exception()),
        *faults_in(site.clinic, site.load),
    ]
