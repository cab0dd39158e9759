"""Assessments and cohort rows from DICOM files."""

import copy
import io
import math

import numpy as np
import pydicom
import pytest

from app.dosimetry.dose import DoseGrid
from app.dosimetry.geometry.distances import mean_vertex_distance_mm
from app.dosimetry.geometry.structure import Structure
from app.errors import AmbiguousError, InputError
from app.formats.cases.intake import find_cases
from app.formats.dicom.writing import dose_file, new_uid, plan_file, structure_set_file
from app.formats.sources import Source
from app.toolkit.models.extraction import read_patient
from app.tools.spacer import simulate
from app.tools.spacer.tool import TOOL
from app.tools.spacer.training.rows import ExtractionOptions, extract
from tests.support.commands import foredose
from tests.support.shapes import translated

PATIENT, FRAME = simulate.patient(1), new_uid("boxes")
ECLIPSE_NAMES = ("--rectum", "Rectum", "--ctv", "CTV4600", "--ptv", "PTV4000")


def box(name, x_mm, y_mm, z_mm):
    """Between these bounds, on 1 mm slices, with a contour point at each millimetre."""
    (x0, x1), (y0, y1) = x_mm, y_mm
    ring = [(x, y0) for x in range(x0, x1)] + [(x1, y) for y in range(y0, y1)]
    ring += [(x, y1) for x in range(x1, x0, -1)] + [(x0, y) for y in range(y1, y0, -1)]
    return Structure.from_contours(name, [np.array([(*p, z + 0.5) for p in ring]) for z in range(*z_mm)])


CTV = box("CTV", (-20, 20), (-15, 15), (-15, 15))
PTV = box("PTV", (-27, 27), (-22, 20), (-22, 22))
RECTUM = box("Rectum", (-15, 15), (17, 47), (-50, 50))
SPACER = box("SpaceOAR", (-10, 10), (15, 17), (-10, 10))


def case_of(*files):
    (case,) = find_cases([Source.from_bytes(f"{n}.dcm", data) for n, data in enumerate(files)]).cases
    return case


def drawn(*structures, frame=FRAME, **options):
    return structure_set_file(PATIENT, structures, frame, **options)


def planned(structure_set, prescription_gy, fractions, frame=FRAME):
    label = f"{prescription_gy}-{fractions}"
    return plan_file(
        PATIENT,
        frame,
        structure_set=structure_set,
        prescription_gy=prescription_gy,
        fractions=fractions,
        label=label,
    )


@pytest.fixture(scope="module")
def boxes():
    return drawn(CTV, PTV, RECTUM)


def messages(answer):
    return {notice.code: notice.message for notice in answer.result.warnings}


def test_boxes_measure_as_their_closed_forms(assess, boxes):
    answer = assess(case=case_of(boxes), variant=1)
    result = answer.result
    assert (result.rectum_cc, result.ctv_cc, result.overlap_cc) == pytest.approx((90, 36, 30 * 3 * 44 / 1000))
    assert result.wall_cc == pytest.approx(90 - 24 * 24 * 94 / 1000)
    assert list(result.margins_mm.values()) == [7, 7, 7, 5, 7, 7]
    assert "extrapolation_margins" not in messages(answer)
    assert [block.type for block in answer.present().sections[2].blocks] == ["drawing", "drawing", "facts"]


def test_the_distance_ignores_rectum_more_than_17_5_mm_past_the_ptv(assess, boxes):
    def distance_cm(half_length_mm):
        rectum = box("Rectum", (-15, 15), (17, 47), (-half_length_mm, half_length_mm))
        return assess(case=case_of(drawn(CTV, PTV, rectum)), variant=1).result.distance_cm

    assert distance_cm(70) == pytest.approx(distance_cm(44))
    assert distance_cm(30) < distance_cm(44) - 0.1


