"""The count of seeds after the implant: received = implanted + assayed + returned + lost."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import model_validator

from app.errors import InputError
from app.toolkit.contract.analysis import Finding, Observation, Outcome
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.display.presentation import Facts, Table
from app.tools.seeds.display.abacus import strength
from app.tools.seeds.schemas import MAX_SEEDS, STRENGTH_U, VOLUME_CC, OrderResult


class SeedCount(Inputs):
    received_seeds: int = entry("Seeds received", hint="With those for the assay.", ge=1, le=MAX_SEEDS)
    implanted_seeds: int = entry("Seeds implanted", ge=0, le=MAX_SEEDS)
    assayed_seeds: int = entry("Seeds assayed", 0, hint="And not implanted afterwards.", ge=0, le=MAX_SEEDS)
    returned_seeds: int = entry("Seeds returned", hint="To the store or the supplier.", ge=0, le=MAX_SEEDS)
    lost_seeds: int = entry("Seeds lost", 0, hint="Say what happened in the note.", ge=0, le=MAX_SEEDS)
    seeds_short: int = entry(
        "Seeds short", 0, hint="How many more the plan needed, if the order ran out.", ge=0, le=100
    )
    strength_u: float | None = entry(
        "Strength as implanted", None, unit="U", hint="After decay. Left empty, the order's.", **STRENGTH_U
    )
    measured_volume_cc: float | None = entry("Volume measured in theatre", None, unit="cc", **VOLUME_CC)
    note: str = entry("Note", "", lines=2, max_length=1000)

    @model_validator(mode="after")
    def _balances(self) -> Self:
        found = self.implanted_seeds + self.assayed_seeds + self.returned_seeds + self.lost_seeds
        if found != self.received_seeds:
            gap = abs(self.received_seeds - found)
            lost = f" + {self.lost_seeds} lost" if self.lost_seeds else ""
            cause = (
                f"The count doesn't balance: {self.received_seeds} received, but {self.implanted_seeds} "
                f"implanted + {self.assayed_seeds} assayed + {self.returned_seeds} returned{lost} = {found}, "
                f"which leaves {gap} {'unaccounted for' if found < self.received_seeds else 'too many'}."
            )
            remedy = "Count again. Enter a seed that can't be found as lost."
            raise InputError(cause, remedy, field="returned_seeds")
        if self.lost_seeds and not self.note:
            raise InputError("A lost seed needs a note.", "Say what happened and who was told.", field="note")
        if self.seeds_short and self.returned_seeds and not self.note:
            cause = f"The implant ran {self.seeds_short} short, yet {self.returned_seeds} were returned."
            remedy = "Correct one of them, or say in the note why the returned seeds couldn't be used."
            raise InputError(cause, remedy, field="seeds_short")
        if self.seeds_short and not self.implanted_seeds:
            cause = "No seeds were implanted, yet the implant ran short."
            raise InputError(cause, "Correct one of them.", field="seeds_short")
        return self


def contradiction(choice: str, count: SeedCount) -> str | None:
    if choice == "no_order" and count.implanted_seeds:
        return f"The decision is to order no seeds, but {count.implanted_seeds} were implanted."
    return None


def review(inputs: Mapping[str, Any], outputs: Mapping[str, Any], count: SeedCount) -> Finding:
    order = OrderResult.of_record(outputs)
    strength_u = count.strength_u or order.implant_strength_u
    lines = [("Implanted", count.implanted_seeds), ("Assayed", count.assayed_seeds)]
    lines += [("Returned", count.returned_seeds), *([("Lost", count.lost_seeds)] if count.lost_seeds else [])]
    balance = Table(
        title="Seed reconciliation",
        columns=("Seeds", "Count"),
        rows=tuple((name, str(seeds)) for name, seeds in [("Received", count.received_seeds), *lines]),
        note=f"The count balances: {count.received_seeds} = {' + '.join(str(n) for _, n in lines)}.",
    )
    blocks = (balance, Facts(items=tuple(_facts(order, count, strength_u))))
    if not count.implanted_seeds:
        # A cancelled implant says nothing of the model.
        return Finding(blocks=blocks)
    # The strength that a model only assumed mustn't come back to it as a recorded one.
    assumed = any(notice.code == "strength_assumed" for notice in order.warnings)
    entered = count.strength_u or inputs.get("strength_u") or inputs.get("reference_strength_u")
    row = {
        "volume_cc": order.volume_cc,
        "implanted_seeds": count.implanted_seeds,
        "seeds_short": count.seeds_short,
        "strength_u": None if assumed and not entered else strength_u,
        "prescription_gy": order.prescription_gy,
        "delivered_seeds": count.received_seeds - count.assayed_seeds,
        "measured_volume_cc": count.measured_volume_cc,
    }
    return Finding(
        blocks=blocks,
        observations=_observations(order, count),
        tallies={"Leftover seeds": count.returned_seeds, "Ran short (%)": 100 * bool(count.seeds_short)},
        row={key: value for key, value in row.items() if value is not None}
        if order.isotope == "I-125"
        else None,
    )


OUTCOME = Outcome("Seed count after the implant", SeedCount, review, contradiction, not_after=("no_order",))


def _facts(order: OrderResult, count: SeedCount, strength_u: float | None) -> list[tuple[str, str]]:
    facts = [("Ran short", f"Yes, by {count.seeds_short}" if count.seeds_short else "No")]
    if order.expected_seeds is not None and count.implanted_seeds:
        facts.append(("Needed", f"{count.implanted_seeds + count.seeds_short} seeds"))
        facts.append(("Expected", f"{order.expected_seeds:.1f} seeds"))
    if strength_u and order.isotope == "I-125":
        for name, seeds in (("implanted", count.implanted_seeds), ("returned", count.returned_seeds)):
            facts.append((f"Total strength {name}", strength(seeds * strength_u, 1)))
    return facts + ([("Note", count.note)] if count.note else [])


def _observations(order: OrderResult, count: SeedCount) -> tuple[Observation, ...]:
    if order.expected_seeds is None:
        return ()
    needed: float = count.implanted_seeds + count.seeds_short
    if count.strength_u and order.implant_strength_u:
        # In seeds of the order's strength.
        needed = round(needed * count.strength_u / order.implant_strength_u, 9)
    if order.extrapolation:  # it claims no risk, and must not count against the model's own prescription
        quantity = f"Seeds needed at {order.prescription_gy:g} Gy, extrapolated"
        return (
            Observation(quantity=quantity, unit="seeds", predicted=order.expected_seeds, observed=needed),
        )
    observation = Observation(
        quantity="Seeds needed",
        unit="seeds",
        predicted=order.expected_seeds,
        observed=needed,
        high=order.recommended_order,
        level=1 - order.accepted_risk_pct / 100,
    )
    return (observation,)
