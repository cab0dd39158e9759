"""The seed order through the API and the pages."""

import math
import re
import subprocess

import pytest

from app.tools.seeds.schemas import OrderResult
from app.tools.seeds.simulate import DEMO, implants, prostate_file
from tests.support.browser import assert_accessible
from tests.support.commands import foredose
from tests.support.environment import program
from tests.support.jobs import run_jobs
from tests.support.web import text_of

HEADLINE = re.compile(r"Order \d+ seeds .*? as at [\d-]+")
COUNT = {"received_seeds": 80, "implanted_seeds": 66, "assayed_seeds": 5, "returned_seeds": 9}


def post(client, path, status=201, **options):
    response = client.post(f"/api/v1{path}", **options)
    assert response.status_code == status, response.text
    return response.json()


def test_an_order_is_saved_decided_and_reconciled(api):
    client = api("oncologist")
    record = post(client, "/seeds/orders", json={"volume_cc": 42, "patient_id": "A1"})
    keys = "expected_seeds", "strength_u", "published_order", "recommended_order"
    assert [record[key] for key in keys] == [63.8, 0.633, 70, 72]
    path = f"/records/{record['id']}"
    post(client, f"{path}/decision", 422, json={"choice": "published"})
    post(client, f"{path}/decision", json={"choice": "recommended"})
    post(client, f"{path}/outcome", 422, json=COUNT | {"returned_seeds": 8})
    assert client.get(f"/api/v1{path}").json()["outcomes"] == []
    (outcome,) = post(client, f"{path}/outcome", json=COUNT)["outcomes"]
    assert outcome["tallies"] == {"Leftover seeds": 9, "Ran short (%)": 0}


@pytest.mark.parametrize("values", [{}, {"volume_cc": -1}, {"volume_cc": "NaN"}, {"volume_cc": True}])
def test_a_bad_volume_is_named(api, values):
    assert "volume_cc" in str(post(api("planner"), "/seeds/orders", 422, json=values))


def test_an_uploaded_contour_gives_its_volume(api):
    client = api("planner")
    (case,) = post(client, "/cases", files={"files": ("RS.dcm", prostate_file((24, 17, 21)))})["cases"]
    record = post(client, "/seeds/orders", json={"case_id": case["id"]})
    assert record["volume_cc"] == pytest.approx(4 / 3 * math.pi * 2.4 * 1.7 * 2.1, abs=0.06)
    assert (record["mapping"], record["simulated"]) == ({"prostate": ["Prostate"]}, True)


@pytest.mark.parametrize("from_file", [False, True])
def test_the_command_the_page_and_the_api_agree(api, pages, tmp_path, from_file):
    client, paths, case = api("oncologist"), [], {}
    values = {"cartridge_size": 10, "reference_date": "2020-02-01", "implant_date": "2020-02-15"}
    if from_file:
        paths = [tmp_path / "RS.dcm"]
        paths[0].write_bytes(prostate_file((24, 17, 21)))
        (stored,) = post(client, "/cases", files={"files": ("RS.dcm", paths[0].read_bytes())})["cases"]
        case = {"case_id": stored["id"]}
    values |= {"prostate": "Prostate"} if from_file else {"volume_cc": 45}
    options = [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]
    (line,) = foredose("seeds", "order", *paths, *options, "--json").lines
    record = post(client, "/seeds/orders", json=values | case)
    keys = OrderResult.model_fields
    assert {key: record[key] for key in keys} == {key: line[key] for key in keys}
    page = text_of(pages("planner").submit("/seeds", {name: str(v) for name, v in (values | case).items()}))
    assert foredose("seeds", "order", *paths, *options).out.count(HEADLINE.search(page)[0]) == 1
    assert all(notice["message"] in page for notice in line["warnings"])


def test_the_signed_pdf_orders_the_strength_on_the_sheet(api):
    client = api("oncologist")
    dates = {"reference_date": "2099-02-01", "implant_date": "2099-02-15"}
    record = post(
        client, "/seeds/orders", json={"volume_cc": 45, "patient_id": "A1", "patient_name": "B"} | dates
    )
    post(client, f"/records/{record['id']}/decision", json={"choice": "recommended"})
    pdf = client.get(f"/api/v1/records/{record['id']}/report.pdf").content
    read = subprocess.run([program("pdftotext"), "-", "-"], input=pdf, capture_output=True, check=True)
    text = " ".join(read.stdout.decode().split())
    assert "Place the recommended order: 76 seeds of 0.745 U, as at 2099-02-01" in text
    assert "seeds of 0.633" not in text


