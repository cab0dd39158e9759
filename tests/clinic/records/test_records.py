from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select, text
from sqlalchemy.exc import IntegrityError

from app.clinic import policies
from app.clinic.audit.orm import AuditEntry
from app.clinic.records import entries, records, saving, standing, worklist
from app.clinic.records.answering import Subject, evaluate, prepare
from app.clinic.records.entries import Decision
from app.clinic.records.orm import Record
from app.errors import ForbiddenError, InputError
from tests.support.web import actor

pytestmark = pytest.mark.both_engines


def save(clinic, key=None, overlap_cc=2.4, **who):
    analysis = clinic.analyses["spacer.assessment"]
    inputs = analysis.inputs(rectum_cc=79.2, ctv_cc=39.9, overlap_cc=overlap_cc)
    return saving.save(
        clinic, actor("planner"), evaluate(prepare(clinic, analysis), inputs, Subject(**who)), key
    )


def test_a_record_keeps_the_limits_that_were_in_force(clinic):
    before = save(clinic)
    policies.change(clinic, actor("admin"), "spacer", clinic.tools["spacer"].policy(omega2_pct=4.5))
    after = save(clinic)
    with clinic.reading() as session:
        kept = records.get(session, before.id)
        change = session.scalar(select(AuditEntry).where(AuditEntry.action == "settings.change"))
    # The expected fall is 4.06 points.
    assert (kept.outputs["decision"], kept.basis["limits"]["omega2_pct"]) == ("spacer", 3.5)
    assert (after.outputs["decision"], after.basis["limits_version"]) == ("no_spacer", 1)
    assert records.presentation_of(kept).headline.startswith("Spacer advised")
    assert change.details["changed"] == {"omega2_pct": {"from": 3.5, "to": 4.5}}


def test_a_record_cannot_be_changed(clinic):
    save(clinic)
    with pytest.raises(IntegrityError), clinic.transaction() as session:
        session.execute(text("UPDATE records SET headline = 'x'"))


def test_a_double_click_saves_once_and_a_changed_form_saves_again(clinic):
    with ThreadPoolExecutor(4) as pool:
        ids = set(pool.map(lambda _: save(clinic, "key", patient_id="1").id, range(4)))
    assert len(ids) == 1
    assert {save(clinic, "key", 2.5, patient_id="1").id, save(clinic, "key", patient_id="2").id}.isdisjoint(
        ids
    )
    with clinic.reading() as session:
        assert session.scalar(select(func.count(Record.id))) == 3
        assert session.scalar(select(func.count()).where(AuditEntry.action == "record.save")) == 3


def test_overriding_the_advice_needs_an_oncologist_and_a_reason(clinic):
    record = save(clinic)
    with pytest.raises(ForbiddenError):
        entries.decide(clinic, actor("admin"), record.id, Decision(choice="spacer"))
    for refused in Decision(choice="no_spacer", reason="  "), Decision(choice="maybe"):
        with pytest.raises(InputError):
            entries.decide(clinic, actor("oncologist"), record.id, refused)
    with clinic.reading() as session:
        assert [each.id for each in worklist.longest_waiting(session, "decision", 5)] == [record.id]
    for decision in *[Decision(choice="spacer")] * 2, Decision(choice="no_spacer", reason="Anticoagulated"):
        entries.decide(clinic, actor("oncologist"), record.id, decision)
    with clinic.reading() as session:
        assert [each.values["overrides"] for each in standing.of(session, record).decisions] == [False, True]
        assert worklist.longest_waiting(session, "decision", 5) == []


def test_search_finds_any_part_of_a_name_or_an_id_once(clinic):
    patients = {"00123": "Testée, Simulée", "RT-2027-7": "Simulated Sim", "RT-2027-8": "100% Phantom_"}
    for patient_id, name in patients.items():
        save(clinic, patient_id=patient_id, patient_name=name)
    expected = {
        "00123": ["00123"],
        "123": ["00123"],
        "TESTEE": ["00123"],
        "sim": ["RT-2027-7", "00123"],
        "sim test": ["00123"],
        "rt-2027-7": ["RT-2027-7"],
        "2027": ["RT-2027-8", "RT-2027-7"],
        "%": [],
        "estee": ["00123"],
        "test sim": ["00123"],
        "stee mul": ["00123"],
        "27-8": ["RT-2027-8"],
        "rt20277": ["RT-2027-7"],
        "phantom 2027": ["RT-2027-8"],
        "phantom testee": [],
        "": ["RT-2027-8", "RT-2027-7", "00123"],
    }
    with clinic.reading() as session:
        found = {query: [r.patient_id for r in records.search(session, query, 9)] for query in expected}
        assert found == expected
        assert [r.patient_id for r in records.search(session, "sim", 1, 1)] == ["00123"]
        assert records.search(session, "sim", 9, tool="seeds") == []
