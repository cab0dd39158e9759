"""The API, the pages without JavaScript, and the flow in Chromium."""

import html
import io
import re

import pydicom
import pytest

from app.clinic.accounts.roles import SYSTEM
from app.clinic.patients import erasure
from app.clinic.records import records
from app.tools.compare.simulate import plan_pair, table
from tests.support.browser import assert_accessible
from tests.support.commands import foredose
from tests.support.outcome_files import controlled, write_dvh_exports
from tests.support.web import text_of

API = "/api/v1/compare"
PASTED = "Patient\tOld\tNew\n" + "".join(f"P{n}\t{96 + n / 2}\t100\n".replace(".", ",") for n in range(5))


def fields_of(response):
    """What a browser would post of a page's fields."""
    found = []
    for tag in re.findall(r"<input [^>]*>", response.text):
        if 'type="hidden"' in tag or 'type="text"' in tag or " checked" in tag:
            found.append((re.search(r'name="([^"]*)"', tag)[1], re.search(r'value="([^"]*)"', tag)[1]))
    found += re.findall(r'<textarea [^>]*name="([^"]*)"[^>]*>\n?(.*?)</textarea>', response.text, re.DOTALL)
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
    words = {"a": "old", "b": "new", "metrics": "Rectum: V40Gy[%]"}
    turned = fields_of(both) | {"a": "new", "b": "old", "action": "confirm"}
    assert "has changed since it was shown" in text_of(client.submit("/compare/plans", turned))
    shown = client.submit("/compare/plans", fields_of(both) | words | {"action": "update"})
    assert "3 of 3 patients paired" in text_of(shown)
    swapped = fields_of(client.submit("/compare/plans", fields_of(shown) | words | {"action": "swap"}))
    assert [swapped[f"a-{case_id}"] for case_id in swapped["case"]] == [["New"]] * 3
    result = client.submit("/compare/plans", fields_of(shown) | words | {"action": "confirm"})
    record = saved(clinic, client.submit("/compare", fields_of(result) | {"action": "save"}))
    assert record.outputs["groups"][0]["difference_pct"]["value"] == pytest.approx(2.9, abs=1)

    opened = client.get(f"/compare/plans?from={record.id}")
    more = client.submit("/compare/plans", fields_of(opened), files=pair_files(4))
    result = client.submit("/compare/plans", fields_of(more) | {"action": "confirm"})
    extended = saved(clinic, client.submit("/compare", fields_of(result) | {"action": "save"}))
    assert {group["patients"] for group in extended.outputs["groups"]} == {4}
    assert [each["group"] for each in extended.outputs["groups"]] == [
        each["group"] for each in record.outputs["groups"]
    ]
    assert (extended.inputs["a_label"], extended.inputs["extends"]) == ("old", record.id)


def test_naming_the_methods_keeps_the_pairing_which_can_be_revised(pages):
    def plans_a(page):
        fields = fields_of(page)
        return [fields[f"a-{case_id}"][0] for case_id in fields["case"]]

    client = pages("planner")
    shown = fields_of(client.submit("/compare/plans", files=pair_files(1, 2, 3)))
    first = shown["case"][0]
    shown |= {f"a-{first}": "New", f"b-{first}": "Old"}
    for words in {"a": "old", "b": "new"}, {"a": "AAA", "b": "Acuros"}:
        named = client.submit("/compare/plans", shown | words | {"action": "update"})
        assert plans_a(named) == ["New", "Old", "Old"]

    result = client.submit("/compare/plans", fields_of(named) | {"action": "confirm"})
    assert "Acuros" in text_of(result) and "Revise the pairing" in text_of(result)
    revised = client.submit("/compare/plans", fields_of(result) | {"margin_pct": "4", "name": "Audit"})
    assert (plans_a(revised), fields_of(revised)["b"]) == (["New", "Old", "Old"], ["Acuros"])
    again = fields_of(client.submit("/compare/plans", fields_of(revised) | {"action": "confirm"}))
    assert (again["margin_pct"], again["name"]) == (["4"], ["Audit"])


