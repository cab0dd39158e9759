"""`foredose seeds`."""

import copy
import json
import subprocess
import sys

import pydicom
import pytest

from app.tools.seeds.simulate import DEMO, implants
from app.tools.seeds.training import recipe
from tests.support.commands import foredose


def test_order_as_json():
    (line,) = foredose("seeds", "order", "--volume-cc", 42, "--json").lines
    keys = "expected_seeds", "strength_u", "published_order", "recommended_order"
    assert [line[key] for key in keys] == [63.8, 0.633, 70, 72]


def test_order_sheet_in_the_terminal():
    dates = "--reference-date", "2027-01-04", "--implant-date", "2027-01-11"
    ran = foredose("seeds", "order", "--volume-cc", 42, "--cartridge-size", 15, "--assay-seeds", 5, *dates)
    assert ran.out.startswith(
        "Order 80 seeds (5 cartridges of 15, plus 5 for assay) of 0.687 U, as at 2027-01-04"
    )
    assert "Risk with 72 seeds = 1 − Φ((72 + 0.5 − 63.8) / 5) = 4.1%" in ran.out
    assert "Risk with 75, in whole cartridges = 1.0%" in ran.out  # 1 − Φ(11.7 / 5)


def test_the_accepted_risk_sets_the_order():
    (line,) = foredose("seeds", "order", "--volume-cc", 45, "--accepted-risk-pct", 1, "--json").lines
    assert line["recommended_order"] == 80  # 68 + 2.326 × 5 − 0.5, rounded up


@pytest.mark.parametrize(
    ("volume", "words"),
    [("-3", "Prostate volume must be more than 0"), ("nan", "is not a number"), ("inf", "is not a number")],
)
def test_a_bad_volume_fails_with_one_message(volume, words):
    ran = foredose("seeds", "order", f"--volume-cc={volume}")
    assert (ran.code, ran.out) == (1, "")
    assert words in ran.err


