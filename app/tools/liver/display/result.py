"""How rings, a prediction and a plan check read."""

from collections.abc import Iterator
from typing import Literal

from app.dosimetry.protocols.goals import LIVER_FUNCTIONS
from app.toolkit.contract.regimen import Regimen
from app.toolkit.contract.results import Interval
from app.toolkit.display.numbers import beside_limit, chance_words
from app.toolkit.display.presentation import Block, Facts, KeyNumber, Presentation, Section, Text
from app.toolkit.dose_prediction.curves import SCORED, short_name
from app.toolkit.dose_prediction.display import (
    BAND_WORDS,
    MODEL_LIMITS,
    REFERENCE_LIMITS,
    amount_words,
    goals_table,
    gy_words,
    missed_words,
    objectives_table,
    range_words,
    reference_facts,
    reference_sections,
)
from app.toolkit.protocols import display
from app.tools.liver.display import pictures, tables
from app.tools.liver.display.card import conditions, method_words
from app.tools.liver.display.exports import marks_for
from app.tools.liver.display.tables import organ_words
from app.tools.liver.method.planned import COVERED_PCT, Planned
from app.tools.liver.method.prediction import Predicted
from app.tools.liver.method.structures import Contoured
from app.tools.liver.paper import MEAN
from app.tools.liver.schemas import PlanCheck, Prediction, RingsResult

Tone = Literal["positive", "neutral", "caution"]

_LIKELY, _UNLIKELY = 0.9, 0.1
_GOOD, _FROM_MODEL = ("as_expected", "goals_met"), ("as_expected", "improvable")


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
        opening = "No dose is predicted, since the model doesn't apply. " if predicted.parameters else ""
        return of_rings(result, found, opening)
    headline, tone = (_model_words if result.basis == "model" else _reference_words)(result)
    goals = goals_table(
        result.protocol.label if result.protocol else "", (*result.goals, *result.other_goals)
    )
    sections = [Section(blocks=(pictures.dvh_chart(predicted), *goals, tables.predicted(result)))]
    if result.mean_by_prescription[1:]:
        sections.append(Section(blocks=(tables.by_prescription(result),)))
    return Presentation(
        headline=_opened(headline, result.extrapolation),
        tone=tone,
        numbers=(_predicted_mean(result), *_goal_numbers(predicted)),
        sections=(
            *sections,
            *reference_sections(result.reference_plan),
            Section(title="Rings", blocks=tuple(_ring_pictures(result, found))),
            *_detail(predicted),
        ),
    )


def _model_words(result: Prediction) -> tuple[str, Tone]:
    assert result.predicted
    regimen, mean_gy = Regimen(result.prescription_gy, result.fractions), result.predicted[MEAN].value
    headline = f"a good plan at {regimen} should give the {organ_words(result)} a mean dose of about "
    headline += f"{gy_words(mean_gy)} Gy"
    chances = [goal.chance for goal in result.goals if goal.chance is not None]
    least = min(chances) if chances and len(chances) == len(result.goals) else None
    if least is not None:
        outlook = "is likely to meet" if least >= _LIKELY else "may not meet"
        headline += f", and {'is unlikely to meet' if least <= _UNLIKELY else outlook} every goal for it"
    missed = missed_words(result.other_goals)
    doubtful = result.extrapolation or missed or (least is not None and least < _LIKELY)
    return (
        f"{headline}. {missed}".strip(),
        "caution" if doubtful else "neutral" if least is None else "positive",
    )


def _reference_words(result: Prediction) -> tuple[str, Tone]:
    assert result.predicted
    regimen, mean_gy = Regimen(result.prescription_gy, result.fractions), result.predicted[MEAN].value
    missed = missed_words((*result.goals, *result.other_goals))
    headline = (
        f"Physics estimate, not yet calibrated: a plan at {regimen} can keep the {organ_words(result)} "
        f"to a mean dose of about {gy_words(mean_gy)} Gy. {missed}"
    )
    return headline.strip(), "caution" if missed else "neutral"


def _predicted_mean(result: Prediction) -> KeyNumber:
    assert result.predicted and result.basis
    label = "Predicted mean dose" if result.basis == "model" else "Reference plan's mean dose"
    return _with_band(label, result.predicted[MEAN], result.basis)


def of_check(result: PlanCheck, predicted: Predicted, planned: Planned) -> Presentation:
    slices = [pictures.ring_slice(planned.found)]
    if planned.dvhs.grid:
        slices.append(pictures.dose_slice(planned.found, planned.dvhs.grid, planned.prescription_gy))
    is_good = result.verdict in _GOOD and not (
        result.extrapolation or result.not_judged or result.above_reference_plan
    )
    doses = (*tables.goals(result), pictures.dvh_chart(predicted, planned), tables.checked(result))
    return Presentation(
        headline=_opened(
            _verdict_words(result),
            result.extrapolation and result.verdict in _FROM_MODEL,
        ),
        tone="positive" if is_good else "caution",
        numbers=tuple(_check_numbers(result)),
        sections=(
            Section(blocks=doses),
            Section(title="On a slice", blocks=tuple(slices)),
            *_detail(predicted, result.planned_from),
        ),
    )


