import errno
import itertools
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pydicom
import pytest
from pydicom import uid
from pydicom.data import get_testdata_file
from pynetdicom import AE

from app.clinic.cases import inbox
from app.clinic.cases.receiver import Sender, server_tls, start_receiver
from app.errors import InputError
from tests.support import conformance
from tests.support.browser import assert_accessible
from tests.support.commands import foredose
from tests.support.dicom_network import changed, client_identity, dcmtk, dcmtk_program
from tests.support.links import authority_pem, write_certificate
from tests.support.pelvis import pelvis_file
from tests.support.planned_case import planned_files, write_files
from tests.support.processes import started


@pytest.fixture
def port(clinic):
    senders = [Sender.parse("TPS"), Sender.parse("FAR@127.0.0.2")]
    server = start_receiver(clinic, senders, "FOREDOSE", ("127.0.0.1", 0))
    yield server.server_address[1]
    server.ae.shutdown()


@pytest.fixture
def file(tmp_path):
    numbers = itertools.count()

    def write(patient_id="T-1", **changes):
        path = tmp_path / f"{next(numbers)}.dcm"
        path.write_bytes(pelvis_file(patient_id))
        dataset = pydicom.dcmread(path)
        dataset.update(changes)
        dataset.save_as(path)
        return path

    return write


def test_a_real_case_goes_from_storescu_to_a_result(shared_data, clinic, browse):
    folder = shared_data / "dicom" / "prostate_ldr_oncentra"
    page = browse()
    with started("listen", "--allow", "TPS", FOREDOSE_DATA_DIR=str(clinic.settings.data_dir)) as receiver:
        port = receiver.url.rpartition(":")[2]
        assert dcmtk("storescu", port, folder / "RS.dcm", sender="OTHER").returncode != 0
        assert dcmtk("storescu", port, folder / "RD.dcm").returncode == 0
        page.goto("/inbox")
        assert "No structure set yet" in page.inner_text("tbody")
        assert dcmtk("storescu", port, folder / "RS.dcm").returncode == 0
        receiver.kill()  # what it acknowledged is on the disk
    page.goto("/")
    page.click("text=New from the planning system: 1 case")
    assert "No plan yet" in page.inner_text("tbody")
    assert_accessible(page)
    page.click("tbody >> text=Spacer assessment")
    page.click("text=Confirm and calculate")
    assert page.inner_text(".headline").startswith("No spacer")


def test_only_a_listed_title_at_its_own_address_is_answered(port):
    assert dcmtk("echoscu", port).returncode == 0
    for sender in "OTHER", "FAR":
        assert "Calling AE Title Not Recognized" in dcmtk("echoscu", port, sender=sender).stderr


@pytest.mark.both_engines
def test_a_resent_object_is_harmless_and_a_changed_one_waits_for_a_person(port, file, api):
    first, edited, again = file(), file(StructureSetLabel="Edited"), file(StructureSetLabel="Again")
    assert dcmtk("storescu", port, first, first, edited, edited, again).returncode == 0
    waiting = api().get("/api/v1/inbox").json()
    ((kept,),), (edited, other) = [case["files"] for case in waiting["cases"]], waiting["set_aside"]

    assert api().post(f"/api/v1/inbox/set-aside/{other['sha256']}", json={"keep": False}).json() is None
    case = api().post(f"/api/v1/inbox/set-aside/{edited['sha256']}", json={"keep": True}).json()
    assert {each["sha256"] for each in case["files"]} == {kept["sha256"], edited["sha256"]}
    assert api().get("/api/v1/inbox").json()["set_aside"] == []
    ask = {"case_id": case["id"]}
    assert "2 structure sets" in api().post("/api/v1/spacer/assessments", json=ask).json()["message"]
    assert api().post("/api/v1/spacer/assessments", json=ask | {"structure_set": "Edited"}).is_success


