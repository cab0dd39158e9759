"""Corrected contours, other plans and doses, odd contours, and the export that comes back."""

import io
import os
import stat
from pathlib import Path

import numpy as np
import pydicom
import pytest
from scipy.spatial.transform import Rotation

from app.clinic.accounts.roles import SYSTEM
from app.clinic.models import registry
from app.dosimetry.dose import DoseGrid
from app.dosimetry.geometry.booleans import difference
from app.formats.dicom.new_files import new_item
from app.formats.dicom.writing import dose_file, plan_file, registration_file, structure_set_file
from app.tools.rectum.schemas import EstimateResult, ScanInputs
from app.tools.rectum.training.rows import extract
from tests.support.commands import foredose
from tests.support.rectum import FRAME, OTHER_FRAME, PATIENT, codes, edited, scan, sloping_dose
from tests.support.shapes import translated
from tests.support.web import text_of


def volume_cc(radius_mm):
    return pytest.approx(np.pi * radius_mm**2 * 0.093, rel=3e-3)


def labels(found):
    return [each.label for each in found.result.scans]


def corrected(rectum, day=1):
    """A structure set that was drawn on that day's scan, three weeks later."""
    data = structure_set_file(PATIENT, [rectum], FRAME, label="Corrected", date=f"2025-01-{day:02}")
    return {"corrected.dcm": edited(data, StructureSetDate=f"202501{day + 21}")}


def on_series(files, series_uid):
    series = [new_item(SeriesInstanceUID=series_uid)]
    frame = new_item(
        FrameOfReferenceUID=FRAME, RTReferencedStudySequence=[new_item(RTReferencedSeriesSequence=series)]
    )
    return {name: edited(data, ReferencedFrameOfReferenceSequence=[frame]) for name, data in files.items()}


def test_the_plans_own_structure_set_is_the_planning_scan(answer, cylinder):
    planned = sloping_dose({"RS1.dcm": scan(cylinder(15), day=9)["RS9.dcm"]})
    found = answer(planned | scan(cylinder(18), day=2))
    assert labels(found) == ["Day 9", "Day 2"] and "planned_elsewhere" not in codes(found)
    assert found.result.d5_gy.planned == pytest.approx(40 + 0.8054 * 15, abs=0.05)


def test_repeat_scans_without_their_planning_scan_get_a_caution(answer, cylinder):
    registered = {"REG.dcm": registration_file(PATIENT, FRAME, OTHER_FRAME, np.eye(4))}
    assert "planned_elsewhere" in codes(answer(scan(cylinder(), day=2, frame=OTHER_FRAME) | registered))


def test_a_corrected_planning_contour_is_no_repeat_scan(answer, cylinder):
    files = sloping_dose(scan(cylinder(15))) | corrected(cylinder(18))
    found = answer(files)
    assert (labels(found), found.result.mean_cc.value) == (["Day 1"], volume_cc(16))
    assert "same_scan" in codes(found) and found.finding is None
    chosen = answer(files, structure_set="Corrected")
    assert (labels(chosen), chosen.result.mean_cc.value) == (["Corrected"], volume_cc(0.8 * 18 + 0.2 * 20))
    assert chosen.result.d5_gy.planned == pytest.approx(40 + 0.8054 * 18, abs=0.05)


def test_where_no_plan_names_one_a_scans_latest_contours_are_used(answer, cylinder):
    assert labels(answer(scan(cylinder(15)) | corrected(cylinder(18)))) == ["Corrected"]
    found = answer(scan(cylinder(15)) | scan(cylinder(16), day=2) | corrected(cylinder(18), day=2))
    assert labels(found) == ["Day 1", "Corrected"]
    assert found.result.mean_cc.value == volume_cc((0.25 * 20 + 15 + 18) / 2.25)


@pytest.mark.parametrize(("series_uid", "scans"), [("1.5", 1), ("1.6", 2)])
def test_the_image_series_tells_one_days_scans_apart(answer, cylinder, series_uid, scans):
    files = on_series(scan(cylinder(15)), "1.5") | on_series(corrected(cylinder(18)), series_uid)
    assert len(answer(files).result.scans) == scans


def test_an_undated_copy_that_was_edited_under_the_same_uid_is_no_repeat_scan(answer, cylinder):
    versions = {f"RS{mm}.dcm": scan(cylinder(mm))["RS1.dcm"] for mm in (15, 18)}
    found = answer(
        {name: edited(data, StudyDate="", SOPInstanceUID="1.9") for name, data in versions.items()}
    )
    assert len(found.result.scans) == 1 and "same_scan" in codes(found)


def test_a_copy_that_a_registration_carried_over_is_left_out(answer, cylinder):
    matrix = np.eye(4)
    matrix[:3, 3] = -50
    copy = scan(translated(cylinder(15.1), [50, 50, 50]), day=2, frame=OTHER_FRAME)
    found = answer(
        scan(cylinder(15)) | copy | {"REG.dcm": registration_file(PATIENT, FRAME, OTHER_FRAME, matrix)}
    )
    assert found.result.mean_cc.value == volume_cc(16) and "copied_scan" in codes(found)


