import numpy as np
import pytest

from app.errors import InputError
from app.toolkit.contract.inputs import validate
from app.toolkit.contract.results import Interval
from app.toolkit.models.arrays import Array
from app.tools.liver.method import goals, predictor
from app.tools.liver.method.band import Band
from app.tools.liver.method.checking import metric_verdict
from app.tools.liver.method.curves import LEVELS_PCT, OUTPUTS
from app.tools.liver.method.predictor import Forecast, Predictor
from app.tools.liver.method.regressions import Linear
from app.tools.liver.schemas import Policy

MEAN_GOAL, VOLUME_GOAL = goals.parse_goals(goals.DEFAULT_GOALS)
# The dose falls in a straight line from 60% of the prescription to nothing.
STRAIGHT = np.append(0.6 * (1 - np.array(LEVELS_PCT) / 100), 0.3)


def forecast_within_a_fifth():
    """Its 99 possible curves run evenly from 20% under the prediction to 20% over."""
    band = Band.constant(np.maximum(0.2 * STRAIGHT, 1e-9), np.linspace(-1, 1, 99))
    linear = Predictor(
        method="Test", parts=(Linear(coefficients=Array.of(np.zeros((21, len(OUTPUTS))))),), band=band
    )
    return Forecast(linear, STRAIGHT, 0.8 * STRAIGHT, 1.2 * STRAIGHT)


def test_the_default_goals_cover_only_five_fractions_and_child_pugh_a():
    assert (str(MEAN_GOAL), str(VOLUME_GOAL)) == ("Mean[Gy] ≤ 15", "CV15Gy[cc] ≥ 700")
    patients = [(5, "A"), (5, "B"), (5, None), (3, "A"), (None, "A")]
    assert [MEAN_GOAL.covers(*each) for each in patients] == [True, False, False, False, False]


@pytest.mark.parametrize(
    "line",
    [
        "Liver, 3 fractions, Child-Pugh A or B: Mean[Gy] <= 12.5",
        "  LIVER;3 fx; child pugh a/b :  dmean ≤12,5 Gy # our own: 2025\r",
        "\ufeffLiver-GTV,\xa03 Fractions, Child–Pugh A, B: Mean<=12.5",
    ],
)
def test_a_goal_reads_the_same_however_it_is_typed(line):
    goal, other = goals.parse_goals(f"# a comment\n\n{line}\nParotid_L, 35 fractions: Mean[Gy] < 26")
    assert goal.is_for("Liver") and not other.is_for("Liver")
    assert (str(goal), goal.whom) == ("Mean[Gy] ≤ 12.5", "3 fractions, Child-Pugh A or B")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("Mean[Gy] <= 15", "must begin with the organ"),
        ("Liver, 5 fractions: Mean[Gy] <= 15", "Child-Pugh"),
        ("Liver, 5 fractions, Child-Pugh A: Mean[Gy] = 15", "<= or >="),
        ("Liver, 5 fractions, Child-Pugh A: Average <= 15", "not a DVH metric"),
        ("Liver, 5 fractions, Child-Pugh A: CV15Gy >= 700 cc", "is in %"),
        ("Liver, 5 fractions, Child-Pugh A: Mean[Gy] <= 1500", "not a plausible limit"),
        ("Liver, 5 fractions, Child-Pugh A: CV15Gy[cc] >= 1,000", "could be 1 or 1000"),
    ],
)
def test_a_goal_that_cannot_be_read_is_refused_by_its_line(line, cause):
    with pytest.raises(InputError, match=f"line 3.*{cause}") as raised:
        validate(Policy, {"goals": f"{goals.DEFAULT_GOALS}\n{line}"})
    assert raised.value.field == "goals"


def test_a_value_at_its_limit_meets_only_an_inclusive_goal():
    (strict,) = goals.parse_goals("Brainstem, 5 fractions: Max < 15")
    assert MEAN_GOAL.is_met_by(15) and VOLUME_GOAL.is_met_by(700)
    assert not (strict.is_met_by(15) or MEAN_GOAL.is_met_by(15.01) or VOLUME_GOAL.is_met_by(699))


def test_the_chance_is_the_share_of_possible_curves_that_meet_the_goal():
    # At 50 Gy the mean is 15 Gy, and 15 Gy spares half of the organ, each scaled by 0.8 to 1.2.
    possible = predictor.possible_dvhs(forecast_within_a_fifth(), 50, 1540)
    assert predictor.chance(MEAN_GOAL, possible, 50) == pytest.approx(0.5, abs=0.011)
    assert predictor.chance(VOLUME_GOAL, possible, 50) == pytest.approx(0.75, abs=0.011)


@pytest.mark.parametrize(
    ("organ_cc", "range_gy", "expected_gy"),
    [
        (2000, (25, 50), 41.5),  # the mean binds: 15 / 0.36 = 41.7
        (1000, (25, 50), 29.5),  # the volume binds: 15 / (0.72 × 0.7) = 29.8
        (2000, (25, 40.2), 40.2),
        (800, (25, 50), None),
    ],
)
def test_the_highest_prescription_meets_the_goals_at_the_worse_edge(organ_cc, range_gy, expected_gy):
    both = [MEAN_GOAL, VOLUME_GOAL]
    assert (
        predictor.highest_prescription_gy(both, forecast_within_a_fifth(), organ_cc, range_gy) == expected_gy
    )


@pytest.mark.parametrize(
    ("planned_gy", "threshold_gy", "verdict"),
    [
        (11.9, 1, "as_expected"),
        (12.1, 1, "improvable"),
        (12.1, 3, "as_expected"),
        (8, 1, "better"),
        (None, 1, "withheld"),
    ],
)
def test_a_metric_is_flagged_past_both_the_band_and_the_threshold(planned_gy, threshold_gy, verdict):
    assert metric_verdict(planned_gy, Interval(value=10, low=9, high=12), threshold_gy) == verdict
