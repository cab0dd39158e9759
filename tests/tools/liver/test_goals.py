import numpy as np
import pytest

from app.toolkit.contract.results import Interval
from app.toolkit.dose_prediction.band import Band
from app.toolkit.dose_prediction.curves import LEVELS_PCT
from app.toolkit.dose_prediction.forecast import Forecast, chance, possible_dvhs
from app.toolkit.protocols.goal_text import parse_goals
from app.tools.liver.method import predictor
from app.tools.liver.method.checking import metric_verdict

MEAN_GOAL, VOLUME_GOAL = parse_goals(["Liver: Mean[Gy] <= 15", "Liver: CV15Gy[cc] >= 700"])
# The dose falls in a straight line from 60% of the prescription to nothing.
STRAIGHT = np.append(0.6 * (1 - np.array(LEVELS_PCT) / 100), 0.3)


def forecast_within_a_fifth():
    """Its 99 possible curves run evenly from 20% under the prediction to 20% over."""
    band = Band.constant(np.maximum(0.2 * STRAIGHT, 1e-9), np.linspace(-1, 1, 99))
    return Forecast("Test", STRAIGHT, 0.8 * STRAIGHT, 1.2 * STRAIGHT, band)


def test_the_chance_is_the_share_of_possible_curves_that_meet_the_goal():
    # At 50 Gy the mean is 15 Gy, and 15 Gy spares half of the organ, each scaled by 0.8 to 1.2.
    possible = possible_dvhs(forecast_within_a_fifth(), 50, 1540)
    assert chance(MEAN_GOAL, possible, 50) == pytest.approx(0.5, abs=0.011)
    assert chance(VOLUME_GOAL, possible, 50) == pytest.approx(0.75, abs=0.011)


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
