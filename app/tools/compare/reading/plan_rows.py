"""From pairs of plans to a study's rows: monitor units, and whatever is asked of the DVHs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from app.dosimetry.metrics import Metric, ntcp_metric, parse_metric
from app.dosimetry.radiobiology import RECTUM_LKB
from app.errors import InputError
from app.formats.cases.case import Case
from app.formats.cases.plan_dvhs import plans_of
from app.formats.names import standard_name
from app.formats.patient import patient_key
from app.formats.vocabulary import TARGET_CLASSES
from app.notices import Notice, report
from app.toolkit.contract.inputs import validate
from app.toolkit.contract.planned import PlannedDose
from app.toolkit.contract.study import Gathered, LeftOut, Provenance, case_name, shortened
from app.tools.compare.reading.beams import total_meterset
from app.tools.compare.reading.pairing import Pairing, choose, pair
from app.tools.compare.reading.picking import find_structure
from app.tools.compare.schemas import LONGEST_NAME, Pair, PairedRows, PlanOptions

USUAL_METRICS = ("Mean[Gy]", "D95%[Gy]", "D2%[Gy]")
_GROUP_COLUMNS = ("structure", "metric")
Row = TypeVar("Row", Pair, LeftOut)


@dataclass(frozen=True)
class PatientRows:
    """What one patient's two plans give. `names` are the plans' own, and `pairing` describes the pair."""

    names: tuple[str, str]
    pairing: tuple[str, str, str, str]  # the case, plan A, plan B, and what is compared
    pairs: list[Pair]
    left_out: list[LeftOut]


@dataclass(frozen=True)
class Quantity:
    """A metric to compare, for every structure or for one: `D95%[Gy]`, `PTV: CI` or `NTCP`."""

    metric: Metric
    structure: str = ""  # the only one that it is for

    @property
    def label(self) -> str:
        """The name of its group. Saved studies call the gEUD of physical dose EUD."""
        metric = self.metric
        is_plain_geud = metric == Metric("gEUD", "Gy", metric.amount)
        return f"EUD(a={metric.amount:g})" if is_plain_geud else str(metric)


def parse_quantity(text: str) -> Quantity:
    """`Rectum: V55Gy[%]` is for that structure alone, and `NTCP` alone is the rectum's."""
    structure, _, wanted = (part.strip() for part in text.rpartition(":"))
    if wanted.upper() == "NTCP":
        if structure and standard_name(structure) != "Rectum":
            remedy = f"Give the structure's own, as in {ntcp_metric(RECTUM_LKB)}."
            raise InputError("Only the rectum has default NTCP parameters.", remedy, field="metrics")
        return Quantity(ntcp_metric(RECTUM_LKB), structure or "Rectum")
    if wanted.upper().startswith("TCP"):
        remedy = "Compare the target's gEUD, as in “PTV: gEUD(a=-10)”, on which TCP depends."
        raise InputError("TCP is not available as a metric.", remedy, field="metrics")
    try:
        return Quantity(parse_metric(wanted), structure)
    except InputError as error:
        error.field = "metrics"
        raise


def quantities_of(options: PlanOptions) -> list[Quantity]:
    return [parse_quantity(text) for text in options.metrics or USUAL_METRICS]


