"""The method of Paetkau, Gagne and Alexander, in the paper's order.

Structures (2.B), treatment (2.C), metrics (2.D), the fitting recipe (2.E), the four models (3) and the
flowchart (4). "Ours" marks what the paper leaves open or doesn't have.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.dosimetry.geometry.booleans import intersection
from app.dosimetry.geometry.distances import mean_vertex_distance_mm
from app.dosimetry.geometry.margins import Margins, crop, expand, wall
from app.dosimetry.geometry.structure import Structure

Floats = NDArray[np.float64]
Range = tuple[float, float]

CITATION = (
    "Paetkau, Gagne, Alexander. SpaceOAR hydrogel rectal dose reduction prediction model: a decision support "
    "tool. J Appl Clin Med Phys 2020;21(6):15-25. doi:10.1002/acm2.12860"
)
PATIENTS = 21

# 2.B. Structure sets

MARGIN_MM, POSTERIOR_MARGIN_MM = 7, 5  # from CTV to PTV
SIDES = ("left", "right", "anterior", "posterior", "superior", "inferior")
WALL_MM = 3.0  # inward from the rectum's surface
WALL_BEYOND_PTV_MM = 17.5
# Ours: outlines that only touch leave slivers, which a planning system would report as no overlap.
LEAST_OVERLAP_CC = 0.001


def build_ptv(ctv: Structure, margins_mm: Mapping[str, float]) -> Structure:
    """The PTV: the CTV, expanded by a margin on each of `SIDES`. Ours: corners are rounded as ellipsoids."""
    return expand(ctv, Margins(**{f"{side}_mm": mm for side, mm in margins_mm.items()}))


@dataclass(frozen=True)
class Contours:
    """The structures of the scan before the implant, and those that are made from them."""

    rectum: Structure  # the whole organ, from the ischial tuberosities to the rectosigmoid junction
    ctv: Structure  # the prostate and 1 cm of the seminal vesicles
    ptv: Structure

    @cached_property
    def overlap(self) -> Structure:
        """RinPTV (section 2.D): the rectum inside the PTV."""
        return intersection(self.rectum, self.ptv)

    @property
    def overlap_cc(self) -> float:
        """The volume of RinPTV: at most the rectum's, and 0 for a sliver."""
        volume_cc = min(self.overlap.volume_cc, self.rectum.volume_cc)
        return volume_cc if volume_cc >= LEAST_OVERLAP_CC else 0.0

    @cached_property
    def wall(self) -> Structure:
        """RW: the rectal wall, which is the inner 3 mm of the whole rectum."""
        return wall(self.rectum, WALL_MM)

    @cached_property
    def near_wall(self) -> Structure:
        """RW17.5: the wall, as far as 17.5 mm past each end of the PTV.

        Ours: the PTV ends at the outer faces of the paper's "most extreme PTV slices", not at their centres.
        """
        lower_mm, upper_mm = self.ptv.bounds_mm[:, 2]
        return crop(self.wall, lower_mm - WALL_BEYOND_PTV_MM, upper_mm + WALL_BEYOND_PTV_MM)

    def distance_cm(self) -> float | None:
        """RWtoCTV (section 2.D), or None if no part of the rectum is level with the PTV.

        Ours: RadOnc 1.1.5's mean Hausdorff distance, which averages each contour point's distance in 3D to
        the other structure's nearest. The paper says "along each CT slice", and names none of its options.
        """
        return mean_vertex_distance_mm(self.near_wall, self.ctv) / 10 if self.near_wall.contours() else None


# 2.C. Treatment planning

PRESCRIPTION_GY, FRACTIONS = 60, 20

# 2.D. Metrics of interest

# The dependent metrics (Figure 1), in % of the rectum: V55Gy without a spacer, and its reduction with one.
Quantity = Literal["pre_rv55_pct", "delta_rv55_pct"]
QUANTITIES: dict[Quantity, str] = {"pre_rv55_pct": "Pre-RV55", "delta_rv55_pct": "ΔRV55"}

PredictorName = Literal[
    "overlap_pct",
    "ctv_pct",
    "rectum_cc",
    "overlap_cc",
    "ctv_cc",
    "wall_cc",
    "distance_cm",
    "inverse_distance_cubed",
]


