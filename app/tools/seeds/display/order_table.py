"""A model's orders at round volumes, to print and keep at the desk."""

from app.toolkit.contract.frozen import Frozen
from app.toolkit.display.presentation import Table
from app.tools.seeds.display.order_sheet import percent, strength
from app.tools.seeds.method.demand import Demand
from app.tools.seeds.paper import covers, seed_strength_u, steps_cc
from app.tools.seeds.schemas import Abacus
from app.tools.seeds.service import published_order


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
    for volume_cc in sorted(volume for volume in volumes_cc if covers(abacus, volume)):
        demand, strength_u = Demand.of(abacus, volume_cc), seed_strength_u(abacus, volume_cc)
        published = published_order(abacus, volume_cc, strength_u)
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
        title="The abacus as a table",
        columns=("Volume (cc)", "Seed strength", "Expected seeds", "Published (risk)", "Recommended (risk)"),
        rows=tuple(
            (
                f"{line.volume_cc:g}",
                strength(line.strength_u) if line.strength_u else "Not recorded",
                f"{line.expected_seeds:.1f}",
                _with_risk(line.published_order, line.published_risk_pct),
                _with_risk(line.recommended_order, line.recommended_risk_pct),
            )
            for line in order_lines(abacus, accepted_risk_pct, step_cc)
        ),
        note="Don't interpolate across a change of strength: the count climbs until the change, then drops."
        if steps_cc(abacus)
        else "",
    )


def _with_risk(seeds: int | None, risk_pct: float | None) -> str:
    return "None" if risk_pct is None else f"{seeds} ({percent(risk_pct)})"
