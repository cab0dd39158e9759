"""A clinic's own spacer model, from a spreadsheet to a rollback, with the worker that `serve` runs."""

import io
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import openpyxl
import pytest

from app.cli.worker import worker_process
from app.tools import load_tools
from app.tools.spacer import simulate
from tests.support.browser import assert_accessible

PATIENT = {
    "rectum_cc": 60,
    "ctv_cc": 40,
    "overlap_cc": 3,
    "prescription_gy": 60,
    "fractions": 20,
    "patient_id": "OLD-1",
}


@pytest.fixture
def tools():
    return {"spacer": load_tools()["spacer"]}


@contextmanager
def worker_in_a_thread(clinic):
    """DBOS refuses to start in a thread that runs an event loop, as Playwright's does."""
    with ThreadPoolExecutor(1) as thread:
        stack = ExitStack()
        thread.submit(stack.enter_context, worker_process(clinic)).result()
        try:
            yield
        finally:
            thread.submit(stack.close).result()


def messy_workbook():
    """A title, other headers and units, a column of names, a blank row, two bad rows and a summary."""
    drawn = simulate.draw_cohort(40, 3, simulate.STEEPER_FALL_OFF)
    book = openpyxl.Workbook()
    book.active.append(["Spacer audit"])
    book.active.append([])
    book.active.append(["MRN", "Name", "RECTUM (mm³)", "Gland", " Overlap [ml]", "Pre RV55 (%)", "post rv55"])
    fields = ("rectum_cc", "ctv_cc", "overlap_cc", "pre_rv55_pct", "post_rv55_pct")
    for number, (rectum_cc, *rest) in enumerate(zip(*(drawn[f].tolist() for f in fields), strict=True)):
        book.active.append([f"{number:05}", "Simulated^Name", rectum_cc * 1000, *rest])
    for row in (
        [],
        ["X1", "", 50000, "lost", 2, 5, 1],
        ["X2", "", 50000, 40, 80, 5, 1],
        ["Mean", "", 7e4, 40, 2, 5, 1],
    ):
        book.active.append(row)
    data = io.BytesIO()
    book.save(data)
    return {"name": "audit.xlsx", "mimeType": "application/octet-stream", "buffer": data.getvalue()}


def test_import_train_approve_and_roll_back(clinic, api, browse):
    record = api().post("/api/v1/spacer/assessments", json=PATIENT).json()
    doctor, planner, admin = browse("oncologist"), browse("planner"), browse("admin")

    def seen_by_the_doctor():
        found = []
        for url, part in (
            ("/spacer", ".panel"),
            ("/spacer/nomograms", "figure svg"),
            (f"/records/{record['id']}", "main"),
        ):
            doctor.goto(url)
            found.append(doctor.locator(part).first.text_content())
        return found

    form, nomogram, old_record = seen_by_the_doctor()
    with worker_in_a_thread(clinic):
        planner.goto("/cohorts/new?tool=spacer")
        planner.set_input_files("#file", messy_workbook())
        planner.get_by_label("CTV volume", exact=True).select_option("Gland")
        planner.get_by_role("button", name="Update the preview").click()
        planner.get_by_text("40 rows can be used, and 3 would be excluded.").wait_for()
        assert_accessible(planner)
        planner.get_by_role("button", name="Import the cohort").click()
        planner.get_by_text("It is a summary of other rows.").wait_for()
        assert "Simulated^Name" not in planner.content()
        planner.fill("#margin_mm", "8")
        planner.get_by_role("button", name="Train").click()
        job_url = planner.url
        planner.goto("/")
        planner.goto(job_url)
        planner.get_by_role("link", name="Review the draft").click()
        assert planner.get_by_role("button", name="Activate").count() == 0

        admin.goto("/")
        admin.get_by_role("link", name="review the draft").click()
        admin.get_by_text("No saved advice would change (1 recalculated)").wait_for()
    assert admin.get_by_role("columnheader", name="Active (version 1)").is_visible()
    assert_accessible(admin)
    assert seen_by_the_doctor() == [form, nomogram, old_record]

    admin.get_by_label("Comment").fill("Checked against the audit.")
    admin.get_by_role("button", name="Activate").click()
    admin.get_by_text("Version 2 is active.").wait_for()
    new_form, new_nomogram, same_record = seen_by_the_doctor()
    assert "8 mm" in new_form and "8 mm" not in form
    assert (new_nomogram != nomogram, same_record) == (True, old_record)

    admin.get_by_label("Comment").fill("The margin was wrong.")
    admin.get_by_role("button", name="Roll back to version 1").click()
    admin.get_by_text("Version 1 is active again.").wait_for()
    assert seen_by_the_doctor() == [form, nomogram, old_record]
    assert api().get(f"/api/v1/records/{record['id']}").json().items() >= record.items()
