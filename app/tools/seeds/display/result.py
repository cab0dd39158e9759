"""How a seed order reads: its headline, the sheet for the supplier, its figures and its working."""

from app.dosimetry.geometry.sections import section
from app.dosimetry.geometry.structure import Structure
from app.toolkit.display.charts import Axis, Chart, Guide, Series
from app.toolkit.display.looks import look_of
from app.toolkit.display.numbers import counted
from app.toolkit.display.presentation import Block, Facts, KeyNumber, Presentation, Section, Table, Text
from app.toolkit.display.slices import Layer, slice_drawing
from app.tools.seeds.display.abacus import abacus_chart, percent, published_name, strength
from app.tools.seeds.method.demand import Demand
from app.tools.seeds.method.order import HALF_LIFE_DAYS
from app.tools.seeds.paper import PRESCRIPTION_GY, PUBLISHED, seed_strength_u, to_mci, total_strength_u
from app.tools.seeds.schemas import Abacus, Order, OrderInputs, OrderResult

SHEET, COMPARISON = "Order sheet", "Other quantities, for comparison only"


def present(
    inputs: OrderInputs, result: OrderResult, abacus: Abacus, prostate: Structure | None
) -> Presentation:
    contour = () if prostate is None else (_contour(prostate),)
    if not result.applicable:
        advice = (
            "Check the entries. If they are right, order by the supplier's table or from a pre-plan. "
            "A model trained on your own implants covers their volumes and their prescription."
        )
        why = result.warnings[0].message.partition(". ")[0].removesuffix(".")
        return Presentation(
            headline=f"No order is given: {why[0].lower()}{why[1:]}.",
            tone="caution",
            numbers=(KeyNumber(label="Prostate volume", value=f"{result.volume_cc:g}", unit="cc"),),
            sections=(Section(blocks=(Text(title="What to do", paragraphs=(advice,)),)), *contour),
        )

    demand = Demand.of(abacus, result.volume_cc, result.implant_strength_u)
    # Both charts show risks, which an extrapolation doesn't state.
    nomogram = () if result.extrapolation else (_nomogram(result, abacus),)
    risks = () if result.extrapolation else (_risk_chart(demand, result, abacus),)
    return Presentation(
        headline=_headline(result),
        tone="caution" if any(each.severity == "caution" for each in result.warnings) else "positive",
        numbers=_numbers(result, demand),
        sections=(
            Section(title=SHEET, blocks=(_sheet(inputs, result),)),
            *nomogram,
            Section(
                title=COMPARISON,
                blocks=(_comparison(result, abacus), *risks),
                folded=not inputs.own_order,
            ),
            *contour,
            Section(title="Basis", blocks=_basis(inputs, result, abacus)),
        ),
    )


def _nomogram(result: OrderResult, abacus: Abacus) -> Section:
    x, y = (result.volume_cc,), (result.recommended_order,)
    loose = result.recommended_order == result.orders["recommended"].total_seeds
    label = "This patient" if loose else "This patient, before cartridges and assay"
    patient = Series(label=label, x=x, y=y, mark="highlight", ink="black")
    model_u = seed_strength_u(abacus, result.volume_cc)
    chosen_u = result.implant_strength_u if model_u not in (None, result.implant_strength_u) else None
    return Section(blocks=(abacus_chart(abacus, result.accepted_risk_pct, [patient], chosen_u),))


def choices(result: OrderResult) -> dict[str, str]:
    """The decisions open to the clinician. Orders of the same number of seeds are one decision."""
    names = {"recommended": "the recommended", "published": "the volume-margin", "own": "your own"}
    totals: dict[int, str] = {}
    for key, order in result.orders.items():
        totals.setdefault(order.total_seeds, key)
    seeds = f"seeds of {_strength_to_order(result)}"
    orders = {key: f"Place {names[key]} order: {total} {seeds}" for total, key in totals.items()}
    return orders | {"other": "Order by another method", "no_order": "Order no seeds"}


