"""The API, the pages without JavaScript, and the flow in Chromium."""

import html
import re

import pytest

from app.clinic.records import records
from app.tools.compare.simulate import plan_pair, table
from tests.support.browser import assert_accessible
from tests.support.web import text_of

API = "/api/v1/compare"
PASTED = "Patient\tOld\tNew\n" + "".join(f"P{n}\t{96 + n / 2}\t100\n".replace(".", ",") for n in range(5))


def fields_of(response):
    """What a browser would post of a page's hidden fields, ticked boxes and selects."""
    found = []
    for tag in re.findall(r"<input [^>]*>", response.text):
        if 'type="hidden"' in tag or " checked" in tag:
            found.append((re.search(r'name="([^"]*)"', tag)[1], re.search(r'value="([^"]*)"', tag)[1]))
    for name, options in re.findall(r'<select [^>]*name="([^"]*)"(.*?)</select>', response.text, re.DOTALL):
        found += [(name, value) for value in re.findall(r'value="([^"]*)" selected', options)]
    values = {}
    for name, value in found:
        values.setdefault(name, []).append(html.unescape(value))
    del values["csrf"]
    return values


def saved(clinic, response):
    assert response.url.path.startswith("/records/"), text_of(response)
    with clinic.reading() as session:
        return records.get(session, response.url.path.rpartition("/")[2])


def pair_files(*numbers):
    return [("files", (f"{n}-{name}", data)) for n in numbers for name, data in plan_pair(n, 1).items()]


def test_a_table_becomes_a_study_that_extends_and_exports(api):
    client = api("oncologist")
    rows = client.post(f"{API}/tables", files={"file": ("mu.csv", table(6, 1))}, data={"by": "Site"}).json()
    first = client.post(f"{API}/studies", json=rows | {"margin_pct": 2, "seed": 9})
    assert first.status_code == 201
    record = first.json()
    assert [group["verdict"] for group in record["groups"]][::2] == ["differs", "equivalent"]
    assert record["simulated"]

    added = {"pairs": [{"patient": "X", "group": ["lung"], "a": 96, "b": 100}], "group_columns": ["Site"]}
    second = client.post(f"{API}/studies", json=added | {"extends": record["id"]}).json()
    assert (second["extends"], second["seed"], second["groups"][0]["patients"]) == (record["id"], 9, 7)
    assert client.get(f"/api/v1/records/{record['id']}").json()["groups"] == record["groups"]
    assert client.post(f"{API}/studies", json=added | {"extends": second["id"]}).status_code == 409

    detail = client.get(f"{API}/studies/{second['id']}/groups/1").json()
    assert detail["by_patients"][-1]["low"] == second["groups"][0]["difference_pct"]["low"]
    assert client.get(f"{API}/studies/{second['id']}/groups/4").status_code == 404

    exported = client.get(f"/api/v1/records/{second['id']}/files/pairs.csv").content
    again = client.post(f"{API}/tables", files={"file": ("pairs.csv", exported)}, data={"by": "Site"}).json()
    assert (
        client.post(f"{API}/studies/preview", json=again | {"margin_pct": 2}).json()["groups"]
        == second["groups"]
    )


@pytest.mark.parametrize(
    "pair", [{"a": True, "b": 1}, {"a": 1}, {"a": 1, "b": "x"}, {"a": 1, "b": 2, "group": ["g"]}]
)
def test_the_api_names_the_field(api, pair):
    response = api("planner").post(f"{API}/studies", json={"pairs": [pair]})
    assert response.status_code == 422
    assert "pairs" in response.text


def test_plans_through_the_api(api):
    client = api("planner")
    stored = client.post("/api/v1/cases", files=pair_files(1, 2)).json()["cases"]
    request = {"cases": [{"case_id": each["id"]} for each in stored], "structures": ["Rectum"]}
    assert [len(each["beams"]["rows"]) for each in client.post(f"{API}/pairings", json=request).json()] == [
        6,
        6,
    ]
    assert client.post(f"{API}/plans", json=request).status_code == 422
    rows = client.post(f"{API}/plans", json=request | {"b": "New"}).json()
    assert (rows["a_label"], rows["b_label"], len(rows["pairs"])) == ("Old", "New", 2 * (6 + 1 + 3))


