import numpy as np
import pytest

from app.dosimetry.dvh import compute_dvh
from app.dosimetry.metrics import evaluate
from app.dosimetry.reference_plan.intent import NINE_FIELDS_DEG, Limit, Organ, Target, Technique
from app.dosimetry.reference_plan.optimiser import Optimiser
from app.dosimetry.reference_plan.planner import Planner
from app.errors import InputError, LimitError
from tests.support.reference_plans import ball
from tests.support.shapes import prism, translated

FIELDS, SBRT = Technique(NINE_FIELDS_DEG), Technique(NINE_FIELDS_DEG, stereotactic=True)
PTV = Target(ball(30, name="PTV"), 50)
LEFT, BEHIND = ball(20, (42, 0, 0), "Left"), ball(20, (0, 42, 0), "Behind")


@pytest.fixture(scope="module")
def planner():
    return Planner([PTV], [Organ(LEFT), Organ(BEHIND)], FIELDS)


@pytest.mark.parametrize(("technique", "hottest_gy"), [(FIELDS, (51, 56)), (SBRT, (60, 75))])
def test_the_target_is_just_covered_and_as_hot_as_the_technique_allows(technique, hottest_gy):
    dvh = Planner([PTV], [Organ(LEFT)], technique).plan().dvh(PTV.structure)
    assert evaluate(dvh, "D95%[Gy]") == pytest.approx(50, rel=0.01)
    assert hottest_gy[0] < evaluate(dvh, "D2%[Gy]") < hottest_gy[1]


def test_each_lesion_gets_its_own_dose():
    lesions = [
        Target(ball(2, (-40, 0, 20)), 50),
        Target(ball(40, (30, 10, 0)), 35),
        Target(ball(8, (0, 0, -60)), 45),
    ]
    plan = Planner(lesions, [], SBRT).plan()
    for lesion in lesions:
        assert evaluate(plan.dvh(lesion.structure), "D95%[Gy]") == pytest.approx(lesion.dose_gy, rel=0.03)
    assert plan.optimum.coverage == pytest.approx([1, 1, 1], abs=0.02)


def test_a_boost_inside_a_lower_level_is_planned_alike_in_either_order():
    levels = [Target(ball(300), 54), Target(PTV.structure, 70)]
    one, other = (Planner(order, [Organ(LEFT)], FIELDS).plan() for order in (levels, levels[::-1]))
    for level in levels:
        assert evaluate(one.dvh(level.structure), "D95%[Gy]") == pytest.approx(level.dose_gy, rel=0.015)
    assert one.dvh(LEFT).mean_gy == pytest.approx(other.dvh(LEFT).mean_gy, rel=0.01)


def test_sparing_one_organ_harder_costs_the_other(planner):
    plans = [planner.plan({"Left": factor}) for factor in (0, 1, 10)]
    left, behind = ([plan.dvh(organ).mean_gy for plan in plans] for organ in (LEFT, BEHIND))
    assert left[0] > left[1] > left[2]
    assert behind[0] < behind[2]
    assert planner.plan(0).dvh(BEHIND).mean_gy > behind[1]


@pytest.mark.parametrize(("metric", "volume_cc"), [("Mean[Gy]", None), ("D0.5cc[Gy]", 0.5), ("D5cc[Gy]", 5)])
def test_a_limit_within_reach_is_met(metric, volume_cc):
    def achieved(*limits):
        return evaluate(
            Planner([PTV], [Organ(LEFT, weight=0, limits=limits)], FIELDS).plan().dvh(LEFT), metric
        )

    free_gy = achieved()
    assert 0.6 * free_gy < achieved(Limit(0.8 * free_gy, volume_cc)) <= 0.8 * free_gy
    assert achieved(Limit(2 * free_gy, volume_cc)) == pytest.approx(free_gy, rel=0.05)


def test_a_limit_out_of_reach_leaves_the_target_covered():
    overlapping = ball(20, (28, 0, 0))
    plan = Planner([PTV], [Organ(overlapping, True, limits=(Limit(25, 0.5),))], SBRT).plan()
    assert evaluate(plan.dvh(PTV.structure), "D95%[Gy]") == pytest.approx(50, rel=0.02)
    assert evaluate(plan.dvh(overlapping), "D0.5cc[Gy]") > 40
    assert plan.dvh(PTV.structure).mean_gy < 1.35 * 50


