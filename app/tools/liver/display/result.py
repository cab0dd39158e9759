"""How rings, a prediction and a plan check read."""

from collections.abc import Iterator

from app.toolkit.display.numbers import chance_words
from app.toolkit.display.presentation import Block, Facts, KeyNumber, Presentation, Section, Text
from app.tools.liver.display import pictures, tables
from app.tools.liver.display.card import LIMITS, conditions
from app.tools.liver.display.tables import amount_words, gy_words, organ_words, range_words
from app.tools.liver.method.curves import SCORED, short_name
from app.tools.liver.method.planned import Planned
from app.tools.liver.method.prediction import Predicted
from app.tools.liver.method.structures import Contoured
from app.tools.liver.paper import MEAN
from app.tools.liver.schemas import PlanCheck, Prediction, RingsResult

_LIKELY, _UNLIKELY = 0.9, 0.1


def of_rings(result: RingsResult, found: Contoured | None, opening: str = "") -> Presentation:
    near = sum(result.ring_fractions[:4]) + (result.inside_target_fraction or 0)
    where = (
        "within 20 mm of the targets"
        if result.inside_target_fraction is not None
        else "in the first four rings"
    )
    volumes = ((organ_words(result), result.organ_cc), ("targets", result.target_cc))
    numbers = [
        KeyNumber(label=f"Volume of the {name}", value=amount_words(cc, "cc"), unit="cc")
        for name, cc in volumes
        if cc
    ]
    if result.inside_target_fraction is not None:
        numbers.append(
            KeyNumber(
                label="Inside the targets", value=f"{100 * result.inside_target_fraction:.1f}", unit="%"
            )
        )
    return Presentation(
        headline=f"{opening}{near:.0%} of the {organ_words(result)} lies {where}.",
        tone="caution" if opening else "neutral",
        numbers=tuple(numbers),
        sections=(Section(title="Rings", blocks=(*_ring_pictures(result, found), tables.rings(result))),),
    )


def of_prediction(predicted: Predicted, found: Contoured | None) -> Presentation:
    result = predicted.result
    if result.predicted is None:
        opening = f"No dose is predicted for {result.fractions} fractions. " if predicted.parameters else ""
        return of_rings(result, found, opening)
    mean = result.predicted[MEAN]
    chances = [goal.chance for goal in result.goals if goal.chance is not None]
    least = min(chances) if chances and len(chances) == len(result.goals) else None
    goals = (
        ""
        if least is None
        else ", and is likely to meet every goal"
        if least >= _LIKELY
        else ", and is unlikely to meet every goal"
        if least <= _UNLIKELY
        else ", and may miss a goal"
    )
    headline = (
        f"a good plan at {result.prescription_gy:g} Gy should give the {organ_words(result)} "
        f"a mean dose of about {gy_words(mean.value)} Gy{goals}."
    )
    doubtful = result.extrapolation or (least is not None and least < _LIKELY)
    return Presentation(
        headline=_opened(result, headline),
        tone="caution" if doubtful else "neutral" if least is None else "positive",
        numbers=(_predicted_mean(result), *_goal_numbers(predicted)),
        sections=(
            Section(blocks=(pictures.dvh_chart(predicted), *tables.goals(result), tables.predicted(result))),
            Section(title="Rings", blocks=tuple(_ring_pictures(result, found))),
            *_detail(predicted),
        ),
    )


def of_check(result: PlanCheck, predicted: Predicted, found: Contoured, planned: Planned) -> Presentation:
    assert result.prescription_gy
    mean_gy = result.planned[MEAN]
    numbers = [
        KeyNumber(label="Planned mean dose", value=gy_words(mean_gy), unit="" if mean_gy is None else "Gy")
    ]
    if result.predicted:
        numbers.append(_predicted_mean(result))
    if metric := _largest_saving(result):
        saving = result.savings_gy[metric]
        label = f"Likely saving: {short_name(metric)}"
        numbers.append(
            KeyNumber(
                label=label, value=gy_words(saving.value), unit="Gy", note=f"90% band {range_words(saving)}"
            )
        )
    if result.goals:
        met, unknown = (sum(goal.met is state for goal in result.goals) for state in (True, None))
        note = f"{unknown} can't be judged" if unknown else ""
        if unknown == len(result.goals):
            numbers.append(KeyNumber(label="Goals", value="Not judged"))
        else:
            numbers.append(KeyNumber(label="Goals met", value=f"{met} of {len(result.goals)}", note=note))
    slices = [pictures.ring_slice(found)]
    if planned.dose:
        slices.append(pictures.dose_slice(found, planned.dose, result.prescription_gy))
    doubtful = result.extrapolation or any(notice.code == "target_undercovered" for notice in result.warnings)
    is_good = result.verdict in ("as_expected", "goals_met") and not doubtful
    return Presentation(
        headline=_opened(result, _verdict_words(result)),
        tone="positive" if is_good else "neutral" if result.verdict == "not_judged" else "caution",
        numbers=tuple(numbers),
        sections=(
            Section(
                blocks=(pictures.dvh_chart(predicted, planned), *tables.goals(result), tables.checked(result))
            ),
            Section(title="On a slice", blocks=tuple(slices)),
            *_detail(predicted, planned.source),
        ),
    )