def test_an_lkb_fit_is_saved_from_the_page_and_extended_by_the_api(
    pages, api, clinic, cohort_files, tmp_path
):
    folder, outcomes, patients = cohort_files
    client = pages("oncologist")
    values = {"values": outcomes, "structure": "Rectum", "fixed_n": "0,09", "action": "fit"}
    shown = client.submit(
        "/compare/lkb", values, files=[("files", (p.name, p.read_bytes())) for p in folder.iterdir()]
    )
    typed_after = {"name": "Bleeding", "seed": "4", "action": "save"}
    record = saved(clinic, client.submit("/compare/lkb", fields_of(shown) | values | typed_after))
    assert (record.study, record.outputs["seed"]) == ("Bleeding", 4)
    assert record.outputs["events"] == sum(each["event"] for each in patients)
    (tmp_path / "outcomes.csv").write_text(outcomes)
    words = ("--outcomes", tmp_path / "outcomes.csv", "--structure", "Rectum", "--fixed-n", 0.09, "--seed", 4)
    assert foredose("compare", folder, *words, "--json").lines == [record.outputs]
    everyone = {"structure": "Rectum", "outcomes": outcomes, "case_ids": fields_of(shown)["case"]}
    rows = api("planner").post(f"{API}/outcomes", json=everyone | {"fixed_n": 0.09, "seed": 4}).json()
    assert api("planner").post(f"{API}/lkb-fits/preview", json=rows).json() == record.outputs
    added = {
        "structure": "rectum",
        "fixed_n": 0.09,
        "extends": record.id,
        "patients": [patients[0] | {"patient": "X"}],
    }
    assert api("oncologist").post(f"{API}/lkb-fits", json=added).json()["patients"] == len(patients) + 1
    request = {"structure": "Rectum", "outcomes": outcomes, "case_ids": fields_of(shown)["case"][:2]}
    assert len(api("oncologist").post(f"{API}/outcomes", json=request).json()["patients"]) == 2


def test_margins_and_primary_endpoints_are_the_same_by_page_api_and_command(pages, api, clinic, tmp_path):
    (tmp_path / "values.csv").write_bytes(data := table(6, 1))
    typed = {"values": data.decode("utf-8-sig"), "margins": "3 MU\r\nLung: 0.2%", "primary": "Lung"}
    record = saved(clinic, pages("planner").submit("/compare", typed | {"action": "save"}))
    groups = record.outputs["groups"]
    assert [(each["primary"], each["margin"]["unit"]) for each in groups] == [(True, "%")] + 2 * [
        (False, "MU")
    ]
    assert (groups[0]["tolerance"], groups[0]["holm_p"]) == ("exceeded", groups[0]["p"])
    rows = (
        api("planner").post(f"{API}/tables", files={"file": ("values.csv", data)}, data={"by": "Site"}).json()
    )
    settings = {"margins": ["3 MU", "Lung: 0.2%"], "primary": ["Lung"]}
    assert api("planner").post(f"{API}/studies/preview", json=rows | settings).json()["groups"] == groups
    words = ("--by", "Site", "--margin", "3 MU", "--margin", "Lung: 0.2%", "--primary", "Lung", "--json")
    lines = foredose("compare", tmp_path / "values.csv", *words).lines
    assert [line["sentence"] for line in lines] == [each["sentence"] for each in groups]
    reopened = fields_of(pages("planner").get("/compare", params={"from": record.id}))
    assert reopened["margins"] == ["3 MU\nLung: 0.2%"]


