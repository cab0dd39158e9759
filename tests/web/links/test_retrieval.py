"""Finding and retrieving, from Orthanc and from DCMTK's archive."""

import io
import logging
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom.data import get_testdata_file
from pynetdicom import AE, evt
from pynetdicom.sop_class import RTPlanStorage
from sqlalchemy import select

from app.clinic.jobs.orm import Piece
from app.clinic.jobs.work import run_piece
from app.clinic.links.dicom import query
from app.clinic.links.dicom.association import connected
from app.clinic.links.dicom.entity import FIND, GET, VERIFICATION
from app.clinic.links.dicom.peer import PEER
from app.errors import InputError
from app.formats.dicom.new_files import new_item
from tests.support.browser import assert_accessible
from tests.support.dicom_network import Dcmqrscp, changed, retrieve_in_chromium, uid_of
from tests.support.jobs import end_waits, run_jobs
from tests.support.links import change, frozen, refusing_port, set_up, silent_port
from tests.support.pelvis import pelvis_file
from tests.support.planned_case import planned_files
from tests.support.web import text_of

ID = "ZQ-90417"


@cache
def two_plans(patient_id=ID):
    return planned_files(patient_id, plans=(("Plan A", 1), ("Plan B", 0.5)))


def search(client, patient_id=ID):
    return client.post("/api/v1/retrieval/search", json={"patient_id": patient_id})


def retrieve(client, *files, patient_id=ID):
    asked = {"patient_id": patient_id, "uids": list(map(uid_of, files))}
    return client.post("/api/v1/retrieval/cases", json=asked)


def uids_in(answer):
    assert answer.status_code == 201, answer.text
    return {file["uid"] for file in answer.json()["files"]}


def stored_files(clinic):
    return [path for name in ("files", "incoming") for path in clinic.folder(name).glob("*/*")]


@pytest.fixture
def dcmqrscp(tmp_path_factory):
    with Dcmqrscp(tmp_path_factory.mktemp("dcmqrscp")) as server:
        yield server


@pytest.mark.parametrize("method", ["get", "move"])
@pytest.mark.parametrize("server", ["orthanc", "dcmqrscp"])
def test_a_plan_brings_its_own_structure_set_and_dose_and_nothing_else(
    request, clinic, api, server, method, caplog
):
    archive, files = request.getfixturevalue(server), two_plans()
    study = pydicom.dcmread(io.BytesIO(files["RS.dcm"])).StudyInstanceUID
    image = Path(get_testdata_file("CT_small.dcm", download=False)).read_bytes()
    ct = changed(image, PatientID=ID, PatientName="Test Phantom", StudyInstanceUID=study)
    # A dose can be in another study than its plan.
    dose = changed(files["RD1.dcm"], StudyInstanceUID="1.2.826.0.1.3680043.8.498.9")
    archive.load(*(files | {"RD1.dcm": dose}).values(), ct, pelvis_file(ID), *two_plans(f"{ID}1").values())
    archive.link(clinic, retrieval=method)
    caplog.set_level(logging.DEBUG)

    listed = search(api()).json()["objects"]
    assert sorted(each["kind"] for each in listed) == ["dose"] * 2 + ["plan"] * 2 + ["structure set"] * 2
    with archive.receiver(clinic):
        case = retrieve(api(), files["RP1.dcm"])
        assert uids_in(case) == {uid_of(files[name]) for name in ("RP1.dcm", "RS.dcm", "RD1.dcm")}
        assert retrieve(api(), files["RP1.dcm"]).json()["id"] == case.json()["id"]
        assert len(stored_files(clinic)) == 3 and api().get("/api/v1/inbox").json()["cases"] == []
        assert uids_in(retrieve(api(), files["RS.dcm"])) == {uid_of(files["RS.dcm"])}
    assert ID not in caplog.text and ID not in api("admin").get("/api/v1/audit").text


