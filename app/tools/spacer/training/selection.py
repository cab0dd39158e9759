"""The paper's choice of predictors (its section 2.E), on a whole cohort and without each patient in turn."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from app.tools.spacer.method.predictors import PredictorName

MOST_VIF = 5
MOST_PREDICTORS = 3
Floats = NDArray[np.float64]
Subset = tuple[PredictorName, ...]
_EXACT = 1e-12  # a share of the variance below which a fit is perfect, and only rounding is left


class Fits:
    """Least squares of an outcome on any subset of the columns.

    A `fold` is the patient who is left out, or -1 for none. Leaving out one with residual e and leverage h
    lowers the residual sum of squares by e²/(1 − h), so one fit of a subset serves every fold.
    """

    def __init__(self, columns: Mapping[PredictorName, Floats], outcome: Floats) -> None:
        self.columns, self.outcome = columns, outcome
        self.fit = cache(self._fit)

    def _fit(self, subset: Subset, of: PredictorName | None = None) -> tuple[Floats, Floats]:
        """Each fold's residual sum of squares, and each patient's error when left out. `of` is for VIFs."""
        target = self.outcome if of is None else self.columns[of]
        design = np.column_stack([np.ones(len(target)), *(self.columns[name] for name in subset)])
        vectors, sizes, _ = np.linalg.svd(design / np.linalg.norm(design, axis=0), full_matrices=False)
        basis = vectors[:, sizes > 1e-10 * sizes[0]]
        residuals = target - basis @ (basis.T @ target)
        errors = residuals / np.maximum(1 - (basis**2).sum(axis=1), 1e-9)
        squares = residuals @ residuals - np.append(residuals * errors, 0)
        return np.maximum(squares, _EXACT * target.var() * len(target)), errors

    def aic(self, subset: Subset, fold: int = -1) -> float:
        """As R's `extractAIC` has it."""
        count = len(self.outcome) - (fold >= 0)
        return float(count * np.log(self.fit(subset)[0][fold] / count) + 2 * (len(subset) + 1))

    def vif(self, name: PredictorName, subset: Subset, fold: int = -1) -> float:
        return float(self.fit((), name)[0][fold] / self.fit(_without(subset, name), name)[0][fold])

    def select(self, candidates: Subset, fold: int = -1) -> tuple[Subset, list[tuple[PredictorName, str]]]:
        """The predictors that are kept, and those dropped, in order, each with the rule that dropped it."""
        kept, dropped = candidates, []

        def least_missed(names: Sequence[PredictorName]) -> PredictorName:
            # Of predictors that are exactly equivalent, the later in the list goes.
            return min(reversed(names), key=lambda name: round(self.aic(_without(kept, name), fold), 8))

        while kept and self.aic(_without(kept, name := least_missed(kept)), fold) < self.aic(kept, fold):
            kept = _without(kept, name)
            dropped.append((name, "AIC"))
        # Collinear predictors have large VIFs together, and the largest is often the one that matters most.
        while inflated := [name for name in kept if self.vif(name, kept, fold) >= MOST_VIF]:
            kept = _without(kept, name := least_missed(inflated))
            dropped.append((name, "VIF"))
        while len(kept) > MOST_PREDICTORS:
            kept = _without(kept, name := least_missed(kept))
            dropped.append((name, "limit of three"))
        return kept, dropped

    def select_best(
        self, pools: Sequence[Subset], fold: int = -1
    ) -> tuple[Subset, list[tuple[PredictorName, str]]]:
        """From several lists of candidates, the selection with the lowest AIC."""
        return min((self.select(pool, fold) for pool in pools), key=lambda found: self.aic(found[0], fold))

    def nested_errors(self, pools: Sequence[Subset]) -> Floats:
        """Each patient's error under a model whose predictors, too, were chosen without them."""
        folds = range(len(self.outcome))
        return np.array([self.fit(self.select_best(pools, fold)[0])[1][fold] for fold in folds])


def _without(subset: Subset, name: PredictorName) -> Subset:
    at = subset.index(name)
    return subset[:at] + subset[at + 1 :]


def candidate_pools(columns: Mapping[PredictorName, Floats], variant: int) -> list[Subset]:
    """The paper takes the rectum's volume and its wall's "interchangeably, but separately"."""
    barred = () if variant == 1 else ("distance_cm", "inverse_distance_cubed")
    names = [name for name in columns if name not in barred]
    rivals = ("wall_cc", "rectum_cc") if "wall_cc" in names else ("wall_cc",)
    return [tuple(name for name in names if name != rival) for rival in rivals]
