from datetime import timedelta

import pytest
from sqlalchemy import update

from app.clinic.cases.orm import CaseFile
from app.clinic.storage.schema import now
from tests.support.pelvis import pelvis_file


@pytest.mark.both_engines
def test_later_contours_outdate_a_record_whatever_the_clock_said_and_however_the_id_is_spelt(api, clinic):
    def assess(patient_id, radius_mm):
        file = ("RS.dcm", pelvis_file(patient_id, rectum_radius_mm=radius_mm))
        case = api().post("/api/v1/cases", files={"files": file}).json()["cases"][0]["id"]
        return api().post("/api/v1/spacer/assessments", json={"case_id": case}).json()["id"]

    first = assess("rt-1", 15)
    with clinic.transaction() as session:
        session.execute(update(CaseFile).values(added_at=now() + timedelta(days=365)))
    second = assess("RT-1", 14)
    assert [api().get(f"/api/v1/records/{each}").json()["outdated"] for each in (first, second)] == [
        True,
        False,
    ]