def test_an_id_is_text_and_matches_only_itself(clinic, orthanc, api):
    ids = ["AB*1", "AB?1", "ABC1", "ABCD1", "00123", "123", "Ø-7"]
    orthanc.load(*map(pelvis_file, ids))
    orthanc.link(clinic)
    for patient_id in ids:
        assert [each["patient_id"] for each in search(api(), patient_id).json()["objects"]] == [patient_id]
    for patient_id in "AB*", "A??1", "0123":
        assert search(api(), patient_id).json()["objects"] == []
    for patient_id in "*", "????", "A***", "ABC1\\123", " ", "\u200b":
        assert search(api(), patient_id).status_code == 422
    assert retrieve(api(), pelvis_file("ABC1"), patient_id="AB?1").status_code == 422
    assert stored_files(clinic) == []


@given(st.text("A1*?\\ \n\u200b", max_size=8))
def test_a_matching_key_never_matches_everyone(typed):
    try:
        key = query.matching_key(typed)
    except InputError:
        return
    assert len(key) == len(typed) and {"*", "\\"}.isdisjoint(key) and set(key) & {"A", "1"}


def test_a_plan_whose_structure_set_is_another_patients_is_refused(clinic, orthanc, api):
    files = two_plans()
    orthanc.load(files["RP0.dcm"], changed(files["RS.dcm"], PatientID="OTHER", StudyInstanceUID="1.2.3"))
    orthanc.link(clinic)
    assert "lacks the structure set" in retrieve(api(), files["RP0.dcm"]).json()["message"]
    assert stored_files(clinic) == []


@contextmanager
def scripted_peer(clinic, sends, status=0xFF00):
    """A peer that lists one plan of ID, answers a query with `status`, and gives `sends` for the plan."""
    listed = uid_of(two_plans()["RP0.dcm"])

    def find(_):
        keys = {"StudyInstanceUID": "1.1", "SeriesInstanceUID": "1.2", "SOPInstanceUID": listed}
        yield status, new_item(PatientID=ID, Modality="RTPLAN", **keys)

    def get(_):
        yield 1
        yield 0xFF00, pydicom.dcmread(io.BytesIO(sends))

    entity = AE("ODD")
    entity.add_supported_context(FIND)
    entity.add_supported_context(GET)
    entity.add_supported_context(RTPlanStorage, scu_role=True, scp_role=True)
    handlers = [(evt.EVT_C_FIND, find), (evt.EVT_C_GET, get)]
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
    address = {"host": "127.0.0.1", "port": server.server_address[1], "ae_title": "ODD"}
    set_up(clinic, PEER, name="Odd", use_tls=False, **address)
    try:
        yield
    finally:
        entity.shutdown()


@pytest.mark.parametrize(
    ("other", "words"),
    [({"PatientID": "OTHER"}, "another patient’s"), ({"SOPInstanceUID": "1.9"}, "didn't send")],
)
def test_an_object_that_was_not_asked_for_is_not_kept(clinic, api, other, words):
    plan = two_plans()["RP0.dcm"]
    with scripted_peer(clinic, changed(plan, **other)):
        assert words in retrieve(api(), plan).json()["message"]
    assert stored_files(clinic) == []


def test_a_failed_query_is_not_taken_for_an_empty_one(clinic, api):
    with scripted_peer(clinic, b"", status=0xC001):
        assert "refused the query (status C001)" in search(api()).json()["message"]


def test_a_move_without_the_receiver_says_so(clinic, orthanc, api):
    orthanc.load(pelvis_file(ID))
    orthanc.link(clinic, retrieval="move")
    assert "check that Foredose’s receiver runs" in retrieve(api(), pelvis_file(ID)).text


def outcome_of_test(admin, link):
    return admin.post(f"/api/v1/links/{link.id}/test").json()["last_test"]["message"]


