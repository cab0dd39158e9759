"""The method of Boussion et al., in the paper's order: the implants, the recipe, the abacus and the order.

Headings in quotation marks are the paper's. "Ours" marks what the paper leaves open. "Abacus" is its word
for a nomogram: a table of the seeds expected at each pre-implant prostate volume, Vpi.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.tools.seeds.schemas import ASSUMED_SD_SEEDS, Abacus, AbacusRow

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

CITATION = "Boussion et al. J Contemp Brachytherapy 2021;13(5):541-548. doi:10.5114/jcb.2021.109789"

# "Technical platform and LDR-BT database"

IMPLANTS = 409
PRESCRIPTION_GY = 160
U_PER_MCI = 1.27  # of iodine-125; 1 U of air-kerma strength is 1 cGy·cm²/h


def to_mci(strength_u: float) -> float:
    """A seed's activity in mCi, as in the Methods and Table 1, from its strength in U, as in Table 2."""
    return strength_u / U_PER_MCI


def ellipsoid_cc(length_cm: float, width_cm: float, height_cm: float) -> float:
    """The pre-implant volume Vpi, from the prostate's three axes on ultrasound."""
    return math.pi / 6 * length_cm * width_cm * height_cm


# "Data selection for machine-learning training"

# The 18 features: Table 1's 25, less the seeds implanted (St, which is predicted), the total of the needles
# (Nt), and what would give St away (Sp, Si, At, Ap and Ai). Vpi must be first. Strengths are in U, not mCi.
FEATURES = (
    "volume_cc",  # Vpi
    "strength_u",  # As
    "maker_seeds",  # Ns_th
    "maker_strength_u",  # As_th
    "delivered_seeds",  # Sdel
    "measured_volume_cc",  # Vt
    "peripheral_needles",  # Np
    "internal_needles",  # Ni
    "prostate_d90_gy",
    "prostate_v200_cc",
    "prostate_v150_cc",
    "prostate_v100_cc",
    "prostate_v90_cc",
    "urethra_d10_gy",
    "urethra_d30_gy",
    "rectum_d2cc_gy",
    "rectum_d01cc_gy",  # D0.1cm3, which Table 1 gives to the urethra, and the Methods to the rectum
    "rectum_v100_cc",
)
# Figure 2's three preparations of the data. Each gives what to subtract from the features, and the divisor.
SCALINGS: dict[str, Callable[[Floats], tuple[Any, Any]]] = {
    "raw": lambda _: (0, 1),
    "standardised": lambda features: (features.mean(axis=0), features.std(axis=0)),
    "0-1": lambda features: (features.min(axis=0), np.ptp(features, axis=0)),
}

# "Machine-learning assessment"

# The nine regressors' classes and settings. Ours: the settings, and scikit-learn's MLP in place of Keras's.
ALGORITHMS: dict[str, tuple[str, dict[str, Any]]] = {
    "SVR": ("sklearn.svm:SVR", {"C": 3}),
    "KNN": ("sklearn.neighbors:KNeighborsRegressor", {}),
    "MLP": (
        "sklearn.neural_network:MLPRegressor",
        {"hidden_layer_sizes": (16,), "solver": "lbfgs", "alpha": 1, "max_iter": 100, "random_state": 0},
    ),
    "CART": ("sklearn.tree:DecisionTreeRegressor", {"min_samples_leaf": 3, "random_state": 0}),
    "ElasticNet": ("sklearn.linear_model:ElasticNet", {"alpha": 0.01}),
    "Lasso": ("sklearn.linear_model:Lasso", {"alpha": 0.01}),
    "Ridge": ("sklearn.linear_model:Ridge", {}),
    "CatBoost": (
        "catboost:CatBoostRegressor",
        {"iterations": 150, "learning_rate": 0.1, "depth": 4, "border_count": 64, "random_seed": 0}
        | {"verbose": False, "allow_writing_files": False, "thread_count": 1},
    ),
    "XGBoost": (
        "xgboost:XGBRegressor",
        {"n_estimators": 100, "learning_rate": 0.1, "max_depth": 3, "n_jobs": 1, "random_state": 0},
    ),
}
_TREES = ("CART", "CatBoost", "XGBoost")  # they split on order alone, which no scaling changes


