"""Looking a patient up in the EHR, and the check of every save."""

import logging
import re
import threading
from urllib.parse import parse_qs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.clinic.links.fhir.patients import is_same_name
from app.clinic.links.fhir.resources import HumanName
from app.clinic.links.fhir.server import MOST_PAGES, token
from app.formats.dicom.writing import structure_set_file
from app.formats.patient import Patient
from tests.support.browser import assert_accessible
from tests.support.links import https_server
from tests.support.pelvis import FRAME, cylinder
from tests.support.record_system import MRN, bundle, outcome
from tests.support.web import text_of

ID, NAME, BORN = "ZQ-90417", "Müller, Jan Peter", "1950-03-07"
KNOWN = {"patient_id": ID, "patient_name": NAME, "patient_birth_date": BORN}


@pytest.fixture
def record_system(record_system, clinic):
    """Linked, and with one patient."""
    record_system.link(clinic)
    record_system.jan = record_system.admit(ID, NAME, BORN)
    return record_system


@pytest.fixture
def jan(record_system):
    return record_system.jan


def look_up(client, patient_id=ID):
    return client.post("/api/v1/record-system/patient", json={"patient_id": patient_id})


def save(client, **subject):
    volume = {} if "case_id" in subject else {"volume_cc": 40}
    return client.post("/api/v1/seeds/orders", json=volume | subject)


def case_of(client, name, born, simulated=False):
    prostate = cylinder("Prostate", 0, 20, 16)
    file = structure_set_file(Patient(ID, name, born), [prostate], FRAME, simulated=simulated)
    return client.post("/api/v1/cases", files={"files": ("RS.dcm", file)}).json()["cases"][0]["id"]


def test_an_id_gives_the_name_and_birth_date_and_is_in_no_url_or_log(record_system, api, caplog):
    record_system.admit(ID, "Elsewhere, Eva", "1960-01-01", system="urn:oid:2.999.2")
    caplog.set_level(logging.DEBUG)
    assert look_up(api()).json() == KNOWN
    assert look_up(api(), "90417").status_code == 404
    audit = api("admin").get("/api/v1/audit").text
    assert audit.count("link.query") == 2
    kept = audit + caplog.text + "".join(each.path for each in record_system.requests)
    assert "90417" not in kept and "Peter" not in kept


def test_an_id_is_text_and_matches_only_itself(record_system, api):
    for typed in f"X,{ID}", f"X,{MRN}|{ID}", f"{ID}&_count=1", "|", "\\", "\u200b":
        assert look_up(api(), typed).status_code == 404
    look_up(api(), "a|b,c$d\\e+ f&g")
    sent = parse_qs(record_system.requests[-1].body.decode())
    assert sent == {"identifier": [MRN + r"|a\|b\,c\$d\\e+ f&g"]}


@given(st.text("a\\|,$", max_size=8))
def test_a_token_has_one_separator_and_reads_back(value):
    escaped = token("s", value)
    assert re.sub(r"\\.|a", "", escaped) == "s|" and re.sub(r"\\(.)", r"\1", escaped) == f"s|{value}"


def test_the_one_patient_in_use_is_taken_from_all_pages(record_system, api, jan):
    merged = [{"type": "replaced-by", "other": {"reference": f"Patient/{jan['id']}"}}]
    record_system.admit("7", "Merged, Max", link=merged)
    record_system.admit("7", "Inactive, Ida", active=False)
    assert "inactive or was merged" in look_up(api(), "7").text
    names = [{"use": "maiden", "family": "Former"}, {"use": "official", "family": "Now", "given": ["Nina"]}]
    record_system.admit("7", names, "1950")
    assert look_up(api(), "7").json() == {
        "patient_id": "7",
        "patient_name": "Now, Nina",
        "patient_birth_date": None,
    }
    assert (
        save(api(), patient_id="7", patient_name="Former", patient_birth_date="1950-06-01").status_code == 201
    )
    record_system.admit("7", "Double, Dora")
    ambiguous = look_up(api(), "7")
    assert ambiguous.status_code == 409 and "2 patients with this ID" in ambiguous.text