@dataclass(frozen=True)
class Predictor:
    """An independent metric of Tables 3 and 4."""

    symbol: str  # ours, for printed equations
    label: str
    unit: str
    definition: str
    # The predictor in whose unit its range and its nomogram scale are shown: itself, or d for d⁻³.
    read_as: PredictorName
    transform: Callable[[float], float] = float  # from the value of `read_as` to its own

    @property
    def title(self) -> str:
        return f"{self.label} ({self.unit})"


# Table 4's eight; `predictor_values` gives the paper's names. Section 2.E drops the PTV's volume for the
# CTV's. Table 3 and section 3.B cube the distance, but Table 4 and the model in Table 7 use its inverse cube.
PREDICTORS: dict[PredictorName, Predictor] = {
    "overlap_pct": Predictor("x", "Rectum in PTV", "% of rectum", "100 × overlap / rectum", "overlap_pct"),
    "ctv_pct": Predictor("c", "CTV / rectal volume", "%", "100 × CTV / rectum", "ctv_pct"),
    "rectum_cc": Predictor("R", "Rectal volume", "cc", "the whole organ", "rectum_cc"),
    "overlap_cc": Predictor("O", "Overlap volume", "cc", "the rectum inside the PTV", "overlap_cc"),
    "ctv_cc": Predictor("V", "CTV volume", "cc", "prostate and 1 cm of seminal vesicles", "ctv_cc"),
    "wall_cc": Predictor("W", "Rectal wall volume", "cc", "the whole rectum's inner 3 mm", "wall_cc"),
    "distance_cm": Predictor("d", "Wall to CTV", "cm", "mean distance between contour points", "distance_cm"),
    "inverse_distance_cubed": Predictor(
        "d⁻³", "Wall to CTV, inverse cube", "cm⁻³", "1 / d³", "distance_cm", lambda cm: cm**-3
    ),
}


def predictor_values(
    rectum_cc: float, ctv_cc: float, overlap_cc: float, wall_cc: float | None, distance_cm: float | None
) -> dict[PredictorName, float]:
    """Every independent metric that a patient's measurements give."""
    values: dict[PredictorName, float | None] = {
        "overlap_pct": 100 * overlap_cc / rectum_cc,  # Normalized RinPTV
        "ctv_pct": 100 * ctv_cc / rectum_cc,  # Normalized CTV
        "rectum_cc": rectum_cc,
        "overlap_cc": overlap_cc,  # RinPTV
        "ctv_cc": ctv_cc,
        "wall_cc": wall_cc,  # RW
        "distance_cm": distance_cm,  # RWtoCTV
        "inverse_distance_cubed": distance_cm**-3 if distance_cm else None,  # RWtoCTV Inv. Cubed
    }
    return {name: value for name, value in values.items() if value is not None}


# 2.E. Statistical analysis

MOST_VIF = 5  # every variance inflation factor must be below this
MOST_PREDICTORS = 3  # section 4
_EXACT = 1e-12  # a share of the variance below which a fit is perfect, and only rounding is left
Subset = tuple[PredictorName, ...]
Values = Mapping[PredictorName, float]
Columns = Mapping[PredictorName, Floats]  # each metric, for every patient of a cohort


def pearson_r(metric: Floats, outcome: Floats) -> float:
    """Pearson's correlation coefficient of an independent metric with a dependent one (Table 4)."""
    return float(np.corrcoef(metric, outcome)[0, 1])


def candidate_pools(columns: Columns, variant: int) -> list[Subset]:
    """The lists of metrics that a selection starts from. `variant` is 1 for Model 1, and 2 for Model 2.

    Model 2 has only a planning system's metrics, so no distance. The rectum's volume and its wall's are used
    "interchangeably, but separately", so each has its own list. Ours: no metric is screened out by Pearson's
    r, since the paper gives no threshold and also says that all "were initially included". Training
    also keeps the wall's volume out of Model 2's `columns`, so that it needs only the three typed volumes.
    """
    barred = () if variant == 1 else ("distance_cm", "inverse_distance_cubed")
    names = [name for name in columns if name not in barred]
    rivals = ("wall_cc", "rectum_cc") if "wall_cc" in names else ("wall_cc",)
    return [tuple(name for name in names if name != rival) for rival in rivals]


class Fit(NamedTuple):
    """One least-squares fit, with its leave-one-out cross-validation (LOOCV)."""

    squares: Floats  # the residual sum of squares with each patient left out in turn, and last with none
    errors: Floats  # each patient's measured value, less its prediction by a fit to the others


