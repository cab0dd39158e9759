"""How a plan check reads: the worst finding, the goals, and the DVHs."""

from collections.abc import Iterable, Iterator, Sequence

from app.dosimetry.protocols.goals import LIVER_FUNCTIONS
from app.notices import Notice
from app.toolkit.contract.regimen import Regimen
from app.toolkit.display.numbers import ABSENT, counted
from app.toolkit.display.presentation import Facts, KeyNumber, Presentation, Section, Table
from app.toolkit.dose_prediction.display import achievable_words
from app.toolkit.protocols import display
from app.toolkit.protocols.judging import GoalResult
from app.tools.plan.display.chart import dvh_charts
from app.tools.plan.method.checking import Checked
from app.tools.plan.schemas import PlanCheck, PlanResult

_TARGET_CODES = ("target_underdosed", "target_overdosed")
_FIRST_CODES = ("protocol_misfit", *_TARGET_CODES, "plans_added")


def ranked(notices: Iterable[Notice]) -> tuple[Notice, ...]:
    """Cautions before notes, and the gravest first. The result shows the regimen, so no note repeats it."""
    kept = (each for each in notices if not each.code.endswith("regimen_from_plan"))
    return tuple(sorted(kept, key=lambda each: (each.severity == "note", each.code not in _FIRST_CODES)))


def present(result: PlanCheck, checked: Checked, other: Checked | None) -> Presentation:
    off_target = [notice.message for notice in result.warnings if notice.code in _TARGET_CODES]
    is_doubted = any(each.code in (*_TARGET_CODES, "regimen_assumed") for each in result.warnings)
    is_whole = all(goal.status == "met" for goal in result.goals)
    return Presentation(
        headline=" ".join([*_findings(result), *off_target[:1]]),
        tone="caution"
        if result.verdict != "goals_met" or is_doubted
        else "positive"
        if is_whole
        else "neutral",
        numbers=tuple(_numbers(result)),
        sections=(
            Section(blocks=(_goals_table(result), *_achievable_table(result), *dvh_charts(checked, other))),
            Section(title="Basis", blocks=(_basis(result),)),
            *_sources(result.goals),
        ),
        one_page=True,
    )


def _findings(result: PlanCheck) -> Iterator[str]:
    """The headline's sentences, worst first."""
    goals, plan = result.goals, f"Plan “{result.plan}”"
    if result.added:
        plan += f", with {' and '.join(f'“{each.plan}”' for each in result.added)} added,"
    met = sum(goal.status == "met" for goal in goals)
    if result.verdict == "goals_not_met":
        yield f"{plan} {display.missed_words(goals)}."
    elif all(goal.status == "not_evaluable" for goal in goals):
        yield f"{plan} can't be judged."
    elif result.verdict == "incomplete":
        yield f"{plan} can't be fully judged."
    elif result.verdict == "variation":
        yield f"{plan} {display.variation_words(goals)}."
    elif met == len(goals):
        yield f"{plan} meets {'its goal' if met == 1 else 'both goals' if met == 2 else f'all {met} goals'}."
    else:
        yield f"{plan} meets the {counted(met, 'goal')} that can be evaluated."
    yield from display.unevaluable_words(goals)
    if any(notice.code == "regimen_assumed" for notice in result.warnings):
        yield "Its fractionation is assumed to be the protocol's."
    if result.verdict == "incomplete" and (varied := display.variation_words(goals)):
        yield f"It {varied}."


def _numbers(result: PlanCheck) -> Iterator[KeyNumber]:
    def tally(label: str, plan: PlanResult) -> KeyNumber:
        met = sum(goal.status == "met" for goal in plan.goals)
        return KeyNumber(
            label=label, value=f"{met} of {len(plan.goals)}", note=display.tally_words(plan.goals)
        )

    yield tally(f"Goals met by “{result.plan}”" if result.compared else "Goals met", result)
    if result.compared:
        yield tally(f"Goals met by “{result.compared.plan}”", result.compared)
    if result.prescription_gy:
        note = f"In {counted(result.fractions, 'fraction')}" if result.fractions else ""
        yield KeyNumber(label="Prescription", value=f"{result.prescription_gy:.4g}", unit="Gy", note=note)


