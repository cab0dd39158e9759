import pytest

from app.clinic.cases import cases
from tests.support.browser import assert_accessible
from tests.support.dicom_samples import encoded
from tests.support.exports import assess, contours, dose_of, plan_of, send, upload

STAMP = {"InstanceCreationDate": "20270301", "InstanceCreationTime": "101500"}
MARCH = {"instance_uid": "1.2.3.11", "StudyDate": "20270301", "StructureSetLabel": "March"}


def inbox_of(api):
    return api().get("/api/v1/inbox").json()


def settle(api, **choice):
    sha256 = inbox_of(api)["set_aside"][0]["sha256"]
    return api().post(f"/api/v1/inbox/set-aside/{sha256}", json=choice)


def fractions_by_dose(clinic, case_id):
    with clinic.reading() as session:
        case = cases.load(clinic, cases.get(session, case_id))
    return {round(each.grid().max_gy): each.plan and each.plan.fractions for each in case.plan_doses}


@pytest.mark.parametrize("frame", ["1.2.3.100", "1.9"])
def test_completeness_and_the_tools_go_by_the_newest_scan(clinic, api, pages, frame):
    send(clinic, contours(), plan_of(), dose_of())
    assert inbox_of(api)["cases"][0]["lacks"] == []
    send(clinic, contours(20, frame=frame, **MARCH))
    (case,) = inbox_of(api)["cases"]
    assert case["lacks"] == ["No plan yet.", "No dose yet."]
    assert "spacer.assessment" in case["feeds"]
    assert "plan.check" not in case["feeds"]
    assert "Rectum (64.0 cc)" in pages().get(f"/spacer?case={case['id']}").text
    shown = pages().get(f"/cases/{case['id']}").text
    assert "of “March”" in shown
    assert ("without being recalculated" in shown) == (frame == "1.2.3.100")
    assert "The case has a newer one" in assess(api(), case["id"], structure_set="Scan").text
    send(clinic, plan_of(on="1.2.3.11", instance_uid="1.2.3.12", FrameOfReferenceUID=frame))
    assert inbox_of(api)["cases"][0]["lacks"] == ["No dose yet."]
    send(clinic, dose_of(uid="1.2.3.13", plan_uid="1.2.3.12", FrameOfReferenceUID=frame))
    assert inbox_of(api)["cases"][0]["lacks"] == []


def test_a_dose_alone_opens_in_no_tool(clinic, api):
    send(clinic, dose_of())
    assert inbox_of(api)["cases"][0]["feeds"] == []


def test_the_second_of_two_colleagues_is_told_that_a_change_is_settled(clinic, api, pages):
    send(clinic, contours(), contours(20))
    url = f"/inbox/set-aside/{inbox_of(api)['set_aside'][0]['sha256']}"
    pages("planner").submit(url, {"action": "replace"})
    assert "a colleague has already dealt with" in pages().submit(url, {"action": "discard"}).text


def test_corrected_contours_are_what_the_old_case_and_the_patients_page_lead_to(api, pages):
    old = upload(api(), RS=contours()).json()["cases"][0]["id"]
    record = assess(api(), old).json()["id"]
    new = upload(api(), RS=contours(20)).json()["cases"][0]["id"]
    assert f'<a href="/cases/{new}">a newer case' in pages().get(f"/cases/{old}").text
    api().post(f"/api/v1/records/{record}/withdrawal", json={"reason": "Old contours"})
    assert [step["url"] for step in api().get(f"/api/v1/patients/{old}").json()["next"]] == [f"/cases/{new}"]


def test_another_creation_time_is_a_repeat_whether_sent_or_uploaded(clinic, api):
    send(clinic, contours(), plan_of(), dose_of())
    assert set(send(clinic, contours(**STAMP), plan_of(**STAMP), dose_of(**STAMP))) == {"repeated"}
    send(clinic, contours(20), contours(20, **STAMP))
    assert len(inbox_of(api)["set_aside"]) == 1

    first = upload(api(), RS=contours(PatientID="P2")).json()["cases"][0]
    assert upload(api(), again=contours(PatientID="P2", **STAMP)).json()["cases"][0]["id"] == first["id"]
    added = upload(api(), f"/api/v1/cases/{first['id']}/files", again=contours(PatientID="P2", **STAMP))
    assert added.json()["files"] == first["files"]


