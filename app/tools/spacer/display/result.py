"""How a spacer assessment reads."""

from app.dosimetry.geometry.sections import section
from app.toolkit.contract.regimen import Regimen
from app.toolkit.contract.results import Interval
from app.toolkit.display.drawings import Drawing
from app.toolkit.display.looks import look_of
from app.toolkit.display.numbers import chance_words, formatted
from app.toolkit.display.presentation import Block, Facts, KeyNumber, Presentation, Section, Table, Text
from app.toolkit.display.slices import Layer, View, slice_drawing
from app.toolkit.models.model_file import ModelFile
from app.tools.spacer.display.flowchart import flowchart_drawing
from app.tools.spacer.display.nomogram import nomogram_drawing
from app.tools.spacer.display.text import UNITS, Rounded, definitions, formula, rounded
from app.tools.spacer.method.applicability import read_for
from app.tools.spacer.method.equations import SpacerParameters
from app.tools.spacer.method.facts import PatientFacts
from app.tools.spacer.paper import PREDICTORS, QUANTITIES, Contours, Step, Values
from app.tools.spacer.schemas import VARIANT_TITLES, Assessment, Limits

_VERDICTS = {"spacer": "Spacer advised", "no_spacer": "No spacer advised", "not_applicable": "Not applicable"}


def present(
    result: Assessment,
    facts: PatientFacts,
    regimen: Regimen,
    model: ModelFile[SpacerParameters],
    limits: Limits,
) -> Presentation:
    verdict = _VERDICTS[result.decision] + (", by extrapolation" if result.extrapolation else "")
    headline = f"{verdict}: {result.reason[0].lower()}{result.reason[1:]}"
    measured = _measured(result, facts)
    pictures = _pictures(facts.contours, result) if facts.contours else ()
    anatomy = [Section(title="Anatomy", blocks=(*pictures, measured))] if pictures else []
    entered = [] if pictures else [measured]
    scope = _scope(result, model, limits)
    if not (result.pre_rv55_pct and result.delta_rv55_pct):
        basis = Section(title="Basis", blocks=(*entered, scope))
        return Presentation(headline=headline, tone="caution", sections=(*anatomy, basis))

    parameters, values = read_for(model.parameters, regimen), facts.measurements.predictors
    shown = rounded(result.pre_rv55_pct.value, result.delta_rv55_pct.value, limits)
    flowchart = flowchart_drawing(parameters.metric, limits, shown, result.stopped_at)
    nomograms = (nomogram_drawing(parameters, result.variant, q, limits.of(q), values) for q in QUANTITIES)
    doubtful = result.extrapolation or shown.goal is None
    return Presentation(
        headline=f"{headline.removesuffix('.')}, at {regimen}.",
        tone="caution" if doubtful else "positive" if result.decision == "spacer" else "neutral",
        numbers=(
            _prediction(f"{parameters.metric} without a spacer", shown.pre, "%", result.pre_rv55_pct),
            _prediction("Reduction with a spacer", shown.delta, "percentage points", result.delta_rv55_pct),
            _goal(shown.goal, result),
        ),
        sections=(
            Section(title="How the advice was reached", blocks=(flowchart, _chances(result, parameters))),
            Section(title="Nomograms", blocks=tuple(nomograms)),
            *anatomy,
            Section(title="Basis", blocks=(*entered, *_workings(result, parameters, values), scope)),
        ),
    )


def reason(metric: str, step: Step | None, shown: Rounded, limits: Limits) -> str:
    """The sentence that explains the flowchart's answer."""
    before = f"Rectal {metric} is expected to be {shown.pre}% without a spacer"
    if step == "omega1":
        return f"{before}, below the {limits.omega1_pct:g}% cut-off."
    if step == "omega2":
        return (
            f"A spacer would lower rectal {metric} by only {shown.delta} percentage points "
            f"from {shown.pre}%, short of the {limits.omega2_pct:g} required."
        )
    if shown.goal is None:
        return f"{before}, and the reduction also meets its cut-off."
    return f"Rectal {metric} is expected to fall from {shown.pre}% to {shown.goal}%."


def _prediction(label: str, value: str, unit: str, interval: Interval) -> KeyNumber:
    note = f"95% interval {interval.low:.1f} to {interval.high:.1f}"
    return KeyNumber(label=label, value=value, unit=unit, note=note)


def _goal(goal: str | None, result: Assessment) -> KeyNumber:
    label = "Planning goal with a spacer" if result.decision == "spacer" else "Planning goal, if implanted"
    if goal is None:
        return KeyNumber(label=label, value="None", note="The equations disagree")
    return KeyNumber(label=label, value=goal, unit="%", note="The difference: a guide, not a constraint")


