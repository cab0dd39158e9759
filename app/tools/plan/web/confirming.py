"""The step before a result: the protocol that fits, and each of its structures for the user to confirm."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from app.clinic.records.answering import Setting
from app.dosimetry.protocols.goals import Goal
from app.errors import InputError
from app.formats.cases.added_plans import addable_plans
from app.formats.cases.case import Case
from app.formats.cases.plan_dvhs import PlanDvhs, dvh_choices, plan_dvhs
from app.formats.dicom.structure_set import StructureSet
from app.formats.names import standard_name
from app.toolkit.contract.mapping import NO_STRUCTURE, StructureNeed, choice_of
from app.toolkit.contract.regimen import Regimen
from app.toolkit.display.presentation import Block, Table
from app.toolkit.protocols.choosing import by_name, fitting, library
from app.toolkit.protocols.goal_text import parse_goals
from app.toolkit.protocols.matching import Matcher, is_class, parse_choices
from app.toolkit.protocols.protocol import Protocol
from app.tools.plan.method.reading import NO_PROTOCOL, every_plan, stated_regimen, structure_set_of
from app.ui.cases import case_mapping
from app.ui.forms.form import Form


@dataclass(frozen=True)
class Part:
    """One of the protocol's structures. Its options are by the text that the form sends: `Wanted=Name`."""

    wanted: str
    several: bool
    options: Mapping[str, str]
    others: Mapping[str, str]
    chosen: Sequence[str]
    unchosen: str  # what holds while none is chosen
    folded: bool  # optional, and not found


@dataclass(frozen=True)
class Step:
    """What the form offers for one case."""

    mapping: case_mapping.CaseMapping | None
    protocols: Mapping[str, str]
    protocol: Protocol | None
    matcher: Matcher
    goals: Sequence[Goal]
    parts: Sequence[Part]
    plans: Mapping[str, str]
    to_compare: Mapping[str, str]
    to_add: Mapping[str, str]
    stated: Regimen
    asks_liver_function: bool
    has_effective_dose: bool

    def picture(self) -> list[Block]:
        """The protocol's structures on two slices and in a table. With only an export, the table alone."""
        wanted = list(dict.fromkeys(goal.structure for goal in self.goals))
        parts = [part for each in wanted for part in self.matcher.parts(each)]
        chosen = {part: self.matcher.find(part) for part in parts}
        needed = {
            part for goal in self.goals if not goal.optional for part in self.matcher.parts(goal.structure)
        }
        absent = {part: "Not found" if part in needed else "Not found (optional)" for part in chosen}
        if not chosen:
            return []
        if self.mapping:
            needs = [
                (StructureNeed(part, part, standard_name(part)), names, absent[part])
                for part, names in chosen.items()
            ]
            return case_mapping.picture_of(self.mapping.case, self.mapping.structure_set, needs)
        rows = tuple((part, ", ".join(names) or absent[part]) for part, names in chosen.items())
        return [Table(title="Chosen structures", columns=("Part", "Exported DVH"), rows=rows)]


def propose(setting: Setting, form: Form[Any]) -> Step:
    """The choices for the step. The protocol is filled in where exactly one fits."""
    case, context = setting.context.case, setting.context
    assert case is not None
    if not form["structure_set"].text:
        with suppress(InputError):
            scan = structure_set_of(case, None, None)
            form.set("structure_set", scan and choice_of(case, scan))
    mapping = case_mapping.propose(setting, form) if case.structure_sets else None
    scan = mapping.structure_set if mapping else None
    dvhs = _chosen_plan(case, scan, form["plan"].text)
    names = dvhs.names if dvhs else _any_plans_names(case, scan)
    matcher = Matcher(names, scan, context.aliases, _still_valid(form.texts["structure"], names))
    stated = stated_regimen(dvhs) if dvhs else Regimen()
    protocols = library(context.protocols)
    fit = fitting(protocols, matcher, _typed_or(stated, form))
    protocol = _protocol(protocols, fit, form)
    goals = [*(protocol.parsed_goals if protocol else ()), *_typed_goals(form)]
    labels = {each.name: f"{each.name}{' (fits this plan)' * (each in fit)}" for each in (*fit, *protocols)}
    return Step(
        mapping=mapping,
        protocols=labels | {NO_PROTOCOL: "None: typed goals only"},
        protocol=protocol,
        matcher=matcher,
        goals=goals,
        parts=_parts(matcher, goals),
        plans=dvh_choices(case, scan),
        to_compare=every_plan(case),
        to_add=_addable(case, scan, dvhs),
        stated=stated,
        asks_liver_function=bool(protocol and protocol.liver_function)
        or any(g.liver_function for g in goals),
        has_effective_dose=any(dose.effective for dose in case.doses),
    )