def test_a_built_ptv_has_the_models_margins(assess):
    answer = assess(case=case_of(drawn(CTV, RECTUM)))
    # Past each end of the CTV, the rectum cuts half a segment from a 5 by 7 mm ellipse, 2 mm off centre.
    segment_mm2 = 5 * 7 * (math.acos(0.4) - 0.4 * math.sqrt(1 - 0.4**2))
    assert answer.result.overlap_cc == pytest.approx(30 * (3 * 30 + segment_mm2) / 1000, rel=0.005)
    assert answer.result.structures["ptv"] is None
    assert "ptv_built" in messages(answer)


@pytest.mark.parametrize("margin_mm", [6, 7])
def test_other_margins_make_an_extrapolation(assess, margin_mm):
    ptv = box("PTV", (-27, 27), (-22, 15 + margin_mm), (-22, 22))
    answer = assess(case=case_of(drawn(CTV, ptv, RECTUM)))
    assert answer.result.extrapolation
    assert f"({margin_mm} mm posterior)" in messages(answer)["extrapolation_margins"]


def test_a_rectum_that_only_touches_the_ptv_is_not_applicable(assess):
    answer = assess(case=case_of(drawn(CTV, PTV, box("Rectum", (-15, 15), (20, 50), (-50, 50)))))
    assert (answer.result.decision, answer.result.overlap_cc) == ("not_applicable", 0)
    assert answer.present().sections[0].blocks[0].type == "drawing"


def test_a_rectum_with_undrawn_slices_gets_the_whole_rectums_advice(assess, boxes):
    sparse = Structure.from_contours("Rectum", RECTUM.contours()[:40] + RECTUM.contours()[45:])
    whole, answer = assess(case=case_of(boxes)), assess(case=case_of(drawn(CTV, PTV, sparse)))
    assert (answer.result.rectum_cc, answer.result.overlap_cc) == pytest.approx((90, 3.96), rel=0.005)
    assert answer.result.reason == whole.result.reason
    assert any("interpolated" in message for message in messages(answer).values())


@pytest.mark.parametrize(
    ("regimen", "typed", "decision", "code"),
    [
        ((60, 20), {}, "spacer", "regimen_from_plan"),
        ((None, 20), {}, "spacer", "regimen_assumed"),
        ((36.25, 5), {}, "not_applicable", "other_regimen"),
        ((78, 39), {}, "spacer", "extrapolation_regimen"),
        ((None, 5), {"prescription_gy": 60}, "not_applicable", "other_regimen"),
        ((78, 39), {"prescription_gy": 60, "fractions": 20}, "spacer", "plan_overridden"),
    ],
)
def test_a_linked_plan_supplies_the_regimen(assess, boxes, regimen, typed, decision, code):
    answer = assess(case=case_of(boxes, planned(boxes, *regimen)), **typed)
    assert answer.result.decision == decision
    assert code in messages(answer)


def test_half_a_regimen_cannot_overrule_the_plan(assess, boxes):
    with pytest.raises(InputError, match=r"78 Gy in 39 fractions\. But 20 fractions was entered"):
        assess(case=case_of(boxes, planned(boxes, 78, 39)), fractions=20)


def test_plans_that_differ_must_be_chosen_between(assess, boxes):
    case = case_of(boxes, planned(boxes, 60, 20), planned(boxes, 78, 39))
    with pytest.raises(AmbiguousError, match="60-20"):
        assess(case=case)
    assert assess(case=case, plan="78-39").result.dose_level_gy == 70
    assert assess(case=case_of(boxes, planned(boxes, 60, 20), planned(boxes, 60, 20))).result.fractions == 20


def test_an_entered_regimen_is_cautioned_against_each_of_several_plans(assess, boxes):
    case = case_of(boxes, planned(boxes, 36.25, 5), planned(boxes, 78, 39))
    warnings = assess(case=case, prescription_gy=60, fractions=20).result.warnings
    caution = " ".join(notice.message for notice in warnings if notice.code == "plan_overridden")
    assert "36.25 Gy in 5" in caution and "78 Gy in 39" in caution


