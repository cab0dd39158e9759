"""With any one stored file damaged or missing, nothing wrong is shown, others work, and it can be mended."""

import hashlib
import json
import threading
import zipfile
from contextlib import closing

import pytest
from sqlalchemy import text

from app.clinic.cases import inbox
from app.clinic.settings import Settings
from app.clinic.startup import open_clinic
from app.clinic.storage import leftovers, presence
from app.clinic.storage.backup import back_up
from app.clinic.storage.files import DamagedFileError, FileStore
from app.clinic.storage.restore import restore
from app.errors import ConflictError
from app.formats.sources import Source
from app.tools import load_tools
from app.web.application import create_app
from tests.releases.test_releases import RELEASES, move_to_postgres, unpack
from tests.support.commands import foredose
from tests.support.dicom_samples import zipped
from tests.support.planned_case import planned_files
from tests.support.web import Client, text_of


def zero_the_end(path):
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))


DAMAGE = {"damaged": zero_the_end, "missing": lambda path: path.unlink()}


@pytest.fixture
def command(clinic, monkeypatch):
    monkeypatch.setenv("FOREDOSE_DATA_DIR", str(clinic.settings.data_dir))
    monkeypatch.setenv("FOREDOSE_DATABASE_URL", clinic.settings.database_url)
    return foredose


def upload(client, files):
    answer = client.post("/api/v1/cases", files=[("files", each) for each in files.items()])
    return answer.json()["cases"][0]


def stored_path(clinic, data):
    return clinic.files.path(Source.from_bytes("", data).sha256)


def mean_gy(client, case_id):
    """The PTV's mean dose, which is 50 Gy, or the message in its place."""
    asked = {"structure": "PTV", "metric": "Mean[Gy]"}
    answer = client.get(f"/api/v1/cases/{case_id}/dvh", params=asked).json()
    return answer.get("message") or round(answer["structures"][0]["metrics"]["Mean[Gy]"], 1)


def holding(clinic, word):
    files = (path for path in clinic.settings.data_dir.rglob("*") if path.is_file())
    return [path.name for path in files if word.encode() in path.read_bytes()]


def test_a_file_that_rots_after_its_case_was_loaded_is_not_read(tmp_path):
    store = FileStore(tmp_path)
    sha256 = store.put(b"a dose grid")
    source = store.source(sha256, "RD.dcm")
    assert source.read() == b"a dose grid"
    zero_the_end(store.path(sha256))
    with pytest.raises(DamagedFileError, match=r"RD\.dcm: The stored file is damaged"):
        source.head(4)
    store.put(Source.from_bytes("RD.dcm", b"a dose grid"))
    assert source.read() == b"a dose grid"


@pytest.mark.both_engines
def test_a_bad_file_stops_only_its_case_until_it_is_sent_again(clinic, api, pages):
    files, doctor = planned_files("A"), api()
    for patient in files, planned_files("B"):
        for data in patient.values():
            inbox.receive(clinic, "TPS", data)
    other, case = (each["id"] for each in doctor.get("/api/v1/inbox").json()["cases"])
    ways = [
        lambda file: inbox.receive(clinic, "TPS", file[1]),
        lambda file: upload(doctor, files),
        lambda file: doctor.post(f"/api/v1/cases/{case}/files", files={"files": file}),
    ]
    for number, (name, data) in enumerate(files.items()):
        for shift, (fault, spoil) in enumerate(DAMAGE.items()):
            assert mean_gy(doctor, case) == 50
            spoil(stored_path(clinic, data))
            said = f"The stored file is {fault}"
            assert said in mean_gy(doctor, case)
            assert mean_gy(doctor, other) == 50
            for page in pages().get("/inbox"), pages().get(f"/cases/{case}"):
                assert page.status_code == 200 and text_of(page).count(said) == 1
            ways[(number + shift) % len(ways)]((name, data))
    assert mean_gy(doctor, case) == 50
    assert len(doctor.get("/api/v1/cases").json()["cases"]) == 2


