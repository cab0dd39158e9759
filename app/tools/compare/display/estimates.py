"""How numbers read in a comparison."""

import math

from app.tools.compare.schemas import Estimate, Verdict

ABSENT = "–"
VERDICTS: dict[Verdict, str] = {
    "differs": "Differs",
    "equivalent": "Equivalent",
    "identical": "Identical",
    "too_few": "Too few to tell",
}


def number(value: float | None, signed: bool = False) -> str:
    """Three significant figures, with a true minus sign."""
    if value is None:
        return ABSENT
    if value == 0:
        return "0"
    sign = "+" if signed else ""
    if 1e-4 <= abs(value) < 1e7:
        text = f"{value:{sign},.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"
    else:
        text = f"{value:{sign}.1e}"
    return text.replace("-", "−")


def amount(value: float | None, unit: str, signed: bool = False) -> str:
    text = number(value, signed)
    return text if value is None or not unit else f"{text}%" if unit == "%" else f"{text} {unit}"


def own_unit(unit: str) -> str:
    """A difference of two percentages, which must not be taken for a percent difference."""
    return "points" if unit == "%" else unit


def span(low: float | None, high: float | None, unit: str = "") -> str:
    return ABSENT if low is None or high is None else f"{number(low, True)} to {amount(high, unit, True)}"


def with_interval(estimate: Estimate, unit: str = "") -> str:
    value = amount(estimate.value, unit, signed=True)
    # In a narrow cell the interval then moves to the next line whole.
    interval = span(estimate.low, estimate.high).replace(" ", "\N{NO-BREAK SPACE}")
    return value if estimate.low is None else f"{value} ({interval})"


def p_value(p: float | None) -> str:
    return ABSENT if p is None else "<0.0001" if p < 1e-4 else f"{p:.4f}" if p < 0.1 else f"{p:.2f}"


def shortened(text: str, most: int) -> str:
    """Cut in the middle, since names tend to differ at their ends."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"