@dataclass(frozen=True)
class Trial:
    """One box of Figure 2: an algorithm's cross-validated R² on one scaling."""

    algorithm: str
    scaling: str
    r2_mean: float
    r2_sd: float


def folds(implants: int, count: int) -> Iterator[tuple[Indices, Indices]]:
    """The rows to fit on and the rows to hold out, for each of `count` random folds."""
    fold = np.random.default_rng(0).permutation(implants) % count
    for number in range(min(count, implants)):
        yield np.flatnonzero(fold != number), np.flatnonzero(fold == number)


def training_and_test(implants: int) -> tuple[Indices, Indices]:
    """The 80% of the rows that the algorithms are compared on, and the 20% that test the best: 327 and 82."""
    return next(folds(implants, 5))


def predict(algorithm: str, scaling: str, features: Floats, target: Floats, new: Floats) -> Floats:
    """Fit `target` to `features`, and predict it for the rows of `new`.

    Ours: the target is standardised, so that one setting serves seeds, grays and cubic centimetres alike.
    """
    features, new = _without_gaps(features, features), _without_gaps(new, features)
    mean, sd = target.mean(), target.std()
    if np.ptp(target) == 0 or not np.ptp(features, axis=0).any():
        return np.full(len(new), mean)
    offset, divisor = SCALINGS[scaling](features)
    divisor = np.where(divisor > 1e-9, divisor, 1)
    name, settings = ALGORITHMS[algorithm]
    regressor = resolve_name(name)(**settings).fit((features - offset) / divisor, (target - mean) / sd)
    return mean + sd * np.asarray(regressor.predict((new - offset) / divisor), float)


def _without_gaps(rows: Floats, fitted: Floats) -> Floats:
    """Ours: a missing value takes its feature's median among the implants being fitted."""
    return np.where(np.isnan(rows), np.nanmedian(fitted, axis=0), rows)


def accuracy(seeds: Floats, predicted: Floats) -> dict[str, float]:
    """R², and the four errors in seeds that the Results report.

    The abstract gives 2.55, 0.92, 1.21 and 7.29 for the test set, but in the Results those are of all 409
    implants. The test set's are 5.58, 1.31, 1.78 and 7.14.
    """
    from sklearn import metrics

    errors = ("mean_squared_error", "median_absolute_error", "mean_absolute_error", "max_error")
    r2 = float(metrics.r2_score(seeds, predicted))
    return {"r2": r2} | {name: float(getattr(metrics, name)(seeds, predicted)) for name in errors}