@pytest.mark.both_engines
def test_every_kind_of_stored_file_is_refused_listed_and_mended(tmp_path, database_url, monkeypatch):
    """On a clinic that has case files, cohort files, a set-aside object, exports and issued PDFs."""
    unpack(RELEASES[0], tmp_path)
    stored = json.loads((tmp_path / "manifest.json").read_text())
    if database_url:
        move_to_postgres(tmp_path / "data", database_url)
    monkeypatch.setenv("FOREDOSE_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("FOREDOSE_DATABASE_URL", database_url)
    with closing(open_clinic(Settings(), load_tools())) as clinic:
        token = {"Authorization": f"Bearer {stored['tokens']['sim-physicist']}"}
        client, paths = Client(create_app(clinic), headers=token), sorted(clinic.files.folder.glob("*/*"))
        downloads = {url: sha for url, sha in stored["downloads"].items() if clinic.files.path(sha) in paths}
        for number, path in enumerate(paths):
            [*DAMAGE.values()][number % 2](path)
        assert {client.get(f"/api/v1{url}").status_code for url in downloads} == {409}
        assert client.get("/api/v1/inbox").status_code == 200

        found = foredose("verify")
        assert found.code == 1 and all(path.name in found.out for path in paths)
        for use in "file of case", "file of cohort", "set aside", "export of record", "issued report":
            assert use in found.out
        assert foredose("verify", "--mend-from", tmp_path / "backup.zip").code == 0
        for url, sha256 in downloads.items():
            assert hashlib.sha256(client.get(f"/api/v1{url}").content).hexdigest() == sha256


@pytest.mark.both_engines
def test_a_backup_saves_the_rest_and_restoring_a_good_one_mends(clinic, api, command, tmp_path):
    files, nightly = planned_files("A"), tmp_path / "nightly.zip"
    case, other = (upload(api(), each)["id"] for each in (files, planned_files("B")))
    assert command("backup", nightly).code == 0
    zero_the_end(stored_path(clinic, files["RD0.dcm"]))

    partial = command("backup", nightly, "--overwrite")
    assert partial.code == 1 and "5 files" in partial.out and f"a file of case {case}" in partial.err
    (good,) = tmp_path.glob("nightly-kept-*.zip")
    restored = command("restore", nightly, "--replace")
    assert restored.code == 1 and "Restored" in restored.out and case in restored.out
    assert mean_gy(api(), other) == 50

    assert command("restore", good, "--replace").code == 0
    assert mean_gy(api(), case) == 50
    assert "6 files are intact" in command("verify").out


@pytest.mark.parametrize("start", [0, 4096 * 3])
def test_a_corrupt_sqlite_database_is_restored_over_and_kept(clinic, api, command, tmp_path, start):
    case = upload(api(), planned_files("A"))["id"]
    back_up(clinic, tmp_path / "backup.zip")
    later = upload(api(), planned_files("B"))["files"][0]["sha256"]
    clinic.close()
    database = clinic.settings.data_dir / "foredose.sqlite"
    with database.open("r+b") as file:
        file.seek(start)
        file.write(b"\xff" * 65536)
    corrupt = database.read_bytes()
    found = command("verify")
    assert found.code == 1 and "restore --replace" in found.err

    assert command("restore", tmp_path / "backup.zip", "--replace").code == 0
    assert mean_gy(api(), case) == 50
    with zipfile.ZipFile(next(clinic.folder("backups").iterdir())) as kept:
        assert kept.read("damaged/foredose.sqlite") == corrupt and f"files/{later}" in kept.namelist()


@pytest.mark.both_engines
def test_a_database_that_has_lost_a_table_is_backed_up_and_restored_over(clinic, api, command, tmp_path):
    case = upload(api(), planned_files("A"))["id"]
    back_up(clinic, tmp_path / "good.zip")
    with clinic.transaction() as session:
        session.execute(text("DROP TABLE case_files"))
    assert "case_files" in command("verify").err
    partial = command("backup", tmp_path / "partial.zip")
    assert partial.code == 1 and "the table case_files" in partial.err
    assert "lacks case_files" in command("restore", tmp_path / "partial.zip", "--replace").err
    clinic.close()
    assert command("restore", tmp_path / "good.zip", "--replace").code == 0
    assert mean_gy(api(), case) == 50


def test_a_restore_runs_alone(clinic, tmp_path):
    back_up(clinic, tmp_path / "backup.zip")
    with presence.present(clinic, "server"), pytest.raises(ConflictError, match=r"in use \(server"):
        restore(clinic, tmp_path / "backup.zip", replace=True)
    with presence.present(clinic, "restore"), pytest.raises(ConflictError, match=r"in use \(restore"):
        back_up(clinic, tmp_path / "other.zip")
    assert restore(clinic, tmp_path / "backup.zip", replace=True)


@pytest.mark.both_engines
def test_what_a_restore_replaced_is_only_in_its_safety_copy_and_can_be_erased(clinic, api, tmp_path):
    upload(api(), planned_files("STAYS-1"))
    back_up(clinic, tmp_path / "backup.zip")
    upload(api(), planned_files("GOES-2"))
    with_them, without = (restore(clinic, tmp_path / "backup.zip", replace=True) for _ in range(2))
    assert holding(clinic, "GOES-2") == []
    assert leftovers.safety_copies(clinic, ["goes-2"]) == [with_them]
    assert leftovers.erase_leftovers(clinic, ["goes-2"])
    assert [*clinic.folder("backups").iterdir()] == [without]


def test_an_erasure_reaches_orphans_abandoned_copies_and_the_log_behind_a_reader(clinic):
    copy = clinic.folder("incoming") / "interrupted" / "foredose.sqlite"
    copy.parent.mkdir()
    copy.write_text("GOES-2")
    (clinic.folder("incoming") / "killed").mkdir()
    packed = clinic.folder("incoming") / "killed" / "0"
    packed.write_bytes(zipped({"RS.dcm": b"GOES-2" * 100}))
    clinic.files.put(b"An upload of GOES-2 that was killed")
    under_way = clinic.files.put(b"Another patient's upload")
    with clinic.engine.connect() as reader:
        with clinic.transaction() as session:
            session.execute(text("INSERT INTO structure_aliases VALUES ('GOES-2', 'Rectum')"))
        reader.exec_driver_sql("BEGIN")
        reader.exec_driver_sql("SELECT * FROM structure_aliases").all()
        with clinic.transaction() as session:
            session.execute(text("DELETE FROM structure_aliases"))
        before = set(threading.enumerate())
        assert not leftovers.erase_leftovers(clinic, ["GOES-2"])
        (clearing,) = set(threading.enumerate()) - before
    clearing.join(60)
    assert holding(clinic, "GOES-2") == []
    assert not packed.exists() and clinic.files.fault(under_way) is None