def test_the_connection_test_names_each_fault(clinic, orthanc, api):
    with refusing_port() as refusing, silent_port() as silent:
        faults = {
            "offers C-ECHO, C-FIND, C-GET, Encapsulated PDF, RT Structure Set": {},
            "refused the connection": {"port": refusing},
            "didn't answer within 0.2 s": {"port": silent, "timeout_s": 0.2},
            "didn't answer within 0.3 s": {"port": silent, "timeout_s": 0.3, "use_tls": False},
            "certificate that isn't trusted": {"ca_certificates": ""},
            "isn't trusted (Hostname mismatch": {"host": "localhost"},
            "Called AE title not recognised": {"ae_title": "OTHER"},
            "broke off": {"client_certificate": "", "client_key": None},
            "broke off the association": {"use_tls": False},
            "association": {"own_ae_title": "STRANGER"},
        }
        for number, (words, changes) in enumerate(faults.items()):
            assert words in outcome_of_test(api("admin"), orthanc.link(clinic, name=str(number), **changes))
    assert "PRIVATE KEY" not in api("admin").get("/api/v1/links").text


@pytest.mark.parametrize(
    "wrong", [{"host": "https://pacs"}, {"host": "a..b"}, {"ae_title": "A\\B"}, {"client_key": "not a key"}]
)
def test_settings_that_cannot_work_are_refused(clinic, orthanc, wrong):
    with pytest.raises(InputError):
        orthanc.link(clinic, **wrong)


def test_a_response_waits_for_its_request_however_late_that_looks(clinic, orthanc, monkeypatch):
    with connected(orthanc.link(clinic), [VERIFICATION]) as connection:
        association = connection.association
        send = association.dimse.send_msg

        def send_while_the_reactor_polls(*message):
            send(*message)
            while association.dimse.msg_queue.empty():
                time.sleep(0.01)
            association.dimse.get_msg(block=False)

        monkeypatch.setattr(association.dimse, "send_msg", send_while_the_reactor_polls)
        assert association.send_c_echo().Status == 0


def test_an_archive_that_hangs_and_comes_back_loses_nothing(clinic, orthanc, pages):
    orthanc.load(*two_plans().values())
    link = orthanc.link(clinic, timeout_s=0.2)
    with frozen(orthanc.process):
        answer = pages().submit("/retrieval", {"patient_id": ID})
    assert answer.status_code == 503 and "didn't answer within 0.2 s" in text_of(answer) and ID in answer.text
    change(clinic, link, timeout_s=30)
    assert "Plan B" in text_of(pages().submit("/retrieval", {"patient_id": ID}))
    unchosen = text_of(pages().submit("/retrieval/cases", {"patient_id": ID}))
    assert "is missing" in unchosen and "Plan B" in unchosen


def test_with_no_peer_nothing_is_offered(api, pages):
    assert "No planning system or archive is set up" in text_of(pages().get("/retrieval"))
    assert "/retrieval" not in pages("planner").get("/cohorts/new?tool=spacer").text
    assert search(api()).status_code == 409


def rows_of(planner, cohort_id):
    rows = planner.get(f"/api/v1/cohorts/{cohort_id}/rows").json()["rows"]
    return {row["patient_id"]: row for row in rows}


@pytest.mark.both_engines
def test_a_list_of_ids_fills_a_cohort_through_an_outage(clinic, orthanc, api, pages):
    planner, files = api("planner"), two_plans()
    approved = changed(files["RP1.dcm"], ApprovalStatus="APPROVED")
    orthanc.load(*(files | {"RP1.dcm": approved}).values(), pelvis_file("P-1"), pelvis_file("P-10"))
    orthanc.link(clinic)
    asked = {"tool": "spacer", "name": "Past", "patient_ids": [ID, "P-1", "p-1", "P-2"]}
    job = planner.post("/api/v1/cohorts/retrieval", json=asked).json()
    url = f"/cohorts/{job['cohort_id']}"

    orthanc.stop()
    run_jobs(clinic)
    orthanc.start()
    assert "refused the connection. Foredose keeps trying" in text_of(pages("planner").get(url))
    end_waits(clinic)
    with clinic.reading() as session:
        first = session.scalar(select(Piece.id).order_by(Piece.number))
    run_piece(clinic, first)
    assert "keeps trying" not in text_of(pages("planner").get(url))
    run_jobs(clinic)
    assert planner.get(f"/api/v1/jobs/{job['id']}").json()["state"] == "done"
    rows = rows_of(planner, job["cohort_id"])
    assert len(rows) == 3 and "no plan or structure set under this ID" in rows["P-2"]["reason"]
    kept = {uid_of(path.read_bytes()) for path in stored_files(clinic)}
    assert kept == set(map(uid_of, (approved, files["RD1.dcm"], files["RS.dcm"], pelvis_file("P-1"))))

    orthanc.load(pelvis_file("P-2"))
    assert "\nP-2</textarea>" in pages("planner").get(f"{url}/retrieval").text
    pages("planner").submit(f"{url}/retrieval", {"patient_ids": "P-1\nP-2"}).raise_for_status()
    run_jobs(clinic)
    assert len(rows_of(planner, job["cohort_id"])) == 3 and len(stored_files(clinic)) == 5


