"""What a withdrawal takes out of monitoring, cohorts and the worklist."""

from contextlib import suppress
from random import Random

import pytest

from app.clinic.cohorts import cohorts, imports, withdrawn
from app.clinic.jobs import jobs
from app.clinic.models import drafts, monitoring, registry
from app.clinic.records import answering, entries, saving, withdrawal, worklist
from app.clinic.records.entries import Decision
from app.errors import ConflictError
from tests.support.jobs import run_jobs
from tests.support.toy_clinic import tools  # noqa: F401
from tests.support.web import actor

pytestmark = pytest.mark.both_engines
PLANNER, ONCOLOGIST = actor("planner"), actor("oncologist")


def save(clinic, patient_id):
    analysis = clinic.analyses["toy.dose"]
    setting, who = answering.prepare(clinic, analysis), answering.Subject(patient_id=patient_id)
    return saving.save(clinic, PLANNER, answering.evaluate(setting, analysis.inputs(volume_cc=40), who))


def test_it_leaves_monitoring_and_open_cohorts_and_a_model_trained_on_it_says_so(clinic):
    saved = [save(clinic, f"P{number}") for number in range(4)]
    for record, dose_pct in zip(saved, (40, 50, 4, 5), strict=True):
        entries.add_outcome(clinic, PLANNER, record.id, {"dose_pct": dose_pct})
    trained, untrained = (imports.from_outcomes(clinic, PLANNER, "toy", name).id for name in "AB")
    job = drafts.start_training(clinic, PLANNER, trained, clinic.tools["toy"].trainer.options())
    run_jobs(clinic)
    with clinic.reading() as session:
        version = registry.find(session, session.get(type(job), job.id).model_id)
        assert withdrawn.cautions_for(session, version) == []

    withdrawal.withdraw(clinic, PLANNER, saved[0].id, "40 typed for 4.0")
    entries.withdraw_outcome(clinic, PLANNER, saved[1].id, "Another patient's")
    later = imports.from_outcomes(clinic, PLANNER, "toy", "C").id, cohorts.copy(clinic, PLANNER, trained).id
    with clinic.reading() as session:
        (track,) = monitoring.tracks(clinic, session, saved[0].model_id)
        assert [each.observed for each in track.observations] == [4, 5]
        assert [cohorts.summary(session, each).used for each in (trained, untrained, *later)] == [4, 2, 2, 2]
        assert "trained on 2 records since withdrawn" in withdrawn.cautions_for(session, version)[0].message


def test_an_outcome_that_is_withdrawn_while_a_job_holds_its_cohort_is_not_trained_on_later(clinic):
    saved = [save(clinic, f"P{number}") for number in range(4)]
    for record in saved:
        entries.add_outcome(clinic, PLANNER, record.id, {"dose_pct": 4})
    cohort, options = (
        imports.from_outcomes(clinic, PLANNER, "toy", "A"),
        clinic.tools["toy"].trainer.options(),
    )
    first = drafts.start_training(clinic, PLANNER, cohort.id, options)
    withdrawal.withdraw(clinic, PLANNER, saved[0].id, "Another patient's")
    jobs.cancel(clinic, PLANNER, first.id)
    drafts.start_training(clinic, PLANNER, cohort.id, options)
    with clinic.reading() as session:
        assert [row.patient_id for row in cohorts.rows(clinic, session, cohort)] == ["P1", "P2", "P3"]


def test_the_worklist_follows_any_sequence_of_entries(clinic):
    random, ids = Random(1), [save(clinic, f"P{number % 3}").id for number in range(12)]
    done = {each: set() for each in ids}
    for _ in range(40):
        record_id, step = (
            random.choice(ids),
            random.choices(["decision", "outcome", "retract", "withdraw"], [4, 4, 2, 1])[0],
        )
        with suppress(ConflictError):
            if step == "decision":
                entries.decide(clinic, ONCOLOGIST, record_id, Decision(choice="wait"))
            elif step == "outcome":
                entries.add_outcome(clinic, PLANNER, record_id, {"dose_pct": 4})
            elif step == "retract":
                entries.withdraw_outcome(clinic, PLANNER, record_id, "Mistaken")
                done[record_id].discard("outcome")
            else:
                withdrawal.withdraw(clinic, PLANNER, record_id, "Mistaken")
            done[record_id].add(step)
        in_force = [each for each in ids if "withdraw" not in done[each]]
        expected = {
            "decision": [each for each in in_force if "decision" not in done[each]],
            "outcome": [each for each in in_force if done[each] & {"decision", "outcome"} == {"decision"}],
        }
        with clinic.reading() as session:
            for awaited, waiting in expected.items():
                assert [each.id for each in worklist.longest_waiting(session, awaited, 20)] == waiting
                assert worklist.count(session, awaited) == len(waiting)