def test_tumour_control_is_the_same_by_page_api_and_command(pages, api, clinic, tmp_path):
    patients = list(controlled(50, seed=1))
    folder = write_dvh_exports(tmp_path / "dvhs", patients, "GTV")
    outcomes = "Patient,Recurrence,Fractions\n"
    outcomes += "".join(f"{each['patient']},{int(not each['event'])},39\n" for each in patients)
    settings, client = {"structure": "GTV", "endpoint": "control", "fixed_a": "-10"}, pages("oncologist")
    files = [("files", (path.name, path.read_bytes())) for path in folder.iterdir()]
    shown = client.submit("/compare/lkb", settings | {"values": outcomes, "action": "fit"}, files=files)
    assert "TCD50" in text_of(shown)
    record = saved(clinic, client.submit("/compare/lkb", fields_of(shown) | {"action": "save"}))
    assert record.outputs["events"] == sum(each["event"] for each in patients)
    assert record.outputs["td50_gy"]["low"] < 52 < record.outputs["td50_gy"]["high"]
    reopened = client.get("/compare/lkb", params={"from": record.id})
    assert "TCD50" in text_of(reopened)
    renamed = client.submit("/compare/lkb", fields_of(reopened) | {"structure": "PTV", "action": "save"})
    assert (renamed.status_code, "of another structure" in text_of(renamed)) == (422, True)
    assert client.get("/compare", params={"from": record.id}).status_code == 404
    (tmp_path / "outcomes.csv").write_text(outcomes)
    words = ("--outcomes", tmp_path / "outcomes.csv", "--structure", "GTV", "--endpoint", "control")
    assert foredose("compare", folder, *words, "--fixed-a", -10, "--json").lines == [record.outputs]
    request = {"structure": "GTV", "outcomes": outcomes, "extends": record.id}
    rows = api("planner").post(f"{API}/outcomes", json=request).json()
    again = api("planner").post(f"{API}/lkb-fits/preview", json=rows).json()
    assert again["gamma50"] == record.outputs["gamma50"]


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
    page.locator("#result").get_by_text("6 patients;").wait_for()
    page.get_by_role("button", name="Save study").click()
    page.wait_for_url("**/records/*")
    assert "3.00% higher" in page.inner_text(".headline")


def read_table(client, text, **data):
    return client.post(f"{API}/tables", files={"file": ("mu.csv", text)}, data=data).json()


def test_the_command_the_page_and_the_api_agree_on_a_table(pages, api, clinic, tmp_path):
    content = table(4, 1) + b"Grand Total,,,9000,9100,\n"
    (path := tmp_path / "mu.csv").write_bytes(content)
    lines = foredose("compare", path, "--by", "Site", "--json").lines
    rows = read_table(api("planner"), content, by="Site")
    groups = api("planner").post(f"{API}/studies/preview", json=rows).json()["groups"]
    client = pages("planner")
    shown = client.submit("/compare", files={"table": ("mu.csv", content)})
    assert (
        saved(clinic, client.submit("/compare", fields_of(shown) | {"action": "save"})).outputs["groups"]
        == groups
    )
    assert [line | {"warnings": []} for line in lines] == [
        each | {"seed": 1, "warnings": []} for each in groups
    ]


def effective_pair(number):
    files = plan_pair(number, 1)
    for name in "RD-Old.dcm", "RD-New.dcm":
        dose = pydicom.dcmread(io.BytesIO(files[name]))
        dose.DoseType = "EFFECTIVE"
        dose.save_as(written := io.BytesIO())
        files[name] = written.getvalue()
    return [("files", (f"{number}-{name}", data)) for name, data in files.items()]


