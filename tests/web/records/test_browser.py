"""A week's work on records, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from app.clinic.accounts import accounts
from app.clinic.accounts.roles import SYSTEM
from app.tools.compare import simulate
from tests.support.browser import assert_accessible
from tests.support.pelvis import pelvis_file
from tests.support.records import PHANTOM, assess, pages_of, post, read, report


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    with page.expect_navigation():
        page.get_by_role("link", name=name).first.click()


def test_a_mistake_is_withdrawn_and_corrected_and_a_second_name_questioned(api, browse):
    assess(api(), patient_id="RT-2", patient_name="Dummy, Other")
    wrong = assess(api("planner"), **PHANTOM, overlap_cc=10)
    page = browse("planner", javascript=False)
    page.goto(wrong)
    page.get_by_text("Withdraw or correct this record").click()
    page.get_by_label("What is wrong with it").fill("10 typed for 1.0")
    press(page, "Withdraw record")
    expect(page.locator(".headline")).to_contain_text("Withdrawn")
    follow(page, "Make a corrected record")
    page.locator("#overlap_cc").fill("1.0")
    page.get_by_label("Patient ID").fill("RT-2")
    press(page, "Save record")
    expect(page.get_by_text("This ID is known as").locator("..")).to_contain_text("Dummy, Other")
    page.get_by_label("It is the same patient").check()
    press(page, "Save record")
    follow(page, "a withdrawn record")
    follow(page, "Open the corrected record")
    corrected = read(api(), f"/records/{page.url.rpartition('/')[2]}")
    assert (corrected["overlap_cc"], corrected["patient_id"]) == (1.0, "RT-2")


def test_the_decision_leads_and_a_stale_page_cannot_replace_it_unseen(api, browse, clinic):
    with clinic.transaction() as session:
        accounts.add(session, SYSTEM, "colleague", None, ["oncologist"])
    path, page = assess(api(), **PHANTOM), browse()
    page.goto(path)
    post(api("colleague"), f"{path}/decision", choice="no_spacer", reason="Anticoagulated")
    page.get_by_label("Implant a spacer").check()
    press(page, "Record decision")
    expect(page.locator(".error-summary")).to_contain_text("colleague has decided “No spacer”")
    expect(page.locator(".headline")).to_have_text("Decision: No spacer")
    assert_accessible(page)
    other = browse("planner")
    for address in "/", "/records", "/worklist?awaiting=outcome", path.replace("records", "patients"):
        other.goto(address)
        text = other.locator("main").inner_text()
        assert "No spacer" in text and "Spacer advised" not in text, address
    press(page, "Record decision")
    expect(page.locator(".headline")).to_have_text("Decision: Implant a spacer")


def test_the_order_sheet_has_the_decided_quantity_or_none(api, browse):
    order = post(api(), "/seeds/orders", volume_cc=42, own_order=91, **PHANTOM)
    path, page, recommended = f"/records/{order['id']}", browse(), order["recommended_order"]
    sheet = page.locator("section", has=page.get_by_role("heading", name="Order sheet"))
    for choice, quantities in ("recommended", [str(recommended)]), ("own", ["91"]), ("no_order", []):
        post(api(), f"{path}/decision", choice=choice, reason="Pre-plan")
        page.goto(path)
        assert re.findall(r"(\d+) seeds", "".join(sheet.all_inner_texts())) == quantities
        for text in page.locator("main").inner_text(), " ".join(report(api(), path)):
            assert ("Quantity to order" in text) == bool(quantities)
            assert (f"Order {recommended} seeds" in text) == (choice == "recommended")
    assert read(api(), path)["awaiting"] is None


def test_the_worklist_counts_everything_and_starts_with_the_longest_wait(api, browse):
    case = api().post("/api/v1/cases", files={"files": ("RS.dcm", pelvis_file("W-0"))}).json()["cases"][0]
    post(api("planner"), "/spacer/assessments", case_id=case["id"])
    api().post("/api/v1/cases", files={"files": ("RS.dcm", pelvis_file("W-0", rectum_radius_mm=14))})
    for number in range(1, 28):
        last = post(api(), "/seeds/orders", volume_cc=40, patient_id=f"W-{number}")["id"]
    post(api(), f"/records/{last}/decision", choice="recommended")
    page = browse()
    page.goto("/")
    first = page.get_by_role("group", name="Waiting records").locator("tbody tr").first
    expect(first).to_contain_text(re.compile("W-0.*Outdated.*planner", re.S))
    follow(page, "Awaiting an oncologist’s decision: 27")
    assert_accessible(page)
    follow(page, "Next")
    expect(page.locator("tbody th")).to_have_text(["W-25", "W-26"])
    follow(page, "Awaiting an outcome: 1")
    expect(page.locator("tbody th")).to_have_text(["W-27"])
    page.get_by_label("Tool", exact=True).select_option("spacer")
    press(page, "Filter")
    expect(page.locator(".tabs a")).to_have_text(["Awaiting a decision: 1", "Awaiting an outcome: 0"])


@pytest.mark.both_engines
def test_one_search_leads_to_one_page_with_typed_and_uploaded_work(api, browse):
    path = assess(api(), **PHANTOM)
    post(api(), f"{path}/decision", choice="spacer")
    post(api(), f"{path}/outcome", pre_rv55_pct=6, post_rv55_pct=1)
    api().post("/api/v1/cases", files={"files": ("RS.dcm", pelvis_file("rt-1047"))})
    post(api(), "/seeds/orders", volume_cc=40, patient_id="RT-1047")
    assess(api(), patient_id="RT-2", patient_name="Dummy, Other")
    page = browse()
    page.goto("/cases")
    page.get_by_label("Patient ID or name").fill("ANTO")
    press(page, "Search")
    expect(page.locator("tbody tr")).to_have_count(1)
    follow(page, "Patients")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_label("Patient ID or name").fill("047")
    expect(page.locator("tbody th")).to_have_text(["Phantom, Test"])
    assert_accessible(page)
    follow(page, "Phantom, Test")
    assert "1047" not in re.sub("[0-9a-f]{24}|:\\d+", "", page.url)
    expect(page.locator("tbody th a")).to_have_text(
        [
            "Spacer assessment",
            "Decision: Implant a spacer",
            re.compile("Outcome"),
            "Files uploaded",
            "Seed order",
        ]
    )
    expect(page.locator("ul.plain a")).to_have_text(["Decide: Seed order", "Open the case"])
    assert_accessible(page)


@pytest.mark.both_engines
def test_a_studys_versions_link_and_a_widened_margin_is_shown(api, browse):
    pairs = [{"a": 100 + n, "b": 103 + n * 1.1, "patient": f"S-{n}"} for n in range(6)]
    first = post(api(), "/compare/studies", pairs=pairs, margin_pct=2)["id"]
    page = browse("planner", javascript=False)
    page.goto(f"/compare?from={first}")
    page.locator("#margin_pct").fill("5")
    with page.expect_navigation():
        page.locator("button[value=save]").click()
    expect(page.locator(".notice.caution", has_text="widened from 2% to 5%")).to_be_visible()
    expect(page.locator("tr", has_text="Equivalence margin").locator("td")).to_have_text(["2%", "5%"])
    second = page.url
    page.goto(f"/records/{first}")
    follow(page, "a later version")
    assert page.url == second
    third = post(
        api(),
        "/compare/studies",
        pairs=[{"a": 9, "b": 9.3, "patient": "S-9"}],
        extends=second.rpartition("/")[2],
    )
    assert "widened from 2% to 5%" in report(api(), f"/records/{third['id']}")[0]


def test_a_saved_lkb_fit_opens_and_is_refitted(api, browse):
    fit = post(
        api(), "/compare/lkb-fits", structure="Rectum", fixed_n=0.09, patients=[*simulate.followed(70, 1)]
    )
    page = browse("planner")
    page.goto(f"/compare/lkb?from={fit['id']}")
    expect(page.locator(".headline")).to_have_text(fit["headline"])
    page.get_by_label("Fixed volume parameter n").fill("0.2")
    press(page, "Save this fit")
    refit = read(api(), f"/records/{page.url.rpartition('/')[2]}")
    assert (refit["n"]["value"], refit["patients"]) == (pytest.approx(0.2), 70)
    assert refit["versions"]["earlier"] == [fit["id"]]


def test_every_printed_page_has_the_identifiers_the_right_way_round(api, browse):
    path = assess(api(), patient_id="\u202eRT-1047", patient_name="Phantom, Test")
    post(api(), f"{path}/withdrawal", reason="Mistaken")
    page = browse(javascript=False)
    page.goto(path)
    printed = pages_of(page.pdf(format="A5"))
    assert len(printed) > 1
    for text in *printed, *report(api(), path):
        assert "RT-1047" in text and "Phantom, Test" in text and "withdrawn" in text.lower()
