"""Filing reports in the EHR."""

import base64
import hashlib
import json
import os
import subprocess
import threading
from datetime import timedelta

import pytest

from app.clinic.links.fhir import documents
from app.clinic.startup import open_clinic
from tests.support.deliveries import Order
from tests.support.environment import program
from tests.support.jobs import end_waits, run_jobs
from tests.support.links import refusing_port
from tests.support.processes import COMMAND
from tests.support.record_system import bundle, outcome, pdf_in

ID, NAME, BORN = "ZQ-90417", "Phantom, Pelvis", "1950-03-07"


@pytest.fixture
def patient(clinic, record_system):
    record_system.link(clinic)
    return record_system.admit(ID, NAME, BORN)


@pytest.fixture
def order(api, patient):
    """Decided, so that its report waits to be filed."""
    return Order(api(), patient_id=ID).decide()


def is_filing(request):
    return (request.command, request.path) == ("POST", "/fhir/DocumentReference")


def statuses(server):
    return [each["status"] for each in server.documents()]


def try_again(clinic, server):
    server.instead = lambda _: None
    end_waits(clinic)
    run_jobs(clinic)


def test_a_decided_records_pdf_is_filed_once_under_its_patient(clinic, record_system, patient, order):
    run_jobs(clinic)
    order.send("fhir")
    run_jobs(clinic)

    [document], [delivery] = record_system.documents(), order.deliveries()
    pdf = order.client.get(f"/api/v1/records/{order.id}/report.pdf").content
    attachment = document["content"][0]["attachment"]
    assert pdf_in(document) == pdf and attachment["size"] == len(pdf)
    assert base64.b64decode(attachment["hash"]) == hashlib.sha1(pdf).digest()
    assert (document["status"], document["docStatus"]) == ("current", "final")
    assert document["subject"] == {"reference": f"Patient/{patient['id']}"}
    assert document["authenticator"] == {"display": "oncologist"} and "securityLabel" not in document
    assert (delivery["state"], delivery["reference"]) == ("arrived", f"DocumentReference/{document['id']}")


def test_the_stand_in_refuses_what_is_not_r4(clinic, record_system, order):
    run_jobs(clinic)
    [valid] = record_system.documents()
    for fault in {"status": "filed"}, {"content": []}, {"date": "2027-01-02"}, {"subjekt": "a"}:
        assert record_system.engine.ask("POST", "DocumentReference", valid | fault)["faults"]


def test_a_filing_outlasts_an_outage_and_a_restart(clinic, record_system, order):
    with refusing_port() as port:
        record_system.link(clinic, base_url=f"https://127.0.0.1:{port}")
        run_jobs(clinic)
    assert "refused the connection" in order.deliveries()[0]["message"]
    record_system.link(clinic)
    record_system.instead = lambda request: is_filing(request) and (503, outcome("transient"))
    end_waits(clinic)
    run_jobs(clinic)
    assert order.states() == ["waiting"] and "HTTP 503" in order.deliveries()[0]["message"]

    restarted = open_clinic(clinic.settings, clinic.tools)
    try_again(restarted, record_system)
    restarted.close()
    assert (order.states(), statuses(record_system)) == (["arrived"], ["current"])


def test_a_worker_killed_before_the_answer_files_once_after_its_restart(clinic, record_system, order):
    environment = os.environ | {"FOREDOSE_DATA_DIR": str(clinic.settings.data_dir)}
    record_system.instead = lambda r: is_filing(r) and (record_system.serve(r), worker.kill()) and (500, b"")
    with subprocess.Popen([*COMMAND, "worker"], env=environment) as worker:
        try:
            worker.wait(120)
        finally:
            worker.kill()
    assert (order.states(), statuses(record_system)) == (["waiting"], ["current"])
    try_again(clinic, record_system)
    assert (order.states(), statuses(record_system)) == (["arrived"], ["current"])


@pytest.mark.parametrize("search_lags", [False, True])
def test_a_lost_answer_makes_no_duplicate(clinic, record_system, order, search_lags):
    record_system.instead = lambda request: is_filing(request) and record_system.serve(request) and (504, b"")
    run_jobs(clinic)
    assert (order.states(), statuses(record_system)) == (["waiting"], ["current"])
    record_system.instead = lambda r: search_lags and "Reference/_search" in r.path and (200, bundle())
    end_waits(clinic)
    run_jobs(clinic)
    assert (order.states(), statuses(record_system)) == (["arrived"], ["current"])
    assert sum(map(is_filing, record_system.requests)) == 1 + search_lags


def test_a_refusal_fails_without_the_servers_words_and_can_be_retried(clinic, record_system, order):
    record_system.instead = lambda request: is_filing(request) and (422, outcome("business-rule", NAME))
    run_jobs(clinic)
    [failed] = order.deliveries()
    assert failed["state"] == "failed" and "Its reason: business-rule." in failed["message"]
    assert "Phantom" not in failed["message"]
    order.post(f"deliveries/{failed['id']}/retry")
    try_again(clinic, record_system)
    assert (order.states(), statuses(record_system)) == (["arrived"], ["current"])


