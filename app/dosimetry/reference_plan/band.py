"""The band round a reference plan's DVH: the 5th to 95th percentile of its errors on public plans.

Those are OpenKBP's head-and-neck training plans and four clinical plans, each group with half the weight.
`benchmarks.reference_plan_accuracy` prints the tables below from them.
"""

from dataclasses import dataclass, replace

import numpy as np

from app.dosimetry.dvh import Dvh
from app.dosimetry.metrics import Metric, evaluate
from app.dosimetry.reference_plan.intent import Technique

# The reference plan's dose, and the least and most that real plans gave there, all over the top prescription.
KNOTS = (0.0, 0.05, 0.15, 0.3, 0.5, 0.7, 0.9, 1.05)
DOSE_EDGES = (
    (0.0, 0.0, 0.031, 0.167, 0.382, 0.581, 0.78, 0.942),
    (0.027, 0.139, 0.214, 0.414, 0.643, 0.843, 1.015, 1.095),
)
MEAN_EDGES = (
    (0.0, 0.0, 0.044, 0.194, 0.423, 0.632, 0.853, 1.03),
    (0.036, 0.086, 0.203, 0.395, 0.604, 0.822, 0.936, 1.05),
)


@dataclass(frozen=True)
class BandedDvh:
    """A DVH between the edges of its band. An edge's mean is that of the mean's own, narrower band."""

    expected: Dvh
    low: Dvh
    high: Dvh

    @classmethod
    def around(cls, dvh: Dvh, top_gy: float, technique: Technique) -> "BandedDvh":
        curves = top_gy * _edges(dvh.dose_gy / top_gy, DOSE_EDGES, technique)
        means = top_gy * _edges(np.array(dvh.mean_gy / top_gy), MEAN_EDGES, technique)
        low, high = (
            replace(dvh, dose_gy=curve, covered_mean_gy=float(np.clip(mean, curve[1], curve[-1])))
            for curve, mean in zip(curves, means, strict=True)
        )
        return cls(dvh, low, high)

    def metric(
        self, metric: str | Metric, prescription_gy: float | None = None, fractions: int | None = None
    ) -> tuple[float, float, float]:
        """A metric's expected value, and the least and the greatest in the band."""
        dvhs = self.expected, self.low, self.high
        values = [evaluate(dvh, metric, prescription_gy, fractions) for dvh in dvhs]
        return values[0], min(values), max(values)


def _edges(doses: np.ndarray, table: tuple[tuple[float, ...], ...], technique: Technique) -> np.ndarray:
    """The low and high edge at each dose. Both rise with dose, so neither edge of a DVH rises with volume."""
    beyond = np.maximum(doses - KNOTS[-1], 0)
    low, high = (np.interp(doses, KNOTS, edge) for edge in table)
    if technique.stereotactic:
        # No public cohort shows how hot such targets are made: anything from flat to twice the excess.
        high = high + 2 * beyond
    else:
        low, high = low + beyond, high + beyond
    return np.minimum([low, high], technique.highest_dose)
