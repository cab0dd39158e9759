"""Uploads go to the data folder, and heavy requests take turns."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx2 as httpx
import pytest

from app.clinic import turns
from app.clinic.cases import cases
from app.errors import UnavailableError
from app.tools import TOOL_NAMES, tool_module
from app.ui.routing import Route
from app.web.routers import API_ROUTERS, PAGE_ROUTERS
from tests.support.dicom_samples import encoded, image
from tests.support.planned_case import planned_files
from tests.support.web import serving, token


def upload(client, files):
    return client.post("/api/v1/cases", files=[("files", each) for each in files.items()])


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_every_route_spools_and_queues():
    of_tools = [tool_module(name, f"web.{part}").router for name in TOOL_NAMES for part in ("api", "pages")]
    assert {
        type(route) for router in (*of_tools, *API_ROUTERS, *PAGE_ROUTERS) for route in router.routes
    } == {Route}


def test_more_loose_images_than_a_process_may_hold_open_are_discarded(api, clinic):
    images = dict.fromkeys((f"CT{number}.dcm" for number in range(1500)), encoded(image()))
    answer = upload(api(), planned_files() | images).json()
    assert (len(answer["cases"]), len(answer["skipped"])) == (1, 1500)
    assert list(clinic.folder("incoming").iterdir()) == []


def test_two_run_at_once_light_pages_pass_them_and_the_abandoned_never_run(
    api, application, clinic, monkeypatch
):
    path = f"/api/v1/cases/{upload(api(), planned_files()).json()['cases'][0]['id']}/dvh"
    arrived, started, go = [], [], threading.Event()
    read, take_turn = cases._read, cases.take_turn
    monkeypatch.setattr(cases, "take_turn", lambda: (arrived.append(1), take_turn()))
    monkeypatch.setattr(cases, "_read", lambda *what: (started.append(1), go.wait(60), read(*what))[-1])
    bearer = f"Bearer {token(clinic, 'planner')}"
    with (
        serving(application) as url,
        httpx.Client(base_url=url, headers={"Authorization": bearer}, timeout=60, trust_env=False) as client,
        ThreadPoolExecutor(45) as pool,
    ):
        answers = [pool.submit(client.get, path) for _ in range(45)]
        until(lambda: (len(arrived), len(started)) == (45, 2))
        with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as leaving:
            leaving.sendall(
                f"GET {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: {bearer}\r\n\r\n".encode()
            )
            until(lambda: len(arrived) == 46)
        assert client.get("/api/v1/records").status_code == 200
        assert len(started) == 2
        go.set()
        assert {answer.result().status_code for answer in answers} == {200}
    assert len(started) == 45


def test_past_the_queues_length_a_request_is_refused_at_once(monkeypatch):
    monkeypatch.setattr(turns, "MOST_WAITING", 0)
    places = turns.Turns(1)
    with places.offered(lambda: False):
        turns.take_turn()
        turns.take_turn()
        with places.offered(lambda: False), pytest.raises(UnavailableError, match="Too many"):
            turns.take_turn()
    with places.offered(lambda: False):
        turns.take_turn()
