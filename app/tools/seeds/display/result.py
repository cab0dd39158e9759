"""How a seed order reads."""

from app.toolkit.contract.analysis import Context
from app.toolkit.contract.mapping import merged
from app.toolkit.display.charts import Series
from app.toolkit.display.drawings import Drawing
from app.toolkit.display.presentation import Block, KeyNumber, Presentation, Section, Text
from app.tools.seeds.display.charts import abacus_chart, risk_chart
from app.tools.seeds.display.order_sheet import ORDER_NAMES, order_sheet, percent
from app.tools.seeds.method.demand import Demand
from app.tools.seeds.paper import PUBLISHED, seed_strength_u, span, total_strength_u
from app.tools.seeds.schemas import Abacus, OrderInputs, OrderResult


def present(inputs: OrderInputs, result: OrderResult, context: Context) -> Presentation:
    assert context.model is not None
    abacus: Abacus = context.model.parameters
    contour = (Section(title="The contour", blocks=_contour(inputs, context)),) if context.case else ()
    if not result.applicable:
        advice = (
            "Order by the supplier's table or from a pre-plan. "
            "A model trained on your own implants covers their volumes and their prescription."
        )
        return Presentation(
            headline="No order is given: the model doesn't cover this implant.",
            tone="caution",
            numbers=(KeyNumber(label="Prostate volume", value=f"{result.volume_cc:g}", unit="cc"),),
            sections=(Section(blocks=(Text(title="What to do", paragraphs=(advice,)),)), *contour),
        )

    demand = Demand.of(abacus, result.volume_cc, result.ordered_strength_u)
    patient = Series(
        label="This patient",
        x=(result.volume_cc,),
        y=(result.recommended_order,),
        mark="highlight",
        ink="black",
    )
    model_u = seed_strength_u(abacus, result.volume_cc)
    chosen_u = result.ordered_strength_u if model_u not in (None, result.ordered_strength_u) else None
    return Presentation(
        headline=_headline(inputs, result),
        tone="positive",
        numbers=_numbers(result, demand),
        sections=(
            order_sheet(inputs, result),
            Section(blocks=(abacus_chart(abacus, result.accepted_risk_pct, [patient], chosen_u),)),
            Section(title="The risk of other orders", blocks=(risk_chart(demand, result),), folded=True),
            *contour,
            Section(title="Basis", blocks=_basis(inputs, result, abacus)),
        ),
    )


def _headline(inputs: OrderInputs, result: OrderResult) -> str:
    """It names what is sent for, so that it can't be mistaken for the count before cartridges or decay."""
    order = result.orders["recommended"]
    parts = [f"{order.cartridges} × {result.cartridge_size} in cartridges" if order.cartridges else ""]
    if result.assay_seeds:
        parts = [parts[0] or f"{order.seeds} for the implant", f"{result.assay_seeds} for assay"]
    made_of = f" ({' and '.join(parts)})" if parts[0] else ""
    if result.reference_strength_u:
        kind = f"{result.reference_strength_u:.3f} U, as at {inputs.reference_date}"
    else:
        kind = f"{result.ordered_strength_u:.3f} U" if result.ordered_strength_u else "your usual strength"
    return (
        f"Order {order.total_seeds} seeds{made_of} of {kind}: about {result.expected_seeds:.0f} should be "
        f"needed, and the risk of running short is {percent(order.packed_risk_pct)}."
    )


def _numbers(result: OrderResult, demand: Demand) -> tuple[KeyNumber, ...]:
    """As the headline, these are what is sent for. The order sheet shows how they come about."""
    numbers = []
    for key, order in result.orders.items():
        note = f"Risk {percent(order.packed_risk_pct)}; about {order.packed_leftovers:.0f} left over"
        if order.total_seeds != order.seeds:
            note = f"{order.seeds} before cartridges and assay. {note}"
        label = f"{ORDER_NAMES[key]} order"
        numbers.append(KeyNumber(label=label, value=str(order.total_seeds), unit="seeds", note=note))
    if result.ordered_strength_u:
        note = f"{result.strength_mci:.3f} mCi"
        if result.reference_strength_u:
            note = f"{result.reference_strength_mci:.3f} mCi. On the implant date, {result.strength_u:.3f} U"
        value = f"{result.reference_strength_u or result.ordered_strength_u:.3f}"
        numbers.append(KeyNumber(label="Seed strength", value=value, unit="U", note=note))
    elif result.strength_u:
        note = f"{result.strength_mci:.2f} mCi. From the paper's total strength: order your usual seeds"
        numbers.append(
            KeyNumber(label="Estimated strength", value=f"{result.strength_u:.2f}", unit="U", note=note)
        )
    low, high = demand.likely_range()
    note = f"9 in 10 need {low:.0f} to {high:.0f}"
    if result.total_activity_mci:
        note += f". Total activity {result.total_activity_mci:.1f} mCi ({result.total_strength_u:.1f} U)"
    expected = KeyNumber(label="Expected", value=f"{demand.expected_seeds:.1f}", unit="seeds", note=note)
    return (*numbers, expected)


