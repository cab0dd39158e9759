"""The admin's home page: the first steps and the installation's status."""

import shutil
from collections import namedtuple
from datetime import timedelta

import pytest

from app.clinic.accounts.orm import User
from app.clinic.commissioning_runs import CommissioningRun
from app.clinic.jobs.orm import Job
from app.clinic.links.link import LinkError
from app.clinic.storage import backup
from app.clinic.storage.presence import present
from app.clinic.storage.schema import now
from tests.support.browser import assert_accessible
from tests.support.deliveries import PATIENT, Order, linked_chart
from tests.support.jobs import run_jobs
from tests.support.pelvis import pelvis_file
from tests.support.web import text_of


@pytest.fixture
def status(api):
    return lambda: api("admin").get("/api/v1/installation").raise_for_status().json()


@pytest.fixture
def to_do(status):
    return lambda: [name for name, state in status()["steps"].items() if state == "to_do"]


def commission(clinic, misses):
    run = {"user_name": "admin", "software_version": "0", "checks": 9, "result": {}}
    with clinic.transaction() as session:
        pdf = clinic.files.put(b"%PDF")
        session.add(CommissioningRun(id=f"run{misses}", at=now(), misses=misses, sha256=pdf, **run))


@pytest.mark.both_engines
def test_each_step_is_ticked_by_doing_it(clinic, api, pages, to_do, tmp_path):
    admin = api("admin")
    with clinic.transaction() as session:
        for user in session.query(User).filter(User.name != "admin"):
            user.active = False
    assert to_do() == ["colleagues", "regimens", "protocols", "commissioning", "backup"]
    assert "5 of 5 steps left" in text_of(pages("admin").get("/"))

    new = {"name": "olga", "password": "a long enough phrase", "roles": ["oncologist"]}
    admin.post("/api/v1/users", json=new).raise_for_status()
    admin.put("/api/v1/settings/seeds", json={"accepted_risk_pct": 3}).raise_for_status()
    assert to_do()[0] == "regimens"
    admin.put("/api/v1/settings/seeds", json={"default_prescription_gy": 145}).raise_for_status()
    assert to_do()[0] == "protocols"
    starter = admin.get("/api/v1/protocols").json()["protocols"][0]["key"]
    admin.post(f"/api/v1/protocols/{starter}/confirmation", json={}).raise_for_status()
    commission(clinic, misses=1)
    assert to_do() == ["commissioning", "backup"]
    commission(clinic, misses=0)
    backup.back_up(clinic, tmp_path / "backup.zip")
    assert to_do() == [] and "Before clinical use" not in text_of(pages("admin").get("/"))


def test_commissioning_and_the_backup_cannot_be_waived(api, pages, status, to_do):
    pages("admin").submit("/admin/installation/steps/regimens/waiver").raise_for_status()
    answers = [api("admin").post(f"/api/v1/installation/steps/{name}/waiver") for name in to_do()]
    assert [answer.status_code for answer in answers] == [200, 404, 404]
    assert list(status()["steps"].values()) == ["done", "waived", "waived", "to_do", "to_do"]
    assert "Marked a set-up step as not needed" in text_of(pages("admin").get("/admin/audit"))


def test_only_an_admin_sees_them(pages):
    text = text_of(pages("planner").get("/"))
    assert "Before clinical use" not in text and "Last backup" not in text


def test_the_age_is_that_of_the_last_complete_backup(clinic, api, pages, tmp_path, monkeypatch):
    assert "Last backup None yet Back up now" in text_of(pages("admin").get("/"))
    api().post("/api/v1/cases", files={"files": ("RS.dcm", pelvis_file())}).raise_for_status()
    with monkeypatch.context() as earlier:
        earlier.setattr(backup, "now", lambda: now() - timedelta(days=3, hours=1))
        backup.back_up(clinic, tmp_path / "whole.zip")
    next(clinic.folder("files").glob("*/*")).unlink()
    assert backup.back_up(clinic, tmp_path / "incomplete.zip").gaps
    text = text_of(pages("admin").get("/"))
    assert "Last backup 3 days ago" in text and "Back up now" in text


def test_a_low_disk_and_the_lack_of_a_worker_are_marked(clinic, pages, monkeypatch):
    usage = namedtuple("usage", "total free")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage(10**11, 2 * 10**9))
    assert "2.0 GB of 100.0 GB Low Background workers 0 Jobs and" in text_of(pages("admin").get("/"))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage(10**11, 2 * 10**10))
    with present(clinic, "worker"):
        assert "20.0 GB of 100.0 GB Background workers 1 Failed jobs" in text_of(pages("admin").get("/"))


def test_failed_jobs_and_deliveries_are_shown_until_they_are_past(clinic, api, browse, status, monkeypatch):
    with clinic.transaction() as session:
        for state, days in ("failed", 6), ("failed", 8), ("cancelled", 0), ("done", 0):
            ended = {"state": state, "finished_at": now() - timedelta(days=days)}
            session.add(Job(kind="training", tool="seeds", pieces=1, user_name="planner", **ended))
    linked_chart(clinic, monkeypatch).troubles = [LinkError("The chart refused it.", "Check the ID.")]
    order = Order(api(), **PATIENT).decide()
    delivery = order.send().json()
    run_jobs(clinic)
    assert status()["failed_jobs"] == 1
    assert status()["failed_deliveries"] == [{"record_id": order.id, "system": "The chart"}]

    page = browse("admin")
    page.goto("/")
    assert_accessible(page)
    page.click("#installation >> text=The chart")
    page.wait_for_url(f"**/records/{order.id}*")
    order.post(f"deliveries/{delivery['id']}/retry")
    run_jobs(clinic)
    assert status()["failed_deliveries"] == []
