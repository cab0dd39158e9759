"""Deliveries, to a destination that the test plays."""

import threading
from unittest.mock import AsyncMock

import pytest
from fastapi import Request
from sqlalchemy import select

from app.clinic.audit.orm import AuditEntry
from app.clinic.jobs import jobs
from app.clinic.links.deliveries import deliveries
from app.clinic.links.link import LinkDownError, LinkError
from tests.support.deliveries import PATIENT, Order, linked_chart
from tests.support.jobs import end_waits, run_jobs
from tests.support.web import text_of

DOWN = LinkDownError("The chart refused the connection.", "Try later.")


@pytest.fixture
def chart(clinic, monkeypatch):
    return linked_chart(clinic, monkeypatch)


@pytest.fixture
def order(api, chart):
    return Order(api(), **PATIENT).decide()


@pytest.mark.both_engines
def test_a_report_is_sent_once_as_it_was_issued(clinic, chart, order, pages):
    assert "Send the report to the chart" in text_of(pages().get(f"/records/{order.id}"))
    first = order.send().json()
    assert first["state"] == "waiting" and order.send().json()["id"] == first["id"]
    run_jobs(clinic)
    order.send()
    order.post(f"deliveries/{first['id']}/retry")
    run_jobs(clinic)

    [parcel], [delivery] = chart.sent, order.deliveries()
    assert parcel.content == order.client.get(f"/api/v1/records/{order.id}/report.pdf").content
    assert (delivery["state"], delivery["reference"]) == ("arrived", f"document-{delivery['sha256']}")
    assert "Report to the chart Arrived" in text_of(pages().get(f"/records/{order.id}"))
    with clinic.reading() as session:
        logged = select(AuditEntry).where(AuditEntry.action.startswith("delivery")).order_by(AuditEntry.id)
        assert [(each.action, each.subject) for each in session.scalars(logged)] == [
            ("delivery.request", order.id),
            ("delivery.arrive", order.id),
        ]


def test_a_system_that_is_down_is_tried_for_a_day_and_then_by_hand(clinic, chart, order, pages):
    chart.troubles = [DOWN] * (len(jobs.WAITS_S) + 1)
    order.send()
    run_jobs(clinic)
    assert (len(chart.sent), order.states()) == (1, ["waiting"])
    assert "refused the connection. Foredose keeps trying" in text_of(pages().get(f"/records/{order.id}"))
    for _ in jobs.WAITS_S:
        end_waits(clinic)
        run_jobs(clinic)
    assert order.states() == ["failed"] and sum(jobs.WAITS_S) == pytest.approx(24 * 3600, rel=0.01)
    with clinic.reading() as session:
        [failed] = deliveries.failed(session)
    pages().submit(f"/records/{order.id}/deliveries/{failed.id}/retry").raise_for_status()
    run_jobs(clinic)
    assert order.states() == ["arrived"] and len({parcel.content for parcel in chart.sent}) == 1


def test_a_refusal_fails_at_once_with_its_reason(clinic, chart, order):
    chart.troubles = [LinkError("The chart knows no such patient.", "Check the ID.")]
    order.send()
    run_jobs(clinic)
    [delivery] = order.deliveries()
    assert (delivery["state"], delivery["message"]) == (
        "failed",
        "The chart knows no such patient. Check the ID.",
    )


def test_a_removed_link_leaves_only_its_recalls_to_retry(clinic, chart, order, api):
    chart.troubles = [LinkError("The chart refused it.", "Check the ID.")]
    order.send()
    run_jobs(clinic)
    api("admin").delete("/api/v1/links/chart").raise_for_status()
    assert api("admin").get("/api/v1/installation").json()["failed_deliveries"] == []
    order.withdraw()
    run_jobs(clinic)
    assert len(api("admin").get("/api/v1/installation").json()["failed_deliveries"]) == 1


def test_only_an_identified_decided_record_in_force_is_sent(clinic, chart, order, api):
    assert "after the decision" in Order(api(), **PATIENT).send().text
    assert "second identifier" in Order(api(), patient_id="A-1").decide().send().text
    order.send()
    order.withdraw()
    assert order.send().status_code == 409
    run_jobs(clinic)
    assert (chart.sent, chart.recalled, order.states()) == ([], [], ["stopped"])


@pytest.mark.parametrize("moment", ["arrived", "unanswered", "on its way"])
def test_a_withdrawal_recalls_whatever_may_have_arrived(clinic, chart, order, moment):
    chart.troubles = {"arrived": [], "unanswered": [DOWN], "on its way": [order.withdraw]}[moment]
    order.send()
    run_jobs(clinic)
    order.withdraw()
    run_jobs(clinic)
    assert (len(chart.sent), order.states()) == (1, ["recalled"])
    assert chart.recalled == [chart.sent[0].delivery.sha256]


def test_each_decision_goes_by_itself_and_an_outdated_one_stays(clinic, chart, api):
    chart.automatic = True
    order = Order(api(), **PATIENT).decide()
    run_jobs(clinic)
    order.decide("published").decide("recommended").decide("recommended")
    run_jobs(clinic)
    assert order.states() == ["arrived", "stopped", "arrived"]
    first, last = chart.sent
    assert [each.id for each in last.earlier] == [first.delivery.id] and first.content != last.content


@pytest.mark.parametrize("trouble", ["the browser has gone", "the queue is full"])
def test_a_decision_is_sent_though_its_request_gets_no_turn(clinic, chart, api, monkeypatch, trouble):
    chart.automatic, order = True, Order(api(), **PATIENT)
    if trouble == "the queue is full":
        monkeypatch.setattr(order.client.app.state.turns, "_queue", threading.Semaphore(0))
    else:
        monkeypatch.setattr(Request, "is_disconnected", AsyncMock(return_value=True))
    order.decide()
    run_jobs(clinic)
    assert order.states() == ["arrived"]


def test_a_changed_decision_follows_a_report_that_was_sent_by_hand(clinic, chart, order):
    order.send()
    run_jobs(clinic)
    assert order.decide("published").states() == ["arrived", "waiting"]


def test_erasure_ends_a_delivery_and_names_the_copies_it_cannot_reach(clinic, chart, order, api):
    order.send()
    run_jobs(clinic)
    sha256 = order.decide("published").send().json()["sha256"]
    whom = {"patient_id": PATIENT["patient_id"]}
    assert "The chart" in api("admin").post("/api/v1/erasure/preview", json=whom).text
    asked = whom | {"confirm_patient_id": whom["patient_id"], "reason": "Consent withdrawn"}
    api("admin").post("/api/v1/erasure", json=asked).raise_for_status()
    run_jobs(clinic)
    assert len(chart.sent) == 1 and not clinic.files.path(sha256).exists()


def test_with_no_link_nothing_is_offered(api, pages):
    order = Order(api(), **PATIENT).decide()
    assert "hospital systems" not in pages().get(f"/records/{order.id}").text
    assert order.send().status_code == 422
