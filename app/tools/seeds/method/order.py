"""The order for a prostate: whether the model applies, the seeds' strength and decay, and the packing."""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from app.notices import Notice
from app.tools.seeds import paper
from app.tools.seeds.method.demand import Demand, published_order
from app.tools.seeds.schemas import FEWEST_FOR_A_SCALE, Abacus, Order, OrderInputs, OrderResult, SeedPolicy

HALF_LIFE_DAYS = 59.4  # of iodine-125
_SIMILAR_STRENGTH = 0.2  # about the span of the paper's strengths either side of their middle
SAME_STRENGTH = 0.05  # suppliers' classes of strength are about 8% apart
_RETRAIN = "Leave it out, or train the model again with it stated."
SCALABLE_GY = (80, 180)  # from a boost to monotherapy, with room either side


def scaled_to(abacus: Abacus, prescription_gy: float | None) -> Abacus:
    """The published nomogram with its total strength in proportion to another prescription.

    The seeds keep their strengths, so the count changes. Any other model is returned as it is.
    """
    low_gy, high_gy = SCALABLE_GY
    if not prescription_gy or not low_gy <= prescription_gy <= high_gy:
        return abacus
    if abacus != paper.PUBLISHED or abacus.is_for(prescription_gy):
        return abacus
    scale = prescription_gy / paper.PRESCRIPTION_GY
    rows = tuple(
        row.model_copy(update={"seeds": scale * row.seeds, "sd_seeds": scale * row.sd_seeds})
        for row in abacus.rows
    )
    return abacus.model_copy(update={"rows": rows, "prescription_gy": prescription_gy})


def decay_factor(days: float) -> float:
    """The share of its strength that a seed has after `days`; above 1 for days before."""
    return float(2 ** (-days / HALF_LIFE_DAYS))


def estimated_strength_u(abacus: Abacus, volume_cc: float) -> float | None:
    """For a model of counts alone: the strength at which its count gives the paper's total strength.

    The total is scaled to the model's prescription, if it has one. Outside the paper's volumes, the
    estimate is the nearest one's.
    """
    nearest_cc = min(max(volume_cc, paper.PUBLISHED.rows[0].volume_cc), paper.PUBLISHED.largest_cc)
    if not abacus.covers(nearest_cc):
        return None
    scale = (abacus.prescription_gy or paper.PRESCRIPTION_GY) / paper.PRESCRIPTION_GY
    total_u = scale * paper.total_strength_u(paper.PUBLISHED, nearest_cc)
    return round(total_u / paper.expected_seeds(abacus, nearest_cc), 2)


def with_order(implant: OrderResult, abacus: Abacus, inputs: OrderInputs, policy: SeedPolicy) -> OrderResult:
    """A result that holds only the implant's volume and prescription, completed with its order."""
    volume_cc, days = implant.volume_cc, inputs.decay_days
    decay = decay_factor(days or 0)
    entered_u = inputs.reference_strength_u * decay if inputs.reference_strength_u else inputs.strength_u
    if obstacles := tuple(_obstacles(implant, abacus, entered_u)):
        return implant.model_copy(update={"warnings": (*obstacles, *implant.warnings)})

    strength_u = entered_u or paper.seed_strength_u(abacus, volume_cc)
    demand = Demand.of(abacus, volume_cc, strength_u)
    counts = {
        "recommended": demand.recommended_order(policy.accepted_risk_pct / 100),
        "published": published_order(abacus, volume_cc, strength_u),
        "own": inputs.own_order,
    }
    cartridge_size = inputs.cartridge_size or policy.cartridge_size
    assay_seeds = policy.assay_seeds if inputs.assay_seeds is None else inputs.assay_seeds
    known = None if implant.extrapolation else demand
    fields: dict[str, Any] = {
        "applicable": True,
        "expected_seeds": round(demand.expected_seeds, 9),
        "sd_seeds": None if implant.extrapolation else demand.sd_seeds,
        "recommended_order": counts["recommended"],
        "published_order": counts["published"],
        "orders": {key: _packed(known, n, cartridge_size, assay_seeds) for key, n in counts.items() if n},
        "cartridge_size": cartridge_size,
        "assay_seeds": assay_seeds,
        "decay_days": days,
        "decay_factor": None if days is None else decay,
    }
    if strength_u:
        total_u, order_u = demand.expected_seeds * strength_u, strength_u / decay
        fields |= {"strength_u": strength_u, "strength_mci": paper.to_mci(strength_u)}
        fields |= {"total_strength_u": total_u, "total_activity_mci": paper.to_mci(total_u)}
        fields["order_strength_u"] = order_u
        fields["order_strength_date"] = inputs.reference_date or inputs.implant_date
        if inputs.reference_date:
            fields |= {"reference_strength_u": order_u, "reference_strength_mci": paper.to_mci(order_u)}
    elif estimate_u := estimated_strength_u(abacus, volume_cc):
        fields |= {"strength_u": estimate_u, "strength_mci": paper.to_mci(estimate_u)}
        fields["strength_estimated"] = True
    result = implant.model_copy(update=fields)
    cautions = _cautions(result, abacus, demand, inputs)
    return result.model_copy(update={"warnings": (*cautions, *implant.warnings)})