def _strength_to_order(result: OrderResult, with_mci: bool = False) -> str:
    """The strength and its date, as the headline, the sheet and the decision all state it."""
    if result.order_strength_u is None:
        return "your usual strength"
    amount = strength(result.order_strength_u) if with_mci else f"{result.order_strength_u:.3f} U"
    return f"{amount}, {_strength_date(result)}"


def _strength_date(result: OrderResult) -> str:
    return f"as at {result.order_strength_date or 'the implant date'}"


def _made_of(result: OrderResult, order: Order) -> str:
    """The parts of an order, if it has cartridges or seeds for assay."""
    parts = [
        f"{counted(order.cartridges, 'cartridge')} of {result.cartridge_size}" if order.cartridges else ""
    ]
    if result.assay_seeds:
        parts = [parts[0] or f"{order.seeds} for the implant", f"{result.assay_seeds} for assay"]
    return f" ({', plus '.join(parts)})" if parts[0] else ""


def _headline(result: OrderResult) -> str:
    """The order as it is sent, with cartridges, assay seeds and decay allowed for."""
    order = result.orders["recommended"]
    regimen = f", for {result.prescription_gy:g} Gy" if result.prescription_gy else ""
    risk = f"but this is an extrapolation from {PRESCRIPTION_GY} Gy"
    if order.packed_risk_pct is not None:
        risk = f"and the risk of running short is {percent(order.packed_risk_pct)}"
    return (
        f"Order {order.total_seeds} seeds{_made_of(result, order)} of {_strength_to_order(result)}{regimen}: "
        f"about {result.expected_seeds:.0f} should be needed, {risk}."
    )


def quantity_number(order: Order) -> KeyNumber:
    note = "Extrapolated: the risk of running short is unknown"
    if order.packed_risk_pct is not None:
        note = f"Risk of running short {percent(order.packed_risk_pct)}; "
        note += f"about {order.packed_leftovers:.0f} left over"
    return KeyNumber(label="Quantity to order", value=str(order.total_seeds), unit="seeds", note=note)


def _numbers(result: OrderResult, demand: Demand) -> tuple[KeyNumber, ...]:
    numbers = [quantity_number(result.orders["recommended"])]
    if order_u := result.order_strength_u:
        note = f"Per seed, {_strength_date(result)}. Apparent activity {to_mci(order_u):.3f} mCi"
        numbers.append(KeyNumber(label="Strength to order", value=f"{order_u:.3f}", unit="U", note=note))
    elif estimate_u := result.strength_u:
        basis = f"the paper's total strength for {result.prescription_gy or PRESCRIPTION_GY:g} Gy"
        note = f"{result.strength_mci:.2f} mCi. Only a guide, from {basis}: order your usual seeds"
        numbers.append(KeyNumber(label="Estimated strength", value=f"{estimate_u:.2f}", unit="U", note=note))
    low, high = demand.likely_range()
    notes = [] if result.extrapolation else [f"90% interval {low:.0f} to {high:.0f}"]
    if result.total_strength_u:
        notes.append(f"In all {strength(result.total_strength_u, 1)}")
    value = f"{demand.expected_seeds:.0f}"
    expected = KeyNumber(label="Expected to be implanted", value=value, unit="seeds", note=". ".join(notes))
    return (*numbers, expected)


