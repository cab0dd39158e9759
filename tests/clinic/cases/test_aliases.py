"""Aliases from Settings to the commands."""

import pytest

from tests.support import archive
from tests.support.commands import foredose
from tests.support.web import text_of

ODD = {"liver": "Lbr", "gtv": "Herd", "ptv": "Zielvolumen"}
TABLE = b"Name,Standard name\nLbr,Liver\nHerd,GTV\nZielvolumen,PTV\n"


def written(folder, *patients):
    for name, data in (item for files in patients for item in files.items()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


@pytest.fixture
def table(tmp_path):
    (tmp_path / "aliases.csv").write_bytes(TABLE)
    return tmp_path / "aliases.csv"


def test_admins_add_import_and_download_aliases(api, pages):
    admin = pages("admin")
    admin.submit("/admin/aliases", data={"name": "Lbr", "standard": "liver"})
    admin.submit("/admin/aliases/import", files={"alias-file": ("a.csv", TABLE)})
    expected = {"Herd": "GTV", "Lbr": "Liver", "Zielvolumen": "PTV"}
    assert api().get("/api/v1/aliases").json() == expected

    clash = {"alias-file": ("a.csv", b"Name,Standard name\nPZV,PTV\nherd,CTV\n")}
    assert "already an alias of GTV" in text_of(admin.submit("/admin/aliases/import", files=clash))
    assert api("planner").post("/api/v1/aliases", json={"name": "PZV", "standard": "PTV"}).status_code == 403
    exported = {"file": ("a.csv", admin.get("/admin/aliases/export").content)}
    assert api("admin").post("/api/v1/aliases/import", files=exported).json() == {"added": 0}
    assert api().get("/api/v1/aliases").json() == expected


def test_a_command_given_aliases_answers_as_for_tidy_names(tmp_path, table):
    tidy, odd = (
        written(tmp_path / "tidy", archive.files(1)),
        written(tmp_path / "odd", archive.files(1, **ODD)),
    )
    rings = [foredose("liver", "rings", each, "--aliases", table, "--json").lines[0] for each in (tidy, odd)]
    assert rings[0]["ring_fractions"] == rings[1]["ring_fractions"]
    (found,) = foredose("dvh", odd, "--structure", "Liver", "--aliases", table, "--json").lines
    assert [each["name"] for each in found["structures"]] == ["Lbr"]
    assert "no structure was found" in foredose("liver", "rings", odd).err


def test_training_takes_aliases_and_tells_what_it_noticed_in_the_files(tmp_path, table):
    patients = [archive.files(number, **ODD) for number in range(20)] + [archive.files(20, gtv="Tumour")]
    folder, out = written(tmp_path / "cohort", *patients), tmp_path / "model.json"
    (report,) = foredose(
        "liver", "train", folder, "--aliases", table, "--starts", "1", "--out", out, "--json"
    ).lines
    assert report["patients"] == 20
    assert [(each["code"], "0020" in each["place"]) for each in report["file_notices"]] == [
        ("whole_organ", True)
    ]