def _opened(result: Prediction, sentence: str) -> str:
    return f"Extrapolation: {sentence}" if result.extrapolation else sentence[0].upper() + sentence[1:]


def _largest_saving(result: PlanCheck) -> str | None:
    """The mean, if it is flagged, since it speaks for the whole organ."""
    flagged = [metric for metric in SCORED if metric in result.savings_gy]
    return MEAN if MEAN in flagged else max(flagged, key=lambda m: result.savings_gy[m].value, default=None)


def _verdict_words(result: PlanCheck) -> str:
    organ = organ_words(result)
    missed = " and ".join(goal.goal for goal in result.goals if goal.met is False)
    if metric := _largest_saving(result):
        what = "mean dose" if metric == MEAN else short_name(metric)
        gain = f"about {gy_words(result.savings_gy[metric].value)} Gy could come off the {organ}'s {what}"
        also = f", and it misses {missed}" if missed else ""
        return f"this plan can probably be improved: {gain}{also}."
    if result.verdict == "goals_not_met":
        usual = result.metric_verdicts.get(MEAN) in ("as_expected", "better")
        but = ", though its mean dose is not flagged against the prediction" if usual else ""
        return f"this plan misses {missed}{but}."
    if result.verdict == "as_expected":
        how = "better than" if result.metric_verdicts[MEAN] == "better" else "as well as"
        goals = ", and meets every goal" if result.goals else ""
        return f"this plan spares the {organ} {how} the model's earlier plans{goals}."
    return {
        "goals_met": f"this plan meets every goal for the {organ}.",
        "incomplete": "this plan can't be fully judged: some of its doses are withheld.",
        "not_judged": "this plan is not judged: no model and no goal applies to it.",
    }[result.verdict]


def _predicted_mean(result: Prediction) -> KeyNumber:
    assert result.predicted
    mean = result.predicted[MEAN]
    return KeyNumber(
        label="Predicted mean dose",
        value=gy_words(mean.value),
        unit="Gy",
        note=f"90% band {range_words(mean)}",
    )


def _goal_numbers(predicted: Predicted) -> Iterator[KeyNumber]:
    result = predicted.result
    chances = {goal.goal: goal.chance for goal in result.goals if goal.chance is not None}
    if not chances or len(chances) < len({goal.goal for goal in result.goals}):
        return
    hardest = min(chances, key=lambda goal: chances[goal])
    yield KeyNumber(
        label="Chance of the hardest goal", value=chance_words(chances[hardest]).capitalize(), note=hardest
    )
    assert predicted.parameters
    label, gy = "Highest prescription that meets the goals", result.highest_prescription_gy
    lowest, highest = predicted.parameters.prescription_range_gy
    if gy:
        note = "The top of the model's range" if gy == highest else "At the band's worse edge"
        yield KeyNumber(label=label, value=f"{gy:g}", unit="Gy", note=f"{note}; this organ's goals only")
    elif result.unusual_anatomy:
        yield KeyNumber(label=label, value="Not given", note="The anatomy is outside what the model saw")
    else:
        yield KeyNumber(label=label, value="None", note=f"Not even {lowest:g} Gy, the model's lowest")


def _ring_pictures(result: RingsResult, found: Contoured | None) -> Iterator[Block]:
    if found:
        yield pictures.ring_slice(found)
    yield pictures.ring_chart(result, half_width=found is not None)


def _detail(predicted: Predicted, dose_source: str = "") -> Iterator[Section]:
    result, used = predicted.result, predicted.result.definition
    if result.objectives:
        yield Section(
            title="Optimisation objectives",
            blocks=(tables.objectives(result, predicted.marks),),
            folded=bool(dose_source),
        )
    if result.similar_cases:
        yield Section(
            title="Similar training plans", blocks=(tables.similar(result),), folded=bool(dose_source)
        )
    yield Section(title="Ring volumes", blocks=(tables.rings(result),), folded=True)

    def with_cc(words: str, cc: float | None) -> str:
        return f"{words}: {amount_words(cc, 'cc')} cc" if cc else words

    trained = conditions(predicted.parameters) if predicted.parameters else {}
    facts = {
        "Organ": with_cc(used.organ_words, result.organ_cc),
        "Targets": with_cc(", ".join(used.target), result.target_cc)
        if result.target_cc
        else "Rings were typed",
        "High-dose target": with_cc(used.high_target or "", result.high_target_cc),
        "Regimen": f"{result.prescription_gy:g} Gy"
        + (f" in {result.fractions} fractions" if result.fractions else ""),
        "Liver function": result.child_pugh and f"Child-Pugh {result.child_pugh}",
        "Planned dose": dose_source,
        "Method": result.method,
        "The model's plans": trained and f"{trained['Organ']}; {trained['Regimen']}",
    }
    blocks: list[Block] = [Facts(items=tuple((label, words) for label, words in facts.items() if words))]
    if result.predicted:
        blocks.append(Text(paragraphs=LIMITS))
    yield Section(title="Basis", blocks=tuple(blocks))
