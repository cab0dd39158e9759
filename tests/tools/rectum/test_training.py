import json

import numpy as np
import pytest

from app.errors import InputError
from app.toolkit.models.arrays import Array
from app.toolkit.models.model_file import load_model
from app.toolkit.models.training import train
from app.tools.rectum.method.correspondence import to_tube
from app.tools.rectum.method.estimation import estimate, population_of
from app.tools.rectum.model import KIND
from app.tools.rectum.schemas import RINGS, ScanInputs, TrainingOptions
from app.tools.rectum.simulate import patient_files
from app.tools.rectum.simulated_anatomy import Anatomy
from app.tools.rectum.tool import TOOL
from app.tools.rectum.training.evaluation import coverage_tally
from app.tools.rectum.training.rows import extract, vectors_of


def test_the_estimate_beats_the_planning_shape_in_patients_left_out(rectum_model):
    before, after = (rectum_model.validation["one_scan"][key] for key in ("planning", "shrinkage"))
    assert after["dice"]["mean"] > before["dice"]["mean"]
    assert after["hausdorff_mm"]["mean"] < before["hausdorff_mm"]["mean"]
    assert after["local_distance_mm"]["mean"] < before["local_distance_mm"]["mean"]


def test_the_report_has_the_papers_evaluation(rectum_model):
    figures = rectum_model.validation
    assert (figures["patients"], figures["scans"], figures["dose"]["patients"]) == (20, 100, 20)
    assert figures["alignments"] == {"registration": 7, "prostate_centroid": 7, "frame_of_reference": 6}
    curve = figures["lambda_curve"]
    assert curve["lambda"][np.argmin(curve["rms_mm"])] == pytest.approx(figures["lambda"], abs=0.013)
    titles = {block.title for section in rectum_model.report for block in section.blocks}
    assert {"Error against λ", "DVH bias by dose level", "From the first 3 scans"} <= titles
    assert rectum_model.origin == "simulated"


def test_coverage_probabilities_are_calibrated_on_new_patients(rectum_model):
    population, random = population_of(rectum_model.parameters), np.random.default_rng(7)
    tallies = {("shrinkage", 1): 0, ("niw", 3): 0, ("variational", 3): 0}
    for _ in range(25):
        anatomy = Anatomy.draw(random)
        tubes = [to_tube(anatomy.scan(random, 4)[0]) for _ in range(7)]
        scans = np.array([(tube.shape - tubes[0].anchor_mm).ravel() for tube in tubes])
        for method, count in tallies:
            found = estimate(method, scans[:count], population, rectum_model.parameters.settings)
            tallies[method, count] += coverage_tally(found.sample(30), scans[3:])
    for voxels, said, seen in tallies.values():
        assert seen / voxels == pytest.approx(said / voxels, abs=0.07)


def test_the_model_file_names_no_patient_and_holds_no_scan(rectum_model, rectum_rows):
    text = rectum_model.to_bytes().decode()
    assert not any(word in text for word in ("SIM-RECTUM", "Simulated,", "2.25.", "2025-03"))
    mean = population_of(rectum_model.parameters).mean
    assert min(np.abs(vectors_of(row) - mean).max(axis=1).min() for row in rectum_rows) > 1


def test_a_changed_model_is_refused(rectum_model):
    for key, change, cause in [
        ("mean_mm", lambda values: values * 1.01, "fails its check case"),
        ("within_mm", lambda values: values * 2, "fails its check case"),
        ("between_mm", lambda values: values[:, :-1], "modes of the shape"),
    ]:
        content = json.loads(rectum_model.to_bytes())
        changed = change(getattr(rectum_model.parameters, key).values())
        content["parameters"][key] = Array.of(changed, "<f4").model_dump()
        with pytest.raises(InputError, match=cause):
            load_model(json.dumps(content).encode(), [KIND])


def test_the_smallest_cohort_trains_without_doses(rectum_rows):
    def two_scans(row):
        return row.model_copy(update={"scans": 2, "shapes": Array.of(row.shapes.values()[:2]), "dose": None})

    model = train(TOOL, [two_scans(row) for row in rectum_rows[:4]], TrainingOptions(shrinkage=0.2))
    assert model.parameters.settings.shrinkage == 0.2
    assert model.validation["dose"] is None
    assert model.validation["one_scan"]["shrinkage"]["dice"]["p"] is None
    assert "so few patients" in " ".join(model.report[0].blocks[0].paragraphs)
    assert KIND.describe(model)[0].blocks[0].items[3][1].startswith("0.2: ")


def test_cohorts_that_show_nothing_are_refused(rectum_rows, case_of):
    with pytest.raises(InputError, match="at least 4 patients"):
        train(TOOL, rectum_rows[:3], TrainingOptions())
    still = [
        row.model_copy(update={"shapes": Array.of(row.shapes.values()[[0] * 5])}) for row in rectum_rows[:4]
    ]
    with pytest.raises(InputError, match="must be copies"):
        train(TOOL, still, TrainingOptions())
    with pytest.raises(InputError, match="only one scan"):
        extract(case_of(patient_files(1, scans=1)), ScanInputs(), {})


@pytest.mark.parametrize("scans", [slice(None), slice(2, 3)], ids=["every scan", "one repeat"])
def test_a_shape_far_outside_the_cohort_is_left_out_and_reported(rectum_rows, scans):
    shapes = rectum_rows[4].shapes.values().copy()
    shapes[scans] *= [3, 3, 1]
    odd = rectum_rows[4].model_copy(update={"shapes": Array.of(shapes, "<f4"), "planning_cc": 123.4})
    rows = [row.model_copy(update={"dose": None}) for row in rectum_rows[:4]]
    model = train(TOOL, [*rows, odd], TrainingOptions())
    assert (model.patients, model.validation["outliers_planning_cc"]) == (4, [120])
    assert "about 120 cc" in " ".join(model.report[0].blocks[0].paragraphs)
    expected = np.mean([vectors_of(row).mean(axis=0) for row in rows], axis=0)
    assert population_of(model.parameters).mean == pytest.approx(expected, abs=1e-4)


def test_a_patients_shapes_move_together(case_of):
    case = case_of(patient_files(3, scans=3, alignment="frame_of_reference"))
    drawn = np.array([to_tube(each.structure("Rectum")).shape for each in case.structure_sets])
    shapes = extract(case, ScanInputs(), {}).shapes.values()
    assert np.ptp((drawn - shapes).reshape(-1, 3), axis=0).max() < 1e-4
    assert np.abs(shapes[0, : RINGS // 2].mean(axis=(0, 1))).max() < 8
    later_first = extract(case, ScanInputs(structure_set="Repeat 2"), {})
    assert later_first.planning_cc == round(case.structure_sets[2].structure("Rectum").volume_cc, 1)
    assert later_first.remarks == ("planned_elsewhere",)


def test_a_model_is_scored_on_any_cohort(rectum_model, rectum_rows):
    # These patients are in the model, so they fit it a little better than when left out.
    left_out = rectum_model.validation["one_scan"]["shrinkage"]["dice"]["mean"]
    assert 0 < TOOL.trainer.score(rectum_model, rectum_rows)["Dice"] - left_out < 0.02