@pytest.mark.parametrize(
    ("admitted", "cause"),
    [
        ([], "no patient with this ID"),
        ([("Other, Olaf", BORN)], "another name"),
        ([("", BORN)], "no name or birth date that could be compared"),
        ([(NAME, BORN)] * 2, "2 patients"),
    ],
)
def test_nothing_is_filed_unless_one_patient_agrees_in_two_identifiers(
    clinic, record_system, api, admitted, cause
):
    record_system.link(clinic)
    order = Order(api(), patient_id=ID, patient_name=NAME, save_unchecked=True).decide()
    for name, born in admitted:
        record_system.admit(ID, name, born)
    run_jobs(clinic)
    assert order.states() == ["failed"] and cause in order.deliveries()[0]["message"]
    assert record_system.documents() == []


def test_a_changed_decision_supersedes_and_a_withdrawal_marks_both(clinic, record_system, order):
    run_jobs(clinic)
    order.decide("published")
    record_system.instead = lambda request: request.command == "PUT" and (500, b"")
    run_jobs(clinic)
    try_again(clinic, record_system)
    first, second = record_system.documents()
    assert statuses(record_system) == ["superseded", "current"] and pdf_in(first) != pdf_in(second)
    assert second["relatesTo"] == [
        {"code": "replaces", "target": {"reference": f"DocumentReference/{first['id']}"}}
    ]

    order.withdraw()
    run_jobs(clinic)
    assert (order.states(), statuses(record_system)) == (["recalled"] * 2, ["entered-in-error"] * 2)
    assert pdf_in(record_system.documents()[1]) == pdf_in(second)


def test_a_withdrawal_during_the_filing(clinic, record_system, order):
    record_system.instead = lambda request: is_filing(request) and order.withdraw()
    run_jobs(clinic)
    assert (order.states(), statuses(record_system)) == (["recalled"], ["entered-in-error"])


def test_a_filing_that_a_hung_server_carries_out_after_the_withdrawal(clinic, record_system, order):
    held, thawed = [], threading.Event()
    record_system.instead = lambda r: is_filing(r) and (held.append(r), thawed.wait()) and (500, b"")
    record_system.link(clinic, timeout_s=1)
    while not held and order.states() == ["waiting"]:  # on a busy machine, an earlier request can time out
        end_waits(clinic)
        run_jobs(clinic)
    assert "didn't answer within 1 s" in order.deliveries()[0]["message"]
    record_system.link(clinic, timeout_s=10)
    order.withdraw()
    run_jobs(clinic)
    assert order.states() == ["waiting"] and "may yet arrive" in order.deliveries()[0]["message"]

    thawed.set()
    record_system.serve(held[0])
    try_again(clinic, record_system)
    assert (order.states(), statuses(record_system)) == (["recalled"], ["entered-in-error"])


def test_a_withdrawal_ends_when_nothing_arrives(clinic, record_system, order, monkeypatch):
    record_system.instead = lambda request: is_filing(request) and (503, b"")
    run_jobs(clinic)
    order.withdraw()
    monkeypatch.setattr(documents, "LATE_ARRIVAL", timedelta(0))
    try_again(clinic, record_system)
    assert (order.states(), statuses(record_system)) == (["recalled"], [])


def test_a_withdrawal_keeps_a_change_made_there_meanwhile(clinic, record_system, order):
    run_jobs(clinic)
    [document] = record_system.documents()
    edit = ("PUT", f"DocumentReference/{document['id']}", document | {"description": "Edited there"})
    record_system.instead = lambda request: (
        request.command == "PUT" and record_system.engine.ask(*edit) and None
    )
    order.withdraw()
    run_jobs(clinic)
    assert order.states() == ["waiting"]
    try_again(clinic, record_system)
    [marked] = record_system.documents()
    assert (marked["status"], marked["description"]) == ("entered-in-error", "Edited there")


@pytest.mark.parametrize(
    ("read", "state"),
    [("itself", "recalled"), ("deleted", "recalled"), ("unknown", "failed"), ("another", "failed")],
)
def test_a_withdrawal_reads_a_report_that_no_search_finds(clinic, record_system, order, read, state):
    run_jobs(clinic)
    another = record_system.documents()[0] | {"identifier": [{"value": "someone else's"}]}
    answer = {"deleted": (410, b""), "unknown": (404, b""), "another": (200, another)}.get(read)
    record_system.instead = lambda r: (
        (200, bundle()) if "_search" in r.path else r.command == "GET" and answer
    )
    order.withdraw()
    run_jobs(clinic)
    assert order.states() == [state]
    assert statuses(record_system) == ["entered-in-error" if read == "itself" else "current"]


def test_a_simulated_record_goes_only_on_request_and_labelled(clinic, record_system, patient, api):
    clinic.demo = True
    order = Order(api(), patient_id=ID, patient_name=NAME).decide()
    assert order.deliveries() == []
    order.send("fhir")
    run_jobs(clinic)
    [document] = record_system.documents()
    assert (
        document["meta"]["security"][0]["code"]
        == document["securityLabel"][0]["coding"][0]["code"]
        == "HTEST"
    )
    assert document["description"].startswith("SIMULATED") and json.dumps(document).count("SIMULATED") == 2
    text = subprocess.run([program("pdftotext"), "-", "-"], input=pdf_in(document), capture_output=True)
    assert b"Simulated data or model" in text.stdout


@pytest.mark.parametrize(("reports", "status"), [("on_request", 202), ("never", 422)])
def test_an_admin_chooses_when_reports_are_filed(clinic, record_system, patient, api, reports, status):
    record_system.link(clinic, reports=reports)
    order = Order(api(), patient_id=ID).decide()
    assert order.deliveries() == [] and order.send("fhir").status_code == status