def test_an_answer_is_not_taken_on_trust(record_system, api, jan):
    other = record_system.admit(f"{ID}1", "Other, Olaf")
    answers = [
        (200, bundle(other, jan, jan, outcome("informational", severity="warning")), "Jan Peter"),
        (200, bundle(other), "no patient with this ID"),
        (200, bundle(jan, total=2), "left some of its matches out"),
        (200, bundle(jan, outcome("too-costly", NAME)), "didn't complete the search (too-costly)"),
        (200, bundle(jan, following=f"{record_system.url}?again"), f"over {MOST_PAGES} pages"),
        (200, bundle(jan | {"id": "../Group/1"}), "not with a valid Patient"),
        (200, bundle(jan | {"birthDate": "07/03/1950"}), "not with a valid Patient"),
        (200, {}, "not with a valid Bundle"),
        (200, b"<html>Sign in</html>", "not with a JSON object"),
        (403, outcome("forbidden", NAME), "HTTP 403 Forbidden). Its reason: forbidden."),
        (400, outcome("Müller"), "Its reason: other."),
    ]
    for status, body, expected in answers:
        record_system.instead = lambda _, answer=(status, body): answer
        found = look_up(api())
        assert expected in found.text and (found.is_success or "Müller" not in found.text)


def test_no_link_or_redirect_leads_the_credentials_elsewhere(record_system, api, jan):
    seen = []
    with https_server(lambda request: seen.append(request) or (200, b"{}")) as elsewhere:
        own = record_system.url.removeprefix("https://").removesuffix("/fhir")
        for url in elsewhere, elsewhere[6:], f"https://{own}@{elsewhere[8:]}", f"http://{own}/fhir":
            record_system.instead = lambda _, url=url: (200, bundle(jan, following=url))
            assert "at another address" in look_up(api()).text
        record_system.instead = lambda _: (307, b"", ("Location", elsewhere))
        assert "HTTP 307" in look_up(api()).text
    assert not seen


@pytest.mark.parametrize(
    ("in_files", "registered", "agrees"),
    [
        ("MULLER, JAN", "Müller, Jan Peter", True),
        ("Jan Mueller", "Müller, Jan Peter", True),
        ("Müller, J.P. Dr", "Müller, Jan Peter", True),
        ("OBrien, Sean", "O’Brien, Seán", True),
        ("Vanderberg, Els", "van der Berg, Els", True),
        ("Sorensen, Lukasz", "Sørensen, Łukasz", True),
        ("山田太郎", "山田, 太郎", True),
        ("王, 明", "王, 明华", False),
        ("Müller, Jana", "Müller, Jan Peter", False),
        ("Müller, K", "Müller, Jan Peter", False),
        ("Müller, J J", "Müller, Jan Peter", False),
        ("Jan Peter", "Müller, Jan Peter", False),
        ("M, J", "Müller, Jan Peter", False),
        ("Anonymous", "Müller, Jan Peter", False),
        ("?", "Müller, Jan Peter", False),
    ],
)
def test_which_names_agree(in_files, registered, agrees):
    family, given_names = registered.split(", ")
    assert is_same_name(in_files, HumanName(family=family, given=given_names.split())) is agrees


@pytest.mark.parametrize(
    ("name", "born", "part"), [("Muller, Jan", "1950-07-03", "birth date"), ("Miller, Jan", BORN, "name")]
)
def test_a_mismatch_with_the_files_stops_the_save_whatever_is_ticked(
    record_system, api, pages, name, born, part
):
    subject = {"case_id": case_of(api(), name, born), "save_unchecked": True, "confirm_patient": True}
    refused = save(api(), **subject)
    assert refused.status_code == 409 and f"another {part} under this patient ID" in refused.text
    assert "Müller" not in refused.text
    page = pages().submit("/seeds", {"case_id": subject["case_id"], "action": "save", "confirmed": "true"})
    assert f"the EHR has {NAME} , born {BORN}" in text_of(page)
    assert api().get("/api/v1/records").json()["records"] == []


