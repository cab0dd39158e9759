"""How a plan check reads: the worst finding, the goals, and the DVHs."""

from collections.abc import Iterator, Sequence

from app.dosimetry.dvh import Dvh
from app.dosimetry.protocols.goals import LIVER_FUNCTIONS
from app.toolkit.contract.regimen import Regimen
from app.toolkit.display.charts import Chart, Mark, Series, Stroke
from app.toolkit.display.looks import look_of
from app.toolkit.display.numbers import counted, fixed
from app.toolkit.display.presentation import Block, Facts, KeyNumber, Presentation, Section
from app.toolkit.dose_prediction import display
from app.toolkit.protocols import display as words
from app.toolkit.protocols.judging import GoalResult
from app.tools.plan.method.checking import Checked
from app.tools.plan.schemas import PlanCheck, PlanResult

_TARGET_CODES = ("target_underdosed", "target_overdosed")
_PAIRED_STROKES: tuple[tuple[Stroke, Stroke], ...] = (("solid", "dashed"), ("dashdot", "dotted"))
_MOST_CURVES, _MOST_PAIRS = 16, 10


def present(result: PlanCheck, checked: Checked, other: Checked | None) -> Presentation:
    off_target = [notice.message for notice in result.warnings if notice.code in _TARGET_CODES]
    is_doubted = any(each.code in (*_TARGET_CODES, "regimen_assumed") for each in result.warnings)
    is_doubted |= result.verdict != "goals_met"
    return Presentation(
        headline=" ".join(filter(None, [*_findings(result, checked), *off_target[:1]])),
        tone=words.tone_of(result.verdict == "goals_not_met", is_doubted, result.goals),
        numbers=tuple(_numbers(result, checked)),
        sections=(
            Section(blocks=(*_goals_table(result), *_chart(checked, other))),
            Section(title="Basis", blocks=(_basis(result),)),
            *display.sources_section(result.goals),
        ),
        one_page=True,
    )


def _findings(result: PlanCheck, checked: Checked) -> Iterator[str]:
    """The headline's sentences, worst first."""
    added = " and ".join(f"“{each.plan}”" for each in result.added)
    yield f"Plan “{result.plan}”{added and f', with {added} added,'} {_verdict_words(result)}."
    yield words.unevaluable_words(result.goals)
    if any(notice.code == "regimen_assumed" for notice in result.warnings):
        yield "Its fractionation is assumed to be the protocol's."
    if result.verdict == "incomplete" and (varied := words.variation_words(result.goals)):
        yield f"It {varied}."
    if result.protocol and result.verdict != "goals_not_met" and checked.unchecked_ptvs:
        yield "No goal checks the target's coverage."
    if result.compared:
        yield f"Plan “{result.compared.plan}” {_verdict_words(result.compared)}."


def _verdict_words(result: PlanResult) -> str:
    goals, met = result.goals, sum(goal.status == "met" for goal in result.goals)
    if result.verdict == "incomplete":
        return "can't be checked" + " in full" * any(goal.status != "not_evaluable" for goal in goals)
    if result.verdict != "goals_met":
        return words.missed_words(goals) or words.variation_words(goals)
    if met < len(goals):
        return f"meets the {counted(met, 'goal')} that can be evaluated"
    return "meets " + {1: "its goal", 2: "both goals"}.get(met, f"all {met} goals")


def _numbers(result: PlanCheck, checked: Checked) -> Iterator[KeyNumber]:
    if result.compared:
        for plan in result, result.compared:
            yield words.goals_met(f"Goals met by “{plan.plan}”", plan.goals)
    else:
        yield words.goals_met("Goals met", result.goals)
    if result.prescription_gy:
        yield display.prescription_number("Prescription", result.prescription_gy, result.fractions)
    for name, dvh in checked.unchecked_ptvs.items():
        if dvh.covered_fraction == 1:
            cover_gy = fixed(float(dvh.dose_at(0.95)))
            yield KeyNumber(label=f"{name}: D95%", value=cover_gy, unit="Gy", note="It has no goal")