@pytest.mark.parametrize(
    ("changed", "said"),
    [
        (contours(20), ["“Rectum” is recontoured: from 36.0 cc to 64.0 cc."]),
        (contours(StudyDate="20270106"), ["Changed DICOM attributes: Study Date."]),
        (plan_of(39, RTPlanLabel="B"), ["Fractions: from 20 to 39.", "RT Plan Label: from Plan A to B."]),
        (
            dose_of(62),
            ["Maximum dose: from 60.00 Gy to 62.00 Gy.", "The dose in a voxel differs by up to 2 Gy."],
        ),
    ],
)
def test_a_real_change_is_described(clinic, api, changed, said):
    send(clinic, contours(), plan_of(), dose_of(), changed)
    assert inbox_of(api)["set_aside"][0]["changes"] == said


@pytest.mark.both_engines
def test_keeping_both_plans_leaves_each_dose_with_its_own_and_can_be_undone(clinic, api):
    send(clinic, contours(), dose_of(), plan_of(), plan_of(39))
    sha256 = inbox_of(api)["set_aside"][0]["sha256"]
    case_id = settle(api, keep=True).json()["id"]
    assert fractions_by_dose(clinic, case_id) == {60: 20}
    assert api().post(f"/api/v1/inbox/kept/{case_id}/{sha256}/undo").is_success
    assert len(inbox_of(api)["cases"][0]["files"]) == 3
    send(clinic, dose_of(64, "1.2.3.4"))
    settle(api, keep=True)
    assert fractions_by_dose(clinic, case_id) == {60: 20, 64: 39}


def test_every_tool_warns_while_a_newer_version_is_set_aside(clinic, api):
    send(clinic, contours(), plan_of(), dose_of(), contours(20))
    case_id = inbox_of(api)["cases"][0]["id"]

    def warned():
        answers = (
            assess(api(), case_id),
            api().get(f"/api/v1/cases/{case_id}/dvh"),
            api().post("/api/v1/plan/checks", json={"case_id": case_id, "goal": ["PTV: Mean[Gy] >= 50"]}),
        )
        return ["newer_version_set_aside" in str(each.raise_for_status().json()) for each in answers]

    assert all(warned())
    settle(api, keep=False)
    assert not any(warned())


def test_another_patients_object_never_replaces_a_file(clinic, api):
    send(clinic, contours(), contours(PatientID="P2"))
    assert inbox_of(api)["set_aside"][0]["can_replace"] is False
    assert settle(api, keep=True, replace=True).status_code == 409
    assert settle(api, keep=True).json()["patient_id"] == "P2"


def test_two_doses_of_one_plan_are_told_apart_by_date(clinic, api):
    doses = (
        dose_of(ContentDate="20270105"),
        dose_of(62, "1.2.3.4", ContentDate="20270301", ContentTime="0930"),
    )
    send(clinic, contours(), plan_of(), *doses)
    url = f"/api/v1/cases/{inbox_of(api)['cases'][0]['id']}/dvh"
    assert "“Plan A, 2027-01-05”, “Plan A, 2027-03-01 09:30”" in api().get(url).json()["message"]
    chosen = api().get(url, params={"plan": "Plan A, 2027-03-01 09:30"}).json()
    assert chosen["plan"] == "Plan A, 2027-03-01 09:30"
    assert chosen["structures"][0]["metrics"]["Mean[Gy]"] == pytest.approx(62, abs=0.05)


def test_a_planner_reviews_a_change_uses_it_and_goes_back(clinic, browse):
    send(clinic, contours(), plan_of(), dose_of(), contours(20), contours(**STAMP))
    page = browse("planner")
    page.goto("/inbox")
    assert "“Rectum” is recontoured: from 36.0 cc to 64.0 cc." in page.inner_text("form.notice")
    assert_accessible(page)
    page.click("tbody >> text=Spacer assessment")
    assert "is held for review in the inbox, so it is not used here" in page.inner_text("main")

    page.goto("/inbox")
    page.click("text=Use the new version")
    assert "64.00" in page.inner_text(".structures tr:has-text('Rectum')")
    assert "replaced by a newer version" in page.inner_text("main")
    assert_accessible(page)
    page.click("text=Undo, and return it to the inbox")
    page.click("text=their case")
    assert "36.00" in page.inner_text(".structures tr:has-text('Rectum')")

    wrong = encoded(dose_of(PatientID="Z9", PatientName="Other^Person"))
    page.set_input_files(
        "[type=file]", {"name": "wrong.dcm", "mimeType": "application/dicom", "buffer": wrong}
    )
    said = page.inner_text(".error-summary")
    assert all(each in said for each in ("wrong.dcm", "Other, Person (ID Z9)", "Simulated, One (ID P1)"))
