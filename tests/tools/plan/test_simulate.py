from app.clinic.records import records
from app.tools.plan.simulate import dicom_files
from app.web.demo.stocking import stock


def test_the_same_seed_gives_the_same_files():
    assert dicom_files("1", 0, 1) == dicom_files("1", 0, 1) != dicom_files("1", 1, 1)


def test_the_demo_starts_with_a_plan_that_meets_its_goals_and_one_that_does_not(clinic, monkeypatch):
    monkeypatch.setattr(clinic, "tools", {"plan": clinic.tools["plan"]})
    stock(clinic)
    with clinic.reading() as session:
        missing, meeting, estimate = records.newest(session, 5)
    assert "“Conformal” misses a goal" in missing.headline and "meets the 10 goals" in meeting.headline
    assert missing.simulated and meeting.simulated and "goals look achievable" in estimate.headline
