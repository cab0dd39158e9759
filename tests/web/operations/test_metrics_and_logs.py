"""What monitoring systems are given, and that no patient is in it."""

import json
import subprocess
import sys

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy.exc import OperationalError

from app.clinic.clinic import Clinic
from app.clinic.storage.backup import back_up
from app.clinic.storage.schema import now
from app.web.application import create_app
from tests.support.processes import started
from tests.support.web import Client, token

SECRET = "for-prometheus-alone-0123"
SCRAPER = {"Authorization": f"Bearer {SECRET}"}
LABELS = "method", "route", "status"
PATIENT = {"patient_id": "ZQ-90417", "patient_name": "Phantom Pelvis"}


@pytest.fixture
def watched(clinic):
    watched = Clinic(clinic.settings.model_copy(update={"metrics_token": SECRET}), clinic.tools)
    yield Client(create_app(watched))
    watched.close()


def values(response):
    """Each sample, by its name and the values of its LABELS."""
    return {
        (
            sample.name,
            *(sample.labels[key] for key in LABELS if key in sample.labels),
        ): sample.value
        for family in text_string_to_metric_families(response.raise_for_status().text)
        for sample in family.samples
    }


def test_metrics_need_their_own_token_which_opens_nothing_else(clinic, watched, pages):
    for given in "", "Bearer", f"Bearer {SECRET}x", f"Bearer {token(clinic, 'admin')}", "Bearer é":
        assert watched.get("/metrics", headers={"Authorization": given.encode()}).status_code == 401
    assert watched.get("/api/v1/records", headers=SCRAPER).status_code == 401
    assert pages("admin").get("/metrics", headers={"Authorization": "Bearer "}).status_code == 401


def test_the_status_is_read_at_each_scrape(clinic, watched, tmp_path, monkeypatch):
    found = values(watched.get("/metrics", headers=SCRAPER))
    assert (found["foredose_database_up",], found["foredose_last_backup_timestamp_seconds",]) == (1, 0)
    before = now().timestamp()
    back_up(clinic, tmp_path / "backup.zip")
    found = values(watched.get("/metrics", headers=SCRAPER))
    assert before <= found["foredose_last_backup_timestamp_seconds",] <= now().timestamp()

    def away(_):
        raise OperationalError("", None, OSError())

    monkeypatch.setattr(Clinic, "reading", away)
    assert values(watched.get("/metrics", headers=SCRAPER))["foredose_database_up",] == 0


def test_a_servers_metrics_and_log_name_routes_and_no_patient(clinic, capfd):
    variables = {"FOREDOSE_METRICS_TOKEN": SECRET, "FOREDOSE_LOG_REQUESTS": "true"}
    variables["FOREDOSE_DATA_DIR"] = str(clinic.settings.data_dir)
    secret = token(clinic, "oncologist")
    with (
        started("serve", "--no-worker", **variables) as server,
        httpx2.Client(base_url=server.url, trust_env=False, timeout=60) as api,
    ):
        api.headers["Authorization"] = f"Bearer {secret}"
        record = api.post("/api/v1/seeds/orders", json={"volume_cc": 40, **PATIENT}).json()["id"]
        for address in record, record, "ZQ-90417?name=Phantom":
            api.get(f"/api/v1/records/{address}")
        api.post("/api/v1/records/search", json={"query": "Phantom"})
        api.post("/api/v1/cases", files={"files": ("Phantom.dcm", b"ZQ-90417")})
        api.get("/api/v1/ZQ-90417/Phantom")
        api.get("/records/ZQ-90417")
        scraped = api.get("/metrics", headers=SCRAPER)
    counts = {key[1:]: value for key, value in values(scraped).items() if key[0] == "foredose_requests_total"}
    assert counts == {
        ("POST", "/api/v1/seeds/orders", "201"): 1,
        ("GET", "/api/v1/records/{record_id}", "200"): 2,
        ("GET", "/api/v1/records/{record_id}", "404"): 1,
        ("POST", "/api/v1/records/search", "200"): 1,
        ("POST", "/api/v1/cases", "422"): 1,
        ("GET", "other", "404"): 1,
        ("GET", "/records/{record_id}", "303"): 1,
    }
    log = capfd.readouterr().err
    lines = [json.loads(line) for line in log.splitlines()]
    assert {(line["method"], line["route"], str(line["status"])) for line in lines} >= set(counts)
    assert [word for word in ("ZQ-", "Phantom", record, secret, SECRET) if word in log + scraped.text] == []


def test_what_a_library_or_an_exception_says_is_not_logged():
    script = """
import logging, sys, threading, warnings
from app.clinic.operations.logs import start_logging
start_logging()
name = sys.argv[1]
logging.getLogger("pydicom").warning(f"Invalid value {name}")
logging.getLogger("dbos").error("Failed", exc_info=ValueError(name))
warnings.warn(name)
thread = threading.Thread(target=int, args=(name,))
thread.start(), thread.join()
logging.getLogger("app.jobs").info("Two\\nlines")
"""
    log = subprocess.run([sys.executable, "-c", script, "Phantom"], capture_output=True, text=True).stderr
    lines = [json.loads(line) for line in log.splitlines()]
    assert "Phantom" not in log and lines[-1]["message"] == "Two\nlines"
    assert [(line["logger"], line.get("exception")) for line in lines[:-1]] == [
        ("pydicom", None),
        ("dbos", "ValueError"),
        ("py.warnings", None),
        ("foredose", "ValueError"),
    ]