def test_the_demos_examples_are_valid(api):
    for example in DEMO.examples:
        assert post(api("planner"), "/seeds/orders", json=example.values)["applicable"]


def test_outcomes_retrain_the_model_that_the_abacus_then_shows(api, clinic):
    admin = api("admin")
    for number, row in enumerate(implants(20, 5)):
        record = post(
            admin, "/seeds/orders", json={"volume_cc": row["volume_cc"], "patient_id": f"P{number}"}
        )
        used = row["implanted_seeds"] - 15
        count = {"received_seeds": used + 20, "implanted_seeds": used, "returned_seeds": 20}
        post(admin, f"/records/{record['id']}/outcome", json=count)
    before = admin.get("/api/v1/seeds/abacus").json()
    (year,) = admin.get(f"/api/v1/models/{before['model_id']}/monitoring").json()["years"]
    assert year["means"] == {"Leftover seeds": 20, "Ran short (%)": 0}

    cohort = post(admin, "/cohorts/outcomes", json={"tool": "seeds", "name": "Our implants"})
    job = post(admin, f"/cohorts/{cohort['id']}/training", 202, json={"compare_algorithms": False})
    run_jobs(clinic)
    model_id = admin.get(f"/api/v1/jobs/{job['id']}").json()["model_id"]
    post(api("admin2"), f"/models/{model_id}/activation", 200, json={"comment": "Checked."})
    after = admin.get("/api/v1/seeds/abacus").json()
    old, new = (next(line for line in each["lines"] if line["volume_cc"] == 42) for each in (before, after))
    assert (old["recommended_order"], after["model_id"]) == (72, model_id)
    assert new["expected_seeds"] == pytest.approx(63.8 - 15, abs=4)


def test_the_form_works_without_javascript_and_keeps_what_was_typed(pages):
    client = pages("planner")
    assert "Order 72 seeds of 0.633 U" in text_of(client.submit("/seeds", {"volume_cc": "42,0"}))
    assert "prostates of 20 to 65 cc, and this one is 80 cc" in text_of(
        client.submit("/seeds", {"volume_cc": "80"})
    )
    refused = client.submit("/seeds", {"length_cm": "4,5", "width_cm": "5"})
    assert refused.status_code == 422
    assert "Height is missing" in text_of(refused)
    assert 'value="4,5"' in refused.text


def test_the_abacus_page_lists_every_volume(pages):
    assert "24 68 (3.7%) 0.506 U (0.398 mCi) 59.5 62 (28%)" in text_of(pages("planner").get("/seeds/abacus"))


def test_from_a_volume_to_a_balanced_count_in_the_browser(browse):
    page = browse("oncologist")
    page.goto("/seeds")
    page.get_by_label("Prostate volume").fill("42")
    page.get_by_role("heading", name="Order 72 seeds of 0.633 U").wait_for()
    page.get_by_text("Cartridges and assay", exact=True).click()
    page.get_by_label("Seeds per cartridge").fill("15")
    page.get_by_label("Seeds for assay").fill("5")
    page.get_by_role("heading", name="Order 80 seeds").wait_for()
    assert_accessible(page)
    page.get_by_label("Patient ID").fill("A1")
    page.get_by_role("button", name="Save record").click()

    page.get_by_label("Place the recommended order: 80 seeds").check()
    page.get_by_role("button", name="Record decision").click()
    page.get_by_text("Add the outcome").click()
    for name, seeds in (COUNT | {"returned_seeds": 7}).items():
        page.fill(f"[name={name}]", str(seeds))
    page.get_by_role("button", name="Record outcome").click()
    assert "2 unaccounted for" in page.get_by_role("alert").inner_text()
    page.get_by_label("Seeds returned").fill("9")
    page.get_by_role("button", name="Record outcome").click()
    assert page.get_by_text("The count balances").inner_text().endswith("80 = 66 + 5 + 9.")
