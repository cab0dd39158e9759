import subprocess
from pathlib import Path

import pydicom
import pytest

from app.formats.cases.intake import find_cases
from app.tools.rectum.simulate import DEMO, write_samples
from tests.support.commands import foredose
from tests.support.environment import program


def estimate(model, out, *words):
    return foredose("rectum", "estimate", *words, "--model", model, "--out", out)


def test_train_then_estimate(tmp_path):
    write_samples(tmp_path / "cohort", 5, 3, scans=3)
    for repeat in (tmp_path / "cohort" / "rectum-005").glob("RS.0[12].dcm"):
        repeat.unlink()
    trained = foredose("rectum", "train", tmp_path / "cohort", "--out", tmp_path / "model.json", "--json")
    (report,) = trained.lines
    assert (report["patients"], report["scans"], report["origin"]) == (4, 12, "simulated")
    assert "only one scan" in report["excluded"][0]["reason"]

    patients = [tmp_path / "cohort" / name for name in ("rectum-001", "rectum-005")]
    ran = estimate(tmp_path / "model.json", tmp_path / "out", *patients, "--json")
    assert [len(line["scans"]) for line in ran.lines] == [3, 1]
    assert "different patients" in ran.err
    for line in ran.lines:
        written = pydicom.dcmread(line["file"])
        assert written.PatientID == line["patient_id"] and written.PatientID not in line["file"]
        assert written.StructureSetLabel == "SIMULATED model"


def test_repeat_scans_need_no_model(tmp_path):
    (patient,) = write_samples(tmp_path, 1, scans=2)
    (line,) = foredose("rectum", "estimate", patient, "--out", tmp_path / "out", "--json").lines
    assert (line["method"], line["population_distance_mm"]) == ("own_scans", None)
    assert pydicom.dcmread(line["file"]).StructureSetROISequence[0].ROIName == "zRectum_Mean"
    assert line["eud_gy"]["estimated"]["low"] < line["eud_gy"]["estimated"]["high"]


def test_mistakes_get_one_message(rectum_model_file, tmp_path):
    (patient,) = write_samples(tmp_path, 1, scans=1)
    for ran, message in [
        (foredose("rectum", "estimate", patient, "--out", tmp_path), "Add a second structure set"),
        (estimate(rectum_model_file, patient / "RD.dcm", patient), "--out is not a folder"),
        (estimate(rectum_model_file, tmp_path, patient, "--method", "best"), "Method is not one of"),
        (estimate(rectum_model_file, tmp_path, patient, "--rectum", "Colon"), "no structure named"),
        (estimate(rectum_model_file, tmp_path), "No files were given"),
    ]:
        assert (ran.code, ran.out) == (1, "") and message in ran.err


def test_the_demos_samples_give_readable_estimates(rectum_model_file, tmp_path):
    first, second = (
        estimate(rectum_model_file, tmp_path, tmp_path / name).out for name in DEMO.samples(tmp_path)
    )
    assert "Shrinkage estimator, from 1 scan" in first and "NTCP" in first
    assert second.count("DICOM rigid registration") == 3


@pytest.fixture(
    scope="module",
    params=["simulated", "prostate_eclipse", "prostate_ldr_oncentra", "prostate_phantom_eclipse"],
)
def export(request, rectum_model_file, tmp_path_factory):
    """A case's folder, and the command's line for it."""
    out = tmp_path_factory.mktemp("export")
    if request.param == "simulated":
        (folder,) = write_samples(out, 1, 9, scans=1)
    else:
        folder = request.getfixturevalue("shared_data") / "dicom" / request.param
    ran = estimate(rectum_model_file, out, folder, "--json")
    assert ran.code == 0, ran.err
    return folder, ran.lines[0]


def test_the_export_lies_on_the_planning_scan_and_replaces_nothing(export):
    folder, line = export
    original, written = (find_cases([Path(each)]).cases[0] for each in (folder, line["file"]))
    before, after = original.structure_set(), written.structure_set()
    assert written.patient == original.patient
    assert after.frame_of_reference == before.frame_of_reference and after.uid != before.uid
    assert after.names == ["zRectum_Mean", "zRectum_Cov10"]
    assert after.structure("zRectum_Mean").volume_cc == pytest.approx(line["mean_cc"]["value"], rel=1e-3)
    if folder.name == "prostate_ldr_oncentra":
        assert line["eud_gy"] is None and "brachytherapy" in [each["code"] for each in line["warnings"]]


def test_the_export_passes_dciodvfy(export):
    checked = subprocess.run([program("dciodvfy"), export[1]["file"]], capture_output=True, text=True)
    assert "RTStructureSet" in checked.stderr
    assert not [line for line in checked.stderr.splitlines() if line.startswith("Error")]


def test_plastimatch_reads_the_export(export, tmp_path):
    words = [
        program("plastimatch"),
        "convert",
        "--input",
        export[1]["file"],
        "--output-cxt",
        tmp_path / "out.cxt",
    ]
    subprocess.run(words, check=True, capture_output=True)
    text = (tmp_path / "out.cxt").read_text(errors="replace")
    contours = pydicom.dcmread(export[1]["file"]).ROIContourSequence[0].ContourSequence
    assert "zRectum_Mean" in text and "zRectum_Cov10" in text
    assert text.partition("END_OF_ROI_NAMES")[2].count("\n1|") == len(contours)
