import re
import subprocess
import sys

import pydicom
import pytest
from pytest import approx

from app.toolkit.dvh.display import metrics_csv
from app.toolkit.dvh.schemas import DvhRequest
from app.toolkit.dvh.summary import summarise
from tests.support.commands import foredose
from tests.support.dicom_samples import box, case_of, dose, encoded, plan, structure_set
from tests.support.dvh_samples import table
from tests.support.planned_case import planned_files, write_files


@pytest.fixture
def case(tmp_path):
    return write_files(tmp_path / "case", planned_files())


def structures(ran):
    assert ran.code == 0, ran.err
    return {structure["name"]: structure for line in ran.lines for structure in line["structures"]}


def test_metrics_come_under_their_names_as_typed(case):
    ran = foredose(
        "dvh", case, "--structure", "ptv", "--metric", "D95%[Gy]", "--metric", "v110%[cc]", "--json"
    )
    (ptv,) = structures(ran).values()
    assert (ran.lines[0]["patient_id"], ptv["name"], ptv["volume_cc"]) == ("T-1", "PTV", 8)
    assert ptv["metrics"] == approx({"D95%[Gy]": 41, "v110%[cc]": 2}, abs=0.03)
    assert ran.lines[0]["warnings"][0]["code"] == "simulated_case"


def test_a_typed_prescription_replaces_the_plans(case):
    ran = foredose("dvh", case, "--metric", "Mean[%]", "--prescription-gy", "62,5", "--json")
    assert structures(ran)["PTV"]["metrics"]["Mean[%]"] == approx(80, abs=0.05)


def test_empty_and_uncovered_structures_have_reasons_and_no_numbers(case):
    found = structures(foredose("dvh", case, "--metric", "Mean[Gy]", "--json"))
    assert found["CTV"]["metrics"] == found["Lung"]["metrics"] == {"Mean[Gy]": None}
    assert found["CTV"]["empty"] and "Empty" in found["CTV"]["withheld"]["Mean[Gy]"]
    assert (found["Lung"]["volume_cc"], found["Lung"]["covered_fraction"]) == approx((8, 0.75), abs=0.004)
    table = foredose("dvh", case).out
    assert re.search(r"PTV +8.00 +40.00 +50.00 +60.00", table)
    assert re.search(r"CTV +empty +–", table)
    assert re.search(r"Lung: 24.\d% of it is outside the dose grid. Not evaluable: Min.Gy., Mean", table)


def test_without_a_dose_there_are_only_volumes(case):
    ran = foredose("dvh", case / "RS.dcm", "--metric", "Mean", "--json")
    assert (structures(ran)["PTV"]["volume_cc"], structures(ran)["PTV"]["metrics"]) == (8, {})


def test_two_plans_are_never_added_or_picked_unasked(tmp_path):
    folder = write_files(tmp_path, planned_files(plans=[("Plan A", 1), ("Boost", 0.2)]))
    ran = foredose("dvh", folder)
    assert ran.code == 1 and re.search("“Boost, .*”, “Plan A, .*”", ran.err)
    boost = structures(foredose("dvh", folder, "--plan", "Boost", "--json"))
    assert boost["PTV"]["metrics"]["Mean[Gy]"] == approx(10, abs=0.01)


def test_an_unreadable_structure_does_not_hide_the_others(case):
    dataset = pydicom.dcmread(case / "RS.dcm")
    dataset.ROIContourSequence[0].ContourSequence[0].ContourData[2] = 3
    dataset.save_as(case / "RS.dcm")
    found = structures(foredose("dvh", case, "--json"))
    assert found["PTV"]["volume_cc"] is None and "parallel planes" in found["PTV"]["note"]
    assert found["=Rectum<b>"]["metrics"]["Mean[Gy]"] == approx(30, abs=0.02)
    assert foredose("dvh", case, "--structure", "PTV").code == 1