class Fits:
    """Least squares of an outcome on any subset of the metrics, and the choice among them.

    A `fold` is the patient who is left out, or -1 for none. Leaving out one with residual e and leverage h
    lowers the residual sum of squares by e²/(1 − h), so one fit of a subset serves every fold.
    """

    def __init__(self, columns: Columns, outcome: Floats) -> None:
        self.columns, self.outcome = columns, outcome
        self.fit = cache(self._fit)

    def _fit(self, subset: Subset, of: PredictorName | None = None) -> Fit:
        """The regression of the outcome on a subset and a constant. For a VIF, of the metric `of` instead."""
        target = self.outcome if of is None else self.columns[of]
        design = np.column_stack([np.ones(len(target)), *(self.columns[name] for name in subset)])
        vectors, sizes, _ = np.linalg.svd(design / np.linalg.norm(design, axis=0), full_matrices=False)
        basis = vectors[:, sizes > 1e-10 * sizes[0]]
        residuals = target - basis @ (basis.T @ target)
        leverages = (basis**2).sum(axis=1)
        errors = residuals / np.maximum(1 - leverages, 1e-9)
        squares = residuals @ residuals - np.append(residuals * errors, 0)
        return Fit(np.maximum(squares, _EXACT * target.var() * len(target)), errors)

    def aic(self, subset: Subset, fold: int = -1) -> float:
        """Akaike's information criterion, n·ln(RSS/n) + 2·(coefficients), as in R's `extractAIC`."""
        count = len(self.outcome) - (fold >= 0)
        return float(count * np.log(self.fit(subset).squares[fold] / count) + 2 * (len(subset) + 1))

    def vif(self, name: PredictorName, subset: Subset, fold: int = -1) -> float:
        """The variance inflation factor 1/(1 − R²), from the regression of one metric on the others."""
        total, unexplained = self.fit((), name), self.fit(_without(subset, name), name)
        return float(total.squares[fold] / unexplained.squares[fold])

    def select(self, candidates: Subset, fold: int = -1) -> tuple[Subset, list[tuple[PredictorName, str]]]:
        """The predictors that are kept, and those dropped, in order, each with the rule that dropped it.

        Backward stepwise AIC, then VIF < 5, then at most three predictors. The paper's own ΔRV55 Model 1
        keeps a term that this would drop: the rectum's volume, whose β is smaller than its standard error.
        """
        kept, dropped = candidates, []

        def least_missed(names: Sequence[PredictorName]) -> PredictorName:
            """The predictor whose removal leaves the lowest AIC. Of two that tie, the later in the list."""
            return min(reversed(names), key=lambda name: round(self.aic(_without(kept, name), fold), 8))

        while kept and self.aic(_without(kept, name := least_missed(kept)), fold) < self.aic(kept, fold):
            kept = _without(kept, name)
            dropped.append((name, "AIC"))
        # Ours: the least missed goes, since the largest VIF is often that of the one that matters most.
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
        """The selection with the lowest AIC among the `candidate_pools`. Ours: that AIC decides."""
        return min((self.select(pool, fold) for pool in pools), key=lambda found: self.aic(found[0], fold))

    def nested_errors(self, pools: Sequence[Subset]) -> Floats:
        """Ours: each patient's error under a model whose predictors, too, were chosen without them."""
        folds = range(len(self.outcome))
        return np.array([self.fit(self.select_best(pools, fold)[0]).errors[fold] for fold in folds])


def _without(subset: Subset, name: PredictorName) -> Subset:
    at = subset.index(name)
    return subset[:at] + subset[at + 1 :]


def linear(constant: float, betas: Values, values: Values) -> float:
    """Equation 1, y = β1·x1 + β2·x2 + …, with the constant that Tables 5 and 7 add."""
    return constant + sum(beta * values[name] for name, beta in betas.items())


def squared_structure_coefficient(metric: Floats, outcome: Floats, r_squared: float) -> float:
    """r_s², the square of Equation 2: r_s = r_pears / √R², with the model's R²."""
    return pearson_r(metric, outcome) ** 2 / r_squared


