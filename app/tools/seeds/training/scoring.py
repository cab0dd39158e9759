"""What a rule for ordering would have left over, and how often it would have run short."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.tools.seeds.method.demand import Demand
from app.tools.seeds.paper import covers
from app.tools.seeds.schemas import Abacus
from app.tools.seeds.training.curve import Floats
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
    """With the least margin that, in hindsight, keeps the shortfalls within `risk`.

    Any rule leaves fewer seeds by running short more often, so only this compares rules fairly.
    """
    margin = np.sort((needed - predicted) / sd_seeds)[-1 - int(risk * len(needed) + 1e-9)]
    return tally(np.floor(predicted + margin * sd_seeds + 1e-9), needed)


def score(abacus: Abacus, rows: Sequence[ImplantRow]) -> dict[str, float]:
    """Any model's recommended orders at 5% risk, each at the strength that was implanted."""
    covered = [
        row
        for row in rows
        if covers(abacus, row.volume_cc) and row.prescription_gy in (None, abacus.prescription_gy)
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