def _goals_table(result: PlanCheck) -> Iterator[Block]:
    """Every goal, worst first, beside the other plan's value and what is achievable."""
    other, achievable = result.compared, {goal.label: goal for goal in result.achievable}

    def cells(goal: GoalResult) -> dict[str, str]:
        own = display.planned_cells(goal)
        if other:
            own = {f"1: {result.plan}": _in_one_cell(goal), f"2: {other.plan}": _paired(goal, other)}
        return own | (display.predicted_cells(achievable[goal.label]) if goal.label in achievable else {})

    # A structure that only the other plan has keeps its rows.
    drawn = {goal.protocol_structure for goal in other.goals if not goal.absent} if other else set()
    goals = [
        goal.model_copy(update={"optional": False}) if goal.protocol_structure in drawn else goal
        for goal in words.worst_first(result.goals)
    ]
    return display.goals_table(result.protocol, goals, cells)


def _in_one_cell(goal: GoalResult) -> str:
    value = "" if goal.value is None else f": {words.value_words(goal)}"
    margin = "" if goal.margin is None else f" ({words.margin_words(goal)} to limit)"
    return words.STATUS_WORDS[goal.status] + value + margin


def _paired(goal: GoalResult, other: PlanResult) -> str:
    """The second plan's cell for one of the first's goals, with whatever differs between them."""
    key = goal.protocol_structure, goal.metric, goal.sign
    alike: Sequence[GoalResult] = [g for g in other.goals if (g.protocol_structure, g.metric, g.sign) == key]
    alike = [each for each in alike if each.structure == goal.structure] or alike
    alike = [each for each in alike if each.goal == goal.goal] or alike
    if len({each.label for each in alike}) != 1:
        return words.STATUS_WORDS["not_evaluable"]
    own = alike[0]
    differences = [own.structure] * (own.structure != goal.structure and not own.absent)
    differences += [words.goal_words(own)] * (own.goal != goal.goal)
    differences += [own.withheld] * (own.withheld not in ("", goal.withheld))
    return "; ".join([_in_one_cell(own), *differences])


def _chart(checked: Checked, other: Checked | None) -> Iterator[Chart]:
    """One chart, unless no structure has a DVH. Past its room, the structures that do best are left out."""
    own, beside = _dvhs(checked), _dvhs(other) if other else {}
    names = list(own)[: _MOST_PAIRS if other else _MOST_CURVES]
    series: list[Series] = []
    marks: list[Mark] = []
    for name in names:
        ink, stroke = look_of(name)
        if other:
            # The line style tells the plans apart, and two structures of one colour.
            this, that = _PAIRED_STROKES[any(each.ink == ink for each in series)]
            series.append(display.planned_series(f"{name}, {checked.result.plan}", own[name], ink, this))
            if name in beside:
                series.append(display.planned_series(f"{name}, {other.result.plan}", beside[name], ink, that))
        else:
            series.append(display.planned_series(name, own[name], ink, stroke))
        goals = (goal for goal in checked.result.goals if goal.structure == name)
        marks += words.goal_marks(goals, own[name].volume_cc, ink)
    title = f"DVHs of {len(names)} of {len(own)} structures" if len(names) < len(own) else "DVHs"
    unit = "Gy EQD2; targets in Gy" if checked.plan.dose.alpha_beta_gy else "Gy"
    if names:
        yield display.dvh_chart(title, series, marks, None, unit)


def _dvhs(checked: Checked) -> dict[str, Dvh]:
    evaluated = (goal for goal in words.worst_first(checked.result.goals) if goal.value is not None)
    judged = {goal.structure: checked.plan.dvh(goal.structure, goal.protocol_structure) for goal in evaluated}
    return judged | checked.unchecked_ptvs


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
    return display.facts(facts)