def test_a_save_keeps_the_files_identifiers_and_fills_their_gaps(record_system, api, pages):
    record = save(api(), case_id=case_of(api(), "MUELLER, JAN", "")).json()
    assert (record["patient_name"], record["patient_birth_date"]) == ("MUELLER, JAN", BORN)
    said = "Found in the EHR. The name agrees. The birth date is from the EHR."
    assert record["patient_check"] == {"found": True, "message": said}
    assert said in text_of(pages().get(f"/records/{record['id']}"))


def test_nothing_is_asked_for_simulated_files_a_preview_or_a_link_that_is_off(
    clinic, record_system, api, pages
):
    assert save(api(), case_id=case_of(api(), "Phantom", "", simulated=True)).status_code == 201
    assert save(api()).status_code == 201
    api().post("/api/v1/seeds/orders/preview", json={"volume_cc": 40, **KNOWN}).raise_for_status()
    record_system.link(clinic, enabled=False)
    assert "patient_check" not in save(api(), patient_id="8").json()
    assert "EHR" not in text_of(pages().get("/seeds"))
    assert look_up(api()).status_code == 409 and not record_system.requests


@pytest.mark.parametrize("trouble", ["refuses", "fails", "hangs", "knows nobody"])
def test_without_an_answer_a_save_asks_first_and_the_record_says_so(
    clinic, record_system, api, pages, trouble
):
    thawed = threading.Event()
    cause, record_system.instead = {
        "refuses": ("HTTP 403", lambda _: (403, b"")),
        "fails": ("HTTP 503", lambda _: (503, b"")),
        "hangs": ("didn't answer within 0.3 s", lambda _: thawed.wait() and None),
        "knows nobody": ("no patient with this ID", lambda _: (200, bundle(total=0))),
    }[trouble]
    record_system.link(clinic, timeout_s=0.3 if trouble == "hangs" else 10)
    typed = {"volume_cc": "41", "action": "save", **KNOWN}

    asked = pages().submit("/seeds", typed)
    assert cause in text_of(asked) and 'id="save_unchecked"' in asked.text and f'value="{NAME}"' in asked.text
    assert save(api(), **KNOWN).status_code == 409
    saved = text_of(pages().submit("/seeds", typed | {"save_unchecked": "true"}))
    assert "identity was not checked when this was saved" in saved and cause in saved

    thawed.set()
    record_system.instead = lambda _: None
    record_system.link(clinic, timeout_s=10)
    assert save(api(), **KNOWN).json()["patient_check"]["found"]


def test_a_retried_save_gives_its_record_while_the_server_is_down(record_system, api):
    request = {"json": {"volume_cc": 40, "patient_id": ID}, "headers": {"Idempotency-Key": "once"}}
    first = api().post("/api/v1/seeds/orders", **request).json()
    record_system.instead = lambda _: (503, b"")
    assert api().post("/api/v1/seeds/orders", **request).json() == first


@pytest.mark.parametrize("javascript", [True, False])
def test_typing_an_id_fills_the_rest_in_chromium(record_system, browse, javascript):
    record_system.admit("8", "Other, Olaf", "1961-01-02")
    page = browse(javascript=javascript)
    visited = []
    page.on("request", lambda request: visited.append(request.url))

    def enter(patient_id, answer):
        page.get_by_label("Patient ID").fill(patient_id)
        if javascript:
            page.keyboard.press("Tab")
        else:
            page.get_by_role("button", name="Look up").click()
        page.locator("#patient-found").get_by_text(answer).wait_for()
        return [page.get_by_label(label, exact=True).input_value() for label in ("Name", "Birth date")]

    page.goto("/seeds")
    page.get_by_label("Prostate volume").fill("42")
    assert enter("8", "Found: Other") == ["Other, Olaf", "1961-01-02"]
    assert enter("9", "no patient with this ID") == ["", ""]
    page.get_by_label("Name", exact=True).fill("Jan Muller")
    assert enter("8", "another name") == ["Jan Muller", ""]
    assert enter(ID, "Found: Müller") == ["Jan Muller", BORN]
    if javascript:
        assert_accessible(page)
    page.get_by_role("button", name="Save record").click()
    page.get_by_text("The record is saved.").wait_for()
    assert BORN in page.locator(".patient").first.inner_text() and ID not in "".join(visited)