def test_another_transfer_syntax_is_the_same_object(clinic, file):
    path = file()
    dataset = pydicom.dcmread(path)
    outcomes = []
    for syntax in pydicom.uid.ExplicitVRLittleEndian, pydicom.uid.ImplicitVRLittleEndian:
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.save_as(path)
        outcomes.append(inbox.receive(clinic, "TPS", path.read_bytes()))
    assert outcomes == ["stored", "repeated"]


def test_associations_at_once_make_one_case_a_patient(port, file, api):
    files = [file(patient_id, SOPInstanceUID=f"1.2.{number}") for number, patient_id in enumerate("AABBA", 1)]
    files.append(file("A", SOPInstanceUID="1.2.9", PatientBirthDate="19990101"))
    with ThreadPoolExecutor(6) as pool:
        assert {ran.returncode for ran in pool.map(lambda path: dcmtk("storescu", port, path), files)} == {0}
    cases = api().get("/api/v1/inbox").json()["cases"]
    assert sorted((case["patient_id"], len(case["files"])) for case in cases) == [
        ("A", 1),
        ("A", 3),
        ("B", 2),
    ]


def test_the_inbox_names_a_missing_beam_until_it_arrives(shared_data, clinic, api):
    last, *others = sorted((shared_data / "dicom" / "beam_doses_oncentra").iterdir())
    for path in others:
        inbox.receive(clinic, "TPS", path.read_bytes())
    assert "beam" in api().get("/api/v1/inbox").json()["cases"][0]["lacks"][0].lower()
    inbox.receive(clinic, "TPS", last.read_bytes())
    assert api().get("/api/v1/inbox").json()["cases"][0]["lacks"] == []


def test_images_are_accepted_and_not_kept(port, clinic):
    assert dcmtk("storescu", port, get_testdata_file("CT_small.dcm", download=False)).returncode == 0
    assert list(clinic.files.folder.iterdir()) == []


def wait_for_log(caplog, words):
    """The receiver logs in its own thread, when the sender has already gone."""
    for _ in range(500):
        if words in caplog.text:
            return
        time.sleep(0.02)
    raise AssertionError(caplog.text)


def test_a_whole_export_arrives_whatever_comes_first(port, api, tmp_path, caplog):
    caplog.set_level("INFO", "foredose")
    case = planned_files("ZQ-90417")
    unneeded = [
        uid.RTBeamsTreatmentRecordStorage,
        uid.SegmentationStorage,
        uid.DeformableSpatialRegistrationStorage,
    ]
    others = {each: changed(case["RP0.dcm"], SOPClassUID=each) for each in unneeded}
    others["private"] = changed(case["RP0.dcm"], SOPClassUID="1.2.826.0.1.3680043.8.498.7", Modality="OT")
    folder = write_files(tmp_path / "export", others | case)
    images = [
        get_testdata_file(name, download=False) for name in ("JPEG2000.dcm", "MR_small_jpeg_ls_lossless.dcm")
    ]
    sent = dcmtk(
        "dcmsend",
        port,
        "-v",
        "--no-uid-checks",
        "--decompress-never",
        *images,
        *(folder / name for name in others | case),
    )
    assert "with status SUCCESS  : 9" in sent.stderr + sent.stdout
    [arrived] = api().get("/api/v1/inbox").json()["cases"]
    assert (len(arrived["files"]), arrived["lacks"]) == (3, [])
    wait_for_log(caplog, "1 RT Dose Storage stored")
    assert caplog.text.count("discarded") == 6 and "1 Segmentation Storage discarded" in caplog.text
    assert "ZQ-90417" not in caplog.text and "Phantom" not in caplog.text