def cross_validate(algorithm: str, features: Floats, seeds: Floats) -> Iterator[Trial]:
    """The algorithm's ten-fold R² on each scaling. Ours: fewer folds, if any would have under 4 implants."""
    r2s: list[float] = []
    for scaling in SCALINGS:
        if not (r2s and algorithm in _TREES):
            r2s = []
            for fit, held in folds(len(seeds), min(10, len(seeds) // 4)):
                predicted = predict(algorithm, scaling, features[fit], seeds[fit], features[held])
                r2s.append(accuracy(seeds[held], predicted)["r2"])
        yield Trial(algorithm, scaling, float(np.mean(r2s)), float(np.std(r2s, ddof=1)))


# "Abacus for future patients"


def synthetic_abacus(best: Trial, features: Floats, seeds: Floats, volumes_cc: Floats) -> Floats:
    """The seeds at each volume: every feature is predicted from Vpi alone, and then St from the features.

    `best` is the trial with the highest mean R², which in the paper is SVR on standardised features.
    Ours: Vpi as each feature's only input. The paper says "for a given V", "independently and successively".
    """
    volume, *others = _without_gaps(features, features).T
    # The paper's "artificial dataset", as one column for each feature but Vpi.
    synthetic = [
        predict(best.algorithm, best.scaling, volume[:, None], feature, volumes_cc[:, None])
        for feature in others
    ]
    return predict(best.algorithm, best.scaling, features, seeds, np.column_stack([volumes_cc, *synthetic]))


MARGIN_PCT = 10  # added to the volume before ordering, in `margin_order`

# "Results"

# Table 2: Vpi (cc), the seed strength from that volume on (U), and the expected seeds.
# In mCi, these are the Methods' five activities: 0.398, 0.460, 0.498, 0.543 and 0.585. The last is printed
# for "V = 60", and is read as from 60 cc up.
TABLE_2 = (
    (20, 0.506, 53),
    (25, 0.584, 53),
    (30, 0.584, 55),
    (35, 0.584, 60),
    (40, 0.633, 61),
    (45, 0.633, 68),
    (50, 0.690, 68),
    (55, 0.690, 69),
    (60, 0.743, 74),
)
# Ours: each row's SD of 5 seeds, the upper 95% confidence limit of the SD of 4 in Figure 4's 38 patients.
PUBLISHED = Abacus(
    rows=tuple(
        AbacusRow(volume_cc=volume, strength_u=strength, seeds=seeds, sd_seeds=ASSUMED_SD_SEEDS)
        for volume, strength, seeds in TABLE_2
    ),
    largest_cc=65,  # the largest Vpi in Table 1
    prescription_gy=PRESCRIPTION_GY,
    margin_pct=MARGIN_PCT,
)


def seed_strength_u(abacus: Abacus, volume_cc: float) -> float | None:
    """The strength of a seed at Vpi, with no margin added. None for a clinic's table that states none."""
    return abacus.rows[_row_at(abacus, volume_cc)].strength_u


def total_strength_u(abacus: Abacus, volume_cc: float) -> float:
    """T(v), the total strength at volume v: seeds times their strength (Figure 3B's total activity).

    In a clinic's table with no strengths, it is the number of seeds.
    Ours: T is what is interpolated between rows, since the count stalls wherever the seeds get stronger.
    """
    return interpolate(abacus, volume_cc, lambda row: row.seeds * (row.strength_u or 1))


def expected_seeds(abacus: Abacus, volume_cc: float, strength_u: float | None = None) -> float:
    """The expected number of seeds (Figure 3A): T(v) over the table's seed strength, or the one given."""
    return total_strength_u(abacus, volume_cc) / per_seed_u(abacus, volume_cc, strength_u)


def margin_order(abacus: Abacus, volume_cc: float, strength_u: float | None = None) -> int:
    """The number of seeds to order: those for the volume plus the margin, which in the paper is 10%.

    Ours: it is T(1.1 v) over the strength for v, rounded up, so the margin never changes the seeds' strength.
    """
    enlarged_cc = volume_cc * (1 + (abacus.margin_pct or 0) / 100)
    seeds = total_strength_u(abacus, enlarged_cc) / per_seed_u(abacus, volume_cc, strength_u)
    # 1.1 × 50 is a hair over 55 in binary, which mustn't cost a seed.
    return math.ceil(round(seeds, 9))


def per_seed_u(abacus: Abacus, volume_cc: float, strength_u: float | None = None) -> float:
    """The strength that T is divided by: `strength_u`, else the table's. 1 if the table has no strengths."""
    own_u = seed_strength_u(abacus, volume_cc)
    return 1 if own_u is None else strength_u or own_u


def interpolate(abacus: Abacus, volume_cc: float, value: Callable[[AbacusRow], float]) -> float:
    """A column of the table: linear between the rows, and continued past the last at its overall slope."""
    rows, index = abacus.rows, _row_at(abacus, volume_cc)
    left, right = (rows[index], rows[index + 1]) if index + 1 < len(rows) else (rows[0], rows[-1])
    slope = (value(right) - value(left)) / (right.volume_cc - left.volume_cc)
    return value(rows[index]) + slope * (volume_cc - rows[index].volume_cc)


def _row_at(abacus: Abacus, volume_cc: float) -> int:
    """The index of the last row at or below a volume, or of the first row if there is none."""
    return max(bisect_right(abacus.rows, volume_cc, key=lambda row: row.volume_cc) - 1, 0)