@pytest.mark.parametrize("seed", range(3))
def test_dose_scales_with_the_prescription_and_moves_with_the_patient(planner, seed):
    random = np.random.default_rng(seed)
    offset_mm, factor = random.uniform(-400, 400, 3), random.uniform(0.2, 2)
    target, left, behind = (translated(each, offset_mm) for each in (PTV.structure, LEFT, BEHIND))
    moved = Planner([Target(target, 50 * factor)], [Organ(left), Organ(behind)], FIELDS).plan()
    assert moved.dvh(left).mean_gy == pytest.approx(factor * planner.plan().dvh(LEFT).mean_gy, rel=0.01)


def test_an_organ_far_away_gets_a_whole_dvh_and_changes_no_other(planner):
    far = ball(200, (0, 0, 400))
    plan = Planner([PTV], [*planner.organs, Organ(far)], FIELDS).plan()
    assert plan.dvh(far).mean_gy < 0.05
    assert plan.dvh(LEFT).mean_gy == pytest.approx(planner.plan().dvh(LEFT).mean_gy, rel=0.01)


def test_beams_favour_the_side_where_the_body_is_thin():
    body = prism(130, np.arange(-60, 61, 5), x_mm=-70)
    dose = Planner([PTV], [], SBRT, body).plan().dose
    thin_gy, thick_gy = dose.at([(45, 0, 0), (-45, 0, 0)])
    assert thin_gy > 1.1 * thick_gy


def test_a_request_that_cannot_be_planned_is_refused(planner):
    with pytest.raises(InputError, match="needs a target"):
        Planner([], [Organ(LEFT)], FIELDS)
    with pytest.raises(InputError, match="outside the body"):
        Planner([PTV], [], FIELDS, LEFT)
    with pytest.raises(LimitError, match="span"):
        Planner([PTV], [Organ(ball(5, (900, 0, 0)))], FIELDS)
    with pytest.raises(InputError, match="not an organ"):
        planner.plan({"Liver": 2})


def test_limits_far_out_of_reach_make_neither_the_organ_nor_the_target_much_hotter():
    liver = ball(1000)
    free, pushed = (
        Planner([PTV], [Organ(liver, limits=limits)], SBRT).plan()
        for limits in ((), (Limit(1), Limit(5, 0.5)))
    )
    assert pushed.dvh(liver).mean_gy < 1.03 * free.dvh(liver).mean_gy
    assert pushed.dvh(PTV.structure).mean_gy < 1.3 * 50


def test_keeping_the_organs_gradient_for_some_steps_hardly_moves_the_dose(monkeypatch):
    organs = [Organ(LEFT, weight=10), Organ(BEHIND, serial=True, limits=(Limit(20, 1),))]
    kept = Optimiser([PTV], organs, SBRT, None).optimum(organs)
    monkeypatch.setattr("app.dosimetry.reference_plan.optimiser._ORGANS_EVERY", 1)
    renewed = Optimiser([PTV], organs, SBRT, None).optimum(organs)
    assert np.abs(kept.dose.values_gy - renewed.dose.values_gy).max() < 0.005


def test_a_plan_is_optimised_again_only_when_its_relative_dose_could_differ(monkeypatch):
    asked, optimum = [], Optimiser.optimum
    monkeypatch.setattr(Optimiser, "optimum", lambda *given: asked.append(given) or optimum(*given))

    def mean_gy(gy=50, limit_gy=5, x_mm=31, technique=FIELDS, body=None, **how):
        organ = Organ(ball(3, (x_mm, 0, 0), f"Organ {len(asked)}"), limits=(Limit(limit_gy),), **how)
        return Planner([Target(ball(2), gy)], [organ], technique, body).plan().dvh(organ.structure).mean_gy

    assert mean_gy() == pytest.approx(2 * mean_gy(gy=25, limit_gy=2.5))
    assert len(asked) == 1
    changes = {"gy": 40, "x_mm": 32, "technique": SBRT, "body": ball(900), "weight": 2, "serial": True}
    for count, (name, value) in enumerate(changes.items(), 2):
        mean_gy(**{name: value})
        assert len(asked) == count


def test_no_caller_can_change_what_is_kept_for_the_next(planner):
    plan = planner.plan()
    for kept in plan.optimum.dose.values_gy, plan.dvh(LEFT).volume_fraction:
        with pytest.raises(ValueError, match="read-only"):
            kept *= 1


def test_every_dose_of_a_dvh_is_in_gy_where_a_structure_leaves_the_grid(planner):
    plan, beyond = planner.plan(), ball(500, (90, 0, 0))
    direct = compute_dvh(beyond, plan.dose)
    assert direct.edge_gy > 1 and plan.dvh(beyond).edge_gy == pytest.approx(direct.edge_gy, rel=1e-4)
