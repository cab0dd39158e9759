"""Ways of ordering, compared by their leftovers and shortfalls in implants that they weren't made from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from app.toolkit.models.model_file import ModelFile
from app.toolkit.models.trainer import Progress
from app.tools.seeds.method.demand import Demand
from app.tools.seeds.paper import PRESCRIPTION_GY, PUBLISHED, Floats, folds
from app.tools.seeds.schemas import FEWEST_CASES, Abacus
from app.tools.seeds.training.cohort import Cohort
from app.tools.seeds.training.quantile import FOLDS, fit_quantile_model
from app.tools.seeds.training.recipe import Recipe
from app.tools.seeds.training.rows import ImplantRow


@dataclass(frozen=True)
class Tally:
    patients: int
    short_pct: float
    leftovers_mean: float
    leftovers_sd: float
    leftovers_total: int


def tally(orders: Floats, needed: Floats) -> Tally:
    leftovers = np.maximum(orders - needed, 0)
    return Tally(
        patients=len(needed),
        short_pct=100 * float(np.mean(needed > orders)),
        leftovers_mean=float(leftovers.mean()),
        leftovers_sd=float(leftovers.std(ddof=1)) if len(needed) > 1 else 0,
        leftovers_total=int(leftovers.sum()),
    )


def at_equal_risk(predicted: Floats, needed: Floats, risk: float, sd_seeds: Floats | float = 1) -> Tally:
    """The tally with the least margin that, in hindsight, keeps the shortfalls within `risk`.

    Any rule leaves fewer seeds by running short more often, so only this compares rules fairly.
    """
    margin = np.sort((needed - predicted) / sd_seeds)[-1 - int(risk * len(needed) + 1e-9)]
    return tally(np.floor(predicted + margin * sd_seeds + 1e-9), needed)


def score(model: ModelFile[Abacus], rows: Sequence[ImplantRow]) -> dict[str, float]:
    """How a model's orders at 5% risk would have done, each at the strength that was implanted."""
    abacus = model.parameters
    covered = [
        row
        for row in rows
        if abacus.covers(row.volume_cc) and row.prescription_gy in (None, abacus.prescription_gy)
    ]
    if not covered:
        return {"Implants covered": 0}
    demands = [Demand.of(abacus, row.volume_cc, row.strength_u) for row in covered]
    needed = np.array([row.needed_seeds for row in covered], float)
    errors = needed - [demand.expected_seeds for demand in demands]
    result = tally(np.array([demand.recommended_order(0.05) for demand in demands], float), needed)
    return {
        "Implants covered": len(covered),
        "Ran short, ordering at 5% risk (%)": result.short_pct,
        "Mean leftovers (seeds)": result.leftovers_mean,
        "Mean absolute error (seeds)": float(np.abs(errors).mean()),
        "Needed less expected (seeds)": float(errors.mean()),
    }


@dataclass(frozen=True)
class Rule:
    key: str
    name: str
    as_ordered: Tally | None  # None for a prediction that has no margin of its own
    at_equal_risk: Tally


def _demands(abacus: Abacus, cohort: Cohort) -> list[Demand]:
    """Each patient's demand at the strength that they had, so that the counts can be compared."""
    strengths_u = [None] * len(cohort) if cohort.bands.relative else cohort.strengths.tolist()
    return [Demand.of(abacus, *pair) for pair in zip(cohort.volumes_cc.tolist(), strengths_u, strict=True)]


def _rule(key: str, name: str, demands: list[Demand], needed: Floats, risk: float) -> Rule:
    expected, sds, orders = np.array(
        [(each.expected_seeds, each.sd_seeds, each.recommended_order(risk)) for each in demands]
    ).T
    return Rule(key, name, tally(orders, needed), at_equal_risk(expected, needed, risk, sds))


def quantile_rule(cohort: Cohort, risk: float, progress: Progress) -> Rule | None:
    """The quantile model's held-out orders. The whole fit is repeated without each fold."""
    if len(cohort) <= FEWEST_CASES:
        return None
    splits = list(folds(len(cohort), FOLDS if len(cohort) >= 2 * FEWEST_CASES else len(cohort)))
    demands, needed = [], []
    for number, (fit, held) in enumerate(splits):
        progress(number / len(splits), "Testing the quantile model")
        demands += _demands(fit_quantile_model(cohort.take(fit)), cohort.take(held))
        needed += cohort.seeds[held].tolist()
    return _rule("quantile", "Quantile model", demands, np.array(needed), risk)


def published_rules(cohort: Cohort, risk: float) -> Iterator[Rule]:
    cohort = cohort.take(np.flatnonzero([PUBLISHED.covers(volume) for volume in cohort.volumes_cc]))
    if not len(cohort) or cohort.prescription_gy not in (None, PRESCRIPTION_GY):
        return
    demands = _demands(PUBLISHED, cohort)
    recommended = _rule(
        "published_recommended", "Published nomogram, recommended", demands, cohort.seeds, risk
    )
    orders = np.array([demand.least_order for demand in demands], float)  # the paper's own orders
    yield Rule(
        "published", "Published nomogram, +10% volume", tally(orders, cohort.seeds), recommended.at_equal_risk
    )
    yield recommended


def recorded_rules(cohort: Cohort, risk: float) -> Iterator[Rule]:
    maker = cohort.column("maker_seeds")
    if not cohort.bands.relative:
        ratio = np.nan_to_num(cohort.column("maker_strength_u") / cohort.strengths, nan=1)
        maker = np.round(maker * ratio)
    recorded = (
        ("maker", "Manufacturer's table", maker),
        ("delivered", "As delivered", cohort.column("delivered_seeds")),
    )
    for key, name, orders in recorded:
        if (given := orders > 0).any():
            orders, needed = orders[given], cohort.seeds[given]
            yield Rule(key, name, tally(orders, needed), at_equal_risk(orders, needed, risk))


def recipe_rules(recipe: Recipe, risk: float) -> Iterator[Rule]:
    for algorithm in recipe.held_out_seeds:
        errors = recipe.errors(algorithm)
        equal = at_equal_risk(recipe.cohort.seeds - errors, recipe.cohort.seeds, risk)
        yield Rule(f"abacus_{algorithm.lower()}", f"Synthetic-feature nomogram, {algorithm}", None, equal)