def with_groups(boxes, dose_gy, counts):
    plan, file = pydicom.dcmread(io.BytesIO(planned(boxes, dose_gy, counts[0]))), io.BytesIO()
    boost = copy.deepcopy(plan.FractionGroupSequence[0])
    boost.FractionGroupNumber, boost.NumberOfFractionsPlanned = 2, counts[1]
    plan.FractionGroupSequence.append(boost)
    plan.save_as(file)
    return case_of(boxes, file.getvalue())


@pytest.mark.parametrize(("dose_gy", "counts"), [(60, (15, 5)), (60, (20, 5)), (None, (20, 19))])
def test_fraction_groups_that_could_be_20_fractions_are_asked_about(assess, boxes, dose_gy, counts):
    case = with_groups(boxes, dose_gy, counts)
    with pytest.raises(AmbiguousError, match="follow each other or share days") as question:
        assess(case=case)
    assert question.value.field == "fractions"
    assert assess(case=case, fractions=20).result.decision == "spacer"
    in_turn = assess(case=case, fractions=sum(counts)).result
    assert in_turn.decision == ("spacer" if sum(counts) == 20 else "not_applicable")


def test_fraction_groups_that_cannot_be_20_fractions_are_not_applicable(assess, boxes):
    result = assess(case=with_groups(boxes, None, (23, 16))).result
    assert (result.decision, result.fractions) == ("not_applicable", None)
    assert "fraction groups of 23 + 16" in result.reason


def test_a_ptv_that_is_no_larger_than_the_ctv_is_refused(assess, boxes):
    with pytest.raises(InputError, match="no larger than the CTV"):
        assess(case=case_of(boxes), ctv="PTV", ptv="CTV")


def test_an_entered_distance_replaces_the_measured_one(assess, boxes):
    answer = assess(case=case_of(boxes), variant=1, distance_cm=2)
    assert answer.result.delta_rv55_pct.value == pytest.approx(-4.26 + 1.25 * 4.4 + 0.23 * 20 - 0.0077 * 90)
    assert "The contours give" in messages(answer)["distance_entered"]
    assert "cm (entered)" in answer.present().model_dump_json()
    assert "distance_unused" in messages(assess(case=case_of(boxes), distance_cm=2))


def test_a_contoured_spacer_counts_unless_it_is_denied(assess):
    case = case_of(drawn(CTV, PTV, RECTUM, SPACER))
    assert "“SpaceOAR”" in messages(assess(case=case))["spacer_present"]
    denied = assess(case=case, spacer_present=False)
    assert (denied.result.decision, "spacer_contour" in messages(denied)) == ("spacer", True)
    template_only = case_of(drawn(CTV, PTV, RECTUM, Structure.empty("SpaceOAR")))
    assert assess(case=template_only).result.decision == "spacer"
    before = case_of(drawn(CTV, PTV, RECTUM.renamed("Rectum_preSpacer")))
    assert assess(case=before, rectum="Rectum_preSpacer").result.decision == "spacer"


@pytest.mark.parametrize(
    ("values", "field"),
    [({"rectum_cc": 80}, "rectum_cc"), ({"ptv": "Rectum"}, "ptv"), ({"ctv": "rectum"}, "ctv")],
)
def test_contradictions_with_the_files_are_refused(assess, boxes, values, field):
    with pytest.raises(InputError) as refusal:
        assess(case=case_of(boxes), **values)
    assert refusal.value.field == field


def scan(rectum, *more, date, regimen=(60, 20)):
    """The dose falls by 1 Gy a millimetre behind the prostate, through 55 Gy at y = 23 mm."""
    frame = new_uid(date, len(more))
    structure_set = drawn(CTV, PTV, rectum, *more, frame=frame, date=date)
    plan = planned(structure_set, *regimen, frame)
    values_gy = np.broadcast_to((78 - np.arange(0, 71, 10.0))[None, :, None], (2, 8, 2))
    dose = DoseGrid.regular(values_gy, (-50, 0, -60), (100, 10, 120))
    return structure_set, plan, dose_file(PATIENT, dose, frame, plan=plan)