@pytest.mark.parametrize(
    ("convert", "syntax"),
    [(("dcmconv", "+td"), uid.DeflatedExplicitVRLittleEndian), (("dcmconv", "+tb"), uid.ExplicitVRBigEndian)],
)
def test_an_object_is_kept_in_the_only_syntax_that_its_sender_offers(port, clinic, file, convert, syntax):
    path = file()
    subprocess.run([dcmtk_program(convert[0]), convert[1], path, path], check=True)
    sender = AE("TPS")
    sender.add_requested_context(uid.RTStructureSetStorage, syntax)
    association = sender.associate("127.0.0.1", port, ae_title="FOREDOSE")
    assert association.send_c_store(path).Status == 0
    association.release()
    [kept] = clinic.files.folder.glob("*/*")
    assert pydicom.dcmread(kept).file_meta.TransferSyntaxUID == syntax


def test_a_readable_syntax_is_chosen_where_one_is_offered(port):
    sender = AE("TPS")
    sender.add_requested_context(
        uid.RTDoseStorage, [uid.JPEGLSLossless, uid.ExplicitVRBigEndian, uid.ExplicitVRLittleEndian]
    )
    association = sender.associate("127.0.0.1", port, ae_title="FOREDOSE")
    assert association.accepted_contexts[0].transfer_syntax == [uid.ExplicitVRLittleEndian]
    association.release()


def test_a_plan_of_an_unknown_private_class_is_kept(port, api, tmp_path):
    (tmp_path / "RP").write_bytes(
        changed(planned_files()["RP0.dcm"], SOPClassUID="1.2.826.0.1.3680043.8.498.7")
    )
    assert dcmtk("dcmsend", port, "--no-uid-checks", tmp_path / "RP").returncode == 0
    assert api().get("/api/v1/inbox").json()["cases"][0]["files"][0]["kind"] == "plan"


def test_over_tls_only_a_certified_sender_is_answered(clinic, file, api, tmp_path, caplog):
    (ca := tmp_path / "ca.pem").write_text(authority_pem())
    identity = write_files(tmp_path, {name: text.encode() for name, text in client_identity().items()})
    certified = "+tls", identity / "client_key", identity / "client_certificate", "+cf", ca
    tls = server_tls(*write_certificate(tmp_path), ca)
    server = start_receiver(clinic, [Sender.parse("TPS")], "FOREDOSE", ("127.0.0.1", 0), tls)
    port = server.server_address[1]
    try:
        with socket.create_connection(("127.0.0.1", port)):  # a silent client holds nobody up
            assert dcmtk("storescu", port, *certified, file()).returncode == 0
        assert dcmtk("storescu", port, file("T-2")).returncode != 0
        assert dcmtk("storescu", port, "+tla", "+cf", ca, file("T-3")).returncode != 0
    finally:
        server.ae.shutdown()
    assert [case["patient_id"] for case in api().get("/api/v1/inbox").json()["cases"]] == ["T-1"]
    wait_for_log(caplog, "TLS handshake failed (PEER_DID_NOT_RETURN_A_CERTIFICATE)")


def test_a_call_to_another_title_is_logged(port, caplog):
    assert dcmtk("echoscu", port, called="PACS").returncode != 0
    wait_for_log(caplog, "Refused 'TPS': Called AE title not recognised")


def test_tls_is_never_silently_left_off():
    assert "TLS needs a certificate" in foredose("listen", "--allow", "TPS", "--tls-key", "key.pem").err
    assert "can't be used" in foredose("listen", "--allow", "TPS", "--tls-certificate", "missing.pem").err


def test_a_full_disk_is_not_acknowledged(port, file, clinic, api, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(clinic.files, "put", full)
        assert "OutOfResources" in dcmtk("storescu", port, "-v", file()).stderr
    assert api().get("/api/v1/inbox").json()["cases"] == []
    assert dcmtk("storescu", port, file()).returncode == 0


def test_the_receiver_does_not_start_without_senders():
    assert "No sender is listed" in foredose("listen").err
    with pytest.raises(InputError):
        Sender.parse("TPS@not-an-address")


def test_the_conformance_statement_has_the_codes_tables():
    text = conformance.STATEMENT.read_text("utf-8")
    assert text == conformance.up_to_date(text), "run python -m tests.support.conformance"
    assert all(table in text for table in conformance.tables().values())