def patient_rows(options: PlanOptions, case: Case, aliases: Mapping[str, str]) -> PatientRows:
    pairing = pair(*choose(plans_of(case), options.a, options.b), options.same_target)
    # Without an ID the files still have to count as one patient, and as the same one if they come again.
    patient = case.patient.id or f"Unnamed {min(source.sha256 for source in case.sources)[:8]}"
    found = [*_meterset_rows(pairing, patient), *_dvh_rows(pairing, patient, options, aliases)]
    pairs = [each for each in found if isinstance(each, Pair)]
    left_out = [each for each in found if isinstance(each, LeftOut)]
    if not pairs:
        why = left_out[0].why if left_out else "They have no structure name in common."
        raise InputError("Nothing could be taken from the two plans.", why)
    report(*(Notice(code="plans_differ", message=caution) for caution in pairing.cautions))
    a, b = pairing.a, pairing.b
    return PatientRows(
        (a.name, b.name), (case_name(case), a.label, b.label, pairing.compared), pairs, left_out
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
    doses = [
        PlannedDose(plan.dvhs, plan.fractions or options.fractions, options.rbe_weighted) for plan in plans
    ]
    for (label, name), measures in wanted.items():
        try:
            own_names = [find_structure(plan, name, aliases) for plan in plans]
            for plan, own in zip(plans, own_names, strict=True):
                plan.dvh(own)  # A structure without a DVH is left out once, and not for each metric.
        except InputError as error:
            yield LeftOut(where=f"{label} in {where}", why=str(error), patient=patient)
            continue
        for quantity in {quantity.label: quantity for quantity in measures}.values():
            group = (label, quantity.label)
            try:
                a, b = (
                    dose.value(own, quantity.metric, plan.prescription_gy or options.prescription_gy)
                    for plan, dose, own in zip(plans, doses, own_names, strict=True)
                )
            except InputError as error:
                what = f"{label} {quantity.label} in {where}"
                yield LeftOut(where=what, why=str(error), group=group, patient=patient)
            else:
                yield Pair(
                    a=a, b=b, patient=patient, group=group, item=own_names[0], unit=quantity.metric.shown_unit
                )


def _in_common(pairing: Pairing, aliases: Mapping[str, str]) -> dict[str, str]:
    """The structures of both plans, each under its standard name where that is this patient's only one."""
    theirs = {name.casefold() for name in pairing.b.structures}
    names = [name for name in pairing.a.structures if name.casefold() in theirs]
    known = {alias.casefold(): standard for alias, standard in aliases.items()}
    standards = [known.get(name.casefold()) or standard_name(name) for name in names]
    common = {}
    for name, standard in zip(names, standards, strict=True):
        # A target keeps its own name, which carries its dose level.
        is_usable = standard not in TARGET_CLASSES and standards.count(standard) == 1
        common[standard if standard and is_usable else name] = name
    return common


def combine(options: PlanOptions, cases: Gathered[PatientRows]) -> PairedRows:
    """Every patient's rows together, with each group spelt in one way."""
    if not (patients := cases.values):
        why = " ".join(dict.fromkeys(each.why for each in cases.refused[:3]))
        raise InputError("No patient's plans could be paired.", why)
    if len({patient_key(each.pairs[0].patient) for each in patients}) < len(patients):
        raise InputError("Two of the cases have the same patient ID.", "Give each patient once.")
    spelling: dict[tuple[str, ...], tuple[str, ...]] = {}

    def spelt(row: Row) -> Row:
        if row.group is None:
            return row
        return row.model_copy(
            update={"group": spelling.setdefault(tuple(map(str.casefold, row.group)), row.group)}
        )

    notices = []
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
    left_out = tuple(spelt(row) for each in patients for row in each.left_out)
    values = {
        "pairs": [spelt(row) for each in patients for row in each.pairs],
        "a_label": shortened(labels[0], LONGEST_NAME),
        "b_label": shortened(labels[1], LONGEST_NAME),
        "group_columns": _GROUP_COLUMNS,
    }
    return validate(
        PairedRows, values | cases.provenance(Provenance(left_out=left_out, notices=tuple(notices)))
    )


def options_of(earlier: PairedRows) -> dict[str, Any]:
    """A saved study's method names and metrics, as the options for reading further plans."""
    values: dict[str, Any] = {"a": earlier.a_label, "b": earlier.b_label}
    if values == {"a": "A", "b": "B"}:
        values = {}
    if earlier.group_columns == _GROUP_COLUMNS:
        values["metrics"] = tuple(
            f"{name}: {metric}" for name, metric in earlier.group_keys() if name != "Plan"
        )
    return values