def _basis(inputs: OrderInputs, result: OrderResult, abacus: Abacus) -> tuple[Block, ...]:
    volume_cc, order = result.volume_cc, result.orders["recommended"]
    working = {
        "typed": "",
        "axes": f"π/6 × {inputs.length_cm} × {inputs.width_cm} × {inputs.height_cm} cm = ",
        "contour": f"the contour “{inputs.prostate}” = ",
    }
    lines = [f"Volume = {working[result.volume_from]}{volume_cc:g} cc"]
    if abacus.rows[0].strength_u:
        total = f"{result.total_strength_u:.2f} U / {result.ordered_strength_u:.3f} U"
        lines.append(f"Expected seeds = T({volume_cc:g}) / strength = {total} = {result.expected_seeds:.1f}")
    else:
        lines.append(f"Expected seeds = T({volume_cc:g}) = {result.expected_seeds:.1f}")
    source = PUBLISHED if abacus.scores else abacus
    if result.published_order and source.rows[0].strength_u:
        enlarged_cc = volume_cc * (1 + (source.margin_pct or 0) / 100)
        each_u = result.ordered_strength_u or seed_strength_u(source, volume_cc)
        total = f"{total_strength_u(source, enlarged_cc):.2f} U / {each_u:.3f} U"
        whose = "the paper's " if abacus.scores else ""
        enlarged = f"{whose}T({enlarged_cc:g}) / strength"
        lines.append(f"Published order = {enlarged} = {total}, rounded up = {result.published_order}")
    normal = f"1 − Φ(({order.seeds} + 0.5 − {result.expected_seeds:.1f}) / {result.sd_seeds:.3g})"
    rule = f"The recommended order is the smallest with a risk of at most {result.accepted_risk_pct:g}%"
    if abacus.scores:
        skew = f", corrected for a skewness of {abacus.skewness:.2f}," if abacus.skewness else ""
        normal = f"the larger of {normal}{skew} and the conformal risk"
        rule += (
            f". The conformal risk is the share of {len(abacus.scores)} past implants that ran as far over."
        )
    else:
        rule += f", and never below the published order, which adds {abacus.margin_pct:g}% to the volume."
    lines.append(f"Risk = {normal} = {percent(order.risk_pct)}")
    meaning = (
        f"T is the model's {'total strength' if abacus.rows[0].strength_u else 'count'} at a volume. "
        f"It holds for I-125 implants of {abacus.prescription_gy:g} Gy and prostates of {span(abacus)}, "
        "with the technique of the centre that it comes from."
    )
    return Text(title="Working", paragraphs=tuple(lines), verbatim=True), Text(paragraphs=(rule, meaning))


def _contour(inputs: OrderInputs, context: Context) -> tuple[Drawing, ...]:
    from app.dosimetry.geometry.sections import section
    from app.toolkit.display.slices import Layer, slice_drawing

    assert context.case is not None
    prostate = merged(context.case.structure_set(inputs.structure_set), inputs.prostate)
    assert prostate is not None
    x_mm, _, z_mm = prostate.centroid_mm
    axial = Layer(prostate.name, section(prostate, "axial", z_mm), "blue")
    sagittal = Layer(prostate.name, section(prostate, "sagittal", x_mm), "blue")
    return (
        slice_drawing("Axial, through the centre", [axial], "axial", half_width=True),
        slice_drawing("Sagittal, through the centre", [sagittal], "sagittal", half_width=True),
    )
