"""Whether a patient's value lies within the range of the cohort that a model was fitted on."""

from app.toolkit.display.numbers import beside_limit, formatted

_ROUNDING = 1e-9


def outside_range(
    label: str, value: float, fitted: tuple[float, float], unit: str = "", slack: float = 0.0
) -> str | None:
    """The sentence that says a value is outside the fitted range, or None if it is inside.

    `slack` widens each end by that share of itself, where a value just past the extremes does no harm.
    """
    low, high = fitted

    def inside(each: float) -> bool:
        return low - slack * abs(low) - _ROUNDING <= each <= high + slack * abs(high) + _ROUNDING

    if inside(value):
        return None
    unit = unit if unit in ("", "%") else f" {unit}"
    amount = beside_limit(value, inside, 0 if abs(value) >= 1000 else 1 if abs(value) >= 10 else 2)
    seen = formatted(low) if low == high else f"{formatted(low)} to {formatted(high)}"
    return f"{label} is {amount}{unit}, outside the {seen}{unit} that the model was fitted on."