def _chosen_plan(case: Case, scan: StructureSet | None, choice: str) -> PlanDvhs | None:
    """The plan, once it is clear which. Calculating says what is wrong where it isn't."""
    try:
        return plan_dvhs(case, scan, choice or None)
    except InputError:
        return None


def _any_plans_names(case: Case, scan: StructureSet | None) -> list[str]:
    drawn = [name for name in scan.names if not scan.is_empty(name)] if scan else []
    return list(dict.fromkeys([*drawn, *(c.structure for export in case.dvh_exports for c in export.curves)]))


def _addable(case: Case, scan: StructureSet | None, dvhs: PlanDvhs | None) -> Mapping[str, str]:
    if dvhs:
        return addable_plans(case, dvhs) if dvhs.source == "grid" else {}
    return case.dose_choices(scan) if scan else {}


def _still_valid(lines: Sequence[str], names: Sequence[str]) -> dict[str, list[str]]:
    """The choices so far, without those of structures that another scan or plan had."""
    return parse_choices((line for line in lines if line.partition("=")[2] in (*names, NO_STRUCTURE)), names)


def _typed_or(stated: Regimen, form: Form[Any]) -> Regimen:
    gy, count = (form.values().get(name) for name in ("prescription_gy", "fractions"))
    return (
        Regimen(gy or stated.prescription_gy, int(count or 0) or stated.fractions) if gy or count else stated
    )


def _protocol(protocols: Sequence[Protocol], fit: Sequence[Protocol], form: Form[Any]) -> Protocol | None:
    if not form["protocol"].text:
        form.set("protocol", NO_PROTOCOL if form["goal"].text else fit[0].name if len(fit) == 1 else None)
    if form["protocol"].text in ("", NO_PROTOCOL):
        return None
    with suppress(InputError):
        protocol = by_name(protocols, form["protocol"].text)
        form.set("protocol", protocol.name)
        return protocol
    return None


def _typed_goals(form: Form[Any]) -> Sequence[Goal]:
    try:
        return parse_goals(form.texts["goal"])
    except InputError:
        return ()


def _parts(matcher: Matcher, goals: Sequence[Goal]) -> list[Part]:
    """A choice for each structure, and for each that a derived one is made of."""
    needed: dict[str, bool] = {}
    for goal in goals:
        for wanted in (goal.structure, *matcher.parts(goal.structure)):
            needed[wanted] = needed.get(wanted, False) or not goal.optional
    return [_part(matcher, wanted, is_needed) for wanted, is_needed in needed.items() if "=" not in wanted]


def _part(matcher: Matcher, wanted: str, is_needed: bool) -> Part:
    found, several = matcher.find(wanted), is_class(wanted)
    likely = list(dict.fromkeys([*found, *matcher.fitting(wanted)]))
    is_settled = wanted.casefold() in matcher.chosen or several or len(found) == 1
    chosen = found or [NO_STRUCTURE] * (wanted.casefold() in matcher.chosen)
    if matcher.is_derived(wanted):
        unchosen = f"Derived from {' and '.join(matcher.parts(wanted))}"
    else:
        unchosen = (
            "Several fit: choose one" if len(likely) > 1 else "Found by its name" if likely else "Not found"
        )
    likely = likely or matcher.relatives(wanted)
    return Part(
        wanted,
        several,
        {f"{wanted}={name}": name for name in likely},
        {f"{wanted}={name}": name for name in matcher.names if name not in likely}
        | {f"{wanted}={NO_STRUCTURE}": "This patient has none"},
        [f"{wanted}={name}" for name in chosen] if is_settled else [],
        unchosen,
        folded=not is_needed and not likely and not any(map(matcher.find, matcher.parts(wanted))),
    )
