"""How rings, a prediction and a plan check read."""

from collections.abc import Iterator, Sequence

from app.dosimetry.protocols.goals import LIVER_FUNCTIONS, status_of
from app.toolkit.contract.regimen import Regimen
from app.toolkit.contract.results import Interval
from app.toolkit.display.numbers import beside_limit, chance_words, fixed
from app.toolkit.display.presentation import Block, KeyNumber, Presentation, Section, Text
from app.toolkit.dose_prediction import display
from app.toolkit.dose_prediction.curves import SCORED
from app.toolkit.dose_prediction.display import amount_words, gy_words
from app.toolkit.dose_prediction.schemas import PredictedGoal
from app.toolkit.protocols import display as words
from app.tools.liver.display import pictures, tables
from app.tools.liver.display.card import conditions
from app.tools.liver.display.exports import marks_for
from app.tools.liver.display.tables import organ_words
from app.tools.liver.method import checking
from app.tools.liver.method.planned import COVERED_PCT, Planned
from app.tools.liver.method.prediction import Predicted
from app.tools.liver.method.structures import Contoured
from app.tools.liver.paper import MEAN
from app.tools.liver.schemas import PlanCheck, Prediction, RingsResult

_LIKELY, _UNLIKELY = 0.9, 0.1
_FAILED = ("goals_not_met", "target_undercovered")
_GOOD, _FROM_MODEL = ("as_expected", "goals_met"), ("as_expected", "improvable")


def of_rings(result: RingsResult, found: Contoured | None, opening: str = "") -> Presentation:
    inside = result.inside_target_fraction
    near = sum(result.ring_fractions[:4]) + (inside or 0)
    where = "in the first four rings" if inside is None else "within 20 mm of the targets"
    volumes = ((organ_words(result), result.organ_cc), ("targets", result.target_cc))
    numbers = [
        KeyNumber(label=f"Volume of the {name}", value=amount_words(cc, "cc"), unit="cc")
        for name, cc in volumes
        if cc
    ]
    if inside is not None:
        numbers.append(KeyNumber(label="Inside the targets", value=fixed(100 * inside), unit="%"))
    return Presentation(
        headline=f"{opening}{near:.0%} of the {organ_words(result)} lies {where}.",
        tone="caution" if opening else "neutral",
        numbers=tuple(numbers),
        sections=(Section(title="Rings", blocks=(*_ring_pictures(result, found), tables.rings(result))),),
    )


def of_prediction(predicted: Predicted, found: Contoured | None) -> Presentation:
    result = predicted.result
    if result.predicted is None:
        opening = "No dose is predicted, since the model doesn't apply. " if predicted.parameters else ""
        return of_rings(result, found, opening)
    goals = [*_named(result.goals, predicted), *result.other_goals]
    # A model's own goals are spoken for by their probability.
    missed = display.out_of_reach_words(result.other_goals if result.basis == "model" else goals)
    hardest = _hardest(result.goals)
    chance = hardest.chance if hardest else None
    is_doubtful = result.extrapolation or missed or (chance and chance < _LIKELY)
    headline = f"{_outlook_words(result, chance)} {missed}".strip()
    doses = (pictures.dvh_chart(predicted, goals), *display.outlook_table(result.protocol, goals))
    return Presentation(
        headline="Extrapolation. " * result.extrapolation + headline,
        tone="caution" if is_doubtful else "positive" if chance else "neutral",
        numbers=(_predicted_mean(result), *(_goal_numbers(predicted, hardest) if hardest else ())),
        sections=(
            Section(blocks=(*doses, tables.predicted(result))),
            *_by_prescription(result),
            *display.reference_sections(result.reference_plan, (*result.goals, *result.other_goals)),
            Section(title="Rings", blocks=tuple(_ring_pictures(result, found))),
            *_detail(predicted),
        ),
    )


def _named(goals: Sequence[PredictedGoal], predicted: Predicted) -> list[PredictedGoal]:
    """The goals, with the organ's own, which come first, named for what is subtracted from it."""
    own, name = len(predicted.goals.own), predicted.result.definition.standard(predicted.result.organ)
    return [*(goal.model_copy(update={"structure": name}) for goal in goals[:own]), *goals[own:]]


def _hardest(goals: Sequence[PredictedGoal]) -> PredictedGoal | None:
    """The goal that is least likely to be met, if every one has a probability."""
    return min(goals, key=lambda goal: goal.chance or 0) if goals and all(g.chance for g in goals) else None


def _outlook_words(result: Prediction, chance: float | None) -> str:
    assert result.predicted
    regimen, organ = Regimen(result.prescription_gy, result.fractions), organ_words(result)
    mean = f"a mean dose of about {gy_words(result.predicted[MEAN].value)} Gy"
    if result.basis == "reference_plan":
        return f"Uncalibrated estimate. A plan at {regimen} can keep the {organ} to {mean}."
    sentence = f"A good plan at {regimen} should give the {organ} {mean}"
    if chance is None:
        return f"{sentence}."
    if chance >= _LIKELY:
        return f"{sentence}, and is likely to meet every goal for it."
    return f"{sentence}, and {'is likely to' if chance <= _UNLIKELY else 'may'} miss a goal for it."


