"""How a trained seed model's validation reads."""

from collections.abc import Sequence

import numpy as np

from app.toolkit.display.charts import Axis, Chart, Guide, Series, nth_look
from app.toolkit.display.presentation import Block, Facts, Section, Table, Text
from app.tools.seeds.display.abacus import VOLUME_AXIS, abacus_chart
from app.tools.seeds.paper import FEATURES, Floats, expected_seeds
from app.tools.seeds.schemas import Abacus
from app.tools.seeds.training.cohort import Cohort
from app.tools.seeds.training.recipe import Recipe
from app.tools.seeds.training.rules import Rule

_MOST_POINTS = 1000


def report(
    abacus: Abacus, cohort: Cohort, rules: Sequence[Rule], recipe: Recipe | None, risk_pct: float
) -> tuple[Section, ...]:
    notes = list(cohort.notes)
    if not any(rule.key == "quantile" for rule in rules):
        notes.append(
            "The cohort is just large enough for the model, with no implant to spare for testing it."
        )
    blocks: list[Block] = [Text(title="About the cohort", paragraphs=tuple(notes))] if notes else []
    if rules:
        blocks += [_as_ordered(rules, risk_pct), _at_equal_risk(rules, risk_pct)]
    seeds = cohort.seeds * cohort.strengths / cohort.bands.at(cohort.volumes_cc)
    chart = abacus_chart(abacus, risk_pct, [implant_points(cohort.volumes_cc, seeds)])
    blocks.append(chart.model_copy(update={"title": "The model and the cohort"}))
    sections = [Section(title="Leftovers and shortfalls", blocks=tuple(blocks))]
    if recipe:
        sections.append(Section(title="The paper's recipe", blocks=_recipe(recipe, abacus)))
    return tuple(sections)


def _as_ordered(rules: Sequence[Rule], risk_pct: float) -> Table:
    return Table(
        title="Each rule as it would have ordered",
        columns=("Rule", "Implants", "Ran short", "Leftovers, mean ± SD", "Leftovers in all"),
        rows=tuple(
            (
                rule.name,
                str(tally.patients),
                f"{tally.short_pct:.1f}%",
                f"{tally.leftovers_mean:.1f} ± {tally.leftovers_sd:.1f}",
                str(tally.leftovers_total),
            )
            for rule in rules
            if (tally := rule.as_ordered)
        ),
        note=f"The quantile model orders at {risk_pct:g}% risk, for implants that it wasn't fitted to. "
        "The paper left 10 ± 4 seeds with its nomogram, and 23 ± 4 with the manufacturer's table.",
    )


def _at_equal_risk(rules: Sequence[Rule], risk_pct: float) -> Table:
    # Without their margins, the published abacus's two orders are one rule.
    tallies = {
        "Published nomogram" if rule.key.startswith("published") else rule.name: rule.at_equal_risk
        for rule in rules
    }
    return Table(
        title=f"Each rule with the margin that runs short in {risk_pct:g}%",
        columns=("Rule", "Implants", "Ran short", "Mean leftovers"),
        rows=tuple(
            (name, str(tally.patients), f"{tally.short_pct:.1f}%", f"{tally.leftovers_mean:.1f}")
            for name, tally in sorted(tallies.items(), key=lambda item: item[1].leftovers_mean)
        ),
        note="The margins are set in hindsight, to rank the rules. A few implants set each, so small "
        "differences are chance.",
    )


def implant_points(volumes_cc: Floats, seeds: Floats) -> Series:
    """A cohort as points: rounded and without repeats, since the model may go to another centre."""
    points = np.unique(np.column_stack([volumes_cc, seeds]).round(), axis=0)
    x, y = points[:: 1 + len(points) // _MOST_POINTS].T.tolist()
    return Series(label="Implants, at the model's strength", x=x, y=y, mark="points", ink="grey")


def _recipe(recipe: Recipe, abacus: Abacus) -> tuple[Block, ...]:
    algorithms = tuple(dict.fromkeys(trial.algorithm for trial in recipe.trials))
    scalings = tuple(dict.fromkeys(trial.scaling for trial in recipe.trials))
    cells = {(t.algorithm, t.scaling): f"{t.r2_mean:.3f} ± {t.r2_sd:.3f}" for t in recipe.trials}
    note = (
        f"On 80% of {len(recipe.cohort)} implants, with {len(recipe.features)} of the paper's "
        f"{len(FEATURES)} features. Scaling makes no difference to trees."
    )
    if len(recipe.features) > 1:
        note += (
            " Features that are known only after the implant raise R²: it is not the accuracy of an order."
        )
    if recipe.not_installed:
        note += f" Left out: {' and '.join(recipe.not_installed)}, which come with the “boosting” extra."
    table = Table(
        title="Cross-validated R², mean ± SD",
        columns=("Algorithm", *(scaling.capitalize() for scaling in scalings)),
        rows=tuple((name, *(cells[name, scaling] for scaling in scalings)) for name in algorithms),
        note=note,
    )
    test = Facts(
        title=f"The winner, {recipe.winner.algorithm} on {recipe.winner.scaling} features, on the other 20%",
        items=(
            ("R²", f"{recipe.test['r2']:.3f}"),
            ("Mean squared error", f"{recipe.test['mean_squared_error']:.2f} seeds²"),
            ("Median absolute error", f"{recipe.test['median_absolute_error']:.2f} seeds"),
            ("Mean absolute error", f"{recipe.test['mean_absolute_error']:.2f} seeds"),
            ("Largest error", f"{recipe.test['max_error']:.2f} seeds"),
        ),
    )
    return table, _r2_chart(recipe, algorithms, scalings), test, _synthetic_chart(recipe, abacus)


def _r2_chart(recipe: Recipe, algorithms: tuple[str, ...], scalings: tuple[str, ...]) -> Chart:
    series = []
    for number, scaling in enumerate(scalings):
        trials = [trial for trial in recipe.trials if trial.scaling == scaling]
        series.append(
            Series(
                label=scaling.capitalize(),
                x=tuple(algorithms.index(trial.algorithm) + 0.2 * (number - 1) for trial in trials),
                y=tuple(round(trial.r2_mean, 3) for trial in trials),
                low=tuple(round(trial.r2_mean - trial.r2_sd, 3) for trial in trials),
                high=tuple(round(trial.r2_mean + trial.r2_sd, 3) for trial in trials),
                mark="points",
                ink=nth_look(number)[0],
            )
        )
    return Chart(
        title="The algorithms compared",
        description="Each algorithm's cross-validated R² on each scaling, with one SD either side.",
        x=Axis(label="Algorithm", categories=algorithms),
        y=Axis(label="R²"),
        series=tuple(series),
        guides=(Guide(axis="y", value=recipe.winner.r2_mean, label="Best"),),
    )


def _synthetic_chart(recipe: Recipe, abacus: Abacus) -> Chart:
    volumes_cc = tuple(recipe.cohort.row_volumes_cc.tolist())
    label = f"Synthetic-feature nomogram, {recipe.winner.algorithm}"
    series = [Series(label=label, x=volumes_cc, y=recipe.abacus_seeds.round(1).tolist(), mark="line+points")]
    if abacus.scores:
        ours = tuple(round(expected_seeds(abacus, volume_cc), 1) for volume_cc in volumes_cc)
        series.append(Series(label="Quantile model", x=volumes_cc, y=ours, ink="green", stroke="dashed"))
    return Chart(
        title="The nomogram from synthetic features",
        description="Expected seeds against volume, with every other feature predicted from the volume.",
        x=VOLUME_AXIS,
        y=Axis(label="Expected seeds"),
        series=tuple(series),
    )
