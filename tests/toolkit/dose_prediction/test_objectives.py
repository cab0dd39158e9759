import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

from app.toolkit.dose_prediction.band import Band
from app.toolkit.dose_prediction.curves import LEVELS_PCT
from app.toolkit.dose_prediction.forecast import Forecast
from app.toolkit.dose_prediction.objectives import objectives_of, raystation_script
from app.toolkit.protocols.goal_text import parse_goals

NAME = 'Wirbelsäule "); import os #'
# The dose falls in a straight line from 80% of the prescription to nothing at half of the volume.
CURVE = np.append(np.maximum(0.8 - 0.016 * np.array(LEVELS_PCT), 0), 0.2)
FORECAST = Forecast("Test", CURVE, 0.9 * CURVE, 1.1 * CURVE)


def objectives(*goals):
    return list(objectives_of(NAME, FORECAST, 50, 100, serial=True, goals=parse_goals(goals)))


def test_only_doses_that_can_be_steered_and_goals_at_risk_become_objectives():
    found = objectives("Cord: V20Gy[cc] <= 25", "Cord: Max <= 45")
    assert [each.volume_pct for each in found] == [0, 10, 20, 30, 40, None, 25]
    assert [each.dose_gy for each in found] == pytest.approx([40, 32, 24, 16, 8, 10, 20])


def run_in_raystation(monkeypatch, rois):
    added = []

    def add(*, FunctionType, RoiName):
        added.append(
            SimpleNamespace(kind=FunctionType, roi=RoiName, DoseFunctionParameters=SimpleNamespace())
        )
        return added[-1]

    current = {
        "Case": SimpleNamespace(
            PatientModel=SimpleNamespace(RegionsOfInterest=[SimpleNamespace(Name=n) for n in rois])
        ),
        "Plan": SimpleNamespace(PlanOptimizations=[SimpleNamespace(AddOptimizationFunction=add)]),
    }
    monkeypatch.setitem(
        sys.modules, "connect", SimpleNamespace(get_current=current.get, CompositeAction=nullcontext)
    )
    exec(raystation_script(objectives(), ["A mark"]), {})
    return added


def test_the_script_adds_each_function_in_cgy_and_keeps_names_as_text(monkeypatch):
    maximum, tenth, *_, mean = run_in_raystation(monkeypatch, [NAME])
    assert (maximum.kind, maximum.roi, maximum.DoseFunctionParameters.DoseLevel) == ("MaxDose", NAME, 4000)
    assert (tenth.kind, vars(tenth.DoseFunctionParameters)) == (
        "MaxDvh",
        {"DoseLevel": 3200, "Weight": 1, "PercentVolume": 10},
    )
    assert (mean.kind, vars(mean.DoseFunctionParameters)) == (
        "MaxEud",
        {"DoseLevel": 1000, "Weight": 1, "EudParameterA": 1},
    )
    with pytest.raises(ValueError, match="Nothing was added"):
        run_in_raystation(monkeypatch, ["Other"])


def test_a_band_of_few_plans_moves_from_the_public_one_toward_their_errors():
    def width(plans, error):
        predicted = np.tile(CURVE, (plans, 1))
        low, high = Band.calibrate(predicted, predicted + error).edges(CURVE)
        return (high - low)[-1]

    assert 0.08 < width(15, 0) < width(5, 0) < 0.2 < width(5, 0.15) < width(15, 0.15)
