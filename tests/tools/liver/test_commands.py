import shutil

import numpy as np
import pytest

from app.dosimetry.dose import DoseGrid
from app.dosimetry.dvh import compute_dvh
from app.dosimetry.geometry.booleans import difference
from app.dosimetry.geometry.structure import Structure
from app.formats.dicom import writing
from app.formats.patient import Patient
from app.tools.liver.paper import METRICS
from tests.support.commands import foredose
from tests.support.shapes import dose_from, prism

PATIENT = Patient(id="SIM-LIVER-N", name="Simulated, Liver N")
FIVE_A = ("--prescription-gy", 50, "--fractions", 5, "--child-pugh", "A")
COVERED = ("--prescription-gy", 44, "--fractions", 5, "--child-pugh", "A")  # by `ramp`, in the boxes' PTV


@pytest.fixture
def liver(liver_training):
    return lambda command, *words: foredose("liver", command, *words, "--model", liver_training[0], "--json")


def codes(result):
    return {warning["code"] for warning in result["warnings"]}


def write_case(folder, structures, dose=None):
    frame = writing.new_uid("liver test")
    (folder / "RS.dcm").write_bytes(writing.structure_set_file(PATIENT, structures, frame, simulated=True))
    if dose:
        (folder / "RD.dcm").write_bytes(writing.dose_file(PATIENT, dose, frame, simulated=True))
    return folder


def boxes(**changes):
    """A liver of 1000 cc from x = -50 to 50 mm, with a lesion of 8 cc at its high-dose end."""
    planes, middle = np.arange(-47.5, 50, 5), np.arange(-7.5, 10, 5)
    shapes = {
        "Liver": prism(50, planes),
        "GTV": prism(10, middle, 35),
        "PTV": prism(12, middle, 35),
    } | changes
    return [shape.renamed(name) for name, shape in shapes.items() if shape]


def ramp(half_mm=60):
    """0 Gy at x = -50 mm, and 60 Gy at 50 mm."""
    return dose_from(lambda x, y, z: np.maximum(30 + 0.6 * x, 0), half_mm, 5)


def test_a_prediction_has_a_falling_curve_its_band_and_the_goals(liver, good_plan):
    (result,) = liver("predict", good_plan, "--child-pugh", "a").lines

    assert (result["patient_id"], result["prescription_gy"], result["fractions"]) == (PATIENT.id, 50, 5)
    assert tuple(result["predicted"]) == METRICS
    curve = [band["value"] for band in result["predicted"].values()][:-1]
    assert curve == sorted(curve, reverse=True)
    assert all(band["low"] <= band["value"] <= band["high"] for band in result["predicted"].values())
    assert [goal["goal"] for goal in result["goals"]] == ["Mean[Gy] ≤ 13 / 15", "CV15Gy[cc] ≥ 700"]
    assert result["goals"][0]["predicted"] == pytest.approx(result["predicted"]["Mean[Gy]"])
    assert 25 <= result["highest_prescription_gy"] <= 50
    assert min(each["dose_gy"] for each in result["objectives"]) >= 2.5 and len(result["similar_cases"]) == 5
    assert "simulated_model" in codes(result) and not result["extrapolation"]


def test_a_good_plan_passes_and_a_poor_one_is_flagged(liver, good_plan, poor_plan):
    goal = ("--child-pugh", "A", "--goal", "Liver, 5 fractions, Child-Pugh A: Mean[Gy] <= 15")
    good, poor = (liver("check", plan, *goal).lines[0] for plan in (good_plan, poor_plan))

    assert (good["verdict"], poor["verdict"]) == ("as_expected", "improvable")
    could_save_gy = poor["planned"]["Mean[Gy]"] - good["planned"]["Mean[Gy]"]
    assert poor["savings_gy"]["Mean[Gy]"]["value"] == pytest.approx(could_save_gy, abs=1)
    assert liver("check", poor_plan, "--threshold-gy", 20).lines[0]["savings_gy"] == {}


