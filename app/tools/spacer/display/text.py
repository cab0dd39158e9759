"""Equations and percentages as the spacer's results, cards and drawings write them."""

from app.toolkit.display.numbers import beside_limit, formatted
from app.tools.spacer.method.equations import Equation
from app.tools.spacer.paper import PREDICTORS, Values, reaches


def against(value_pct: float, limit_pct: float) -> str:
    """A value with enough decimals for 3.46 not to read as reaching a limit of 3.5."""
    return beside_limit(value_pct, lambda shown_pct: reaches(shown_pct, limit_pct))


def formula(equation: Equation, values: Values | None = None) -> str:
    """An equation's right-hand side, in symbols or with a patient's values."""
    text = formatted(equation.intercept)
    for name, beta in equation.terms:
        factor = f"× {values[name]:.4g}" if values else PREDICTORS[name].symbol
        text += f" {'−' if beta < 0 else '+'} {abs(beta):.4g} {factor}"
    return text
