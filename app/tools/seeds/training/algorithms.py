"""The paper's nine algorithms and three scalings. It gives no settings, so these are near the defaults."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.linear_model import ElasticNet, Lasso, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

from app.tools.seeds.training.curve import Floats


def _catboost() -> Any:
    from catboost import CatBoostRegressor

    # Left to itself it writes logs into the working folder.
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1, "random_seed": 0}
    return CatBoostRegressor(iterations=150, learning_rate=0.1, depth=4, border_count=64, **quiet)


def _xgboost() -> Any:
    from xgboost import XGBRegressor

    return XGBRegressor(n_estimators=100, learning_rate=0.1, max_depth=3, n_jobs=1, random_state=0)


ALGORITHMS: dict[str, Callable[[], Any]] = {
    "SVR": lambda: SVR(C=3),
    "KNN": KNeighborsRegressor,
    "MLP": lambda: MLPRegressor(
        hidden_layer_sizes=(16,), solver="lbfgs", alpha=1, max_iter=100, random_state=0
    ),
    "CART": lambda: DecisionTreeRegressor(min_samples_leaf=3, random_state=0),
    "ElasticNet": lambda: ElasticNet(alpha=0.01),
    "Lasso": lambda: Lasso(alpha=0.01),
    "Ridge": Ridge,
    "CatBoost": _catboost,
    "XGBoost": _xgboost,
}
_IN_THE_EXTRA = ("CatBoost", "XGBoost")
TREES = ("CART", *_IN_THE_EXTRA)  # they split on order alone, which no scaling changes

# Each gives what to subtract from the features, and what to divide them by.
SCALINGS: dict[str, Callable[[Floats], tuple[Any, Any]]] = {
    "raw": lambda _: (0, 1),
    "standardised": lambda features: (features.mean(axis=0), features.std(axis=0)),
    "0-1": lambda features: (features.min(axis=0), np.ptp(features, axis=0)),
}


def installed() -> list[str]:
    return [name for name in ALGORITHMS if name not in _IN_THE_EXTRA or find_spec(name.lower())]


def learn(algorithm: str, scaling: str, features: Floats, target: Floats) -> Callable[[Floats], Floats]:
    """The target is standardised, so that one setting serves seeds, grays and cubic centimetres alike."""
    level, spread = target.mean(), target.std()
    if np.ptp(target) == 0 or not np.ptp(features, axis=0).any():
        return lambda new: np.full(len(new), level)
    offset, divisor = SCALINGS[scaling](features)
    divisor = np.where(divisor > 1e-9, divisor, 1)
    regressor = ALGORITHMS[algorithm]().fit((features - offset) / divisor, (target - level) / spread)
    return lambda new: level + spread * np.asarray(regressor.predict((new - offset) / divisor), float)
