import errno
import itertools
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pydicom
import pytest
from pydicom.data import get_testdata_file

from app.clinic.cases import inbox
from app.clinic.cases.receiver import Sender, start_receiver
from app.errors import InputError
from tests.support.browser import assert_accessible
from tests.support.commands import foredose
from tests.support.environment import program
from tests.support.pelvis import pelvis_file
from tests.support.processes import started


def dcmtk(name, port, *words, sender="TPS"):
    # pynetdicom installs programs of the same names beside the tests' Python.
    command = [program("dcmdump").replace("dcmdump", name), "-aet", sender, "-aec", "FOREDOSE", "127.0.0.1"]
    return subprocess.run([*command, str(port), *words], capture_output=True, text=True, timeout=120)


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
    first, changed, again = file(), file(StructureSetLabel="Edited"), file(StructureSetLabel="Again")
    assert dcmtk("storescu", port, first, first, changed, changed, again).returncode == 0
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
