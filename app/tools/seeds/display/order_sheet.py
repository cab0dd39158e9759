"""What to send to the supplier."""

from app.toolkit.display.numbers import counted
from app.toolkit.display.presentation import Facts, Section, Table
from app.tools.seeds.method import iodine
from app.tools.seeds.schemas import OrderInputs, OrderResult

ORDER_NAMES = {"recommended": "Recommended", "published": "Published", "own": "Your own"}


def percent(risk_pct: float) -> str:
    if risk_pct < 0.1:
        return "under 0.1%"
    return f"{risk_pct:.1f}%" if risk_pct < 9.95 else f"{risk_pct:.0f}%" if risk_pct < 99 else "over 99%"


def strength(strength_u: float, digits: int = 3) -> str:
    return f"{strength_u:.{digits}f} U ({iodine.to_mci(strength_u):.{digits}f} mCi)"


def order_sheet(inputs: OrderInputs, result: OrderResult) -> Section:
    return Section(title="Order sheet", blocks=(_seed(inputs, result), _quantities(result)))


def _seed(inputs: OrderInputs, result: OrderResult) -> Facts:
    items = [("Seeds", f"{result.isotope}, for {result.prescription_gy:g} Gy")]
    if inputs.reference_date:
        items.append(("Supplier's reference date", inputs.reference_date.isoformat()))
    if result.reference_strength_u:
        items.append(("Strength to order, on the reference date", strength(result.reference_strength_u)))
    if result.decay_days is not None:
        days = counted(result.decay_days, "day")
        decay = f"× {result.decay_factor:.4f} over {days}, at a half-life of {iodine.HALF_LIFE_DAYS} days"
        items.append(("Decay", decay))
    if inputs.implant_date:
        items.append(("Implant date", inputs.implant_date.isoformat()))
    on_the_day = (
        strength(result.ordered_strength_u) if result.ordered_strength_u else "Your clinic's usual strength"
    )
    return Facts(items=(*items, ("Strength on the implant date", on_the_day)))


def _quantities(result: OrderResult) -> Table:
    orders = list(result.orders.values())
    rows = [("Seeds for the implant", *(str(order.seeds) for order in orders))]
    rows.append(("Risk of running short", *(percent(order.risk_pct) for order in orders)))
    rows.append(("Expected leftovers", *(f"{order.expected_leftovers:.1f}" for order in orders)))
    if result.cartridge_size > 1:
        rows += [
            (f"Cartridges of {result.cartridge_size}", *(str(order.cartridges) for order in orders)),
            ("Seeds in cartridges", *(str(order.packed_seeds) for order in orders)),
            ("Risk with whole cartridges", *(percent(order.packed_risk_pct) for order in orders)),
            ("Leftovers with whole cartridges", *(f"{order.packed_leftovers:.1f}" for order in orders)),
        ]
    if result.assay_seeds:
        rows.append(("Loose seeds for assay", *(str(result.assay_seeds) for _ in orders)))
    rows.append(("Total seeds to order", *(str(order.total_seeds) for order in orders)))
    if each_u := result.reference_strength_u or result.ordered_strength_u:
        label = f"Total on the {'reference' if result.reference_strength_u else 'implant'} date"
        rows.append((label, *(strength(order.total_seeds * each_u, 1) for order in orders)))
    return Table(
        title="Quantities", columns=("Order", *map(ORDER_NAMES.get, result.orders)), rows=tuple(rows)
    )