def test_a_goal_that_no_plan_can_meet_points_to_the_prescription(liver_training, good_plan, poor_plan):
    def shown(plan, limit_gy):
        words = "--model", liver_training[0], "--goal", f"Liver: Mean <= {limit_gy}"
        return foredose("liver", "check", plan, *words).out

    (good,) = foredose("liver", "check", good_plan, "--json").lines
    too_strict, within_reach = (shown(poor_plan, share * good["planned"]["Mean[Gy]"]) for share in (0.5, 1.1))
    assert "consider a lower prescription" in too_strict and "Mean dose at each prescription" in too_strict
    assert "misses a goal" in within_reach and "lower prescription" not in within_reach


@pytest.mark.parametrize("function", [(), ("--child-pugh", "C")])
def test_goals_that_do_not_cover_the_patient_are_not_judged(liver, good_plan, function):
    (result,) = liver("predict", good_plan, *function).lines
    assert (result["goals"], result["highest_prescription_gy"]) == ([], None)
    assert "goals_not_judged" in codes(result)


def test_another_number_of_fractions_gets_no_prediction(liver, good_plan):
    (result,) = liver("predict", good_plan, "--fractions", 3).lines
    assert (result["applicable"], result["predicted"]) == (False, None)
    assert "other_fractionation" in codes(result)


def test_what_the_model_never_saw_is_marked(liver, good_plan, tmp_path):
    (dose,) = liver("predict", good_plan, "--prescription-gy", 60).lines
    large = write_case(tmp_path, boxes(PTV=prism(45, np.arange(-42.5, 45, 5))))
    (anatomy,) = liver("predict", large, *FIVE_A).lines

    assert dose["extrapolation"] and {"prescription_outside_range", "prescription_differs"} <= codes(dose)
    assert anatomy["extrapolation"] and "anatomy_outside_range" in codes(anatomy)
    assert anatomy["highest_prescription_gy"] is None


def test_a_gtv_given_as_the_target_is_marked_and_gets_no_dose(liver, good_plan, new_patient):
    (result,) = liver("predict", good_plan, *FIVE_A, "--target", new_patient.structures[2].name).lines
    assert result["extrapolation"] and "target_outside_range" in codes(result)
    assert (result["predicted"], result["highest_prescription_gy"]) == (None, None)


def test_a_high_dose_target_that_the_model_lacks_changes_nothing(liver, good_plan, new_patient):
    high = ("--high-target", new_patient.structures[2].name)
    (plain,), (given,) = liver("predict", good_plan).lines, liver("predict", good_plan, *high).lines
    assert given["predicted"] == plain["predicted"] and "high_target_unused" in codes(given)


def test_without_a_model_a_plan_is_held_to_the_goals(tmp_path):
    write_case(tmp_path, boxes(), ramp())

    (result,) = foredose("liver", "check", tmp_path, *FIVE_A, "--json").lines

    assert result["organ_cc"] == pytest.approx(992)
    mean, volume, *_ = result["goals"]
    assert mean["planned"] == pytest.approx((1000 * 30 - 8 * 51) / 992, abs=0.05)
    assert volume["planned"] == pytest.approx(250, abs=1.5)
    assert (result["verdict"], result["basis"], result["metric_verdicts"]) == (
        "goals_not_met",
        "reference_plan",
        {},
    )
    own = "Liver, 5 fractions, Child-Pugh A: Mean[Gy] <= 30"
    assert "meets every goal" in foredose("liver", "check", tmp_path, *COVERED, "--goal", own).out


def test_the_organ_named_alone_is_taken_as_it_is_and_targets_merge(tmp_path):
    write_case(tmp_path, boxes(PTV2=prism(5, [-2.5, 2.5], -30)))

    assert "PTV, PTV2" in foredose("liver", "rings", tmp_path).err
    words = ("--organ", "liver", "--target", "PTV", "--target", "PTV2", "--json")
    (result,) = foredose("liver", "rings", tmp_path, *words).lines
    assert (result["organ_cc"], result["target_cc"]) == pytest.approx((1000, 11.52 + 1))


