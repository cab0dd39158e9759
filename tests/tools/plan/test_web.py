import re
import subprocess

from app.clinic.cases import inbox
from app.tools.plan.simulate import dicom_files
from tests.support import dvh_samples
from tests.support.browser import assert_accessible
from tests.support.commands import foredose
from tests.support.environment import program
from tests.support.web import text_of

CHECKS = "/api/v1/plan/checks"


def upload(client, files):
    return client.post("/api/v1/cases", files=[("files", each) for each in files.items()]).json()["cases"][0][
        "id"
    ]


def text_in(pdf):
    return subprocess.run(
        [program("pdftotext"), "-", "-"], input=pdf, capture_output=True, check=True
    ).stdout.decode()


def test_the_command_the_api_and_the_page_give_one_result(api, pages, plan_samples):
    path = plan_samples / "plan-prostate.zip"
    case = {"case_id": upload(api(), {path.name: path.read_bytes()})}

    (by_command,) = foredose("plan", "check", path, "--json").lines
    by_api = api().post(f"{CHECKS}/preview", json=case).json()
    by_page = api().get(f"/api/v1{pages().submit('/plan', case | {'action': 'save'}).url.path}").json()

    assert by_api["verdict"] == "goals_met"
    assert by_api == {key: by_command[key] for key in by_api} == {key: by_page[key] for key in by_api}


def test_an_export_alone_is_checked_and_a_confirmed_name_is_remembered(api, pages):
    export = dvh_samples.raystation().replace("Leber", "Organ7").encode()
    opened = pages().submit("/plan/upload", files=[("files", ("plan.dvh", export))])
    case = {"case_id": opened.url.params["case"], "goal": ["Liver: Mean <= 20 / 31"]}

    before = api().post(f"{CHECKS}/preview", json=case).json()
    offered = pages().submit("/plan", case)
    pages().submit("/plan", case | {"structure": "Liver=Organ7", "action": "save"})

    assert before["verdict"] == "incomplete" and 'value="Liver=Organ7"' in offered.text
    assert api().post(f"{CHECKS}/preview", json=case).json()["verdict"] == "variation"


def test_an_approval_needs_a_reason_for_each_missed_goal(api, pages):
    case_id = upload(api(), dicom_files("1", 0, 1))
    goals = ["Rectum: Mean <= 1", "Bladder: Mean <= 1 / 90", "Bladder: Max <= 1"]
    record = api().post(CHECKS, json={"case_id": case_id, "goal": goals}).json()
    url, doctor = f"/records/{record['id']}/decision", api("oncologist")

    half = pages("oncologist").submit(url, {"choice": "approved", "reasons": ["", "In the PTV"]})
    rejected = doctor.post(f"/api/v1{url}", json={"choice": "rejected"})
    approved = doctor.post(f"/api/v1{url}", json={"choice": "approved", "reasons": ["Abuts", "In the PTV"]})

    assert "Each missed goal needs a reason: Rectum Mean[Gy] ≤ 1. Say" in text_of(half)
    assert re.search('id="reasons-2"[^>]*value="In the PTV"', half.text) and rejected.status_code == 201
    reasons = approved.json()["decisions"][-1]["reasons"]
    assert reasons == {"Rectum Mean[Gy] ≤ 1": "Abuts", "Bladder Max[Gy] ≤ 1": "In the PTV"}


def test_forty_goals_fit_on_one_page(api):
    organs = ("Rectum", "Bladder", "Femur_Head_L", "Femur_Head_R")
    goals = [f"{organ}: V{gy}Gy <= 50 / 90" for organ in organs for gy in range(15, 65, 5)]
    record = api().post(CHECKS, json={"case_id": upload(api(), dicom_files("1", 0, 1)), "goal": goals}).json()
    text = text_in(api().get(f"/api/v1/records/{record['id']}/report.pdf").content)
    assert "Page 1 of 1" in text and text.count("≤ 50% (90%)") >= 40


def test_the_inbox_offers_the_protocol_that_fits(api, pages, clinic):
    for data in dicom_files("1", 0, 1).values():
        inbox.receive(clinic, "TPS", data)

    (offer,) = api().get("/api/v1/inbox").json()["cases"][0]["offers"]

    assert offer["label"] == "Prostate CHHiP" and "Prostate CHHiP" in text_of(pages().get("/inbox"))
    assert '<option value="Prostate CHHiP" selected>' in pages().get(offer["url"]).text


def test_from_a_real_upload_through_a_missed_goal_to_an_approved_pdf(browse, shared_data):
    page = browse("oncologist")
    page.goto("/plan")
    page.set_input_files("#files", sorted((shared_data / "dicom" / "prostate_phantom_eclipse").iterdir()))
    page.get_by_text("Are these the right structures?").wait_for()
    assert page.get_by_label("Protocol", exact=True).input_value() == "Prostate QUANTEC"
    assert_accessible(page)
    page.get_by_text("More goals").click()
    page.get_by_label("Goals", exact=True).fill("Rectum: Mean <= 30 / 35")
    page.get_by_role("button", name="Confirm and calculate").click()
    page.get_by_text("misses a goal: Rectum Dmean is 39.").wait_for()
    assert_accessible(page)

    page.get_by_role("button", name="Save record").click()
    page.get_by_label("Approve the plan").check()
    page.get_by_label("Rectum Mean[Gy]").fill("It lies in the pelvic fields")
    page.get_by_role("button", name="Record decision").click()
    page.get_by_text("Your decision is recorded.").wait_for()

    text = text_in(page.request.get(f"{page.url}/report.pdf").body())
    for words in "Approve the plan", "It lies in the pelvic fields", "QUANTEC (unconfirmed)", "Page 1 of 1":
        assert words in text