def test_an_uploaded_table_is_held_until_it_is_saved(pages, clinic):
    client = pages("planner")
    shown = client.submit("/compare", files={"table": ("mu.csv", table(6, 1))})
    assert "New differs from Old for Lung" in text_of(shown)
    record = saved(
        clinic, client.submit("/compare", fields_of(shown) | {"action": "save", "detail_group": "3"})
    )
    assert (record.outputs["detail_group"], record.inputs["origins"][0]["name"]) == (3, "mu.csv")
    assert len(record.basis["study_patients"]) == 18
    assert "In detail: Brain" in text_of(client.get(f"/compare?from={record.id}"))
    assert client.get(f"/records/{record.id}/report.pdf").content.startswith(b"%PDF")


def test_a_mistake_keeps_what_was_typed(pages):
    response = pages("planner").submit("/compare", {"values": "<b>\tNew\nx\ty", "action": "calculate"})
    assert response.status_code == 422
    assert "two columns of numbers" in text_of(response)
    assert "&lt;b&gt;\tNew" in response.text


def test_plans_are_confirmed_saved_and_extended(pages, clinic):
    client = pages("planner")
    old = [part for part in pair_files(1, 2, 3) if "New" not in part[1][0]]
    lone = client.submit("/compare/plans", files=old)
    assert "only one plan" in text_of(lone)
    both = client.submit(
        "/compare/plans", fields_of(lone), files=[p for p in pair_files(1, 2, 3) if "New" in p[1][0]]
    )
    words = {"a": "Old", "b": "New"}
    shown = client.submit("/compare/plans", fields_of(both) | words | {"action": "confirm"})
    assert "has changed since it was shown" in text_of(shown)
    assert "3 of 3 patients paired" in text_of(shown)
    swapped = fields_of(client.submit("/compare/plans", fields_of(shown) | words | {"action": "swap"}))
    assert [swapped[f"a-{case_id}"] for case_id in swapped["case"]] == [["New"]] * 3
    result = client.submit("/compare/plans", fields_of(shown) | words | {"action": "confirm"})
    record = saved(clinic, client.submit("/compare", fields_of(result) | {"action": "save"}))
    assert record.outputs["groups"][0]["difference_pct"]["value"] == pytest.approx(2.9, abs=1)

    more = client.submit("/compare/plans", {"from": record.id, **words}, files=pair_files(4))
    result = client.submit("/compare/plans", fields_of(more) | words | {"action": "confirm"})
    extended = saved(clinic, client.submit("/compare", fields_of(result) | {"action": "save"}))
    assert {group["patients"] for group in extended.outputs["groups"]} == {4}


def test_an_lkb_fit_is_saved_from_the_page_and_extended_by_the_api(pages, api, clinic, cohort_files):
    folder, outcomes, patients = cohort_files
    client = pages("oncologist")
    values = {"values": outcomes, "structure": "Rectum", "fixed_n": "0,09", "action": "fit"}
    shown = client.submit(
        "/compare/lkb", values, files=[("files", (p.name, p.read_bytes())) for p in folder.iterdir()]
    )
    record = saved(clinic, client.submit("/compare/lkb", fields_of(shown) | {"action": "save"}))
    assert record.outputs["events"] == sum(each["event"] for each in patients)
    added = {
        "structure": "rectum",
        "fixed_n": 0.09,
        "extends": record.id,
        "patients": [patients[0] | {"patient": "X"}],
    }
    assert api("oncologist").post(f"{API}/lkb-fits", json=added).json()["patients"] == 51
    request = {"structure": "Rectum", "outcomes": outcomes, "case_ids": fields_of(shown)["case"][:2]}
    assert len(api("oncologist").post(f"{API}/outcomes", json=request).json()["patients"]) == 2


def test_from_pasted_values_to_a_saved_and_extended_study(browse):
    page = browse("planner")
    page.goto("/compare")
    page.get_by_label("Paired values").fill(PASTED)
    page.locator("#result").get_by_text("New differs from Old: it is 3.00% higher").wait_for()
    assert page.get_by_label("B, new").input_value() == "New"
    page.get_by_label("Equivalence margin").fill("4,5")
    page.locator("#result").get_by_text("within your margin of ±4.5%").wait_for()
    assert_accessible(page)
    page.get_by_label("Study name").fill("Commissioning")
    page.get_by_role("button", name="Save study").click()
    page.get_by_role("heading", name="Plan comparison: Commissioning").wait_for()
    assert "random seed 1" in page.inner_text("main")

    page.locator("a[href^='/compare?from=']").click()
    page.get_by_label("New patients’ values").fill("Patient\tNew\tOld\nP9\t100\t97")
    page.locator("#result").get_by_text("6 patients)").wait_for()
    page.get_by_role("button", name="Save study").click()
    page.wait_for_url("**/records/*")
    assert "3.00% higher" in page.inner_text(".headline")