def error_figures(measured: Floats, errors: Floats) -> dict[str, float | None]:
    """Predicted R², MAE and %MAE, from leave-one-out errors. Identical outcomes give only the MAE.

    MAE is the mean absolute error, and %MAE is its share of the measured range (Tables 6 and 8).
    """
    mae, spread = float(np.abs(errors).mean()), float(np.ptp(measured))
    varies = spread > 1e-9
    return {
        "predicted_r_squared": float(1 - (errors**2).mean() / measured.var()) if varies else None,
        "mae": mae,
        "mae_pct_of_range": 100 * mae / spread if varies else None,
    }


# 3. Results

# Table 3: the means and SDs of Model 2's metrics, and the minimum and maximum of every model's.
MEANS = {"overlap_pct": 3.4, "ctv_pct": 62.3}
SDS = {"overlap_pct": 2.4, "ctv_pct": 51.7}
RANGES: dict[PredictorName, Range] = {
    "overlap_pct": (0.2, 10.4),
    "ctv_pct": (19.6, 257.7),
    "rectum_cc": (35.5, 149.7),
    "distance_cm": (1.71, 2.63),
}
# Each model's constant and betas, from Table 7 (Pre-RV55) and Table 5 (ΔRV55). Three misprints:
# - Table 5 labels RWtoCTV's 0.23 per cm. At Table 3's means that gives a ΔRV55 of −0.12, and per mm 4.39,
#   where Table 2 has 4.5. So it is 2.3 per cm.
# - Table 7 labels the normalized volumes cc. They are percentages, as in Table 3.
# - Section 3.B gives Pre-RV55 Model 2 other predictors. Table 7's reproduce its standard errors.
COEFFICIENTS: dict[str, dict[Quantity, tuple[float, Values]]] = {
    "model_2": {
        "pre_rv55_pct": (0.67, {"overlap_pct": 1.37, "ctv_pct": 0.009}),
        "delta_rv55_pct": (0.73, {"overlap_pct": 1.10}),
    },
    "model_1": {
        "pre_rv55_pct": (-0.45, {"overlap_pct": 1.19, "ctv_pct": 0.012, "inverse_distance_cubed": 13.88}),
        "delta_rv55_pct": (-4.26, {"overlap_pct": 1.25, "distance_cm": 2.3, "rectum_cc": -0.0077}),
    },
}
# Table 8, as (R², predicted R², MAE, %MAE). Table 6 has an MAE of 1.27 for ΔRV55 Model 1, but 12.90% of
# Table 2's range is Table 8's 1.29. Section 3.B's R² of 0.87 and 0.80 for Pre-RV55 aren't used either.
FIGURES = {
    "model_2": {"pre_rv55_pct": (0.87, 0.79, 1.35, 10.65), "delta_rv55_pct": (0.81, 0.76, 0.96, 9.60)},
    "model_1": {"pre_rv55_pct": (0.88, 0.76, 1.48, 11.62), "delta_rv55_pct": (0.83, 0.63, 1.29, 12.90)},
}

# 4. Discussion: the flowchart of Figure 5. The nomograms of Figures 3 and 4 draw Model 2's equations.

OMEGA1_PCT, OMEGA2_PCT = 3.0, 3.5  # the cut-offs: the least Pre-RV55, and the least ΔRV55, for a spacer
OMEGAS: dict[Quantity, str] = {"pre_rv55_pct": "ω1", "delta_rv55_pct": "ω2"}
Step = Literal["omega1", "omega2"]


def reaches(value_pct: float | Floats, limit_pct: float | Floats) -> Any:
    """Whether a value is at least its limit, allowing for binary rounding. The paper drops those "below"."""
    return value_pct >= limit_pct - 1e-9


def stopped_at(
    pre_rv55_pct: float, delta_rv55_pct: float, omega1_pct: float, omega2_pct: float
) -> Step | None:
    """The step that takes the patient out of the implant pool. None means that a spacer is advised."""
    if not reaches(pre_rv55_pct, omega1_pct):
        return "omega1"
    if not reaches(delta_rv55_pct, omega2_pct):
        return "omega2"
    return None


def target_pct(pre_rv55_pct: float, delta_rv55_pct: float) -> float | None:
    """Ours: the planning goal for V55Gy with a spacer, Pre-RV55 − ΔRV55. None if that would be negative."""
    return max(pre_rv55_pct - delta_rv55_pct, 0.0) if reaches(pre_rv55_pct, delta_rv55_pct) else None
