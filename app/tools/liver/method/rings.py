"""The rings of a patient's contours, and how alike two patients' rings are."""

from functools import cached_property

import numpy as np

from app.toolkit.dose_prediction.anatomy import OrganAnatomy
from app.tools.liver.paper import Floats, Rings, count_rings


class Anatomy(OrganAnatomy):
    """An organ and its targets, with the paper's rings too."""

    @cached_property
    def rings(self) -> Rings:
        return count_rings(self._distance_mm, self._samples.weights_cc)


def ring_profile(fractions: Floats) -> Floats:
    """The rings added up from each end, which tells an organ inside the target from one far away."""
    inward = np.clip(1 - np.cumsum(fractions[..., ::-1], axis=-1), 0, 1)
    return np.concatenate([np.cumsum(fractions, axis=-1), inward], axis=-1)


def ring_distances(rings: Floats, others: Floats) -> Floats:
    """The root-mean-square difference of the cumulative rings, as a share of the organ."""
    return np.sqrt(np.mean((ring_profile(others) - ring_profile(rings)) ** 2, axis=-1))
