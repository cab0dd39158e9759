"""What is saved is what the screen showed."""

import html
import re

import pytest

from tests.support.pelvis import pelvis_file
from tests.support.web import text_of

TYPED = {"rectum_cc": "79.2", "ctv_cc": "39.9", "overlap_cc": "2.4", "patient_id": "T-1"}


def case_of(client, *files):
    files = [("files", (f"RS{number}.dcm", data)) for number, data in enumerate(files)]
    return client.post("/api/v1/cases", files=files).json()["cases"][0]["id"]


def hidden(page):
    found = re.findall(r'<input type="hidden"[^>]* name="(\w+)" value="([^"]*)"', page.text)
    return {name: html.unescape(value) for name, value in found}


@pytest.fixture
def two_scans(api):
    return case_of(api(), pelvis_file(), pelvis_file(rectum="Rectum_1", rectum_radius_mm=17))


def test_a_result_is_not_saved_unseen_after_the_limits_change(api, pages):
    shown = pages().submit("/spacer", TYPED)
    api("admin").put("/api/v1/settings/spacer", json={"omega2_pct": 4.5})
    refused = pages().submit("/spacer", hidden(shown) | TYPED | {"action": "save"})
    assert "Nothing was saved" in text_of(refused) and "No spacer advised" in text_of(refused)
    assert api().get("/api/v1/records").json()["records"] == []
    assert "/records/" in pages().submit("/spacer", hidden(refused) | TYPED | {"action": "save"}).url.path


def test_a_result_is_not_saved_unseen_after_a_file_is_added(api, pages):
    case = case_of(api(), pelvis_file())
    shown = pages().submit("/spacer", hidden(pages().get(f"/spacer?case={case}")))
    api().post(f"/api/v1/cases/{case}/files", files={"files": ("new.dcm", pelvis_file(rectum_radius_mm=17))})
    assert "Nothing was saved" in text_of(pages().submit("/spacer", hidden(shown) | {"action": "save"}))


@pytest.mark.parametrize("javascript", [True, False])
def test_another_structure_set_is_confirmed_afresh_and_typing_is_kept(browse, api, two_scans, javascript):
    page = browse(javascript=javascript)
    page.goto(f"/spacer?case={two_scans}")
    first = page.input_value("#rectum")
    page.fill("#fractions", "39")
    with page.expect_navigation():
        page.get_by_role("button", name="Confirm and calculate").click()
    with page.expect_navigation():
        page.select_option("#structure_set", index=0)
        if not javascript:
            page.get_by_role("button", name="Save record").click()
    assert {first, page.input_value("#rectum")} == {"Rectum", "Rectum_1"}
    assert page.input_value("#fractions") == "39"
    assert page.get_by_role("button", name="Confirm and calculate").is_visible()
    assert api().get("/api/v1/records").json()["records"] == []


def test_a_typed_regimen_outlasts_an_upload_and_back_shows_no_stale_choice(browse):
    page = browse()
    page.goto("/spacer")
    page.fill("#fractions", "39")
    page.fill("#patient_id", "T-1")
    with page.expect_navigation():
        page.set_input_files("#files", {"name": "RS.dcm", "mimeType": "", "buffer": pelvis_file()})
    assert (page.input_value("#fractions"), page.input_value("#spacer_present")) == ("39", "")
    assert "T-1" not in page.url

    page.select_option("#ptv", "(none)")
    page.goto("/records")
    page.go_back()
    assert (page.input_value("#ptv") == "(none)") == ("Build it" in page.inner_text("#result"))


def test_an_answer_to_earlier_typing_stays_dimmed(browse):
    page, held = browse(), []
    page.goto("/spacer")
    page.route("**/spacer", lambda route: held.append(route))
    page.clock.install()
    page.clock.pause_at(2**32)
    page.fill("#rectum_cc", "80")
    with page.expect_request("**/spacer"):
        page.clock.run_for(250)
    page.fill("#rectum_cc", "90")
    held[0].continue_()
    page.get_by_text("No result yet").first.wait_for()
    page.clock.run_for(50)
    assert "stale" in page.get_attribute("#result", "class")
    with page.expect_request("**/spacer"):
        page.clock.run_for(250)
    page.wait_for_timeout(50)
    held[1].continue_()
    page.clock.resume()
    page.locator("#result:not(.stale)").wait_for()


def test_an_ended_sign_in_says_that_nothing_was_saved_and_leads_back(pages):
    came_from = {"Referer": "http://localhost/spacer?case=abc"}
    page = pages(None).post("/spacer", data={"action": "save"}, headers=came_from)
    assert "nothing was saved" in text_of(page) and hidden(page)["next"] == "/spacer?case=abc"
    live = pages(None).post("/spacer", headers=came_from | {"HX-Request": "true"})
    assert live.headers["HX-Redirect"] == "/sign-in?next=/spacer%3Fcase%3Dabc"


def test_an_old_settings_page_does_not_undo_a_colleagues_change(api, pages):
    path, typed = "/admin/settings/spacer", {"omega1_pct": "2", "omega2_pct": "3.5"}
    opened = hidden(pages("admin").get(path))
    api("admin2").put("/api/v1/settings/spacer", json={"omega2_pct": 4.5})
    refused = pages("admin").submit(path, opened | typed)
    assert "changed after you opened" in text_of(refused)
    kept = api().get("/api/v1/settings/spacer").json()["values"]
    assert (kept["omega1_pct"], kept["omega2_pct"]) == (3, 4.5)
    assert pages("admin").submit(path, hidden(refused) | typed).is_success


def chosen(page, field):
    options = re.search(rf'<select [^>]*name="{field}".*?</select>', page.text, re.DOTALL)[0]
    return re.search(r'value="([^"]*)" selected', options)[1]


def test_confirmed_structures_outlast_added_files_and_start_the_next_visit(api, pages):
    case = case_of(api(), pelvis_file())
    opened = pages().get(f"/spacer?case={case}")
    choices = {name: chosen(opened, name) for name in ("rectum", "ctv")} | {"ptv": "(none)"}
    assert chosen(opened, "ptv") != "(none)"
    shown = pages().submit("/spacer", hidden(opened) | choices)
    filled = hidden(shown) | choices
    again = pages().submit("/spacer/upload", filled, files={"files": ("RS.dcm", pelvis_file())})
    assert chosen(again, "ptv") == "(none)"
    assert api().post("/api/v1/spacer/assessments", json=choices | {"case_id": case}).status_code == 201
    assert chosen(pages().get(f"/spacer?case={case}"), "ptv") == "(none)"

    new_scan = {"files": ("RS2.dcm", pelvis_file(rectum_radius_mm=17))}
    afresh = pages().submit("/spacer/upload", filled, files=new_scan)
    assert afresh.url.path == "/spacer"
    assert 'value="(none)" selected' not in afresh.text
