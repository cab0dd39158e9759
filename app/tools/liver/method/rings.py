"""The paper's sub-organs: twenty 5 mm rings around the target, each as a share of the organ's volume."""

from dataclasses import dataclass

import numpy as np

from app.tools.liver.method.curves import Floats

RING_COUNT = 20
RING_WIDTH_MM = 5.0
EDGES_MM = RING_WIDTH_MM * np.arange(RING_COUNT + 1)


@dataclass(frozen=True)
class Rings:
    """Typed rings can come without the organ's volume, or its share inside the target."""

    fractions: tuple[float, ...]
    organ_cc: float | None = None
    inside_target_fraction: float | None = None

    @property
    def beyond_fraction(self) -> float | None:
        if self.inside_target_fraction is None:
            return None
        return max(0.0, 1 - self.inside_target_fraction - sum(self.fractions))


def count_rings(distance_mm: Floats, weights_cc: Floats) -> Rings:
    """From sample points of the organ and their signed 3D distances to the target's surface."""
    organ_cc = float(weights_cc.sum())
    shares = np.bincount(np.searchsorted(EDGES_MM, distance_mm), weights_cc, RING_COUNT + 2) / organ_cc
    shares = np.minimum(shares, 1)
    return Rings(tuple(shares[1:-1].tolist()), organ_cc, float(shares[0]))


def cumulative(fractions: Floats) -> Floats:
    """The rings added up from the target outwards."""
    return np.cumsum(fractions, axis=-1)


def ring_profile(fractions: Floats) -> Floats:
    """The rings added up from each end, which tells an organ inside the target from one far away."""
    inward = np.clip(1 - np.cumsum(fractions[..., ::-1], axis=-1), 0, 1)
    return np.concatenate([cumulative(fractions), inward], axis=-1)
