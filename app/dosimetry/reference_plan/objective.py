"""What a reference plan minimises, as terms over the sample points of each structure.

Doses are over the top prescription. Every cost is per cc, so that none depends on the grid or the sampling,
and the cost of underdosing a target is the unit.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from app.dosimetry.reference_plan.intent import Limit, Organ

COVERED_SHARE = 0.95
# The slope of an organ's cost at the top prescription, and the share of that slope which remains at no dose.
PARALLEL_COST, PARALLEL_SHARE = 0.014, 0.7
SERIAL_COST, SERIAL_SHARE = 0.02, 0.1
# Planners weigh whole structures, so each cc counts for more in an organ that is small beside the targets.
USUAL_VOLUME_RATIO, SMALLEST_ORGAN_CC = 25.0, 5.0
LIMIT_COST = 2.0
_STEEPEST_EXCESS = 0.04  # Past it a limit's cost is linear, so that one out of reach can't wreck the plan.
_LIMIT_MARGIN = 0.95  # A quadratic cost settles just above what it aims at.
_AIM_RANGE = (0.8, 1.5)


class Style(NamedTuple):
    hot_from: float  # over its prescription, the dose from which a target is too hot
    hot_cost: float
    tissue_cost: float  # quadratic, over the whole body


HOMOGENEOUS, STEREOTACTIC = Style(1.03, 0.4, 0.0005), Style(1.3, 0.3, 0.01)
LOWER_LEVEL_SHARE = 0.3  # of the hot cost, in a target that the top level's dose spills into


@dataclass(frozen=True, eq=False)
class Sampled:
    """A structure's sample points."""

    points_mm: np.ndarray
    volumes_cc: np.ndarray
    is_free: np.ndarray  # not in a target that outranks the structure

    @property
    def free_cc(self) -> np.ndarray:
        return self.volumes_cc * self.is_free

    def weights(self, target_cc: float) -> np.ndarray:
        """What each point counts for, if this is an organ beside targets of that volume."""
        ratio = target_cc / max(float(self.volumes_cc.sum()), SMALLEST_ORGAN_CC)
        return self.free_cc * (ratio / USUAL_VOLUME_RATIO) ** (1 / 3)

    def dose_to(self, doses: np.ndarray, volume_cc: float) -> float:
        """The least dose in the hottest part of this volume."""
        order = np.argsort(-doses)
        return float(np.interp(volume_cc, self.volumes_cc[order].cumsum(), doses[order]))


class TargetTerm:
    """Quadratic costs below an aim and above a ceiling. The aim moves until the target is just covered."""

    def __init__(self, points: Sampled, prescribed: float, style: Style) -> None:
        self.points, self.prescribed = points, prescribed
        self.aim = 1.02 * prescribed
        self.ceiling = style.hot_from * prescribed
        self.cold_cost = points.free_cc
        self.hot_cost = points.free_cc * style.hot_cost * (1 if prescribed == 1 else LOWER_LEVEL_SHARE)
        self.curvature = self.cold_cost + self.hot_cost

    def coverage(self, doses: np.ndarray) -> float:
        """D95% over the prescription."""
        return self.points.dose_to(doses, COVERED_SHARE * self.points.volumes_cc.sum()) / self.prescribed

    def adapt(self, doses: np.ndarray) -> None:
        """Move the aim part of the way: the dose follows it only over several steps."""
        aim = self.aim / self.coverage(doses) ** 0.6
        self.aim = float(np.clip(aim, *np.multiply(_AIM_RANGE, self.prescribed)))

    def slope(self, doses: np.ndarray) -> np.ndarray:
        cold, hot = np.minimum(doses - self.aim, 0), np.maximum(doses - self.ceiling, 0)
        return self.cold_cost * cold + self.hot_cost * hot


class OrganTerm:
    """A cost that is nearly cubic in dose for a serial organ, and nearly linear for a parallel one."""

    def __init__(self, points: Sampled, organ: Organ, target_cc: float) -> None:
        self.points, self.serial = points, organ.serial
        cost = SERIAL_COST if organ.serial else PARALLEL_COST
        self.cost = points.weights(target_cc) * (organ.weight * cost)
        self.curvature = self.cost * (2 if organ.serial else 1)

    def slope(self, doses: np.ndarray) -> np.ndarray:
        share, rising = (SERIAL_SHARE, doses**2) if self.serial else (PARALLEL_SHARE, doses)
        return self.cost * (share + (1 - share) * rising)


class LimitTerm:
    """A quadratic cost on what exceeds a limit.

    For a dose-volume limit, the hottest points use up the allowed volume, and only the others count.
    """

    def __init__(self, points: Sampled, limit: Limit, top_gy: float, target_cc: float) -> None:
        self.points, self.volume_cc = points, limit.volume_cc
        self.aim = _LIMIT_MARGIN * limit.dose_gy / top_gy
        self.curvature = points.weights(target_cc) * LIMIT_COST

    def slope(self, doses: np.ndarray) -> np.ndarray:
        if self.volume_cc is None:
            excess = np.average(doses, weights=self.points.volumes_cc) - self.aim
        else:
            excess = np.where(doses <= self.points.dose_to(doses, self.volume_cc), doses - self.aim, 0)
        return self.curvature * np.clip(excess, 0, _STEEPEST_EXCESS)
