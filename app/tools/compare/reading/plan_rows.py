"""From pairs of plans to a study's rows: monitor units, and whatever is asked of the DVHs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from app.errors import InputError
from app.formats.names import standard_name
from app.formats.vocabulary import TARGET_CLASSES
from app.notices import Notice
from app.toolkit.contract.inputs import validate
from app.toolkit.display.numbers import counted
from app.tools.compare.display.estimates import shortened
from app.tools.compare.display.provenance import case_name, origins_of
from app.tools.compare.reading.beam_pairs import total_meterset
from app.tools.compare.reading.pairing import Pairing, choose, pair
from app.tools.compare.reading.plans import plans_of
from app.tools.compare.reading.quantities import Quantity, parse_quantity
from app.tools.compare.schemas import LONGEST_NAME, LeftOut, Origin, Pair, PairedRows, PlanOptions

if TYPE_CHECKING:
    from app.formats.cases.case import Case

USUAL_METRICS = ("Mean[Gy]", "D95%[Gy]", "D2%[Gy]")


@dataclass(frozen=True)
class PatientRows:
    patient: str
    labels: tuple[str, str]
    names: tuple[str, str]
    compared: str
    cautions: tuple[str, ...]
    pairs: list[Pair]
    left_out: list[LeftOut]
    origins: list[Origin]
    simulated: bool


def quantities_of(options: PlanOptions) -> list[Quantity]:
    return [parse_quantity(text) for text in options.metrics or USUAL_METRICS]


def patient_rows(options: PlanOptions, aliases: Mapping[str, str], case: "Case") -> PatientRows:
    pairing = pair(*choose(plans_of(case), options.a, options.b), options.same_target)
    origins = origins_of(case.sources)
    # Without an ID the files still have to count as one patient, and as the same one if they come again.
    patient = case.patient.id or f"Unnamed {min(origin.sha256 for origin in origins)[:8]}"
    found = [*_meterset_rows(pairing, patient), *_dvh_rows(pairing, patient, options, aliases)]
    pairs = [each for each in found if isinstance(each, Pair)]
    left_out = [each for each in found if isinstance(each, LeftOut)]
    if not pairs:
        why = left_out[0].why if left_out else "They have no structure name in common."
        raise InputError("Nothing could be taken from the two plans.", why)
    a, b = pairing.a, pairing.b
    labels, names = (a.label, b.label), (a.name, b.name)
    return PatientRows(
        patient, labels, names, pairing.compared, pairing.cautions, pairs, left_out, origins, case.simulated
    )


def _meterset_rows(pairing: Pairing, patient: str) -> Iterator[Pair]:
    unit, plan_a, plan_b = pairing.meterset_unit, pairing.a.plan, pairing.b.plan
    if not (unit and plan_a and plan_b):
        return
    for beams in pairing.beams:
        (a, b), item = beams.metersets, shortened(beams.names[0], LONGEST_NAME)
        yield Pair(a=a, b=b, patient=patient, group=("Plan", f"{unit} per beam"), item=item, unit=unit)
    a, b = total_meterset(plan_a.beams), total_meterset(plan_b.beams)
    yield Pair(a=a, b=b, patient=patient, group=("Plan", f"Total {unit}"), unit=unit)


def _dvh_rows(
    pairing: Pairing, patient: str, options: PlanOptions, aliases: Mapping[str, str]
) -> Iterator[Pair | LeftOut]:
    plans, quantities = (pairing.a, pairing.b), quantities_of(options)
    if not (options.metrics or options.structures or all(plan.structures for plan in plans)):
        return
    general = [quantity for quantity in quantities if not quantity.structure]
    asked = {name: name for name in options.structures} or _in_common(pairing, aliases)
    wanted = {(label, name): list(general) for label, name in asked.items() if general}
    for quantity in quantities:
        if name := quantity.structure:
            key = next((key for key in wanted if key[0].casefold() == name.casefold()), (name, name))
            wanted.setdefault(key, []).append(quantity)
    where = case_name(pairing.a.case)
    for (label, name), measures in wanted.items():
        try:
            own_names = [plan.find_structure(name, aliases) for plan in plans]
            dvhs = [plan.dvh(own) for plan, own in zip(plans, own_names, strict=True)]
        except InputError as error:
            yield LeftOut(where=f"{label} in {where}", why=str(error))
            continue
        for quantity in {quantity.label: quantity for quantity in measures}.values():
            group = (label, quantity.label)
            try:
                a, b = (
                    quantity.of(
                        dvh,
                        plan.prescription_gy or options.prescription_gy,
                        plan.fractions or options.fractions,
                    )
                    for plan, dvh in zip(plans, dvhs, strict=True)
                )
            except InputError as error:
                yield LeftOut(where=f"{label} {quantity.label} in {where}", why=str(error), group=group)
            else:
                yield Pair(a=a, b=b, patient=patient, group=group, item=own_names[0], unit=quantity.unit)


def _in_common(pairing: Pairing, aliases: Mapping[str, str]) -> dict[str, str]:
    """The structures of both plans, each under its standard name where that is this patient's only one."""
    theirs = {name.casefold() for name in pairing.b.structures}
    names = [name for name in pairing.a.structures if name.casefold() in theirs]
    known = {alias.casefold(): standard for alias, standard in aliases.items()}
    standards = [known.get(name.casefold()) or standard_name(name) for name in names]
    return {
        # A target keeps its own name, which carries its dose level.
        standard
        if standard and standard not in TARGET_CLASSES and standards.count(standard) == 1
        else name: name
        for name, standard in zip(names, standards, strict=True)
    }


def combine(options: PlanOptions, patients: Sequence[PatientRows], refused: Iterable[LeftOut]) -> PairedRows:
    refused = list(refused)
    if not patients:
        raise InputError(
            "No patient's plans could be paired.", " ".join(dict.fromkeys(e.why for e in refused[:3]))
        )
    if len({each.patient.casefold() for each in patients}) < len(patients):
        raise InputError("Two of the cases have the same patient ID.", "Give each patient once.")
    spelling: dict[tuple[str, ...], tuple[str, ...]] = {}

    def spelt(row: Pair | LeftOut) -> Pair | LeftOut:
        if row.group is None:
            return row
        return row.model_copy(
            update={"group": spelling.setdefault(tuple(map(str.casefold, row.group)), row.group)}
        )

    cautions = [caution for each in patients for caution in each.cautions]
    notices = [
        Notice(code="plans_differ", message=f"In {counted(cautions.count(text), 'patient')}: {text}")
        for text in dict.fromkeys(cautions)
    ]
    names = [{each.names[side] for each in patients} for side in (0, 1)]
    if swapped := names[0] & names[1] and any(each.names[0] != each.names[1] for each in patients):
        message = (
            "A plan label is A for some patients and B for others. Check that no pair is the wrong way round."
        )
        notices.append(Notice(code="labels_swapped", message=message))
    labels = [
        typed or (min(own) if len(own) == 1 and names[0] != names[1] and not swapped else letter)
        for typed, own, letter in zip((options.a, options.b), names, "AB", strict=True)
    ]
    values = {
        "pairs": [spelt(row) for each in patients for row in each.pairs],
        "left_out": [*refused, *(spelt(row) for each in patients for row in each.left_out)],
        "origins": [origin for each in patients for origin in each.origins],
        "simulated": any(each.simulated for each in patients),
        "a_label": shortened(labels[0], LONGEST_NAME),
        "b_label": shortened(labels[1], LONGEST_NAME),
    }
    return validate(PairedRows, values | {"group_columns": ("structure", "metric"), "notices": notices[:100]})
