"""The ways of ordering that a cohort can compare, each on implants that it wasn't made from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from app.toolkit.models.trainer import Progress
from app.tools.seeds.method.demand import Demand
from app.tools.seeds.paper import PUBLISHED, covers, margin_order
from app.tools.seeds.schemas import FEWEST_CASES
from app.tools.seeds.training.curve import Floats
from app.tools.seeds.training.implants import Cohort
from app.tools.seeds.training.quantile import FOLDS, fit_quantile_model
from app.tools.seeds.training.scoring import Tally, at_equal_risk, tally

if TYPE_CHECKING:
    from app.tools.seeds.training.paper_recipe import Recipe


@dataclass(frozen=True)
class Rule:
    key: str
    name: str
    as_ordered: Tally | None  # None for a prediction that has no margin of its own
    at_equal_risk: Tally


def _strengths_u(cohort: Cohort) -> list[float | None]:
    """Each rule orders the seeds that the patient had, so that its count can be set against theirs."""
    return [None] * len(cohort) if cohort.bands.relative else cohort.strengths.tolist()


def _rule(key: str, name: str, demands: list[Demand], needed: Floats, risk: float) -> Rule:
    expected, sds, orders = np.array(
        [(each.expected_seeds, each.sd_seeds, each.recommended_order(risk)) for each in demands]
    ).T
    return Rule(key, name, tally(orders, needed), at_equal_risk(expected, needed, risk, sds))


def quantile_rule(cohort: Cohort, risk: float, progress: Progress) -> Rule | None:
    """The whole fit, conformal scores included, is repeated without each fold."""
    if len(cohort) <= FEWEST_CASES:
        return None
    folds = list(cohort.folds(FOLDS if len(cohort) >= 2 * FEWEST_CASES else len(cohort)))
    demands, needed = [], []
    for number, (fit, held) in enumerate(folds):
        progress(number / len(folds), "Testing the quantile model")
        abacus, unseen = fit_quantile_model(cohort.take(fit)), cohort.take(held)
        pairs = zip(unseen.volumes_cc.tolist(), _strengths_u(unseen), strict=True)
        demands += [Demand.of(abacus, volume_cc, strength_u) for volume_cc, strength_u in pairs]
        needed += unseen.seeds.tolist()
    return _rule("quantile", "Quantile model", demands, np.array(needed), risk)


def published_rules(cohort: Cohort, risk: float) -> Iterator[Rule]:
    cohort = cohort.take(np.flatnonzero([covers(PUBLISHED, volume) for volume in cohort.volumes_cc]))
    if not len(cohort) or cohort.prescription_gy != PUBLISHED.prescription_gy:
        return
    pairs = list(zip(cohort.volumes_cc.tolist(), _strengths_u(cohort), strict=True))
    demands = [Demand.of(PUBLISHED, *pair) for pair in pairs]
    recommended = _rule("published_recommended", "Published abacus, recommended", demands, cohort.seeds, risk)
    orders = np.array([margin_order(PUBLISHED, *pair) for pair in pairs], float)
    yield Rule(
        "published", "Published abacus, +10% volume", tally(orders, cohort.seeds), recommended.at_equal_risk
    )
    yield recommended


def recorded_rules(cohort: Cohort, risk: float) -> Iterator[Rule]:
    maker = cohort.column("maker_seeds")
    if not cohort.bands.relative:
        ratio = np.nan_to_num(cohort.column("maker_strength_u") / cohort.strengths, nan=1)
        maker = np.round(maker * ratio)
    recorded = (
        ("maker", "Maker's table", maker),
        ("delivered", "As delivered", cohort.column("delivered_seeds")),
    )
    for key, name, orders in recorded:
        if (given := orders > 0).any():
            orders, needed = orders[given], cohort.seeds[given]
            yield Rule(key, name, tally(orders, needed), at_equal_risk(orders, needed, risk))


def recipe_rules(recipe: "Recipe", risk: float) -> Iterator[Rule]:
    for algorithm in recipe.held_out_seeds:
        errors = recipe_errors(recipe, algorithm)
        equal = at_equal_risk(recipe.cohort.seeds - errors, recipe.cohort.seeds, risk)
        yield Rule(f"abacus_{algorithm.lower()}", f"Synthetic-feature abacus, {algorithm}", None, equal)


def recipe_errors(recipe: "Recipe", algorithm: str) -> Floats:
    """Needed less predicted. An abacus counts seeds of the usual strength for the volume."""
    cohort = recipe.cohort
    return (
        cohort.seeds
        - recipe.held_out_seeds[algorithm] * cohort.bands.at(cohort.volumes_cc) / cohort.strengths
    )