def test_a_repeat_scan_that_cuts_the_rectum_off_is_left_out(answer, cylinder):
    found = answer(scan(cylinder(15)) | scan(cylinder(17, range(0, 55, 3)), day=2))
    assert found.result.mean_cc.value == volume_cc(16) and "other_length" in codes(found)


def test_a_scan_of_another_year_gets_a_caution(answer, cylinder):
    later = edited(scan(cylinder(17), day=2)["RS2.dcm"], StudyDate="20270101")
    assert "other_course" in codes(answer(scan(cylinder(15)) | {"later.dcm": later}))


def test_a_hollow_rectums_planned_figures_are_of_the_solid_organ(answer, cylinder):
    found = answer(sloping_dose(scan(difference(cylinder(15), cylinder(12)).renamed("Rectum"))))
    assert found.result.planning_cc == volume_cc(15) and "holes_filled" in codes(found)
    assert found.result.d5_gy.planned == pytest.approx(40 + 0.8054 * 15, abs=0.05)


def test_undrawn_slices_are_interpolated_on_any_scan(answer, cylinder):
    body = cylinder(60, range(-30, 121, 3), name="Body")
    sparse = [cylinder(radius_mm, range(0, 91, 6)) for radius_mm in (15, 18)]
    found = answer(scan(sparse[0], body) | scan(sparse[1], body, day=2))
    assert [each.volume_cc for each in found.result.scans] == [volume_cc(15), volume_cc(18)]
    said = [each.message for each in found.result.warnings if each.code == "interpolated_slices"]
    assert [message.startswith("Repeat scan “Day 2”") for message in said] == [False, True]


@pytest.mark.parametrize("degrees", [0.3, 8])
def test_oblique_contours_are_measured(answer, cylinder, case_of, degrees):
    file = pydicom.dcmread(io.BytesIO(scan(cylinder(15))["RS1.dcm"]))
    for contour in file.ROIContourSequence[0].ContourSequence:
        points = Rotation.from_euler("x", degrees, degrees=True).apply(
            np.reshape(contour.ContourData, (-1, 3))
        )
        contour.ContourData = [f"{value:.4f}" for value in points.ravel()]
    file.save_as(written := io.BytesIO())
    found = answer({"RS.dcm": written.getvalue()})
    assert found.result.planning_cc == volume_cc(15) and "oblique_contours" in codes(found)
    mean_cc = case_of(found.files()).structure_set().structure("zRectum_Mean").volume_cc
    assert mean_cc == pytest.approx(np.pi * 16**2 * 0.093, rel=0.04)


def test_a_dvh_is_given_only_where_the_dose_grid_settles_it(answer, cylinder):
    def falling_to(top_mm):
        z_mm = np.arange(-20, top_mm + 1, 2.0)
        grid = DoseGrid.regular(
            np.clip(60 - z_mm, 5, 60)[:, None, None] * np.ones((41, 41)), (-40, -40, -20), 2
        )
        return answer(scan(cylinder()) | {"RD.dcm": dose_file(PATIENT, grid, FRAME)})

    whole, cut = falling_to(120).result.dvh, falling_to(70)
    band = cut.result.dvh
    assert "partly_covered" in codes(cut) and band.dose_gy[0] == pytest.approx(10, abs=0.6)
    assert band.planned_pct == pytest.approx(
        np.interp(band.dose_gy, whole.dose_gy, whole.planned_pct), abs=0.3
    )


def test_an_effective_dose_is_converted_only_when_asked(answer, cylinder, case_of):
    physical = sloping_dose(scan(cylinder()))
    effective = physical | {"RD.dcm": edited(physical["RD.dcm"], DoseType="EFFECTIVE")}
    unasked = answer(effective)
    assert unasked.result.ntcp_pct.model_dump() == {"planned": None, "estimated": None}
    assert "effective_dose" in codes(unasked) and unasked.present().numbers[3].value == "Not evaluable"
    assert answer(effective, rbe_weighted=True).result.ntcp_pct == answer(physical).result.ntcp_pct
    row = extract(case_of(effective | scan(cylinder(17), day=2)), ScanInputs(), {})
    assert (row.dose, row.remarks) == (None, ("dose_unusable",))


def test_ntcp_takes_no_fractions_from_a_plan_that_is_not_the_doses(answer, cylinder):
    planning = scan(cylinder())
    right = sloping_dose(planning, prescription_gy=74)
    other = plan_file(PATIENT, FRAME, structure_set=planning["RS1.dcm"], fractions=39, label="Other")
    expected = answer(right).result.ntcp_pct
    assert answer(right | {"other.dcm": other}).result.ntcp_pct == expected
    assert answer(right | {"RP.dcm": other}).result.ntcp_pct is None

    contradicted = sloping_dose(planning, 5, prescription_gy=36.25)  # the dose peaks at 80 Gy
    found = answer(contradicted)
    assert found.result.ntcp_pct is None and "dose_unlike_plan" in codes(found)
    assert answer(contradicted, fractions=20).result.ntcp_pct == expected


