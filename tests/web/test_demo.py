from dataclasses import replace

from app.clinic.accounts.roles import SYSTEM
from app.clinic.cases import cases
from app.clinic.jobs import jobs
from app.clinic.models import registry
from app.tools.seeds import simulate
from app.web.demo.stocking import stock, train_models


def test_a_demo_that_was_stopped_takes_up_its_jobs_and_starts_no_more(clinic, monkeypatch):
    written = []
    monkeypatch.setattr(clinic, "tools", {"seeds": clinic.tools["seeds"]})
    monkeypatch.setattr(simulate, "DEMO", replace(simulate.DEMO, cohort=written.append, examples=()))
    with clinic.transaction() as session:
        model_id = registry.published_id(session, "seeds")
        for kind in "extraction", "training":
            jobs.finish(
                session, SYSTEM, jobs.submit(session, SYSTEM, kind, "seeds", model_id=model_id), "done"
            )
    train_models(clinic)
    with clinic.reading() as session:
        assert len(jobs.recent(session, 9)) == 2
    assert written == [] and (clinic.folder("trained") / "seeds").exists()


def test_a_sample_that_no_example_uses_waits_in_the_inbox(clinic, monkeypatch):
    monkeypatch.setattr(clinic, "tools", {"spacer": clinic.tools["spacer"]})
    stock(clinic)
    with clinic.reading() as session:
        received = cases.newest(session, 9, origin=cases.RECEIVED)
    assert sorted(each.patient_id for each in received) == ["SIM-PROSTATE-02", "SIM-PROSTATE-03"]
