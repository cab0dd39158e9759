"""Sending reports and structure sets by C-STORE, to Orthanc and to DCMTK's storescp."""

import os
import subprocess
import time
from contextlib import ExitStack

import pydicom
import pytest

from app.clinic.jobs import jobs
from app.clinic.links.dicom.peer import PEER
from tests.support.dicom_network import changed, storescp
from tests.support.environment import program
from tests.support.jobs import end_waits, run_jobs
from tests.support.links import change, free_port, frozen, set_up
from tests.support.pelvis import pelvis_file
from tests.support.processes import COMMAND
from tests.support.web import text_of

NAME = "Ødegård^Åse^^Dr"


def decided(client, kind="spacer/assessments", choice="spacer", **asked):
    if not asked:
        file = changed(pelvis_file("ZQ-90417"), PatientName=NAME, AccessionNumber="A77")
        asked = {
            "case_id": client.post("/api/v1/cases", files={"files": ("RS", file)}).json()["cases"][0]["id"]
        }
    url = f"/api/v1/records/{client.post(f'/api/v1/{kind}', json=asked).json()['id']}"
    client.post(f"{url}/decision", json={"choice": choice, "reason": "As agreed"}).raise_for_status()
    return url


def typed_order(client):
    patient = {"patient_id": "00123", "patient_name": "Phantom, Test"}
    return decided(client, "seeds/orders", "no_order", volume_cc=40, **patient)


def delivery(client, url):
    [only] = client.get(f"{url}/deliveries").json()["deliveries"]
    return only


def faults_of(data, folder):
    (folder / "sent.dcm").write_bytes(data)
    checked = subprocess.run([program("dciodvfy"), folder / "sent.dcm"], capture_output=True, text=True)
    assert "EncapsulatedPDF" in checked.stderr or "RTStructureSet" in checked.stderr
    return [line for line in checked.stderr.splitlines() if "Error" in line]


@pytest.mark.parametrize("make", [decided, typed_order])
def test_a_report_arrives_as_a_valid_object_of_its_patient(clinic, orthanc, api, tmp_path, make):
    link, url = orthanc.link(clinic), make(api())
    api().post(f"{url}/deliveries", json={"link_id": link.id}).raise_for_status()
    run_jobs(clinic)
    [report], pdf = orthanc.reports(), api().get(f"{url}/report.pdf").content
    assert report.EncapsulatedDocument[: report.EncapsulatedDocumentLength] == pdf
    assert delivery(api(), url)["reference"] == report.SOPInstanceUID
    assert faults_of(orthanc.files()[0], tmp_path) == []
    filed = report.PatientID, report.PatientName, report.AccessionNumber, report.DocumentTitle.split()[0]
    assert filed == (
        ("ZQ-90417", NAME, "A77", "SIMULATED")
        if make is decided
        else ("00123", "Phantom^Test", "", "Foredose:")
    )


def test_a_worker_that_dies_after_sending_makes_no_duplicate(clinic, orthanc, api, monkeypatch):
    orthanc.link(clinic, reports="automatic")
    url = typed_order(api())

    def die(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(jobs, "hold", die)
        run_jobs(clinic)
    assert (len(orthanc.reports()), delivery(api(), url)["state"]) == (1, "waiting")
    run_jobs(clinic)
    assert (len(orthanc.reports()), delivery(api(), url)["state"]) == (1, "arrived")


def test_a_worker_that_starts_later_sends_what_waits_and_takes_up_a_retry(clinic, orthanc, api):
    orthanc.link(clinic, reports="automatic")
    url = typed_order(api())
    orthanc.stop()
    with (
        subprocess.Popen(
            [*COMMAND, "worker"], env=os.environ | {"FOREDOSE_DATA_DIR": str(clinic.settings.data_dir)}
        ) as worker,
        ExitStack() as cleanup,
    ):
        cleanup.callback(worker.terminate)
        try:
            while "refused the connection" not in (waiting := delivery(api(), url))["message"]:
                assert worker.poll() is None and waiting["state"] == "waiting"
                time.sleep(0.2)
        finally:
            orthanc.start()
        api().post(f"{url}/deliveries/{waiting['id']}/retry").raise_for_status()
        [job] = api("planner").get("/api/v1/jobs").json()["jobs"]
        ended = jobs.wait(clinic, job["id"], 60)
    assert (ended.state, len(orthanc.reports())) == ("done", 1)


def test_a_report_waits_for_an_archive_that_hangs(clinic, orthanc, api, pages):
    link = orthanc.link(clinic, reports="automatic", timeout_s=0.2)
    url = typed_order(api())
    with frozen(orthanc.process):
        run_jobs(clinic)
    assert "didn't answer within 0.2 s" in delivery(api(), url)["message"]
    change(clinic, link, timeout_s=30)
    end_waits(clinic)
    run_jobs(clinic)
    assert (len(orthanc.reports()), delivery(api(), url)["state"]) == (1, "arrived")
    api().post(f"{url}/withdrawal", json={"reason": "Wrong volume"})
    run_jobs(clinic)
    assert "its copy is still there" in text_of(pages().get(url.removeprefix("/api/v1")))
    assert len(orthanc.reports()) == 1


@pytest.mark.parametrize(
    ("options", "state", "words"),
    [
        (["--refuse"], "failed", "rejected the association"),
        (["--abort-after"], "waiting", "broke off the association"),
        (["--sleep-during", "30"], "waiting", "didn't answer within 0.5 s"),
        (["--filename-extension", "/no-such-folder"], "waiting", "refused the report (status A700)"),
    ],
)
def test_a_peer_that_refuses_fails_or_hangs_gets_the_report_once_it_is_back(
    clinic, api, tmp_path_factory, options, state, words
):
    port, folder = free_port(), tmp_path_factory.mktemp("storescp")
    address = {"host": "127.0.0.1", "port": port, "ae_title": "TPS", "use_tls": False}
    timeout_s = 0.5 if "--sleep-during" in options else 30
    link = set_up(clinic, PEER, name="TPS", reports="automatic", timeout_s=timeout_s, **address)
    url = typed_order(api())
    with storescp(folder, port, *options):
        run_jobs(clinic)
    first = delivery(api(), url)
    assert first["state"] == state and words in first["message"]
    change(clinic, link, timeout_s=30)
    api().post(f"{url}/deliveries/{first['id']}/retry").raise_for_status()
    with storescp(folder, port):
        run_jobs(clinic)
    [arrived] = folder.glob("PDF*")
    assert pydicom.dcmread(arrived).SOPInstanceUID == delivery(api(), url)["reference"]