def _predicted_mean(result: Prediction) -> KeyNumber:
    assert result.predicted and result.basis
    label = "Predicted mean dose" if result.basis == "model" else "Reference plan's mean dose"
    return _with_band(label, result.predicted[MEAN], result.basis)


def _with_band(label: str, band: Interval, basis: str = "model") -> KeyNumber:
    note = f"{display.BAND_WORDS[basis]}: {display.range_words(band)}"
    return KeyNumber(label=label, value=gy_words(band.value), unit="Gy", note=note)


def _goal_numbers(predicted: Predicted, hardest: PredictedGoal) -> Iterator[KeyNumber]:
    assert predicted.parameters and hardest.chance
    yield KeyNumber(
        label="Probability of meeting the hardest goal",
        value=chance_words(hardest.chance).capitalize(),
        note=words.goal_words(hardest, variation=""),
    )
    label, gy = "Highest prescription that meets the goals", predicted.result.highest_prescription_gy
    lowest, highest = predicted.parameters.prescription_range_gy
    if gy:
        note = "The top of the model's range" if gy == highest else "At the interval's worse end"
        yield KeyNumber(label=label, value=f"{gy:g}", unit="Gy", note=f"{note}; this organ's goals only")
    elif predicted.result.unusual_anatomy:
        yield KeyNumber(label=label, value="Not given", note="The anatomy is unlike the training plans'")
    else:
        yield KeyNumber(label=label, value="None", note=f"Not even {lowest:g} Gy, the model's lowest")


def _by_prescription(result: Prediction) -> Iterator[Section]:
    if result.mean_by_prescription[1:]:
        yield Section(blocks=(tables.by_prescription(result),))


def of_check(result: PlanCheck, predicted: Predicted, planned: Planned) -> Presentation:
    slices = [pictures.ring_slice(planned.found)]
    if planned.dvhs.grid:
        slices.append(pictures.dose_slice(planned.found, planned.dvhs.grid, planned.prescription_gy))
    goals = _named(result.goals, predicted)
    gaps = [sentence for _, sentence in checking.gaps(predicted, planned, result.goals) if sentence]
    is_good = result.verdict in _GOOD and not (result.extrapolation or gaps or result.above_reference_plan)
    is_extrapolated = result.extrapolation and result.verdict in _FROM_MODEL

    def cells(goal: PredictedGoal) -> dict[str, str]:
        return display.planned_cells(goal) | display.predicted_cells(goal)

    table = display.goals_table(result.protocol, words.worst_first(goals), cells)
    return Presentation(
        headline="Extrapolation. " * is_extrapolated + " ".join(_findings(result, goals, gaps)),
        tone=words.tone_of(result.verdict in _FAILED, not is_good, result.goals),
        numbers=tuple(_check_numbers(result)),
        sections=(
            Section(blocks=(*table, pictures.dvh_chart(predicted, goals, planned), tables.checked(result))),
            *(_by_prescription(result) if _beyond_any_plan(result) else ()),
            Section(title="Axial slice", blocks=tuple(slices)),
            *_detail(predicted, result.planned_from),
            *display.sources_section(goals),
        ),
    )


def _check_numbers(result: PlanCheck) -> Iterator[KeyNumber]:
    if result.goals:
        yield words.goals_met("Goals met", result.goals)
    if result.target_d95_pct is not None:
        yield KeyNumber(label="Target D95%", value=_cover_words(result), unit="%", note="Of the prescription")
    unit = "" if result.planned[MEAN] is None else "Gy"
    yield KeyNumber(label="Planned mean dose", value=tables.planned_words(result, MEAN), unit=unit)
    if metric := _largest_saving(result):
        yield _with_band(f"Possible reduction in {words.metric_words(metric)}", result.savings_gy[metric])
    elif result.predicted:
        yield _predicted_mean(result)


def _cover_words(result: PlanCheck) -> str:
    return beside_limit(result.target_d95_pct or 0, lambda pct: pct >= COVERED_PCT, 0)


def _largest_saving(result: PlanCheck) -> str | None:
    """The flagged metric to quote: the mean, which speaks for the whole organ, or else the largest."""
    flagged = [metric for metric in SCORED if metric in result.savings_gy]
    return MEAN if MEAN in flagged else max(flagged, key=lambda m: result.savings_gy[m].value, default=None)


def _beyond_any_plan(result: PlanCheck) -> list[str]:
    """The metrics of missed goals that a model's whole interval misses too, so that replanning won't do."""
    return [
        words.metric_words(goal.metric)
        for goal in result.goals
        if goal.status == "not_met" and goal.chance and goal.predicted and goal.limit is not None
        if all(
            status_of(edge, goal.sign, goal.limit, goal.variation) == "not_met"
            for edge in (goal.predicted.low, goal.predicted.high)
        )
    ]


