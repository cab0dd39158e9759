from sqlalchemy import select

from app.clinic.cases import cases, inbox
from app.clinic.cases.orm import StoredCase
from tests.support.dicom_samples import dose, encoded, structure_set


def received(clinic, *files):
    for file in files:
        inbox.receive(clinic, "TPS", encoded(file))
    with clinic.reading() as session:
        return [cases.load(clinic, stored) for stored in session.scalars(select(StoredCase))]


def test_patients_with_blank_ids_stay_apart_when_their_doses_come_first(clinic):
    one, two = ({"PatientID": "", "PatientName": "", "StudyInstanceUID": f"1.9.{n}"} for n in (1, 2))
    doses = dose(uniform_gy=1, **one), dose(uniform_gy=2, **two)
    found = received(clinic, *doses, structure_set(**one), structure_set(instance_uid="1.5", **two))
    assert sorted((case.doses[0].grid().max_gy, case.structure_set().uid) for case in found) == [
        (1, "1.2.3.1"),
        (2, "1.5"),
    ]


def test_a_second_scans_dose_may_come_before_its_structure_set(clinic):
    second = dose(FrameOfReferenceUID="1.9"), structure_set(frame="1.9", instance_uid="1.5")
    (case,) = received(clinic, structure_set(), *second)
    assert len(case.sources) == 3