def test_ordering_loads_no_heavy_library():
    heavy = {"scipy.stats", "sklearn", "statsmodels", "matplotlib", "sqlalchemy", "fastapi"}
    heavy |= {"scipy.optimize", "scipy.spatial", "pydicom", "rich"}
    script = (
        "import sys; from app.cli.main import main\n"
        "try: main(['seeds', 'order', '--volume-cc', '42'])\n"
        f"finally: print(sorted({heavy} & set(sys.modules)))"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert ran.stdout.splitlines()[-1] == "[]"


def test_order_from_a_real_contour(shared_data):
    structure_set = next((shared_data / "dicom" / "prostate_eclipse").glob("RS*"))
    (line,) = foredose("seeds", "order", structure_set, "--prostate", "CTV4600", "--json").lines
    key = json.loads((shared_data / "keys" / "geometry.json").read_text())
    assert line["volume_from"] == "contour"
    assert line["volume_cc"] == pytest.approx(key["dicom/prostate_eclipse"]["volume_cc"]["CTV4600"], rel=0.01)
    typed = foredose("seeds", "order", "--volume-cc", line["volume_cc"], "--json").lines[0]
    assert line["recommended_order"] == typed["recommended_order"]
    both = foredose("seeds", "order", structure_set, "--prostate", "CTV4600", "--volume-cc", 40)
    assert "Both a case and a typed size" in both.err


def test_an_implant_plan_supplies_the_prescription(shared_data, tmp_path):
    folder = shared_data / "dicom" / "prostate_ldr_oncentra"
    plan, reference = pydicom.dcmread(folder / "RP.dcm"), pydicom.Dataset()
    reference.DoseReferenceNumber, reference.DoseReferenceType = 1, "TARGET"
    reference.DoseReferenceStructureType, reference.TargetPrescriptionDose = "SITE", 145
    plan.DoseReferenceSequence = [reference]
    plan.save_as(tmp_path / "RP.dcm")
    words = "seeds", "order", folder / "RS.dcm", tmp_path / "RP.dcm", "--prostate", "target", "--json"
    (line,) = foredose(*words).lines
    assert (line["prescription_gy"], line["recommended_order"]) == (145, 56)  # 62 × 145 / 160 is 56.2
    (line,) = foredose(*words, "--prescription-gy", 160).lines
    assert line["recommended_order"] == 62
    assert "plan_overridden" in [notice["code"] for notice in line["warnings"]]
    boost = copy.deepcopy(reference)
    boost.DoseReferenceNumber, boost.TargetPrescriptionDose = 2, 160
    plan.DoseReferenceSequence.append(boost)
    plan.save_as(tmp_path / "RP.dcm")
    assert "planned to 145 and 160 Gy" in foredose(*words).err


def test_train_on_counts_alone_from_a_messy_sheet(tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "installed", lambda: ["Ridge"])
    rows = [(row["volume_cc"], row["implanted_seeds"]) for row in implants(80, 1)]
    clean, messy = tmp_path / "clean.csv", tmp_path / "messy.csv"
    clean.write_text("volume_cc,implanted_seeds\n" + "\n".join(f"{v},{n}" for v, n in rows))
    lines = [
        "Our implants",
        "",
        "Prostate volume (cm³);Seeds implanted",
        *(f"{v};{n}" for v, n in rows),
        "40;n/a",
    ]
    messy.write_bytes("\r\n".join(lines).replace(".", ",").encode("cp1252"))

    (report,) = foredose("seeds", "train", clean, "--out", tmp_path / "a.json", "--json").lines
    assert (report["patients"], report["origin"]) == (80, "local")
    assert report["paper_recipe"]["features"] == ["volume_cc"]
    ran = foredose("seeds", "train", messy, "--out", tmp_path / "b.json", "--no-compare-algorithms")
    assert "Row 84" in ran.out
    a, b = (json.loads((tmp_path / name).read_text())["parameters"] for name in ("a.json", "b.json"))
    assert a == b
    (line,) = foredose("seeds", "order", "--volume-cc", 42, "--model", tmp_path / "a.json", "--json").lines
    assert line["recommended_order"] == pytest.approx(72, abs=3)


@pytest.mark.parametrize(
    ("header", "value"),
    [("strength_u", 0.635), ("Strength (mCi)", 0.5), ("Activity", 0.5), ("As", 0.5), ("Activity (U)", 0.635)],
)
def test_a_strength_or_an_activity_gives_the_same_seeds(tmp_path, header, value):
    table, out = tmp_path / "implants.csv", tmp_path / "model.json"
    table.write_text(f"Vpi,St,{header}\n" + "\n".join(f"{v},{v + 25 + v % 3},{value}" for v in range(30, 49)))
    assert foredose("seeds", "train", table, "--out", out, "--no-compare-algorithms").code == 0
    (line,) = foredose("seeds", "order", "--volume-cc", 40, "--model", out, "--json").lines
    assert (line["strength_u"], round(line["expected_seeds"])) == (0.635, 66)


def test_the_demos_cohort_trains_a_simulated_model(tmp_path):
    name = next(name for name in DEMO.samples(tmp_path) if name.endswith(".csv"))
    words = "--out", tmp_path / "model.json", "--no-compare-algorithms", "--json"
    (report,) = foredose("seeds", "train", tmp_path / name, *words).lines
    assert (report["patients"], report["origin"], report["import_notes"]) == (409, "simulated", [])


def train_on(folder, header, cells):
    """Train on 20 implants. `cells` gives the columns after the volume."""
    (folder / "table.csv").write_text(
        f"Volume,{header}\n" + "\n".join(f"{v},{cells(v)}" for v in range(30, 50))
    )
    words = "--out", folder / "model.json", "--no-compare-algorithms", "--json"
    return foredose("seeds", "train", folder / "table.csv", *words)


@pytest.mark.parametrize("heading", ["Rx (Gy)", "Prescribed dose", "Rx", "Prescription [Gy]"])
def test_a_prescription_column_labels_the_model_and_two_are_never_pooled(tmp_path, heading):
    assert (
        "110, 145 Gy"
        in train_on(tmp_path, f"St,{heading}", lambda v: f"{v + 25},{110 if v % 2 else 145}").err
    )
    assert train_on(tmp_path, f"St,{heading}", lambda v: f"{v + 25 + v % 3},145").code == 0
    assert json.loads((tmp_path / "model.json").read_text())["conditions"]["Prescription"] == "145 Gy"


@pytest.mark.parametrize("heading", ["Seeds ordered", "Seeds (ordered)", "Number of seeds ordered"])
def test_seeds_ordered_are_not_taken_as_seeds_implanted(tmp_path, heading):
    assert "No column was found for Seeds implanted" in train_on(tmp_path, heading, lambda v: v + 40).err


def test_loosely_named_columns_are_remarked_on(tmp_path):
    (report,) = train_on(
        tmp_path, "Seeds,Patient", lambda v: f"{v + 25 + v % 3},Mr {chr(v + 35)} Smith"
    ).lines
    notes = " ".join(report["import_notes"])
    assert "“Seeds”" in notes and "name" in notes


@pytest.mark.parametrize(
    "name", ["whole", "alternate_slices", "undrawn_slices", "beside_finer_roi", "tilted"]
)
def test_an_untidy_contour_gives_the_tidy_ones_order(shared_data, name):
    (line,) = foredose("seeds", "order", shared_data / "untidy" / f"prostate_{name}.dcm", "--json").lines
    assert line["volume_cc"] == pytest.approx(50.8, rel=0.03)
    assert (line["recommended_order"], line["strength_u"]) == (76, 0.690)