def test_one_bad_patient_does_not_stop_a_batch(tmp_path):
    for patient_id in "ABC":
        write_files(tmp_path / patient_id, planned_files(patient_id))
    (tmp_path / "B" / "RD0.dcm").write_bytes((tmp_path / "B" / "RD0.dcm").read_bytes()[:-1000])
    ran = foredose("dvh", tmp_path, "--json")
    assert (ran.code, [line["patient_id"] for line in ran.lines]) == (1, ["A", "C"])
    assert "RD0.dcm" in ran.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--metric", "D95"], "D95% or D95cc"),
        (["--structure", "Liver"], "Choose one of: PTV"),
        (["--prescription-gy", "5000"], "at most 500 Gy"),
    ],
)
def test_a_mistake_gets_one_message(case, options, message):
    ran = foredose("dvh", case, *options)
    assert (ran.code, ran.out, ran.err.count("Error")) == (1, "", 1)
    assert message in ran.err


def test_a_dose_without_a_grid_gives_its_stored_dvhs_and_says_so(shared_data, tmp_path):
    dataset = pydicom.dcmread(shared_data / "dicom/breast/RD.dcm")
    for keyword in ("PixelData", "Rows", "Columns", "NumberOfFrames"):
        del dataset[keyword]
    dataset.save_as(tmp_path / "RD.dcm")
    ran = foredose("dvh", tmp_path, shared_data / "dicom/breast/RS.dcm", "--json")
    assert structures(ran)["Tumor Bed"]["metrics"]["Mean[Gy]"] == approx(14.29, abs=0.02)
    assert (ran.lines[0]["dose_source"], ran.lines[0]["warnings"][0]["code"]) == ("stored", "stored_dvh")


def test_an_eclipse_export_gives_the_means_in_its_header(shared_data):
    path = shared_data / "dvh_text/eclipse_abdomen.dvh"
    stated_cgy = re.findall(r"Mean Dose \[cGy\]: ([\d.]+)", path.read_text("latin-1"))
    means_gy = [s["metrics"]["Mean[Gy]"] for s in structures(foredose("dvh", path, "--json")).values()]
    assert means_gy == approx([float(text) / 100 for text in stated_cgy], abs=0.01)


def test_an_export_of_several_plans_keeps_them_apart(shared_data):
    path = shared_data / "dvh_text/eclipse_plan_comparison.txt"
    assert (
        len({s["plan"] for s in foredose("dvh", path, "--json").lines[0]["structures"] if not s["empty"]})
        == 10
    )
    (one,) = foredose("dvh", path, "--plan", "plan_2", "--structure", "gtv", "--json").lines[0]["structures"]
    assert (one["plan"], one["name"]) == ("Plan_2", "GTV")
    assert "Choose one of: GTV" in foredose("dvh", path, "--structure", "Liver").err


def test_a_structures_notices_reach_the_result_and_its_own_csv_row():
    rois = [("Prostate", box(10, (-6, -4, 0, 2, 4))), ("Body", box(12, range(-8, 9, 2)))]
    summary = summarise(case_of(structure_set(rois), dose()), DvhRequest())
    assert [notice.code for notice in summary.warnings] == ["interpolated_slices"]
    assert summary.structures[0].volume_cc == approx(4.8)
    _, prostate, body = metrics_csv(summary).decode().splitlines()
    assert summary.warnings[0].message in prostate and "Prostate" not in body


def test_a_nameless_export_takes_the_plans_prescription_once_confirmed(tmp_path):
    files = {"RS.dcm": encoded(structure_set()), "RP.dcm": encoded(plan()), "t.csv": table().encode()}
    ran = foredose(
        "dvh", write_files(tmp_path / "case", files), "--same-patient", "--metric=Mean[%]", "--json"
    )
    assert structures(ran)["Leber"]["metrics"] == approx({"Mean[%]": 50})
    assert [line["patient_id"] for line in ran.lines] == ["P1"]


@pytest.mark.parametrize(
    "words",
    [["dvh", "--metric", "D2cm", "--metric", "CI"], ["plan", "check", "--goal", "PTV: D95%[Gy] >= 40"]],
    ids=["dvh", "plan check"],
)
def test_dicom_files_load_no_library_that_they_do_not_need(case, words):
    unused = {"chardet", "clevercsv", "matplotlib", "pydicom", "rich.console", "sqlalchemy"}
    unused |= {"scipy"} if words[0] == "dvh" else {"scipy.ndimage", "scipy.sparse", "scipy.special"}
    script = (
        "import sys; from app.cli.main import main\n"
        f"try: main({[*words, str(case)]})\n"
        f"finally: print(sorted({unused} & set(sys.modules)))"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert ran.stdout.splitlines()[-1] == "[]"