def _basis(inputs: OrderInputs, result: OrderResult, abacus: Abacus) -> tuple[Block, ...]:
    volume_cc = result.volume_cc
    working = {
        "typed": "",
        "axes": f"π/6 × {inputs.length_cm} × {inputs.width_cm} × {inputs.height_cm} cm = ",
        "contour": f"the contour “{inputs.prostate}” = ",
    }
    lines = [f"Volume = {working[result.volume_from]}{volume_cc:g} cc"]
    if result.extrapolation:
        lines.append(f"T = the paper's T × {result.prescription_gy:g} Gy / {PRESCRIPTION_GY} Gy")
    if model_u := seed_strength_u(abacus, volume_cc):
        lines.append(f"The model's air-kerma strength per seed at this volume = {model_u:.3f} U")
        total = f"{result.total_strength_u:.2f} U / {result.implant_strength_u:.3f} U"
        lines.append(f"Expected seeds = T({volume_cc:g}) / strength = {total} = {result.expected_seeds:.1f}")
    else:
        lines.append(f"Expected seeds = T({volume_cc:g}) = {result.expected_seeds:.1f}")
    if result.reference_strength_u:
        decay = f"{result.strength_u:.3f} U at the implant / decay of {result.decay_factor:.4f}"
        lines.append(f"Strength to order = {decay} = {_strength_to_order(result)}")
    source = PUBLISHED if abacus.fitted else abacus
    if result.published_order and source.rows[0].strength_u:
        margin = 1 + (source.margin_pct or 0) / 100
        each_u = result.implant_strength_u or seed_strength_u(source, volume_cc)
        total = f"{total_strength_u(source, margin * volume_cc):.2f} U / {each_u:.3f} U"
        whose = "the paper's " if abacus.fitted else ""
        enlarged = f"{whose}T({margin:g} × {volume_cc:g}) / strength"
        name = published_name(abacus)
        lines.append(f"{name} = {enlarged} = {total}, rounded up = {result.published_order}")
    risk, rule = _risk_working(result, abacus)
    order = result.orders["recommended"]
    if order.total_seeds != order.seeds:
        extras = {"to fill the cartridges": order.packed_seeds - order.seeds, "for assay": result.assay_seeds}
        added = "".join(f" + {seeds} {why}" for why, seeds in extras.items() if seeds)
        risk.append(f"Quantity to order = {order.seeds}{added} = {order.total_seeds}")
    scope = "is extrapolated to" if result.extrapolation else "holds for"
    meaning = (
        f"T is the model's {'total strength' if abacus.rows[0].strength_u else 'count'} at a volume. "
        f"It {scope} I-125 implants of {abacus.prescription} and prostates of {abacus.span}, "
        "with the technique of the centre that it comes from."
    )
    return Text(title="Working", paragraphs=(*lines, *risk), verbatim=True), Text(paragraphs=(rule, meaning))


def _risk_working(result: OrderResult, abacus: Abacus) -> tuple[list[str], str]:
    """The lines that give the order's risk, if one is stated, and the rule that chose the order."""
    order = result.orders["recommended"]
    if order.risk_pct is None:
        return [], f"The order keeps, in proportion, the margin that is recommended at {PRESCRIPTION_GY} Gy."
    z = f"({order.seeds} + 0.5 − {result.expected_seeds:.1f}) / {result.sd_seeds:.3g}"
    risk = f"1 − Φ({z})"
    rule = f"The recommended order is the smallest with a risk of at most {result.accepted_risk_pct:g}%"
    if abacus.scores:
        skew = f", corrected for a skewness of {abacus.skewness:.2f}," if abacus.skewness else ""
        risk = f"the larger of {risk}{skew} and the conformal risk"
        rule += (
            f". The conformal risk is the share of {len(abacus.scores)} past implants that ran as far over."
        )
    elif abacus.degrees_of_freedom:
        risk = f"P(t > {z})"
        rule += f". Student's t allows for the model having only {abacus.degrees_of_freedom + 1} implants."
    else:
        rule += f", and at least the order for the volume plus {abacus.margin_pct:g}%."
    if not abacus.degrees_of_freedom:
        rule += " Φ is the standard normal distribution function."
    lines = [f"Risk with {order.seeds} seeds = {risk} = {percent(order.risk_pct)}"]
    if order.packed_seeds != order.seeds and order.packed_risk_pct is not None:
        lines.append(
            f"Risk with {order.packed_seeds}, in whole cartridges = {percent(order.packed_risk_pct)}"
        )
    return lines, rule