@pytest.mark.parametrize("study_id", ["", "4711"])
def test_the_export_keeps_the_study_id(answer, cylinder, study_id):
    (data,) = answer({"RS.dcm": edited(scan(cylinder())["RS1.dcm"], StudyID=study_id)}).files().values()
    assert pydicom.dcmread(io.BytesIO(data)).StudyID == study_id


def test_only_identical_files_share_a_sop_instance_uid(cylinder):
    def uid(name="zRectum_Cov10", **options):
        data = structure_set_file(PATIENT, [cylinder(name=name)], FRAME, seed=1, **options)
        return pydicom.dcmread(io.BytesIO(data)).SOPInstanceUID

    assert uid() == uid()
    assert len({uid(), uid("zRectum_Cov11"), uid(roi_types={"zRectum_Cov10": "CONTROL"})}) == 3


@pytest.fixture
def active(clinic, cylinder_model):
    with clinic.transaction() as session:
        version = registry.add_version(clinic, session, SYSTEM, cylinder_model)
        registry.set_active(session, SYSTEM, version, "Test")


def parts(files):
    return [("files", each) for each in files.items()]


def saved_estimate(client, files):
    case_id = client.post("/api/v1/cases", files=parts(files)).json()["cases"][0]["id"]
    return case_id, client.post("/api/v1/rectum/estimates", json={"case_id": case_id}).json()


@pytest.mark.usefixtures("active")
def test_repeat_scans_dropped_on_the_page_join_the_patients_case(api, pages, cylinder):
    case_id, _ = saved_estimate(api(), sloping_dose(scan(cylinder(15))))
    dropped = pages().submit(
        "/rectum/upload", files=parts(scan(cylinder(17), day=2) | scan(cylinder(19), day=3))
    )
    assert dropped.url.params["case"] == case_id and len(api().get("/api/v1/cases").json()["cases"]) == 1
    found = api().post("/api/v1/rectum/estimates/preview", json={"case_id": case_id}).json()
    assert [each["label"] for each in found["scans"]] == ["Day 1", "Day 2", "Day 3"]

    next_course = {"RS.dcm": edited(scan(cylinder(16), frame=OTHER_FRAME)["RS1.dcm"], StudyDate="20270101")}
    assert pages().submit("/rectum/upload", files=parts(next_course)).url.params["case"] != case_id


@pytest.mark.usefixtures("active")
def test_only_new_contours_on_the_planning_scan_outdate_a_record(api, cylinder):
    case_id, record = saved_estimate(api(), sloping_dose(scan(cylinder(15))))
    address, (name,) = f"/api/v1/records/{record['id']}", record["exports"]
    export = api().get(f"{address}/files/{name}").content
    again = edited(export, SOPInstanceUID="1.2.9")  # as a planning system sends it back
    assert (
        api().post(f"/api/v1/cases/{case_id}/files", files=parts({name: export, "again": again})).is_success
    )
    preview = api().post("/api/v1/rectum/estimates/preview", json={"case_id": case_id}).json()
    assert preview["mean_cc"] == record["mean_cc"]
    repeat = api().post("/api/v1/cases", files=parts(scan(cylinder(17), day=2))).json()
    assert repeat["cases"][0]["id"] == case_id
    assert not api().get(address).json()["outdated"]
    api().post(f"/api/v1/cases/{case_id}/files", files=parts(corrected(cylinder(18))))
    assert api().get(address).json()["outdated"]


@pytest.mark.usefixtures("active")
def test_the_command_the_page_and_the_api_agree(api, pages, cylinder, cylinder_model, tmp_path):
    files = sloping_dose(scan(cylinder(15))) | scan(cylinder(17), day=2) | corrected(cylinder(18))
    case_id, by_api = saved_estimate(api(), files)

    form = {"case_id": case_id, "confirmed": "true", "action": "save", "rectum": "Rectum"}
    page = pages().submit("/rectum", form)
    assert page.url.path.startswith("/records/"), text_of(page)
    by_page = api().get(f"/api/v1{page.url.path}").json()

    (folder := tmp_path / "patient").mkdir()
    for name, data in files.items():
        (folder / name).write_bytes(data)
    (model := tmp_path / "model.json").write_bytes(cylinder_model.to_bytes())
    usual = os.umask(0o022)
    try:
        ran = foredose("rectum", "estimate", folder, "--model", model, "--out", tmp_path / "out", "--json")
    finally:
        os.umask(usual)
    (by_command,) = ran.lines
    for key in EstimateResult.model_fields:
        assert by_command[key] == by_page[key] == by_api[key], key
    written = Path(by_command["file"])
    assert [written.name] == list(by_api["exports"]) == list(by_page["exports"])
    assert stat.S_IMODE(written.stat().st_mode) == 0o644