def _check_numbers(result: PlanCheck) -> Iterator[KeyNumber]:
    if result.goals:
        met = sum(goal.status == "met" for goal in result.goals)
        if all(goal.status == "not_evaluable" for goal in result.goals):
            yield KeyNumber(label="Goals", value="Not judged")
        else:
            note = display.tally_words(result.goals)
            yield KeyNumber(label="Goals met", value=f"{met} of {len(result.goals)}", note=note)
    if result.target_d95_pct is not None:
        yield KeyNumber(label="Target D95%", value=_cover_words(result), unit="%", note="Of the prescription")
    unit = "" if result.planned[MEAN] is None else "Gy"
    yield KeyNumber(label="Planned mean dose", value=tables.planned_words(result, MEAN), unit=unit)
    if result.predicted:
        yield _predicted_mean(result)
    if metric := _largest_saving(result):
        yield _with_band(f"Likely saving: {short_name(metric)}", result.savings_gy[metric])


def _with_band(label: str, band: Interval, basis: str = "model") -> KeyNumber:
    return KeyNumber(
        label=label, value=gy_words(band.value), unit="Gy", note=f"{BAND_WORDS[basis]} {range_words(band)}"
    )


def _cover_words(result: PlanCheck) -> str:
    return beside_limit(result.target_d95_pct or 0, lambda pct: pct >= COVERED_PCT, 0)


def _opened(sentence: str, is_extrapolated: bool) -> str:
    return f"Extrapolation: {sentence}" if is_extrapolated else sentence[0].upper() + sentence[1:]


def _largest_saving(result: PlanCheck) -> str | None:
    """The flagged metric to quote: the mean, which speaks for the whole organ, or else the largest."""
    flagged = [metric for metric in SCORED if metric in result.savings_gy]
    return MEAN if MEAN in flagged else max(flagged, key=lambda m: result.savings_gy[m].value, default=None)


def _verdict_words(result: PlanCheck) -> str:
    """The headline: the faults, worst first, then what wasn't judged. Praise comes last, if at all."""
    plan, gaps = f"plan “{result.plan}”", "; ".join(result.not_judged)
    if faults := list(_faults(result)):
        return f"{plan} {'. It '.join(faults)}." + (f" Not judged: {gaps}." if gaps else "")
    if result.verdict == "not_judged" and result.above_reference_plan:
        what = "mean dose" if MEAN in result.above_reference_plan else "DVH"
        review = f"review {plan}: the {organ_words(result)}'s {what} is above the reference plan's band."
        return f"{review} There is no verdict without a trained model or goals."
    if result.verdict == "not_judged":
        return f"{plan} is not judged: no model and no goal applies to it."
    if result.verdict not in _GOOD:
        return f"{plan} can't be fully judged. Not judged: {gaps}."
    organ, praise = organ_words(result), []
    if result.basis == "model":
        how = "better than" if result.metric_verdicts[MEAN] == "better" else "as well as"
        praise.append(f"spares the {organ} {how} the model's earlier plans")
    met = (goal.structure for goal in result.goals if goal.status == "met")
    if structures := [organ if name == result.organ else name for name in met]:
        names = ", ".join(dict.fromkeys(structures))
        praise.append("meets every goal for " + ("it" if praise and names == organ else f"the {names}"))
    subject = f"{plan} is only partly judged. Not judged: {gaps}. It" if gaps else plan
    return f"{subject} {', and '.join(praise)}."


def _faults(result: PlanCheck) -> Iterator[str]:
    missed = [words] if (words := display.missed_words(result.goals)) else []
    if result.verdict != "target_undercovered":
        yield from missed
    if any(notice.code == "target_undercovered" for notice in result.warnings):
        yield f"underdoses its target: D95% is {_cover_words(result)}% of the prescription"
    if result.verdict == "target_undercovered":
        yield from missed
    if metric := _largest_saving(result):
        what = f"{organ_words(result)}'s {'mean dose' if metric == MEAN else short_name(metric)}"
        saving = gy_words(result.savings_gy[metric].value)
        yield f"can probably be improved: about {saving} Gy could come off the {what}"
    if not missed and (varied := display.variation_words(result.goals)):
        yield varied


def _goal_numbers(predicted: Predicted) -> Iterator[KeyNumber]:
    result = predicted.result
    chances = {goal.goal: goal.chance for goal in result.goals if goal.chance is not None}
    if not chances or len(chances) < len({goal.goal for goal in result.goals}):
        return
    hardest = min(chances, key=lambda goal: chances[goal])
    yield KeyNumber(
        label="Probability of meeting the hardest goal",
        value=chance_words(chances[hardest]).capitalize(),
        note=hardest,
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
            blocks=(objectives_table(result.objectives, marks_for(predicted)),),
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
        "Regimen": str(Regimen(result.prescription_gy, result.fractions)),
        "Liver function": result.child_pugh and LIVER_FUNCTIONS[result.child_pugh],
        "Protocol": result.protocol and result.protocol.citation,
        "Planned dose": dose_source,
        "Method": result.method and method_words(result.method),
        "The model's plans": trained and f"{trained['Organ']}; {trained['Regimen']}",
        **reference_facts(result.reference_plan),
    }
    blocks: list[Block] = [Facts(items=tuple((label, words) for label, words in facts.items() if words))]
    if result.basis == "model":
        blocks.append(Text(paragraphs=MODEL_LIMITS))
    if result.reference_plan:
        others = ("The other organs and the trade-off are from the reference plan.",) * (
            result.basis == "model"
        )
        blocks.append(Text(paragraphs=(*others, *REFERENCE_LIMITS)))
    yield Section(title="Basis", blocks=tuple(blocks))
