"""From a clinic's implants to a model, with the evidence for it."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from app.errors import InputError
from app.toolkit.models.model_file import ModelFile
from app.toolkit.models.trainer import Progress
from app.tools.seeds.model import build
from app.tools.seeds.paper import MARGIN_PCT
from app.tools.seeds.schemas import FEWEST_CASES, Abacus
from app.tools.seeds.training import rules
from app.tools.seeds.training.cohort import Cohort, gather
from app.tools.seeds.training.curve import OUTLIER_SDS
from app.tools.seeds.training.quantile import fit_quantile_model
from app.tools.seeds.training.recipe import Recipe, follow_recipe
from app.tools.seeds.training.report import report
from app.tools.seeds.training.rows import ImplantRow, TrainingOptions
from app.tools.seeds.training.scale import fit_scale


def fit(rows: Sequence[ImplantRow], options: TrainingOptions, progress: Progress) -> ModelFile[Abacus]:
    if options.method == "scale" or (options.method == "auto" and len(rows) < FEWEST_CASES):
        return fit_scale(rows, options)
    progress(0, "Fitting the quantile model")
    cohort, risk = gather(rows, options), options.accepted_risk_pct / 100
    abacus = fit_quantile_model(cohort)
    if far := sum(abs(score) > OUTLIER_SDS for score in abacus.scores):
        note = f"Counts more than {OUTLIER_SDS} SD from the curve, which may be mistyped: {far}."
        cohort = replace(cohort, notes=(*cohort.notes, note))
    held_out = rules.quantile_rule(cohort, risk, lambda done, doing: progress(0.1 * done, doing))
    compared = [held_out] if held_out else []
    compared += [*rules.published_rules(cohort, risk), *rules.recorded_rules(cohort, risk)]
    recipe = None
    if options.compare_algorithms or options.method == "paper":
        recipe = follow_recipe(cohort, lambda done, doing: progress(0.1 + 0.9 * done, doing))
        compared += rules.recipe_rules(recipe, risk)
        if options.method == "paper":
            abacus = _paper_abacus(cohort, recipe)
    progress(1, "Writing the report")
    validation = {
        "method": "paper" if options.method == "paper" else "quantile",
        "accepted_risk_pct": options.accepted_risk_pct,
        "rules": {rule.key: asdict(rule) for rule in compared},
        "paper_recipe": _figures(recipe) if recipe else None,
        "notes": list(cohort.notes),
    }
    return build(
        abacus,
        name=options.name,
        source=f"Fitted to {len(cohort)} implants by "
        + ("the recipe of Boussion et al." if options.method == "paper" else "the conformal quantile model."),
        patients=len(cohort),
        validation=validation,
        report=report(abacus, cohort, compared, recipe, options.accepted_risk_pct),
    )


def _paper_abacus(cohort: Cohort, recipe: Recipe) -> Abacus:
    """The recipe's abacus, with the paper's margin and the SD of its own held-out errors."""
    sd_seeds = max(float(np.sqrt(np.mean(recipe.errors(recipe.winner.algorithm) ** 2))), 0.5)
    seeds = recipe.abacus_seeds
    try:
        return cohort.abacus(seeds, np.full(len(seeds), sd_seeds), margin_pct=MARGIN_PCT)
    except InputError:
        cause = "The paper's recipe gives no nomogram that rises with volume on this cohort."
        raise InputError(cause, "Order by the quantile model, or add implants.", field="method") from None


def _figures(recipe: Recipe) -> dict[str, Any]:
    rows = zip(recipe.cohort.row_volumes_cc.tolist(), recipe.abacus_seeds.tolist(), strict=True)
    return {
        "implants": len(recipe.cohort),
        "features": list(recipe.features),
        "trials": [asdict(trial) for trial in recipe.trials],
        "not_installed": list(recipe.not_installed),
        "winner": asdict(recipe.winner),
        "test": recipe.test,
        "abacus": [{"volume_cc": volume_cc, "seeds": seeds} for volume_cc, seeds in rows],
    }
