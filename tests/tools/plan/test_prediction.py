import re

import numpy as np
import pytest

from app.dosimetry.dvh import compute_dvh
from app.formats.dicom import writing
from app.formats.patient import Patient
from app.notices import Notice
from app.toolkit.dose_prediction.organ_model import UNTESTED
from app.toolkit.models.training import train
from app.tools.plan.method.prediction import _one_of_each_kind
from app.tools.plan.simulate import write_samples
from app.tools.plan.tool import TOOL
from app.tools.plan.training.rows import PlanRow, TrainingOptions
from tests.support.browser import assert_accessible
from tests.support.commands import foredose
from tests.support.lifecycle import activate
from tests.support.reference_plans import CLINICAL, ball, only_case

PTV, LEFT, RIGHT = ball(40, name="PTV"), ball(20, (42, 0, 0), "Parotid_L"), ball(20, (0, 42, 0), "Larynx")


def predict(folder, structures, *options):
    (folder / "RS.dcm").write_bytes(writing.structure_set_file(Patient(id="P"), structures, "1.2.3"))
    return foredose("plan", "predict", folder, "--json", *options)


def files_in(folder):
    return [("files", (path.name, path.read_bytes())) for path in folder.iterdir()]


@pytest.fixture(scope="module")
def prostates(tmp_path_factory):
    return write_samples(tmp_path_factory.mktemp("prostates"), 6)


def test_a_clinical_plans_mean_doses_are_within_seven_percent_with_the_defaults(shared_data):
    path, plan = shared_data / "dicom" / "brain_pinnacle", CLINICAL["brain_pinnacle"]
    (result,) = foredose("plan", "predict", path, "--prescription-gy", 25, "--json").lines

    case = only_case(path)
    scan = case.structure_set()
    real_gy = [compute_dvh(scan.structure(name), case.dose(scan)).covered_mean_gy for name in plan.organs]
    errors_gy = np.subtract([result["organs"][name]["Mean[Gy]"]["value"] for name in plan.organs], real_gy)
    assert np.sqrt(np.mean(errors_gy**2)) < 0.07 * 25
    assert result["reference_plan"]["technique"].startswith("A full arc (as in the RTPLAN); stereotactic")


def test_the_dose_file_changes_nothing_and_the_files_hold_no_dose_grid(prostates, tmp_path):
    contours = prostates[0] / "RS.dcm", prostates[0] / "RP1.dcm"
    (without,) = foredose("plan", "predict", *contours, "--json", "--out", tmp_path).lines
    assert [without] == foredose("plan", "predict", prostates[0], "--json").lines
    assert without["protocol"]["name"] == "Prostate CHHiP" and set(without["basis"].values()) == {
        "reference_plan"
    }
    assert not any(goal["chance"] for goal in without["goals"])
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".csv", ".csv", ".py"]
    assert "may be another patient's" in foredose("plan", "predict", *contours, "--out", tmp_path).err


def test_a_goal_inside_the_target_conflicts_with_coverage_and_sparing_costs_a_neighbour(tmp_path):
    overlapping = ball(20, (30, 0, 0), "Parotid_L")
    goal = "--goal", "Parotid_L: Max <= 30", "--spare", "Larynx"
    (result,) = predict(tmp_path, [PTV, overlapping, RIGHT], "--target", "PTV=70", *goal).lines

    (conflict,) = result["reference_plan"]["conflicts"]
    assert conflict["with_goals"] == [] and conflict["alone"] > 65
    larynx_gy = [step["doses_gy"]["Larynx"] for step in result["reference_plan"]["trade_off"]["steps"]]
    assert larynx_gy == sorted(larynx_gy, reverse=True)
    assert result["organs"]["Parotid_L"]["D0%[Gy]"]["high"] <= 1.15 * 70 + 1e-6


def test_an_unknown_structure_steers_nothing(tmp_path):
    plain, more = (
        predict(tmp_path, [PTV, LEFT, *extra], "--prescription-gy", 70).lines[0]
        for extra in ([], [RIGHT.renamed("Clip")])
    )
    assert more["organs"]["Parotid_L"]["Mean[Gy]"] == pytest.approx(
        plain["organs"]["Parotid_L"]["Mean[Gy]"], rel=1e-3
    )


