"""The abacus, and what each size of order risks."""

from collections.abc import Sequence
from functools import lru_cache

from app.toolkit.display.charts import Axis, Chart, Guide, Series
from app.tools.seeds.method.demand import Demand
from app.tools.seeds.paper import steps_cc
from app.tools.seeds.schemas import Abacus, OrderResult
from app.tools.seeds.service import published_order

VOLUME_AXIS = Axis(label="Pre-implant prostate volume (cc)")


def chart_volumes_cc(abacus: Abacus) -> tuple[float, ...]:
    """Each whole volume, and both sides of each change of strength, where the count drops."""
    low_cc, high_cc = abacus.rows[0].volume_cc, abacus.largest_cc
    edges_cc = steps_cc(abacus)
    volumes = {low_cc, high_cc, *range(int(low_cc), int(high_cc) + 1), *edges_cc}
    volumes |= {round(edge - 0.01, 2) for edge in edges_cc}
    return tuple(sorted(volume for volume in volumes if low_cc <= volume <= high_cc))


def abacus_chart(
    abacus: Abacus, accepted_risk_pct: float, marks: Sequence[Series] = (), strength_u: float | None = None
) -> Chart:
    """At the model's strengths, or at one strength throughout."""
    return Chart(
        title=f"The abacus at {strength_u:.3f} U a seed" if strength_u else "The abacus",
        description="Expected seeds and the orders against prostate volume. "
        "The count drops wherever stronger seeds take over.",
        x=VOLUME_AXIS,
        y=Axis(label="Seeds"),
        series=(*_curves(abacus, accepted_risk_pct, strength_u), *marks),
    )


@lru_cache(maxsize=16)  # they are the same for every patient, and most of the work of an order
def _curves(abacus: Abacus, accepted_risk_pct: float, strength_u: float | None) -> tuple[Series, ...]:
    volumes = chart_volumes_cc(abacus)
    demands = [Demand.of(abacus, volume, strength_u) for volume in volumes]
    low, high = zip(
        *([round(seeds, 1) for seeds in demand.likely_range()] for demand in demands), strict=True
    )
    series = [
        Series(
            label="Expected seeds",
            x=volumes,
            y=tuple(round(demand.expected_seeds, 1) for demand in demands),
            low=low,
            high=high,
            spread_label="9 implants in 10",
        ),
        Series(
            label="Recommended order",
            x=volumes,
            y=tuple(demand.recommended_order(accepted_risk_pct / 100) for demand in demands),
            ink="green",
            stroke="dashdot",
        ),
    ]
    published = tuple(published_order(abacus, volume, strength_u) for volume in volumes)
    if any(published):
        series.append(Series(label="Published order", x=volumes, y=published, ink="orange", stroke="dashed"))
    return tuple(series)


def risk_chart(demand: Demand, result: OrderResult) -> Chart:
    counts = [order.seeds for order in result.orders.values()]
    first = min(round(demand.expected_seeds), *counts)
    sizes = tuple(range(first, max(round(demand.expected_seeds + 3 * demand.sd_seeds), *counts) + 2))
    chosen = result.orders["recommended"]
    guides = [
        Guide(axis="y", value=result.accepted_risk_pct, label=f"Accepted: {result.accepted_risk_pct:g}%")
    ]
    if result.published_order not in (None, chosen.seeds):
        guides.append(Guide(axis="x", value=result.published_order, label="Published", ink="orange"))
    return Chart(
        title="What each seed buys",
        description="The risk of running short falls as more seeds are ordered for this patient.",
        x=Axis(label="Seeds ordered"),
        y=Axis(label="Risk of running short (%)", low=0),
        series=(
            Series(
                label="Risk",
                x=sizes,
                y=tuple(round(100 * demand.risk(size), 2) for size in sizes),
                mark="line+points",
            ),
            Series(
                label="Recommended order",
                x=(chosen.seeds,),
                y=(round(chosen.risk_pct, 2),),
                mark="highlight",
                ink="green",
            ),
        ),
        guides=tuple(guides),
    )