@pytest.mark.parametrize(
    ("asked", "plans", "scans"),
    [({}, ["After", "Before"], 3), ({"unplanned_scans": False, "plan_label": "aft"}, ["After"], 1)],
)
def test_a_tool_of_several_scans_gets_the_best_plan_on_each(clinic, orthanc, api, asked, plans, scans):
    before, after = planned_files(ID, [("Before", 1)]), planned_files(ID, [("After", 1), ("After, draft", 2)])
    after["RP0.dcm"] = changed(after["RP0.dcm"], ApprovalStatus="APPROVED")
    orthanc.load(*before.values(), *after.values(), pelvis_file(ID))
    orthanc.link(clinic)
    cohort = {"tool": "spacer", "name": "Past", "patient_ids": [ID]}
    api("planner").post("/api/v1/cohorts/retrieval", json=cohort | asked).raise_for_status()
    run_jobs(clinic)
    kept = [pydicom.dcmread(path) for path in stored_files(clinic)]
    assert sorted(each.RTPlanLabel for each in kept if each.Modality == "RTPLAN") == plans
    assert sum(each.Modality == "RTSTRUCT" for each in kept) == scans


def test_a_patient_who_is_erased_while_waiting_is_not_retrieved(clinic, orthanc, api):
    orthanc.load(pelvis_file(ID))
    orthanc.link(clinic)
    asked = {"tool": "spacer", "name": "Past", "patient_ids": [ID]}
    assert (
        "Entry 2"
        in api("planner").post("/api/v1/cohorts/retrieval", json=asked | {"patient_ids": [ID, "*"]}).text
    )
    job = api("planner").post("/api/v1/cohorts/retrieval", json=asked).json()
    erasure = {"patient_id": ID, "confirm_patient_id": ID, "reason": "Consent withdrawn"}
    api("admin").post("/api/v1/erasure", json=erasure).raise_for_status()
    run_jobs(clinic)
    assert stored_files(clinic) == [] and rows_of(api("planner"), job["cohort_id"]) == {}


def test_a_real_case_goes_from_orthanc_to_a_decision_and_its_report_goes_back(
    shared_data, clinic, orthanc, browse
):
    paths = sorted((shared_data / "dicom" / "prostate_ldr_oncentra").glob("*.dcm"))
    # Its name was blanked, and a report needs two identifiers.
    files = [changed(path.read_bytes(), PatientName="Phantom^Seeds") for path in paths]
    original = pydicom.dcmread(io.BytesIO(files[-1]))
    orthanc.load(*files)
    orthanc.link(clinic)
    page = browse()
    retrieve_in_chromium(page, original.PatientID)
    page.goto(f"/spacer?case={page.url.rpartition('/')[2]}")
    page.click("text=Confirm and calculate")
    page.get_by_role("button", name="Save").click()
    page.locator("#decision [name=choice]").first.check()
    page.locator("#decision [name=reason]").fill("As agreed")
    page.click("text=Record decision")
    page.click("text=Send the report to")
    page.wait_for_selector("#deliveries >> text=Waiting")
    run_jobs(clinic)
    page.wait_for_selector("#deliveries >> text=Arrived")
    assert_accessible(page)
    [report] = orthanc.reports()
    assert (report.PatientName, report.StudyInstanceUID) == (original.PatientName, original.StudyInstanceUID)