def _packed(demand: Demand | None, seeds: int, cartridge_size: int, assay_seeds: int) -> Order:
    """An order in whole cartridges. Its risk and leftovers are stated only where the demand is known."""
    cartridges = math.ceil(seeds / cartridge_size)
    packed = cartridges * cartridge_size
    return Order(
        seeds=seeds,
        risk_pct=100 * demand.risk(seeds) if demand else None,
        expected_leftovers=demand.leftovers(seeds) if demand else None,
        cartridges=cartridges if cartridge_size > 1 else None,
        packed_seeds=packed,
        packed_risk_pct=100 * demand.risk(packed) if demand else None,
        packed_leftovers=demand.leftovers(packed) if demand else None,
        total_seeds=packed + assay_seeds,
    )


def _obstacles(implant: OrderResult, abacus: Abacus, entered_u: float | None) -> Iterator[Notice]:
    """Each reason why the model gives no order for this implant."""
    volume_cc, prescription_gy = implant.volume_cc, implant.prescription_gy
    if not abacus.covers(volume_cc):
        message = f"The model covers prostates of {abacus.span}, and this one is {volume_cc:g} cc."
        yield Notice(code="volume_out_of_range", message=message)
    elif entered_u and abacus.rows[0].strength_u is None:
        estimate_u = estimated_strength_u(abacus, volume_cc) or 0
        if not math.isclose(entered_u, estimate_u, rel_tol=SAME_STRENGTH):
            message = f"The model's cohort recorded no strength, so it has no count for {entered_u:.3f} U."
            yield Notice(code="other_strength", message=f"{message} {_RETRAIN}")
    if implant.isotope != "I-125":
        yield Notice(code="other_isotope", message=f"The model is for I-125 seeds, not {implant.isotope}.")
    if prescription_gy and not abacus.prescription_gy:
        message = (
            f"The model's cohort recorded no prescription, so it has no count for {prescription_gy:g} Gy."
        )
        yield Notice(code="other_prescription", message=f"{message} {_RETRAIN}")
    elif prescription_gy and not abacus.is_for(prescription_gy):
        message = f"The model is for {abacus.prescription}, not {prescription_gy:g} Gy."
        if abacus == paper.PUBLISHED:
            message += " It is scaled only to prescriptions of {} to {} Gy.".format(*SCALABLE_GY)
        yield Notice(code="other_prescription", message=message)


def _cautions(result: OrderResult, abacus: Abacus, demand: Demand, inputs: OrderInputs) -> Iterator[Notice]:
    """What qualifies an order that is given, with the gravest first."""
    if result.extrapolation:
        message = (
            f"This is an extrapolation: the published total strength for {paper.PRESCRIPTION_GY} Gy, scaled "
            f"to {abacus.prescription}. It assumes the paper's technique. Clinics that implant with a margin "
            "use more, so no risk of running short is stated. For that, train a model on "
            f"{FEWEST_FOR_A_SCALE} or more of your own implants."
        )
        yield Notice(code="prescription_extrapolated", message=message)
    if inputs.implant_date and inputs.implant_date < datetime.now().astimezone().date():
        message = (
            f"The implant date, {inputs.implant_date}, is in the past. Check it: decay is counted to it."
        )
        yield Notice(code="implant_date_past", message=message)
    if abacus.prescription_gy is None:
        message = (
            "The model's cohort recorded no prescription. The order holds only for the one that those "
            f"implants had. The paper's order and strengths are for {paper.PRESCRIPTION_GY} Gy."
        )
        yield Notice(code="prescription_unknown", message=message)
    strength_u, model_u = result.implant_strength_u, paper.seed_strength_u(abacus, result.volume_cc)
    if model_u is None:
        message = "The model's cohort recorded no strengths. The count holds only for your usual seeds."
        yield Notice(code="strength_unknown", message=message)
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
    if demand.lowest_risk > result.accepted_risk_pct / 100 + 1e-12:
        message = (
            f"A model of {len(abacus.scores)} implants can't show a risk below {demand.lowest_risk:.1%}. "
            f"{result.accepted_risk_pct:g}% needs {math.ceil(100 / result.accepted_risk_pct) - 1} implants."
        )
        yield Notice(code="cohort_too_small", message=message)
    if (inputs.decay_days or 0) < 0:
        message = "The reference date is after the implant, so the seeds are stronger on the day than stated."
        yield Notice(code="reference_after_implant", message=message)
    if not abacus.fitted and not result.extrapolation:
        message = (
            f"The risk assumes that the number implanted varies with an SD of {demand.sd_seeds:.2g} seeds. "
            "Train a model on your own implants to measure this."
        )
        yield Notice(code="assumed_spread", message=message, severity="note")
