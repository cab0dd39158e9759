"""How well any spacer model does on a cohort, for setting a draft beside the active model."""

from collections.abc import Sequence
from statistics import fmean

from app.tools.spacer.method import cutoffs
from app.tools.spacer.method.equations import QUANTITIES, SpacerParameters, clip_pct
from app.tools.spacer.method.predictors import predictor_values
from app.tools.spacer.schemas import Limits
from app.tools.spacer.training.rows import CohortRow


def score(parameters: SpacerParameters, rows: Sequence[CohortRow]) -> dict[str, float]:
    """Of the variant that users get by default."""
    variant = parameters.variants[parameters.default_variant]
    rows = cutoffs.usable_rows(variant, rows)
    values = [predictor_values(row) for row in rows]
    figures = {"Patients scored": float(len(rows))}
    for quantity, equation in variant.equations.items():
        name = QUANTITIES[quantity]
        pairs = [
            (row.measured(quantity), equation.predict(each)) for row, each in zip(rows, values, strict=True)
        ]
        errors = [measured - clip_pct(predicted.mean) for measured, predicted in pairs]
        figures[f"{name}: mean absolute error (points)"] = fmean(map(abs, errors))
        figures[f"{name}: measured minus predicted (points)"] = fmean(errors)
        figures[f"{name}: within the 95% interval (%)"] = 100 * fmean(
            abs(measured - predicted.mean) <= predicted.half_width for measured, predicted in pairs
        )
    pool = cutoffs.pool(cutoffs.predicted_by(variant, rows), Limits())
    figures["Implanted at the paper's cut-offs (%)"] = pool.implanted_pct
    figures["Misjudged at the paper's cut-offs (%)"] = pool.misjudged_pct
    return figures