def test_an_empty_gtv_and_a_lesion_without_its_ptv_are_pointed_out(tmp_path):
    write_case(tmp_path, boxes(GTV2=Structure.empty(""), GTV3=prism(5, [-2.5, 2.5], -30)))
    (result,) = foredose("liver", "rings", tmp_path, "--json").lines
    assert {"empty_gtv", "gtv_outside_target"} <= codes(result)


@pytest.mark.parametrize(
    ("changes", "words", "cause"),
    [
        ({"PTV": Structure.empty("")}, FIVE_A, "“PTV” is empty"),
        ({"Liver": Structure.empty("")}, FIVE_A, "“Liver” is empty"),
        ({"GTV": prism(10, [-2.5, 2.5], 90)}, FIVE_A, "“GTV” lies outside “Liver”"),
        ({}, (), "prescription is missing"),
        ({}, ("--prescription-gy", 5000), "If it is in cGy, enter 50"),
        ({}, ("--prescription-gy", "nan"), "not a number"),
        ({}, (*FIVE_A, "--minus", "Liver"), "Nothing is left"),
        ({}, (*FIVE_A, "--target", "Liver"), "both the organ and a target"),
        (
            {"Kidney_R": prism(9, [-2.5, 2.5])},
            (*FIVE_A, "--organ", "Kidney_R"),
            "model is for the organ Liver",
        ),
    ],
)
def test_bad_input_gets_a_message_and_no_number(liver, tmp_path, changes, words, cause):
    ran = liver("predict", write_case(tmp_path, boxes(**changes)), *words)
    assert (ran.code, ran.out) == (1, "") and cause in ran.err


def test_a_dose_that_does_not_fit_the_regimen_is_refused(liver, good_plan):
    assert "doesn't fit a prescription of 10 Gy" in liver("check", good_plan, "--prescription-gy", 10).err
    assert "has 5 fractions, not 3" in liver("check", good_plan, "--fractions", 3).err
    assert "no dose" in liver("check", good_plan / "RS.dcm", *FIVE_A).err


def test_an_underdosed_target_is_pointed_out(liver, good_plan):
    assert "target_undercovered" in codes(liver("check", good_plan, "--prescription-gy", 56).lines[0])


def test_a_liver_partly_outside_the_grid_gets_no_mean_and_trains_nothing(tmp_path):
    whole = ramp()
    write_case(tmp_path, boxes(), DoseGrid.regular(whole.values_gy[7:], (-60, -60, -25), 5))
    lax = "Liver, 5 fractions, Child-Pugh A: Mean[Gy] <= 40"

    (result,) = foredose("liver", "check", tmp_path, *COVERED, "--goal", lax, "--json").lines

    assert (result["planned"]["Mean[Gy]"], result["goals"][0]["met"]) == (None, None)
    assert result["verdict"] == "incomplete" and "outside_dose_grid" in codes(result)
    assert "0 of 1" not in foredose("liver", "check", tmp_path, *COVERED, "--goal", lax).out
    ran = foredose("liver", "train", tmp_path, "--out", tmp_path / "model.json", "--prescription-gy", 50)
    assert ran.code == 1 and "outside the dose grid" in ran.err


def eclipse_export(curves):
    lines = [f"Patient ID : {PATIENT.id}", "Type : Cumulative Dose Volume Histogram", ""]
    lines += ["Plan: IMRT", "Prescribed dose [Gy]: 50.0", "% for dose (%): 100.0"]
    for name, dvh in curves.items():
        lines += ["", f"Structure: {name}", "Plan: IMRT", f"Volume [cm³]: {dvh.volume_cc:.1f}", ""]
        lines.append("Dose [Gy]   Ratio of Total Structure Volume [%]")
        lines += [f"{gy:.1f}  {100 * dvh.fraction_at(gy):.4f}" for gy in np.arange(0, 70, 0.1)]
    return "\n".join(["Patient Name : Simulated, Liver N", *lines])


