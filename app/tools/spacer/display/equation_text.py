"""Numbers and equations as the spacer's results and cards write them."""

from collections.abc import Mapping

from app.tools.spacer.method.equations import Equation
from app.tools.spacer.method.flowchart import reaches
from app.tools.spacer.method.predictors import PREDICTORS, PredictorName


def signed(value: float, spec: str = ".4g") -> str:
    return format(value, "z" + spec).replace("-", "−")


def figure(value: float | None, decimals: int) -> str:
    return "–" if value is None else signed(value, f".{decimals}f")


def beside_limit(value_pct: float, limit_pct: float) -> str:
    """One decimal, or as many as it takes for 3.46 not to read as reaching 3.5."""
    decimals = 1
    while decimals < 9 and reaches(round(value_pct, decimals), limit_pct) != reaches(value_pct, limit_pct):
        decimals += 1
    return figure(value_pct, decimals)


def formula(equation: Equation, values: Mapping[PredictorName, float] | None = None) -> str:
    """The right-hand side, in symbols or with a patient's values."""
    text = signed(equation.intercept)
    for name, beta in equation.terms:
        factor = f"× {values[name]:.4g}" if values else PREDICTORS[name].symbol
        text += f" {'−' if beta < 0 else '+'} {abs(beta):.4g} {factor}"
    return text