@pytest.mark.parametrize(("marks", "later"), [((), "2026-03-09"), ((SPACER,), "2026-03-02")])
def test_a_cohort_row_comes_from_the_plans_before_and_after(marks, later):
    files = *scan(translated(RECTUM, (0, 4.5, 0)), *marks, date=later), *scan(RECTUM, date="2026-03-02")
    row = extract(case_of(*files), ExtractionOptions(), {})
    assert (row.pre_rv55_pct, row.post_rv55_pct) == pytest.approx((100 * 6 / 30, 100 * 1.5 / 30), abs=0.15)
    assert row.overlap_cc == pytest.approx(3.96)


def test_a_corrected_name_serves_both_scans():
    later = scan(translated(RECTUM, (0, 4.5, 0)).renamed("Enddarm"), date="2026-03-09")
    case = case_of(*later, *scan(RECTUM.renamed("Enddarm"), date="2026-03-02"))
    row, survey = read_patient(
        TOOL.trainer.extraction, ExtractionOptions(), {}, {"rectum": ["Enddarm"]}, case
    )
    assert (row.pre_rv55_pct, row.post_rv55_pct) == pytest.approx((100 * 6 / 30, 100 * 1.5 / 30), abs=0.15)
    assert survey.cell("rectum").names == ("Enddarm",)


def test_a_cohort_row_has_its_plans_regimen():
    files = [
        file for date in ("2026-03-02", "2026-03-09") for file in scan(RECTUM, date=date, regimen=(78, 39))
    ]
    row = extract(case_of(*files), ExtractionOptions(), {})
    assert (row.prescription_gy, row.fractions) == (78, 39)
    with pytest.raises(InputError, match="78 Gy in 39 fractions, and not 60 Gy"):
        extract(case_of(*files), ExtractionOptions(prescription_gy=60), {})


def test_an_effective_dose_gives_no_v55_until_it_is_said_to_be_rbe_weighted():
    *files, dose = *scan(RECTUM, date="2026-03-09"), *scan(RECTUM, date="2026-03-02")
    dataset, file = pydicom.dcmread(io.BytesIO(dose)), io.BytesIO()
    dataset.DoseType = "EFFECTIVE"
    dataset.save_as(file)
    case = case_of(*files, file.getvalue())
    with pytest.raises(InputError, match="effective dose"):
        extract(case, ExtractionOptions(), {})
    assert extract(case, ExtractionOptions(rbe_weighted=True), {}).pre_rv55_pct == pytest.approx(20, abs=0.15)


def test_patients_who_do_not_fit_a_cohort_are_left_out_with_the_reason():
    before = scan(RECTUM, date="2026-03-02")
    for files, options, words in (
        (before, {}, "Two structure sets are needed"),
        ((*before, *scan(RECTUM, date="2026-03-09", regimen=(78, 39))), {}, "78 Gy in 39"),
        ((*before, *scan(RECTUM, date="2026-03-09")[:2]), {}, "no dose|another frame"),
        ((*before, *scan(RECTUM, date="2026-03-09")), {"margin_mm": 10}, "margins"),
        (
            (*before, *scan(RECTUM, CTV.renamed("Bulb"), date="2026-03-02")),
            {},
            "which structure set came first",
        ),
    ):
        with pytest.raises(InputError, match=words):
            extract(case_of(*files), ExtractionOptions(**options), {})


def test_the_demos_cases_show_each_kind_of_answer(tmp_path):
    names = [name for name in simulate.DEMO.samples(tmp_path) if name.endswith(".zip")]
    lines = [foredose("spacer", "assess", tmp_path / name, "--json").lines[0] for name in names]
    assert [line["decision"] for line in lines] == ["spacer", "no_spacer", "not_applicable"]
    assert all(
        line["warnings"][0]["code"] == "simulated_case" and not line["extrapolation"] for line in lines
    )