@pytest.mark.parametrize(
    ("names", "options", "said"),
    [
        (("PTV1", "PTV2"), ("--prescription-gy", 60), "several PTVs"),
        (("PTV_50Gy", "PTV_6Gy"), (), "several PTVs"),  # the doses of phases
        (("PTV", "CTV"), (), "prescription is missing"),
        (("PTV_7000", "PTV_5600"), ("--target", "PTV_7000=70", "--target", "PTV_5660=56"), "PTV_5660"),
        (("PTV", "CTV"), ("--target", "PTV=70", "--prescription-gy", 60), "70 Gy, not 60 Gy"),
        (("PTV", "CTV"), ("--target", "PTV=70", "--organ", "PTV"), "is a target"),
    ],
)
def test_doubtful_targets_are_refused(tmp_path, names, options, said):
    ran = predict(tmp_path, [PTV.renamed(names[0]), RIGHT.renamed(names[1]), LEFT], *options)
    assert ran.code == 1 and said in ran.err


def test_five_saved_checks_train_every_organ_and_the_model_then_predicts(api, clinic, prostates):
    planner = api("planner")
    cases = [
        planner.post("/api/v1/cases", files=files_in(each)).json()["cases"][0]["id"] for each in prostates
    ]
    goals = ["Rectum: Mean <= 30", "Bladder: Mean <= 30"]
    rows = []
    for case_id in cases[:5]:
        record = planner.post("/api/v1/plan/checks", json={"case_id": case_id, "goal": goals}).json()
        rows.append(PlanRow.model_validate(record["outcomes"][0]["row"]))
    model = train(TOOL, rows, TrainingOptions())
    assert model.origin == "simulated" and list(model.parameters.organs) == ["Bladder", "Rectum"]
    assert "Error against the number of plans" in model.model_dump_json(include={"report"})
    activate(clinic, model)

    result = planner.post("/api/v1/plan/predictions", json={"case_id": cases[5]}).json()
    other = planner.post(
        "/api/v1/plan/predictions/preview", json={"case_id": cases[5], "fractions": 30}
    ).json()
    check = planner.post("/api/v1/plan/checks", json={"case_id": cases[5], "achievable": True}).json()

    assert (result["basis"]["Rectum"], result["basis"]["Femur_Head_L"]) == ("model", "reference_plan")
    assert (
        result["model"]["slot"] == "Bladder, Rectum, 20 fractions"
        and other["basis"]["Rectum"] == "reference_plan"
    )
    assert (
        all(goal["predicted"] and goal["value"] is not None for goal in check["achievable"])
        and check["achievable"]
    )
    assert {each["quantity"] for each in check["outcomes"][0]["observations"]} == {
        "Rectum: mean dose",
        "Bladder: mean dose",
    }


def test_the_page_goes_from_contours_to_a_record(browse, prostates):
    page = browse("planner")
    page.goto("/plan/predict")
    page.set_input_files("#files", prostates[0] / "RS.dcm")
    page.get_by_label("Fractions").fill("20")
    page.get_by_role("button", name="Confirm and calculate").click()
    page.get_by_text("Uncalibrated estimate").wait_for()
    assert_accessible(page)
    page.get_by_role("button", name="Save record").click()
    page.get_by_role("link", name="Download objectives.csv").wait_for()


def test_two_limits_on_one_metric_each_keep_their_own_achievable_line(prostates):
    goals = "--goal", "Rectum: V40Gy <= 60", "--goal", "Rectum: V40Gy <= 50"
    (result,) = foredose("plan", "check", prostates[0], *goals, "--achievable", "--json").lines
    assert [goal["limit"] for goal in result["achievable"]] == [60, 50]


def test_a_check_says_when_no_goal_is_about_the_target(prostates):
    by_protocol = foredose("plan", "check", prostates[0]).out
    with_goal = foredose("plan", "check", prostates[0], "--goal", "PTV: D95% >= 57").out
    assert re.search(r"PTV_6000: D95% +60\.\d Gy", by_protocol) and "PTV_6000: D95%" not in with_goal


def test_organs_outside_a_models_range_share_one_caution():
    left, right = (Notice(code="anatomy_outside_range", message=f"{n} is large. {UNTESTED}") for n in "LR")
    other = Notice(code="lower_level_assumed", message="Another matter.")
    assert [each.message for each in _one_of_each_kind([left, other, right])] == [
        "Another matter.",
        f"L is large. R is large. {UNTESTED}",
    ]


def test_the_goals_do_not_all_look_achievable_while_a_required_organ_is_absent(tmp_path):
    (tmp_path / "RS.dcm").write_bytes(writing.structure_set_file(Patient(id="P"), [PTV, LEFT], "1.2.3"))
    goals = "--goal", "Parotid_L: Mean <= 45", "--goal", "SpinalCord: Max <= 45"

    shown = foredose("plan", "predict", tmp_path, "--prescription-gy", 50, *goals).out

    assert "1 of 2 organ goals looks achievable at 50 Gy. 1 goal is not evaluable (SpinalCord)." in shown
    assert "1 of 1" not in shown