def _goals_table(result: PlanCheck) -> Table:
    """Every goal, worst first. Those of absent optional structures share a row for each structure."""
    other = result.compared
    shown = [goal for goal in display.worst_first(result.goals) if other or not goal.is_excused]
    columns: tuple[str, ...] = ("Structure", "Goal", "Value", "Margin", "Status")
    rows = [(_structure(goal), goal.goal, *_cells(goal)) for goal in shown]
    if other:
        columns = (*columns[:2], result.plan, *columns[3:], other.plan, "Margin", "Status")
        rows = [(*row, *cells) for row, cells in zip(rows, _paired(shown, other.goals), strict=True)]
    else:
        absent: dict[str, list[str]] = {}
        for goal in filter(lambda goal: goal.is_excused, result.goals):
            absent.setdefault(goal.structure, []).append(goal.goal)
        rows += [
            (name, "; ".join(goals), ABSENT, ABSENT, "Absent (optional)") for name, goals in absent.items()
        ]
    note = display.reasons_note([*result.goals, *(other.goals if other else ())])
    if any(goal.variation is not None for goal in result.goals):
        note = f"After a / stands the acceptable variation. {note}".strip()
    title = result.protocol.label if result.protocol else "Goals"
    return Table(title=title, columns=columns, rows=tuple(rows), note=note)


def _achievable_table(result: PlanCheck) -> Iterator[Table]:
    if result.achievable:
        yield Table(
            title="Planned against achievable",
            columns=("Goal", "Planned", "Achievable (band)", "From"),
            rows=tuple(
                (
                    goal.label,
                    display.value_words(goal),
                    achievable_words(goal),
                    "Model" if goal.chance else "Reference plan",
                )
                for goal in result.achievable
            ),
        )


def _structure(goal: GoalResult) -> str:
    return f"{goal.structure} ({goal.prescription_gy:.4g} Gy)" if goal.prescription_gy else goal.structure


def _cells(goal: GoalResult) -> tuple[str, ...]:
    return display.value_words(goal), display.margin_words(goal), display.status_words(goal)


def _paired(goals: Sequence[GoalResult], others: Sequence[GoalResult]) -> Iterator[tuple[str, ...]]:
    """The second plan's cells for each of the first's goals. A limit of its own stands beside its value."""
    for goal in goals:
        key = goal.protocol_structure, goal.metric, goal.sign
        alike = [each for each in others if (each.protocol_structure, each.metric, each.sign) == key]
        alike = [each for each in alike if each.structure == goal.structure] or alike
        alike = [each for each in alike if each.goal == goal.goal] or alike
        if not alike or len({each.label for each in alike}) > 1:
            yield ABSENT, ABSENT, display.STATUS_WORDS["not_evaluable"]
            continue
        value, *rest = _cells(alike[0])
        own = [alike[0].structure] * (alike[0].structure != goal.structure and not alike[0].absent)
        own += [alike[0].goal] * (alike[0].goal != goal.goal)
        yield f"{value} ({', '.join(own)})" if own else value, *rest


def _basis(result: PlanCheck) -> Facts:
    protocol, other = result.protocol, result.compared
    renamed = (f"{name} = {made}" for name, made in result.structures.items() if made != name)
    facts = {
        "Protocol": protocol and protocol.citation,
        "Dose": result.planned_from,
        "Compared with": other and f"{other.planned_from}; {Regimen(other.prescription_gy, other.fractions)}",
        "Targets": "; ".join(f"{name}: {gy:g} Gy" for name, gy in result.targets_gy.items()),
        "Liver function": result.child_pugh and LIVER_FUNCTIONS[result.child_pugh],
        "Structures": "; ".join(renamed),
    }
    return Facts(items=tuple((label, words) for label, words in facts.items() if words))


def _sources(goals: Sequence[GoalResult]) -> Iterator[Section]:
    if rows := tuple((goal.structure, goal.goal, goal.source) for goal in goals if goal.source):
        table = Table(title="", columns=("Structure", "Goal", "Note"), rows=rows)
        yield Section(title="Notes on the goals", blocks=(table,), folded=True)
