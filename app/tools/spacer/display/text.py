"""Equations and percentages as the spacer's results, cards and drawings write them."""

from typing import NamedTuple

from app.toolkit.display.numbers import beside_limit, fixed, formatted
from app.tools.spacer.method.equations import Equation, SpacerParameters
from app.tools.spacer.paper import PREDICTORS, Quantity, Values, reaches, target_pct
from app.tools.spacer.schemas import Limits

# As they follow a number.
UNITS: dict[Quantity, str] = {"pre_rv55_pct": "%", "delta_rv55_pct": " percentage points"}


class Rounded(NamedTuple):
    """A patient's three figures as they are shown. `goal` is None where the equations disagree."""

    pre: str
    delta: str
    goal: str | None


def rounded(pre_pct: float, delta_pct: float, limits: Limits) -> Rounded:
    """The figures, rounded so that they add up, and so that each prediction stays on its side of its cut-off.

    Rounded separately, 3.77 − 2.93 = 0.84 would read 3.8 − 2.9 = 0.8.
    """

    def keeps_sides(decimals: int) -> bool:
        pairs = zip((pre_pct, delta_pct), limits.pair, strict=True)
        return all(reaches(round(pct, decimals), limit) == reaches(pct, limit) for pct, limit in pairs)

    decimals = next(filter(keeps_sides, range(1, 9)), 9)
    goal_pct = max(round(pre_pct, decimals) - round(delta_pct, decimals), 0)
    goal = None if target_pct(pre_pct, delta_pct) is None else fixed(goal_pct, decimals)
    return Rounded(fixed(pre_pct, decimals), fixed(delta_pct, decimals), goal)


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


def definitions(parameters: SpacerParameters) -> str:
    """What the paper's names for the two predictions mean."""
    pre, delta = parameters.names.values()
    return (
        f"{pre} is the percentage of the rectum that gets {parameters.dose_level_gy:g} Gy or more without a "
        f"spacer. {delta} is the number of percentage points by which a spacer lowers it."
    )