@pytest.mark.parametrize("rbe_weighted", [False, True])
def test_every_route_agrees_on_plans_and_converts_no_effective_dose_unasked(
    pages, api, clinic, tmp_path, rbe_weighted
):
    files, folder = [*pair_files(1), *effective_pair(2)], tmp_path / "plans"
    folder.mkdir()
    for _, (name, data) in files:
        (folder / name).write_bytes(data)
    words = "--a Old --b New --metric NTCP --json" + " --rbe-weighted" * rbe_weighted
    line = foredose("compare", folder, *words.split()).lines[-1]
    client, options = pages("planner"), {"a": "Old", "b": "New", "metrics": ["NTCP"]}
    shown = client.submit(
        "/compare/plans", options | {"rbe_weighted": str(rbe_weighted).lower()}, files=files
    )
    result = client.submit("/compare/plans", fields_of(shown) | {"action": "confirm"})
    on_page = saved(clinic, client.submit("/compare", fields_of(result) | {"action": "save"})).outputs
    request = options | {"cases": [{"case_id": each} for each in fields_of(shown)["case"]]}
    rows = api("planner").post(f"{API}/plans", json=request | {"rbe_weighted": rbe_weighted}).json()
    assert api("planner").post(f"{API}/studies/preview", json=rows).json() == on_page
    assert (line["difference"], line["patients"]) == (on_page["groups"][-1]["difference"], 1 + rbe_weighted)
    for found in line, on_page:
        assert "effective_dose" in {warning["code"] for warning in found["warnings"]}


def test_a_client_cant_alter_provenance(api, clinic):
    client = api("planner")
    rows = read_table(client, table(3, 1), by="Site")
    forged = rows | {"simulated": False, "origins": [{"name": "real.csv", "sha256": "0" * 64}]}
    record = client.post(f"{API}/studies", json=forged).json()
    assert (record["simulated"], record["inputs"]["origins"]) == (True, rows["origins"])
    edited = client.post(f"{API}/studies", json=forged | {"pairs": rows["pairs"][1:]}).json()
    assert (edited["simulated"], edited["inputs"]["origins"]) == (True, [])
    assert client.post(f"{API}/studies", json=forged | {"reading": None}).json()["inputs"]["origins"] == []
    erasure.erase(
        clinic,
        SYSTEM,
        erasure.Erasure(patient_id="SIM-MU-01", confirm_patient_id="SIM-MU-01", reason="Asked"),
    )
    assert "no longer kept" in client.post(f"{API}/studies", json=rows).text


def test_extending_keeps_the_patient_column_and_knows_ids_without_their_zeros(pages, api):
    client, header = api("planner"), "Akte,Old,New\n"
    first = header + "".join(f"00{n},{90 + n},100\n00{n},{91 + n},100\n" for n in (1, 2, 3)) + "009,,100\n"
    record = client.post(f"{API}/studies", json=read_table(client, first, patient="Akte")).json()
    assert record["study_patients"] == ["001", "002", "003", "009"]
    again = read_table(client, header + "1,91,100\n4,94,100\n", extends=record["id"])
    assert client.post(f"{API}/studies", json=again).status_code == 409
    unnamed = {"pairs": [{"a": 94, "b": 100}], "extends": record["id"]}
    assert "patients would be miscounted" in client.post(f"{API}/studies", json=unnamed).text
    added = {"from": record["id"], "values": header + "4,94,100\n4,95,100\n", "action": "calculate"}
    assert "4 patients;" in text_of(pages("planner").submit("/compare", added))


def test_extending_a_fit_takes_changed_outcomes(api, cohort_files):
    client, patients = (
        api("planner"),
        [each | {"patient": f"00{n + 1}"} for n, each in enumerate(cohort_files[2])],
    )
    first = client.post(
        f"{API}/lkb-fits", json={"structure": "Rectum", "fixed_n": 0.09, "patients": patients}
    ).json()
    late = next(each for each in patients if not each["event"])
    lines = "".join(f"{int(each['patient'])},{int(each['event'] or each is late)}\n" for each in patients)
    request = {"structure": "Rectum", "outcomes": f"Patient,Outcome\n{lines}77,1\n", "extends": first["id"]}
    second = client.post(f"{API}/lkb-fits", json=client.post(f"{API}/outcomes", json=request).json()).json()
    assert (second["patients"], second["events"], second["n"]) == (
        len(patients),
        first["events"] + 1,
        first["n"],
    )
    assert [each["patient"] for each in second["inputs"]["left_out"]] == ["77"]
    assert "of 1 saved patient." in str(second["warnings"])
    assert "77" in second["study_patients"]
