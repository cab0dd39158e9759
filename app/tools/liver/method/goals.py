"""Which protocol holds for a patient of this tool, and which of its goals are the organ's own."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from app.dosimetry.protocols.goals import Goal
from app.errors import AmbiguousError
from app.formats.names import standard_name
from app.notices import Notice
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.regimen import Regimen
from app.toolkit.dose_prediction.planning import named_protocol
from app.toolkit.protocols.choosing import covering, library, listed
from app.toolkit.protocols.goal_text import goal_line, parse_goals
from app.toolkit.protocols.judging import unconfirmed
from app.toolkit.protocols.protocol import Protocol, ProtocolChoice
from app.tools.liver.method.structures import Definition, organ_of

_UNINVOLVED = "Liver-GTV"


@dataclass(frozen=True)
class GoalsInForce:
    """The goals that cover a patient, and what there is to say about those that don't."""

    protocol: Protocol | None
    own: Sequence[Goal]  # the organ's
    others: Sequence[Goal]
    notices: Sequence[Notice]


def goals_in_force(
    organ: str, used: Definition, regimen: Regimen, choice: ProtocolChoice, context: Context
) -> GoalsInForce:
    """The goals of the named protocol; or else those typed for this tool; or else of the one that fits."""
    protocols, grade = library(context.protocols), choice.child_pugh
    if choice.protocol:
        protocol: Protocol | None = named_protocol(protocols, choice.protocol, regimen, grade)
    elif context.policy and context.policy.goals:
        protocol = _typed(context.policy.goals)
    else:
        protocols = [
            each
            for each in protocols
            if each.site.casefold() == organ.casefold() or any(_is_for(g, organ) for g in each.parsed_goals)
        ]
        protocol = _fitting(protocols, regimen, grade)
    if protocol:
        written = list(_for_each_count(protocol))
    else:
        written = [
            replace(goal, liver_function=goal.liver_function or frozenset(each.liver_function))
            for each in protocols
            for goal in _for_each_count(each)
        ]
    covered = [goal for goal in written if protocol and goal.covers(regimen.fractions, grade)]
    own = [goal for goal in covered if _is_own(goal, organ, used)]
    notices = [*_uncovered(organ, written, covered, regimen.fractions, grade), *unconfirmed(protocol)]
    return GoalsInForce(protocol, own, [goal for goal in covered if goal not in own], notices)


def _typed(text: str) -> Protocol:
    """Goals that were typed for this tool, in which the liver is the uninvolved liver."""
    goals = (
        replace(goal, structure=_UNINVOLVED) if standard_name(goal.structure) == "Liver" else goal
        for goal in parse_goals([text])
    )
    return Protocol(name="Typed goals", goals=tuple(map(goal_line, goals)))


def _fitting(protocols: Sequence[Protocol], regimen: Regimen, grade: str | None) -> Protocol | None:
    found = [each for each in covering(protocols, regimen, grade) if grade or not each.liver_function]
    if len(found) > 1:
        cause = f"{len(found)} protocols cover this patient."
        raise AmbiguousError(cause, f"Choose one of: {listed(found)}.", field="protocol")
    return found[0] if found else None


def _for_each_count(protocol: Protocol) -> Iterator[Goal]:
    """A protocol's goals, each saying for itself which number of fractions it covers."""
    for goal in protocol.parsed_goals:
        counts = () if goal.fractions else dict.fromkeys(protocol.fractions)
        yield from [replace(goal, fractions=count) for count in counts] or [goal]


def _is_for(goal: Goal, organ: str) -> bool:
    return organ_of(goal.structure).casefold() == organ.casefold()


def _is_own(goal: Goal, organ: str, used: Definition) -> bool:
    """Whether a goal is for the organ as it is defined here, and not for the whole of an uninvolved liver."""
    if organ != "Liver" or not _is_for(goal, organ):
        return _is_for(goal, organ)
    return standard_name(goal.structure) in (_UNINVOLVED, used.standard(organ))


def _uncovered(
    organ: str, written: Sequence[Goal], covered: Sequence[Goal], fractions: int | None, grade: str | None
) -> Iterator[Notice]:
    """A notice if no goal for the organ covers the patient, or if it can't be told whether a goal does."""
    own = [goal for goal in written if _is_for(goal, organ)]
    # The liver's goals are no concern of a patient in whom another organ is being checked.
    relevant = [goal for goal in written if organ == "Liver" or not _is_for(goal, "Liver")]
    waiting = [g for g in relevant if g.may_cover(fractions, grade) and not g.covers(fractions, grade)]
    if waiting:
        missing = [] if fractions else ["the number of fractions"]
        missing += ["the Child-Pugh class"] if not grade and any(g.liver_function for g in waiting) else []
        message = f"Give {' and '.join(missing)}: the goals that depend on it are not checked."
        yield Notice(code="goals_not_judged", message=message)
    elif not own:
        yield Notice(code="no_goals", message=f"The clinic has no goals for {organ}.", severity="note")
    elif not any(goal in covered for goal in own):
        message = f"No goal for {organ} covers this patient: they are for {_whom(own)}. An admin can add one."
        yield Notice(code="goals_not_judged", message=message)


def _whom(goals: Iterable[Goal]) -> str:
    return "; ".join(dict.fromkeys(goal.whom or "another prescription" for goal in goals))
