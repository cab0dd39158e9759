"""How a spacer assessment reads."""

from collections.abc import Mapping

from app.toolkit.contract.results import Interval
from app.toolkit.display.numbers import chance_words
from app.toolkit.display.presentation import Block, Facts, KeyNumber, Presentation, Section, Table, Text
from app.toolkit.models.model_file import ModelFile
from app.tools.spacer.display.equation_text import beside_limit, formula, signed
from app.tools.spacer.display.flowchart_drawing import flowchart_drawing
from app.tools.spacer.display.nomogram_drawing import nomogram_drawing
from app.tools.spacer.method.equations import QUANTITIES, SpacerParameters
from app.tools.spacer.method.patient_facts import PatientFacts
from app.tools.spacer.method.predictors import ALWAYS_KNOWN, PREDICTORS, PredictorName, predictor_values
from app.tools.spacer.schemas import Assessment, Limits

_VERDICTS = {"spacer": "Spacer advised", "no_spacer": "No spacer advised", "not_applicable": "Not applicable"}


def present(
    result: Assessment, facts: PatientFacts, model: ModelFile[SpacerParameters], limits: Limits
) -> Presentation:
    verdict = _VERDICTS[result.decision] + (", by extrapolation" if result.extrapolation else "")
    headline = f"{verdict}: {result.reason[0].lower()}{result.reason[1:]}"
    anatomy: list[Section] = []
    basis: list[Block] = []
    if result.structures:
        anatomy.append(Section(title="Anatomy", blocks=(*facts.pictures(), _measured(result))))
    else:
        basis.append(_measured(result))
    if result.decision == "not_applicable":
        scope = Section(title="Basis", blocks=(*basis, _scope(result, model)))
        return Presentation(headline=headline, tone="caution", sections=(*anatomy, scope))

    parameters, values = model.parameters, predictor_values(result)
    nomograms = tuple(
        nomogram_drawing(parameters, result.variant, q, limits.of(q), values) for q in QUANTITIES
    )
    doubtful = result.extrapolation or result.target_rv55_pct is None
    return Presentation(
        headline=headline,
        tone="caution" if doubtful else "positive" if result.decision == "spacer" else "neutral",
        numbers=_numbers(result),
        sections=(
            Section(title="Decision", blocks=(flowchart_drawing(limits, result), _chances(result))),
            Section(title="Nomograms", blocks=nomograms),
            *anatomy,
            Section(
                title="Basis", blocks=(*basis, *_workings(result, parameters, values), _scope(result, model))
            ),
        ),
    )


def _numbers(result: Assessment) -> tuple[KeyNumber, ...]:
    def number(label: str, interval: Interval | None, limit_pct: float) -> KeyNumber:
        assert interval is not None
        note = f"95% interval {interval.low:.1f} to {interval.high:.1f}"
        return KeyNumber(label=label, value=beside_limit(interval.value, limit_pct), unit="%", note=note)

    label = "Target after the implant" if result.decision == "spacer" else "Target, if implanted"
    if result.target_rv55_pct is None:
        target = KeyNumber(label=label, value="None", note="The equations disagree")
    else:
        target = KeyNumber(
            label=label, value=f"{result.target_rv55_pct:.1f}", unit="%", note="V55Gy to plan for"
        )
    return (
        number("Without a spacer (Pre-RV55)", result.pre_rv55_pct, result.omega1_pct),
        number("Fall with a spacer (ΔRV55)", result.delta_rv55_pct, result.omega2_pct),
        target,
    )


def _chances(result: Assessment) -> Table:
    assert result.chance_of_omega1 is not None and result.chance_of_omega2 is not None
    return Table(
        title="How sure is each step?",
        columns=("Limit", "Chance that the real plans clear it"),
        rows=(
            (f"Pre-RV55 of at least {result.omega1_pct:g}% (ω1)", chance_words(result.chance_of_omega1)),
            (f"ΔRV55 of at least {result.omega2_pct:g}% (ω2)", chance_words(result.chance_of_omega2)),
        ),
        note="A chance near 50% is a close call, which clinical risk factors may settle.",
    )


def _measured(result: Assessment) -> Facts:
    def named(part: str) -> str:
        return f" ({result.structures[part]})" if result.structures else ""

    items = [
        ("Rectum", f"{result.rectum_cc:.1f} cc{named('rectum')}"),
        ("CTV", f"{result.ctv_cc:.1f} cc{named('ctv')}"),
        ("Overlap with the PTV", f"{result.overlap_cc:.{2 if result.overlap_cc >= 0.01 else 3}f} cc"),
    ]
    if result.structures:
        items.append(("PTV", result.structures["ptv"] or "Built from the CTV"))
    if result.margins_mm:
        sides = ", ".join(f"{side} {signed(mm, '.1f')}" for side, mm in result.margins_mm.items())
        items.append(("PTV margins (mm)", sides))
    if result.wall_cc is not None:
        items.append(("Rectal wall", f"{result.wall_cc:.1f} cc"))
    if result.distance_cm is not None:
        entered = any(notice.code == "distance_entered" for notice in result.warnings)
        items.append(("Wall to CTV", f"{result.distance_cm:.2f} cm{' (entered)' * entered}"))
    return Facts(title="Measured" if result.structures else "Entered", items=tuple(items))


def _workings(
    result: Assessment, parameters: SpacerParameters, values: Mapping[PredictorName, float]
) -> tuple[Block, ...]:
    variant = parameters.variants[result.variant]
    lines = []
    for quantity, equation in variant.equations.items():
        name, mean = QUANTITIES[quantity], signed(equation.mean(values), ".2f")
        lines += [
            f"{name} = {formula(equation)}",
            f"{' ' * len(name)} = {formula(equation, values)} = {mean}%",
        ]
    shown = variant.reads.union(ALWAYS_KNOWN)
    rows = []
    for key, predictor in PREDICTORS.items():
        if key in shown and key in parameters.fitted_ranges:
            low, high = parameters.fitted_ranges[key]
            rows.append((predictor.title, predictor.symbol, f"{values[key]:.4g}", f"{low:.4g} to {high:.4g}"))
    return (
        Text(title=f"Equations of Model {result.variant}", paragraphs=tuple(lines), verbatim=True),
        Table(title="Inputs", columns=("Input", "Symbol", "This patient", "Fitted range"), rows=tuple(rows)),
    )


def _scope(result: Assessment, model: ModelFile[SpacerParameters]) -> Facts:
    treatment = model.parameters.treatment
    cohort = f"{model.patients} patients, " if model.patients else ""
    return Facts(
        title="Cohort and limits",
        items=(
            ("Fitted on", f"{cohort}{treatment.regimen}, scanned before the implant"),
            ("Its PTV margin", treatment.margins),
            ("Cut-offs", f"ω1 = {result.omega1_pct:g}%, ω2 = {result.omega2_pct:g}%"),
            ("Predicts", "The share of the rectum that gets 55 Gy or more, not toxicity"),
        ),
    )