def _findings(result: PlanCheck, goals: Sequence[PredictedGoal], gaps: Sequence[str]) -> Iterator[str]:
    """The headline's sentences: the faults, worst first, then what wasn't checked. Praise comes last."""
    plan = f"plan “{result.plan}”"
    if faults := list(_faults(result, goals)):
        yield f"Plan “{result.plan}” {'. It '.join(faults)}."
        if (metrics := " or ".join(_beyond_any_plan(result))) and not result.extrapolation:
            yield f"Even a good plan is likely to miss the {metrics} goal: consider a lower prescription."
        yield from gaps
    elif result.verdict == "not_judged":
        if result.above_reference_plan:
            what = "mean dose" if MEAN in result.above_reference_plan else "DVH"
            yield f"Review {plan}: the {organ_words(result)}'s {what} is higher than estimated."
        subject = "it" if result.above_reference_plan else plan
        yield f"There is no verdict on {subject}, since no goal and no trained model applies."
    elif gaps or result.verdict not in _GOOD:
        yield from (f"The check of {plan} is incomplete.", *gaps)
        if result.verdict in _GOOD:
            yield f"Otherwise, it {_praise(result)}."
    else:
        yield f"Plan “{result.plan}” {_praise(result)}."


def _praise(result: PlanCheck) -> str:
    organ, praise = organ_words(result), []
    if result.basis == "model":
        how = "lower than" if result.metric_verdicts[MEAN] == "better" else "as low as"
        praise.append(f"keeps the dose to the {organ} {how} predicted")
    met, own = dict.fromkeys(goal.structure for goal in result.goals if goal.status == "met"), f"the {organ}"
    if names := [("it" if praise else own) if name == result.organ else name for name in met]:
        listed = f"{', '.join(names[:-1])} and {names[-1]}" if names[1:] else names[0]
        praise.append(f"meets every goal for {listed}")
    return ", and ".join(praise)


def _faults(result: PlanCheck, goals: Sequence[PredictedGoal]) -> Iterator[str]:
    missed = words.missed_words(goals)
    is_underdosed = any(notice.code == "target_undercovered" for notice in result.warnings)
    underdosed = f"underdoses its target: D95% is {_cover_words(result)}% of the prescription" * is_underdosed
    yield from filter(
        None, (missed, underdosed) if result.verdict == "goals_not_met" else (underdosed, missed)
    )
    if metric := _largest_saving(result):
        what = f"{organ_words(result)}'s {'mean dose' if metric == MEAN else words.metric_words(metric)}"
        saving = gy_words(result.savings_gy[metric].value)
        yield f"may be improvable: the {what} could be about {saving} Gy lower"
    if not missed and (varied := words.variation_words(goals)):
        yield varied


def _ring_pictures(result: RingsResult, found: Contoured | None) -> Iterator[Block]:
    if found:
        yield pictures.ring_slice(found)
    yield pictures.ring_chart(result, half_width=found is not None)


def _detail(predicted: Predicted, dose_source: str = "") -> Iterator[Section]:
    result, used = predicted.result, predicted.result.definition
    is_check = bool(dose_source)
    if result.objectives:
        objectives = display.objectives_table(result.objectives, marks_for(predicted))
        yield Section(title="Optimisation objectives", blocks=(objectives,), folded=is_check)
    if result.similar_cases:
        yield Section(title="Similar training plans", blocks=(tables.similar(result),), folded=is_check)
    yield Section(title="Ring volumes", blocks=(tables.rings(result),), folded=True)

    def with_cc(name: str, cc: float | None) -> str:
        return f"{name}: {amount_words(cc, 'cc')} cc" if cc else name

    targets = ", ".join(used.target) if result.target_cc else "Rings were typed"
    trained = conditions(predicted.parameters) if predicted.parameters else {}
    facts = {
        "Organ": with_cc(used.organ_words, result.organ_cc),
        "Targets": with_cc(targets, result.target_cc),
        "High-dose target": with_cc(used.high_target or "", result.high_target_cc),
        "Regimen": str(Regimen(result.prescription_gy, result.fractions)),
        "Liver function": result.child_pugh and LIVER_FUNCTIONS[result.child_pugh],
        "Protocol": result.protocol and result.protocol.citation,
        "Planned dose": dose_source,
        "Method": result.method and display.method_words(result.method),
        "The model's plans": trained and f"{trained['Organ']}; {trained['Regimen']}",
        **display.reference_facts(result.reference_plan),
    }
    limits = [*display.MODEL_LIMITS] if result.basis == "model" else []
    if limits and result.reference_plan:
        limits.append("The other organs and the trade-off are from the reference plan.")
    limits += display.REFERENCE_LIMITS if result.reference_plan else ()
    yield Section(
        title="Basis", blocks=(display.facts(facts), *[Text(paragraphs=tuple(limits))] * bool(limits))
    )
