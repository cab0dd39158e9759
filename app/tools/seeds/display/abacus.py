"""A model's orders against prostate volume, as a chart and as a table to print."""

from collections.abc import Sequence

import numpy as np

from app.toolkit.contract.frozen import Frozen
from app.toolkit.display.charts import Axis, Chart, Guide, Series
from app.toolkit.display.presentation import Table
from app.tools.seeds.method.demand import Demand, published_order
from app.tools.seeds.paper import PUBLISHED, seed_strength_u, to_mci
from app.tools.seeds.schemas import Abacus

VOLUME_AXIS = Axis(label="Pre-implant prostate volume (cc)")


def percent(risk_pct: float) -> str:
    if risk_pct < 0.1:
        return "under 0.1%"
    return f"{risk_pct:.1f}%" if risk_pct < 9.95 else f"{risk_pct:.0f}%" if risk_pct < 99 else "over 99%"


def strength(strength_u: float, digits: int = 3) -> str:
    return f"{strength_u:.{digits}f} U ({to_mci(strength_u):.{digits}f} mCi)"


def published_name(abacus: Abacus) -> str:
    """The label of the order that adds a margin to the volume: the paper's, or a table's own."""
    if abacus.fitted or abacus == PUBLISHED:
        return "Order by Boussion 2021"
    return f"Order with {abacus.margin_pct:g}% added to the volume"


def _chart_volumes_cc(abacus: Abacus) -> tuple[float, ...]:
    """Each whole volume, and both sides of each change of strength, where the count drops."""
    low_cc, high_cc = abacus.rows[0].volume_cc, abacus.largest_cc
    edges_cc = abacus.steps_cc
    volumes = {low_cc, high_cc, *range(int(low_cc), int(high_cc) + 1), *edges_cc}
    volumes |= {round(edge - 0.01, 2) for edge in edges_cc}
    return tuple(sorted(volume for volume in volumes if low_cc <= volume <= high_cc))


def abacus_chart(
    abacus: Abacus, accepted_risk_pct: float, marks: Sequence[Series] = (), strength_u: float | None = None
) -> Chart:
    """Expected seeds and orders against volume, at the model's strengths or at one throughout."""
    starts_cc = (
        () if strength_u or not abacus.rows[0].strength_u else (abacus.rows[0].volume_cc, *abacus.steps_cc)
    )
    return Chart(
        title="Seeds against prostate volume" + (f", at {strength_u:.3f} U" if strength_u else ""),
        description="Expected seeds and the orders against prostate volume. "
        "The count drops wherever stronger seeds take over.",
        x=VOLUME_AXIS,
        y=Axis(label="Seeds"),
        series=(*_curves(abacus, accepted_risk_pct, strength_u), *marks),
        guides=tuple(
            Guide(axis="x", value=cc, label=f"{seed_strength_u(abacus, cc):.3f} U", stroke="dotted")
            for cc in starts_cc
        ),
    )


def _curves(abacus: Abacus, accepted_risk_pct: float, strength_u: float | None) -> tuple[Series, ...]:
    volumes = _chart_volumes_cc(abacus)
    demands = [Demand.of(abacus, volume, strength_u) for volume in volumes]
    low, high = np.round([demand.likely_range() for demand in demands], 1).T.tolist()
    series = [
        Series(
            label="Expected seeds",
            x=volumes,
            y=tuple(round(demand.expected_seeds, 1) for demand in demands),
            low=low,
            high=high,
            spread_label="90% prediction interval",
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
        series.append(
            Series(label=published_name(abacus), x=volumes, y=published, ink="orange", stroke="dashed")
        )
    return tuple(series)


class OrderLine(Frozen):
    volume_cc: float
    strength_u: float | None
    expected_seeds: float
    published_order: int | None
    published_risk_pct: float | None
    recommended_order: int
    recommended_risk_pct: float


def order_lines(abacus: Abacus, accepted_risk_pct: float, step_cc: int) -> list[OrderLine]:
    volumes_cc = {abacus.largest_cc, *(row.volume_cc for row in abacus.rows), *range(0, 201, step_cc)}
    lines = []
    for volume_cc in sorted(volume for volume in volumes_cc if abacus.covers(volume)):
        demand, strength_u = Demand.of(abacus, volume_cc), seed_strength_u(abacus, volume_cc)
        published = published_order(abacus, volume_cc)
        recommended = demand.recommended_order(accepted_risk_pct / 100)
        lines.append(
            OrderLine(
                volume_cc=volume_cc,
                strength_u=strength_u,
                expected_seeds=demand.expected_seeds,
                published_order=published,
                published_risk_pct=100 * demand.risk(published) if published else None,
                recommended_order=recommended,
                recommended_risk_pct=100 * demand.risk(recommended),
            )
        )
    return lines


def order_table(abacus: Abacus, accepted_risk_pct: float, step_cc: int = 5) -> Table:
    return Table(
        title="The nomogram as a table",
        columns=(
            "Volume (cc)",
            "Recommended order (risk)",
            "Air-kerma strength per seed",
            "Expected seeds",
            f"{published_name(abacus)} (risk)",
        ),
        rows=tuple(
            (
                f"{line.volume_cc:g}",
                _with_risk(line.recommended_order, line.recommended_risk_pct),
                strength(line.strength_u) if line.strength_u else "Not recorded",
                f"{line.expected_seeds:.1f}",
                _with_risk(line.published_order, line.published_risk_pct),
            )
            for line in order_lines(abacus, accepted_risk_pct, step_cc)
        ),
        note="Don't interpolate across a change of strength: the count climbs until the change, then drops."
        if abacus.steps_cc
        else "",
    )


def _with_risk(seeds: int | None, risk_pct: float | None) -> str:
    return "None" if risk_pct is None else f"{seeds} ({percent(risk_pct)})"