def _chances(result: Assessment, parameters: SpacerParameters) -> Table:
    assert result.chance_of_omega1 is not None and result.chance_of_omega2 is not None
    before = f"{parameters.metric} of at least {result.omega1_pct:g}% without a spacer"
    reduction = f"Reduction of at least {result.omega2_pct:g} percentage points"
    return Table(
        title="Probability that this patient's plans reach each cut-off",
        columns=("Cut-off", "Probability"),
        rows=(
            (before, chance_words(result.chance_of_omega1)),
            (reduction, chance_words(result.chance_of_omega2)),
        ),
        note="A probability near 50% is a close call, which clinical risk factors may settle.",
    )


def _pictures(contours: Contours, result: Assessment) -> tuple[Drawing, ...]:
    """Two sections through the slice with the most overlap or, with none, through the CTV's centre."""
    ptv_label = "PTV" if result.structures and result.structures["ptv"] else "PTV (built)"
    if contours.overlap_cc:
        x_mm = contours.overlap.centroid_mm[0]
        z_mm = contours.overlap.z_mm[contours.overlap.outlines.areas_mm2.argmax()]
    else:
        x_mm, _, z_mm = contours.ctv.centroid_mm

    def picture(title: str, view: View, position_mm: float) -> Drawing:
        layers = [
            Layer("Rectum", section(contours.rectum, view, position_mm), *look_of(contours.rectum.name)),
            Layer(
                ptv_label, section(contours.ptv, view, position_mm), *look_of(contours.ptv.name), fill=0.06
            ),
            Layer("CTV", section(contours.ctv, view, position_mm), *look_of(contours.ctv.name)),
            Layer("Overlap", section(contours.overlap, view, position_mm), "magenta", fill=0.7, width=1),
        ]
        if result.wall_cc is not None:
            layers.insert(1, Layer("Wall", section(contours.near_wall, view, position_mm), "grey", "dotted"))
        return slice_drawing(title, layers, view, half_width=True)

    return (
        picture(f"Axial, z = {z_mm:z.1f} mm", "axial", z_mm),
        picture(f"Sagittal, x = {x_mm:z.1f} mm", "sagittal", x_mm),
    )


def _measured(result: Assessment, facts: PatientFacts) -> Facts:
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
        sides = ", ".join(f"{side} {formatted(mm, '.1f')}" for side, mm in result.margins_mm.items())
        items.append(("PTV margins (mm)", sides))
    if result.wall_cc is not None:
        items.append(("Rectal wall", f"{result.wall_cc:.1f} cc"))
    if result.distance_cm is not None:
        items.append(("Wall to CTV", f"{result.distance_cm:.2f} cm{' (entered)' * facts.distance_entered}"))
    return Facts(title="Measured" if result.structures else "Entered", items=tuple(items))


def _workings(result: Assessment, parameters: SpacerParameters, values: Values) -> tuple[Block, ...]:
    variant = parameters.variants[result.variant]
    lines = []
    for quantity, equation in variant.equations.items():
        name, mean = parameters.names[quantity], formatted(equation.mean(values), ".2f")
        lines += [
            f"{name} = {formula(equation)}",
            f"{' ' * len(name)} = {formula(equation, values)} = {mean}{UNITS[quantity]}",
        ]
    rows = [
        (
            PREDICTORS[key].title,
            PREDICTORS[key].symbol if key in variant.reads else "",
            f"{values[key]:.4g}",
            f"{low:.4g} to {high:.4g}",
        )
        for key, (low, high) in parameters.ranges_of(variant).items()
    ]
    return (
        Text(title=f"Equations ({VARIANT_TITLES[result.variant]})", paragraphs=tuple(lines), verbatim=True),
        Table(
            title="Inputs",
            columns=("Input", "Symbol", "This patient", "Fitted range"),
            rows=tuple(rows),
            note=definitions(parameters),
        ),
    )


def _scope(result: Assessment, model: ModelFile[SpacerParameters], limits: Limits) -> Facts:
    treatment = model.parameters.treatment
    cohort = f"{model.patients} patients, " if model.patients else ""
    return Facts(
        title="Cohort and limits",
        items=(
            ("Fitted on", f"{cohort}{treatment.regimen}, scanned before the implant"),
            ("PTV margin in that cohort", treatment.margins),
            ("Cut-offs", str(limits)),
            ("Predicts", f"Rectal V{result.dose_level_gy:g}Gy, in % of the whole rectum; not toxicity"),
        ),
    )
