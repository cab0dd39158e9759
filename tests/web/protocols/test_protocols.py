import csv
import html
import re

import numpy as np
import pytest

from app.tools.plan.simulate import dicom_files
from tests.support.web import text_of

PROTOCOLS, CHHIP = "/api/v1/protocols", "/api/v1/protocols/prostate-chhip"
OURS = {"name": "Ours", "site": "Prostate", "fractions": [20], "goals": ["Rectum: Mean <= 45"]}


def saved_check(client, number, **more):
    files = [("files", each) for each in dicom_files(str(number), 0, number).items()]
    case_id = client.post("/api/v1/cases", files=files).json()["cases"][0]["id"]
    return client.post("/api/v1/plan/checks", json={"case_id": case_id, **more}).json()


def again(client, record):
    return client.post("/api/v1/plan/checks", json={"case_id": record["case_id"]}).json()


def test_a_starter_is_unconfirmed_until_an_admin_confirms_it_and_again_once_changed(api):
    admin, before = api("admin"), saved_check(api(), 1)

    assert api("planner").post(f"{CHHIP}/confirmation").status_code == 403
    confirmed = admin.post(f"{CHHIP}/confirmation").json()
    after = again(admin, before)
    changed = admin.put(CHHIP, json=OURS | {"based_on": 2}).json()

    assert [(each["version"], each["confirmed"]) for each in (confirmed, changed)] == [(2, True), (3, False)]
    assert "unconfirmed" in str(before["warnings"]) and "unconfirmed" not in str(after["warnings"])
    assert admin.get(f"/api/v1/records/{before['id']}").json()["goals"] == before["goals"]
    assert admin.put(CHHIP, json=OURS | {"name": "Theirs", "based_on": 2}).status_code == 409
    assert len(admin.get(CHHIP, params={"version": 1}).json()["goals"]) == 11


def test_the_clinics_own_protocol_takes_a_starters_place_until_it_is_retired(api):
    admin = api("admin")
    key = admin.post(PROTOCOLS, json=OURS).json()["key"]

    own = saved_check(admin, 1)
    twice = admin.post(PROTOCOLS, json=OURS | {"name": "OURS"})
    admin.post(f"{PROTOCOLS}/{key}/retirement")

    assert own["protocol"]["name"] == "Ours" and "has this name" in twice.text
    assert again(admin, own)["protocol"]["name"] == "Prostate CHHiP"
    assert api("planner").post(PROTOCOLS, json=OURS).status_code == 403


@pytest.mark.parametrize("goals", [[], ["Rectom: Mean <= 45"], ["Rectum: Mean >= 45"]])
def test_a_doubtful_protocol_is_saved_only_on_the_admins_word(api, goals):
    assert api("admin").post(PROTOCOLS, json=OURS | {"goals": goals}).status_code == 422
    assert (
        api("admin").post(PROTOCOLS, json=OURS | {"goals": goals, "accept_questions": True}).status_code
        == 201
    )


def typed_into(response):
    """What the editor's form would send: its text boxes and its selected options."""
    sent = {}
    boxes = re.findall(
        r'<input (?=[^>]*type="(?:text|hidden)")[^>]*name="([^"]+)"[^>]*value="([^"]*)"', response.text
    )
    for name, options in re.findall(r'<select name="([^"]+)"(.*?)</select>', response.text, re.S):
        boxes.append(
            (
                name,
                (re.search('value="([^"]*)" selected', options) or re.search('value="([^"]*)"', options))[1],
            )
        )
    for name, value in boxes:
        sent.setdefault(name, []).append(html.unescape(value))
    return sent


def test_pasted_cells_are_shown_then_questioned_and_then_saved(api, pages):
    admin = pages("admin")
    pasted = "Organ\tMetric\tSign\tLimit\tAt\nLiver-GTV\tMean\t<=\t13\t50 Gy\n"
    pasted += "\tMean\t<=\t15\t45 Gy\nDuodneum\tMax\t<\t30\t"

    shown = admin.submit("/protocols/new", {"name": "RTOG 1112", "pasted": pasted, "action": "save"})
    asked = admin.submit("/protocols/new", typed_into(shown) | {"action": "save"})
    accepted = html.unescape(re.search('name="accepted" value="([^"]*)"', asked.text)[1])
    saved = admin.submit("/protocols/new", typed_into(asked) | {"action": "save", "accepted": accepted})

    assert "Nothing is saved until" in text_of(shown) and "Is it Duodenum?" in accepted
    assert api().get(f"/api/v1{saved.url.path}").json()["goals"] == [
        "Liver-GTV: Mean[Gy] <= 15 at 45 Gy; 13 at 50 Gy",
        "Duodneum: Max[Gy] < 30",
    ]


def test_a_mistake_in_the_table_names_its_row_and_keeps_what_was_typed(pages):
    typed = typed_into(pages("admin").get("/protocols/prostate-chhip/edit"))
    typed["row-limit"][2] = "thirty"

    shown = pages("admin").submit("/protocols/prostate-chhip/edit", typed)

    assert "Row 3:" in text_of(shown) and typed_into(shown)["row-limit"] == typed["row-limit"]


def test_an_export_imports_as_it_was_and_stays_unconfirmed(api, pages):
    admin, exported = api("admin"), ("chhip.csv", api().get(f"{CHHIP}/protocol.csv").content)

    read = admin.post(f"{PROTOCOLS}/readings/file", files={"file": exported}).json()
    copy = admin.post(PROTOCOLS, json=read["protocol"] | {"name": "Copy"}).json()
    shown = pages("admin").submit("/protocols/new", {"action": "import"}, files={"files": exported})

    original = admin.get(CHHIP).json()
    assert all(copy[key] == original[key] for key in ("goals", "covers", "source", "confirmed"))
    assert typed_into(shown)["name"] == ["Prostate CHHiP"] and typed_into(shown)["fractions"] == ["20"]


@pytest.mark.both_engines
def test_goals_across_patients_count_each_plan_once_and_place_this_one(api, pages):
    client = api()
    *kept, mistake = (saved_check(client, number) for number in range(1, 5))
    again(client, kept[0])
    client.post(f"/api/v1/records/{mistake['id']}/withdrawal", json={"reason": "Wrong dose"})
    values = [record["goals"][0]["value"] for record in kept]
    best = kept[1 + int(np.argmin(values[1:]))]

    across = client.get(f"{CHHIP}/patients", params={"record": best["id"]}).json()
    table = list(csv.DictReader(client.get(f"{CHHIP}/patients.csv").content.decode("utf-8-sig").splitlines()))
    later = client.get(f"{CHHIP}/patients", params={"since": "2999-01-01"}).json()
    shown = pages().get("/protocols/prostate-chhip/patients", params={"record": best["id"], "since": ""})

    first = across["goals"][0]
    assert (across["plans"], later["plans"], first["counts"]) == (3, 0, {"met": 3})
    assert first["quartiles"][::2] == sorted(values) and first["this_plan"] == min(values[1:])
    assert first["better_than_pct"] == 50 * sum(value > first["this_plan"] for value in values)
    assert sorted(float(row["Rectum V40.8Gy[%]"]) for row in table) == sorted(values)
    assert "3 plans" in text_of(shown) and "Simulated" in text_of(shown)
