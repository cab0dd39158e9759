"""Every link at once, in Chromium: from signing on to the report in the archive and in the chart."""

import subprocess

import pytest

from tests.support.dicom_network import retrieve_in_chromium
from tests.support.environment import program
from tests.support.jobs import run_jobs
from tests.support.record_system import pdf_in

ID, BORN = "TEST PHYS PROSTATE", "1950-03-07"  # the files name RANDO^PROSTATE, and give no birth date


@pytest.mark.parametrize("sign_on", ["directory", "provider"])
def test_a_plan_is_fetched_checked_approved_and_filed(
    request, clinic, browse, orthanc, record_system, shared_data, sign_on
):
    staff = request.getfixturevalue(sign_on)
    staff.link(clinic)
    orthanc.load(*(shared_data / "dicom" / "prostate_phantom_eclipse").iterdir())
    orthanc.link(clinic, reports="automatic")
    patient = record_system.admit(ID, "Rando, Prostate", BORN)
    record_system.link(clinic)

    page = browse(None, provider=staff.url if sign_on == "provider" else None)
    page.goto("/")
    staff.sign_in_chromium(page, "olga")
    retrieve_in_chromium(page, ID)
    page.locator("main a[href^='/plan?case=']").first.click()
    page.get_by_role("button", name="Confirm and calculate").click()
    page.get_by_role("button", name="Save record").click()
    page.get_by_label("Approve the plan").check()
    page.get_by_role("button", name="Record decision").click()
    page.get_by_text("Your decision is recorded.").wait_for()
    run_jobs(clinic)
    page.locator("#deliveries").get_by_text("Arrived").nth(1).wait_for()

    pdf = page.request.get(f"{page.url.partition('#')[0]}/report.pdf").body()
    [archived], [filed] = orthanc.reports(), record_system.documents()
    assert archived.PatientID == ID and archived.EncapsulatedDocument[: len(pdf)] == pdf
    assert filed["subject"]["reference"] == f"Patient/{patient['id']}" and pdf_in(filed) == pdf
    assert (filed["status"], filed["authenticator"]["display"]) == ("current", "olga")
    text = subprocess.run([program("pdftotext"), "-", "-"], input=pdf, capture_output=True).stdout.decode()
    for words in "Approve the plan", "RANDO, PROSTATE", BORN, "olga", "Page 1 of 1":
        assert words in text
