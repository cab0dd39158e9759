"""From a prostate to an order."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

from app.errors import InputError
from app.notices import Notice
from app.toolkit.contract.analysis import Answer, Context
from app.toolkit.contract.mapping import merged
from app.toolkit.display.presentation import Presentation
from app.tools.seeds.method import iodine
from app.tools.seeds.method.demand import Demand
from app.tools.seeds.paper import (
    PUBLISHED,
    covers,
    ellipsoid_cc,
    implied_strength_u,
    margin_order,
    seed_strength_u,
    span,
)
from app.tools.seeds.schemas import Abacus, Order, OrderInputs, OrderResult, SeedPolicy

# About the span of the paper's strengths either side of their middle.
_SIMILAR_STRENGTH = 0.2
_CONTOUR = Notice(
    code="contoured_volume",
    message="The volume is a contour's. The published abacus was built on ellipsoid estimates from "
    "ultrasound, and another way of measuring can give another volume.",
    severity="note",
)


def run(inputs: OrderInputs, context: Context) -> Answer:
    assert context.model is not None
    abacus: Abacus = context.model.parameters
    policy: SeedPolicy = context.policy or SeedPolicy()
    volume_cc, volume_from = _volume(inputs, context)
    prescription_gy = inputs.prescription_gy or _planned_gy(inputs, context) or abacus.prescription_gy

    obstacles = tuple(_obstacles(abacus, volume_cc, inputs.isotope, prescription_gy))
    fields = {"warnings": obstacles} if obstacles else _order(abacus, volume_cc, inputs, policy)
    if volume_from == "contour":
        fields["warnings"] = (*fields["warnings"], _CONTOUR)
    result = OrderResult(
        applicable=not obstacles,
        volume_cc=volume_cc,
        volume_from=volume_from,
        isotope=inputs.isotope,
        prescription_gy=prescription_gy,
        accepted_risk_pct=policy.accepted_risk_pct,
        **fields,
    )
    present = partial(_present, inputs, result, context)
    return Answer(result, present, choices=_choices(result), advice=None if obstacles else "recommended")


def _present(inputs: OrderInputs, result: OrderResult, context: Context) -> Presentation:
    from app.tools.seeds.display.result import present

    return present(inputs, result, context)


def _volume(inputs: OrderInputs, context: Context) -> tuple[float, Any]:
    """A worked-out volume is rounded as it is shown, so that 24.96 cc doesn't read 25.0 at 24's strength."""
    if context.case is not None:
        if inputs.volume_cc is not None or inputs.length_cm is not None:
            field = "volume_cc" if inputs.volume_cc is not None else "length_cm"
            raise InputError("Both a case and a typed size are given.", "Give one of them.", field=field)
        prostate = merged(context.case.structure_set(inputs.structure_set), inputs.prostate)
        assert prostate is not None
        return round(prostate.volume_cc, 1), "contour"
    for field in ("prostate", "structure_set", "plan"):
        if getattr(inputs, field) is not None:
            cause = f"{OrderInputs.model_fields[field].title} is named, but there are no files."
            raise InputError(cause, "Give the patient's files, or leave it out.", field=field)
    if inputs.volume_cc is not None:
        return inputs.volume_cc, "typed"
    if inputs.length_cm and inputs.width_cm and inputs.height_cm:
        return round(ellipsoid_cc(inputs.length_cm, inputs.width_cm, inputs.height_cm), 1), "axes"
    raise InputError("Prostate volume is missing.", "Enter it, or the three axes.", field="volume_cc")


def _planned_gy(inputs: OrderInputs, context: Context) -> float | None:
    """An external-beam plan on the same contours says nothing of the implant."""
    if context.case is None:
        return None
    structure_set = context.case.structure_set(inputs.structure_set)
    if inputs.plan is None and not any(plan.is_brachy for plan in context.case.plans_for(structure_set)):
        return None
    plan = context.case.plan(structure_set, inputs.plan)
    return plan.prescription_gy if plan and plan.is_brachy else None


def _obstacles(abacus: Abacus, volume_cc: float, isotope: str, prescription_gy: float) -> Iterator[Notice]:
    if not covers(abacus, volume_cc):
        message = f"The model covers prostates of {span(abacus)}, and this one is {volume_cc:g} cc."
        yield Notice(code="volume_out_of_range", message=message)
    if isotope != "I-125":
        yield Notice(code="other_isotope", message=f"The model is for I-125 seeds, not {isotope}.")
    if not math.isclose(prescription_gy, abacus.prescription_gy, abs_tol=0.05):
        message = f"The model is for {abacus.prescription_gy:g} Gy, not {prescription_gy:g} Gy."
        yield Notice(code="other_prescription", message=message)


def published_order(abacus: Abacus, volume_cc: float, strength_u: float | None) -> int | None:
    """A table's own order. Beside a fitted model it is the paper's, wherever the paper applies."""
    if abacus.margin_pct is not None:
        return margin_order(abacus, volume_cc, strength_u)
    if covers(PUBLISHED, volume_cc) and abacus.prescription_gy == PUBLISHED.prescription_gy:
        return margin_order(PUBLISHED, volume_cc, strength_u)
    return None


def _order(abacus: Abacus, volume_cc: float, inputs: OrderInputs, policy: SeedPolicy) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    model_u = seed_strength_u(abacus, volume_cc)
    strength_u = inputs.strength_u or model_u
    if inputs.implant_date and inputs.reference_date:
        days = (inputs.implant_date - inputs.reference_date).days
        factor = iodine.decay_factor(days)
        fields |= {"decay_days": days, "decay_factor": factor}
        if inputs.reference_strength_u:
            strength_u = inputs.reference_strength_u * factor
        if strength_u:
            fields["reference_strength_u"] = strength_u / factor
            fields["reference_strength_mci"] = iodine.to_mci(strength_u / factor)

    demand = Demand.of(abacus, volume_cc, strength_u)
    if strength_u:
        fields |= {"strength_u": strength_u, "strength_mci": iodine.to_mci(strength_u)}
        fields["total_strength_u"] = demand.expected_seeds * strength_u
        fields["total_activity_mci"] = iodine.to_mci(demand.expected_seeds * strength_u)
    elif implied_u := implied_strength_u(abacus, volume_cc):
        fields |= {
            "strength_u": implied_u,
            "strength_mci": iodine.to_mci(implied_u),
            "strength_estimated": True,
        }
    counts = {
        "recommended": demand.recommended_order(policy.accepted_risk_pct / 100),
        "published": published_order(abacus, volume_cc, strength_u),
        "own": inputs.own_order,
    }
    cartridge_size = inputs.cartridge_size or policy.cartridge_size
    assay_seeds = policy.assay_seeds if inputs.assay_seeds is None else inputs.assay_seeds
    return fields | {
        "expected_seeds": round(demand.expected_seeds, 9),
        "sd_seeds": demand.sd_seeds,
        "recommended_order": counts["recommended"],
        "published_order": counts["published"],
        "orders": {key: _packed(demand, n, cartridge_size, assay_seeds) for key, n in counts.items() if n},
        "cartridge_size": cartridge_size,
        "assay_seeds": assay_seeds,
        "warnings": tuple(_qualifications(abacus, demand, policy, strength_u, model_u, fields)),
    }


def _packed(demand: Demand, seeds: int, cartridge_size: int, assay_seeds: int) -> Order:
    cartridges = math.ceil(seeds / cartridge_size)
    packed = cartridges * cartridge_size
    return Order(
        seeds=seeds,
        risk_pct=100 * demand.risk(seeds),
        expected_leftovers=demand.leftovers(seeds),
        cartridges=cartridges if cartridge_size > 1 else None,
        packed_seeds=packed,
        packed_risk_pct=100 * demand.risk(packed),
        packed_leftovers=demand.leftovers(packed),
        total_seeds=packed + assay_seeds,
    )


def _qualifications(
    abacus: Abacus,
    demand: Demand,
    policy: SeedPolicy,
    strength_u: float | None,
    model_u: float | None,
    fields: dict[str, Any],
) -> Iterator[Notice]:
    if model_u is None:
        message = "The model's cohort recorded no strengths. The count is for seeds as strong as it used"
        ending = ", and has not been adjusted to the strength that you entered." if strength_u else "."
        if fields.get("strength_estimated"):
            ending += (
                f" {fields['strength_u']:.2f} U is only an estimate of that, from the paper's total strength:"
                " order your usual seeds."
            )
        yield Notice(code="strength_unknown", message=message + ending)
    elif strength_u and abs(strength_u / model_u - 1) > _SIMILAR_STRENGTH:
        message = (
            f"{strength_u:.3f} U is far from the model's {model_u:.3f} U. The count keeps the same total "
            "strength, which is an extrapolation. Check that the strength is in U, not mCi."
        )
        yield Notice(code="strength_extrapolated", message=message)
    if abacus.strengths_assumed:
        message = (
            "The model's cohort recorded no strengths. Its counts step where the paper's strengths do, so "
            "those are assumed. Check that they are your clinic's."
        )
        yield Notice(code="strength_assumed", message=message)
    if demand.lowest_risk > policy.accepted_risk_pct / 100 + 1e-12:
        message = (
            f"A model of {len(abacus.scores)} implants can't vouch for under {demand.lowest_risk:.1%} risk. "
            f"{policy.accepted_risk_pct:g}% needs {math.ceil(100 / policy.accepted_risk_pct) - 1} implants."
        )
        yield Notice(code="cohort_too_small", message=message)
    if fields.get("decay_days", 0) < 0:
        message = "The reference date is after the implant, so the seeds are stronger on the day than stated."
        yield Notice(code="reference_after_implant", message=message)
    if not abacus.scores:
        message = (
            f"The risks are estimates that assume an SD of {demand.sd_seeds:.2g} seeds. "
            "A model trained on your own implants measures it."
        )
        yield Notice(code="assumed_spread", message=message, severity="note")


def _choices(result: OrderResult) -> dict[str, str]:
    names = {"recommended": "the recommended", "published": "the published", "own": "your own"}
    totals: dict[int, str] = {}
    for key, order in result.orders.items():
        totals.setdefault(order.total_seeds, key)  # the same number of seeds is the same decision
    of = f" of {result.ordered_strength_u:.3f} U" if result.ordered_strength_u else ""
    choices = {key: f"Place {names[key]} order: {total} seeds{of}" for total, key in totals.items()}
    return choices | {"other": "Order by another method", "no_order": "Order no seeds"}
