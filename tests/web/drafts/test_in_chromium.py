"""Enter, failed updates, the sign-in's warning, uploads, switching and small screens."""

from datetime import timedelta

import pytest
from sqlalchemy import update

from app.clinic.accounts.orm import Credential
from app.clinic.storage.schema import now
from tests.support.browser import assert_accessible
from tests.support.planned_case import planned_files
from tests.support.web import end_sign_ins


def press(page, name):
    with page.expect_event("load"):
        page.get_by_role("button", name=name).click()


def test_enter_presses_the_nearest_button_and_back_keeps_the_patient(browse):
    page = browse()
    page.goto("/seeds")
    for field, text in ("#volume_cc", "42"), ("#patient_id", "E-1"):
        assert "/records/" not in page.url
        page.fill(field, text)
        with page.expect_event("load"):
            page.press(field, "Enter")
    assert "/records/" in page.url
    page.go_back()
    assert page.input_value("#patient_id") == "E-1"
    assert page.inner_text(".headline").startswith("Order 72 seeds")


@pytest.mark.parametrize("fail", [lambda route: route.abort(), lambda route: route.fulfill(status=502)])
def test_a_failed_search_leaves_no_other_patients_rows(browse, api, fail):
    for patient_id in "FIRST-1", "SECOND-2":
        api().post("/api/v1/seeds/orders", json={"volume_cc": 40, "patient_id": patient_id})
    page = browse()
    page.goto("/records")
    page.route("**/records", fail)
    page.fill("#query", "second")
    page.locator("#found").get_by_text("didn’t answer").wait_for()
    assert "FIRST-1" not in page.content()
    page.unroute("**/records")
    page.get_by_role("button", name="Try again").click()
    page.get_by_text("SECOND-2").wait_for()
    page.faults[:] = [fault for fault in page.faults if "/records" not in fault and "fetch" not in fault]


def test_a_sign_in_warns_before_it_ends_and_can_be_kept(browse, clinic):
    def check():
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    page = browse()
    page.goto("/seeds")
    with clinic.transaction() as session:
        session.execute(update(Credential).values(used_at=now() - timedelta(minutes=28.5)))
    check()
    stay = page.get_by_role("button", name="Stay signed in")
    stay.click()
    stay.wait_for(state="detached")

    end_sign_ins(clinic)
    check()
    press(page, "Sign in again")
    assert page.url.endswith("/sign-in?next=%2Fseeds")
    page.faults[:] = [fault for fault in page.faults if "status of 401" not in fault]


def test_typed_metrics_survive_a_reload_with_their_values(browse, api):
    files = [("files", each) for each in planned_files().items()]
    page = browse()
    page.goto(f"/cases/{api().post('/api/v1/cases', files=files).json()['cases'][0]['id']}")
    with page.expect_response("**/drafts"):
        page.fill("#metrics", "D37%[Gy]")
    page.reload()
    assert page.input_value("#metrics") == "D37%[Gy]"
    assert "D37" in page.inner_text("#table")


def test_without_javascript_an_upload_keeps_a_studys_margin_and_name(browse):
    page = browse(javascript=False)
    page.goto("/compare")
    page.fill("#margin_pct", "4")
    page.fill("#name", "Audit")
    table = b"Patient,Old,New\n" + b"".join(b"P%d,%d,100\n" % (n, 95 + n) for n in range(6))
    page.set_input_files("#table", {"name": "mu.csv", "mimeType": "text/csv", "buffer": table})
    press(page, "Upload")
    page.reload()
    assert (page.input_value("#margin_pct"), page.input_value("#name")) == ("4", "Audit")
    assert page.locator(".answer").is_visible()


def test_switching_to_the_plan_check_keeps_the_regimen_and_structures(browse, api):
    files = [("files", each) for each in planned_files().items()]
    page = browse(javascript=False)
    page.goto(f"/liver?case={api().post('/api/v1/cases', files=files).json()['cases'][0]['id']}")
    page.fill("#prescription_gy", "47")
    (organ,) = page.select_option("#organ", index=1)
    with page.expect_event("load"):
        page.locator(".tabs button:not([aria-current])").first.click()
    assert "/liver/check?case=" in page.url
    assert (page.input_value("#prescription_gy"), page.input_value("#organ")) == ("47", organ)


@pytest.mark.parametrize("width", [390, 1280])
def test_the_menu_is_compact_and_the_result_comes_into_view(browse, width):
    page = browse(width=width)
    page.goto("/seeds")
    assert page.locator("header").bounding_box()["height"] < 120
    page.fill("#volume_cc", "42")
    press(page, "Calculate")
    assert 0 <= page.locator(".headline").bounding_box()["y"] < 450
    assert (page.evaluate("scrollY") > 0) == (width == 390)
    if width == 390:
        page.get_by_role("button", name="Menu").click()
        assert_accessible(page)
    assert page.get_by_role("link", name="Records").is_visible()