def test_an_eclipse_structure_set(shared_data):
    path = shared_data / "dicom/prostate_eclipse/RS.dcm"
    (line,) = foredose("spacer", "assess", path, *ECLIPSE_NAMES, "--json").lines
    assert (line["rectum_cc"], line["ctv_cc"]) == pytest.approx((20.62, 36.26), rel=0.01)
    assert line["overlap_cc"] == pytest.approx(0.276, abs=0.02)
    assert [round(line[key]["value"], 1) for key in ("pre_rv55_pct", "delta_rv55_pct")] == [4.1, 2.2]
    assert (line["decision"], line["extrapolation"]) == ("no_spacer", True)


def test_several_targets_are_listed_and_stop_the_command(shared_data):
    ran = foredose("spacer", "assess", shared_data / "dicom/prostate_eclipse/RS.dcm")
    assert (ran.code, ran.out) == (1, "")
    assert all(name in ran.err for name in ("CTV4600^higher", "CTV4600", "PTV4600^higher", "PTV4000"))


def test_its_23_fraction_plan_is_not_applicable(shared_data):
    (line,) = foredose(
        "spacer", "assess", shared_data / "dicom/prostate_eclipse", *ECLIPSE_NAMES, "--json"
    ).lines
    assert line["decision"] == "not_applicable"
    assert "23 fractions" in line["reason"]


def test_the_phantom_is_told_that_its_ctv_is_empty(shared_data):
    ran = foredose("spacer", "assess", shared_data / "dicom/prostate_phantom_eclipse")
    assert ran.code == 1
    assert "“CTV” is empty" in ran.err


def test_the_phantoms_distance_is_radoncs(shared_data):
    drawn_set = find_cases([shared_data / "dicom/prostate_phantom_eclipse/RS.dcm"]).cases[0].structure_set()
    distance_mm = mean_vertex_distance_mm(drawn_set.structure("Rectum"), drawn_set.structure("PTV"))
    assert distance_mm == pytest.approx(19.9, abs=0.06)


def test_an_oncentra_structure_set_gets_a_built_ptv_and_no_spacer(shared_data):
    folder = shared_data / "dicom/prostate_ldr_oncentra"
    (line,) = foredose("spacer", "assess", folder / "RS.dcm", "--json").lines
    assert (line["structures"], line["decision"]) == (
        {"rectum": "rectum", "ctv": "target", "ptv": None},
        "no_spacer",
    )
    assert "brachytherapy" in foredose("spacer", "assess", folder, "--json").lines[0]["reason"]


@pytest.mark.parametrize("name", ["alternate_slices", "undrawn_slices", "tilted"])
def test_an_untidy_ctv_gets_the_tidy_ones_advice(assess, name):
    ctv, rectum, _ = simulate.structures(simulate.Pelvis(-0.5, 1.15), with_ptv=False)
    outlines, (cos, sin) = ctv.contours(), (math.cos(0.05), math.sin(0.05))
    untidy = {
        "alternate_slices": outlines[::2],
        "undrawn_slices": outlines[:9] + outlines[12:],
        "tilted": [outline @ np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]]) for outline in outlines],
    }[name]
    tidy_file = drawn(ctv, rectum)
    dataset, file = pydicom.dcmread(io.BytesIO(tidy_file)), io.BytesIO()
    items = dataset.ROIContourSequence[0].ContourSequence
    del items[len(untidy) :]
    for item, outline in zip(items, untidy, strict=True):
        item.ContourData, item.NumberOfContourPoints = outline.round(4).ravel().tolist(), len(outline)
    dataset.save_as(file)
    tidy, answer = assess(case=case_of(tidy_file)).result, assess(case=case_of(file.getvalue()))
    assert answer.result.ctv_cc == pytest.approx(tidy.ctv_cc, rel=0.03)
    assert answer.result.pre_rv55_pct.value == pytest.approx(tidy.pre_rv55_pct.value, abs=0.4)
    assert answer.present().headline.startswith("Spacer advised:")