def _contour(prostate: Structure) -> Section:
    x_mm, _, z_mm = prostate.centroid_mm
    axial = Layer(prostate.name, section(prostate, "axial", z_mm), *look_of(prostate.name))
    sagittal = Layer(prostate.name, section(prostate, "sagittal", x_mm), *look_of(prostate.name))
    pictures = (
        slice_drawing("Axial, through the centre", [axial], "axial", half_width=True),
        slice_drawing("Sagittal, through the centre", [sagittal], "sagittal", half_width=True),
    )
    return Section(title="The contour", blocks=pictures)


def quantity_rows(result: OrderResult, order: Order) -> dict[str, str]:
    """The rows of the order sheet that depend on which order is placed."""
    rows = {"Quantity to order": f"{order.total_seeds} seeds{_made_of(result, order)}"}
    if each_u := result.order_strength_u:
        rows["Total strength"] = f"{strength(order.total_seeds * each_u, 1)}, {_strength_date(result)}"
    return rows


def _sheet(inputs: OrderInputs, result: OrderResult) -> Facts:
    """What to ask the supplier for: one quantity and one strength."""
    prescription = f"{result.prescription_gy:g} Gy" if result.prescription_gy else "Not stated"
    quantities = quantity_rows(result, result.orders["recommended"])
    rows = {
        "Quantity to order": quantities["Quantity to order"],
        "Strength to order": _strength_to_order(result, with_mci=True),
        "Radionuclide": result.isotope,
        "Prescription": prescription + ", by extrapolation" * result.extrapolation,
    }
    if inputs.reference_date:
        days = counted(result.decay_days or 0, "day")
        rows["Supplier's reference date"] = inputs.reference_date.isoformat()
        rows["Decay"] = f"× {result.decay_factor:.4f} over {days}, at a half-life of {HALF_LIFE_DAYS} days"
    if inputs.implant_date:
        rows["Implant date"] = inputs.implant_date.isoformat()
    return Facts(items=tuple((rows | quantities).items()))


def _comparison(result: OrderResult, abacus: Abacus) -> Table:
    """The recommended order beside the others, each in whole cartridges."""
    names = {"recommended": "Recommended", "published": published_name(abacus), "own": "Yours"}
    orders = list(result.orders.values())
    rows = [("Seeds for the implant", *(str(order.packed_seeds) for order in orders))]
    if result.cartridge_size > 1:
        rows.insert(0, ("Before rounding to cartridges", *(str(order.seeds) for order in orders)))
    if not result.extrapolation:
        rows.append(("Risk of running short", *(percent(order.packed_risk_pct or 0) for order in orders)))
        rows.append(("Expected leftover seeds", *(f"{order.packed_leftovers:.1f}" for order in orders)))
    return Table(
        title="Quantities compared",
        columns=("Quantity", *(names[key] for key in result.orders)),
        rows=tuple(rows),
        note="Seeds for assay are extra." if result.assay_seeds else "",
    )


def _risk_chart(demand: Demand, result: OrderResult, abacus: Abacus) -> Chart:
    counts = [seeds for order in result.orders.values() for seeds in (order.seeds, order.packed_seeds)]
    first = min(round(demand.expected_seeds), *counts)
    sizes = tuple(range(first, max(round(demand.expected_seeds + 3 * demand.sd_seeds), *counts) + 2))
    chosen = result.orders["recommended"]
    guides = [
        Guide(axis="y", value=result.accepted_risk_pct, label=f"Accepted: {result.accepted_risk_pct:g}%")
    ]
    if result.published_order not in (None, chosen.seeds):
        guides.append(
            Guide(axis="x", value=result.published_order, label=published_name(abacus), ink="orange")
        )
    return Chart(
        title="Risk of running short against the order",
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
                label="Recommended, for the implant",
                x=(chosen.packed_seeds,),
                y=(round(100 * demand.risk(chosen.packed_seeds), 2),),
                mark="highlight",
                ink="green",
            ),
        ),
        guides=tuple(guides),
    )