def test_a_text_export_gives_the_doses_of_the_grid(liver, new_patient, good_plan, tmp_path):
    _, whole, gtv, ptv = new_patient.structures
    shapes = {"Liver": whole, "Liver-GTV": difference(whole, gtv), "PTV": ptv}
    dose = new_patient.dose()
    curves = {name: compute_dvh(shape, dose) for name, shape in shapes.items()}
    (tmp_path / "dvh.txt").write_text(eclipse_export(curves), "utf-8")
    shutil.copy(good_plan / "RS.dcm", tmp_path)

    (exported,), (grid,) = liver("check", tmp_path).lines, liver("check", good_plan).lines

    assert exported["planned"] == pytest.approx(grid["planned"], abs=0.3, rel=0.01)
    assert (exported["verdict"], exported["prescription_gy"]) == ("as_expected", 50)
    assert "includes the tumour" in liver("check", tmp_path, "--dvh-structure", "Liver").err
    assert f"is of {ptv.volume_cc:.0f} cc" in liver("check", tmp_path, "--dvh-structure", "PTV").err


def test_a_model_of_another_organ_names_its_own_structures(shared_data, tmp_path):
    paths = sorted((shared_data / "openkbp/train").iterdir())
    names = ("--organ", "Parotid_L", "--target", "PTV_All", "--high-target", "PTV_7000")
    out, dose = tmp_path / "model.json", ("--prescription-gy", 70)
    assert foredose("liver", "train", *paths[:6], *names, *dose, "--out", out).code == 0

    (result,) = foredose("liver", "check", paths[21], "--model", out, *dose, "--json").lines

    assert (result["organ"], result["definition"]["target"]) == ("Parotid_L", ["PTV_All"])
    assert result["definition"]["high_target"] == "PTV_7000"
    assert result["goals"] == [] and "simulated_model" not in codes(result)
    assert result["predicted"]["Mean[Gy]"]["value"] == pytest.approx(result["planned"]["Mean[Gy]"], abs=8)

    def predict(*targets):
        words = [word for name in targets for word in ("--target", name)]
        patient = shared_data / "openkbp/train/pt_101.zip"
        return codes(foredose("liver", "predict", patient, "--model", out, *dose, *words, "--json").lines[0])

    assert "target_outside_range" in predict("PTV_7000")
    assert "target_outside_range" not in predict("PTV_7000", "PTV_5600")  # together they are PTV_All


def test_without_a_model_the_reference_plan_predicts_and_promises_nothing(good_plan, poor_plan):
    (result,) = foredose("liver", "predict", good_plan / "RS.dcm", *FIVE_A, "--json").lines

    assert result["basis"] == "reference_plan" and "reference_plan" in codes(result)
    assert result["reference_plan"]["stereotactic"] and tuple(result["predicted"]) == METRICS
    assert result["highest_prescription_gy"] is None and not any(goal["chance"] for goal in result["goals"])
    means_gy = {each["prescription_gy"]: each["mean_gy"]["value"] for each in result["mean_by_prescription"]}
    assert means_gy[50] == pytest.approx(result["predicted"]["Mean[Gy]"]["value"])
    assert list(means_gy.values()) == sorted(means_gy.values())

    (poor,) = foredose("liver", "check", poor_plan, "--goal", "Liver: Mean[Gy] <= 40", "--json").lines
    assert poor["verdict"] == "goals_met" and poor["above_reference_plan"] and not poor["metric_verdicts"]


def test_five_plans_calibrate_it_for_contours_and_the_plan_tool_uses_that(liver_cohort, good_plan, tmp_path):
    model = tmp_path / "five.json"
    (report,) = foredose("liver", "train", *liver_cohort[:5], "--out", model, "--json").lines
    assert [point["plans"] for point in report["learning_curve"]] == [0, 5]

    given = good_plan / "RS.dcm", *FIVE_A, "--model", model, "--json"
    (liver,), (plan,) = (foredose(tool, "predict", *given).lines for tool in ("liver", "plan"))

    assert liver["method"] == "Reference plan, corrected" and 0 < liver["goals"][0]["chance"] < 1
    assert plan["basis"] == {"Liver": "reference_plan", "Liver-GTV": "model"}
    assert plan["organs"]["Liver-GTV"]["Mean[Gy]"] == pytest.approx(liver["predicted"]["Mean[Gy]"], rel=0.02)
