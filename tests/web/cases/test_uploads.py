import pytest

from tests.support.dicom_samples import dose, encoded, planes_of, structure_set
from tests.support.exports import contours, dose_of, plan_of, upload
from tests.support.web import text_of

PHANTOM = dose_of(2, "1.2.3.7", FrameOfReferenceUID="1.9", plan_uid="1.9.2")


def names(case):
    return sorted(file["name"] for file in case["files"])


@pytest.mark.parametrize("other", [contours, dose_of, plan_of])
@pytest.mark.parametrize(("ids", "name"), [(("A1", "Z9"), "RS"), (("Z9", "A1"), "wrong")])
def test_a_wrong_upload_names_the_dropped_file_and_both_patients(api, caplog, other, ids, name):
    case = upload(api(), RS=contours(PatientID=ids[0])).json()["cases"][0]
    wrong = other(PatientID=ids[1], PatientName="Other^Person")
    caplog.set_level("DEBUG")
    (error,) = upload(api(), f"/api/v1/cases/{case['id']}/files", **{name: wrong}).json()["errors"]
    assert error["file"] == f"{name}.dcm"
    assert error["cause"] == (
        f"It belongs to another patient: Other, Person (ID {ids[1]}). "
        f"This case is of Simulated, One (ID {ids[0]})."
    )
    assert "Person" not in caplog.text


def test_repeat_scans_join_their_patients_case_and_other_contours_do_not(api):
    first = upload(api(), RS=contours()).json()["cases"][0]["id"]
    repeat = contours(20, frame="1.9", instance_uid="1.9.1", StudyDate="20270112")
    for _ in range(2):
        (case,) = upload(api(), repeat=repeat).json()["cases"]
        assert (case["id"], names(case)) == (first, ["RS.dcm", "repeat.dcm"])
    years_later = contours(frame="1.8", instance_uid="1.8.1", StudyDate="20300101")
    namesake = contours(frame="1.7", instance_uid="1.7.1", PatientName="Other^Person")
    for other in years_later, namesake:
        assert names(upload(api(), other=other).json()["cases"][0]) == ["other.dcm"]


def test_a_phantoms_dose_is_left_out_and_listed_while_another_dose_fits(api, pages):
    assert upload(api(), RS=contours(), QA=PHANTOM).status_code == 422
    files = {"RS": contours(), "RP": plan_of(), "RD": dose_of(), "QA": PHANTOM}
    report = upload(api(), **files).json()
    (case,) = report["cases"]
    assert names(case) == ["RD.dcm", "RP.dcm", "RS.dcm"]
    assert [each["file"] for each in report["skipped"]] == ["QA.dcm"]
    page = pages().submit("/cases", files=[("files", (f"{n}.dcm", encoded(f))) for n, f in files.items()])
    assert "QA.dcm (dose). Its frame of reference matches no structure set" in text_of(page)

    url = f"/api/v1/cases/{case['id']}/files"
    assert upload(api(), url, QA2=dose_of(3, "1.2.3.8", FrameOfReferenceUID="1.8")).status_code == 422
    assert "QA.dcm" in names(upload(api(), url, RS2=contours(frame="1.9", instance_uid="1.9.1")).json())


def test_a_dose_of_one_plane_a_file_is_stored_whole(api):
    planes = {f"RD{number}": plane for number, plane in enumerate(planes_of(dose()))}
    (case,) = upload(api(), RS=structure_set(), **planes).json()["cases"]
    assert len(case["files"]) == 1 + len(planes)
    (box,) = api().get(f"/api/v1/cases/{case['id']}/dvh").json()["structures"]
    assert box["metrics"]["Mean[Gy]"] == pytest.approx(40, abs=0.01)  # a linear dose, at the box's centre
