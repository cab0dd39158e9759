"""What the forms for a model that was fitted elsewhere, such as in R or a spreadsheet, have in common."""

from app.errors import InputError
from app.toolkit.contract.inputs import entry
from app.toolkit.models.model_file import ModelDescription

TYPED_TOLERANCE = 0.06  # an answer may be typed to one decimal


class TypedModel(ModelDescription):
    """The fields that describe the model. A tool's form adds the coefficients and a check patient."""

    name: str = entry("Model's name", min_length=1, max_length=200)
    source: str = entry("Source", "", hint="Who fitted it, and on what.", max_length=2000)
    patients: int | None = entry("Patients in the cohort", None, ge=1, le=1_000_000)


def require_range(label: str, low: float | None, high: float | None, fields: tuple[str, str]) -> None:
    """Refuse a cohort's range that lacks an end or is reversed. `fields` hold its two ends."""
    if low is None or high is None or low > high:
        remedy = "Enter its lowest value, then its highest."
        raise InputError(f"{label} needs its range in the cohort.", remedy, field=fields[low is not None])


def require_reproduced(quantity: str, obtained: float, typed: float, remedy: str, field: str) -> None:
    """Refuse coefficients that don't give the check patient the answer that the user's own software gave."""
    if abs(obtained - typed) > TYPED_TOLERANCE:
        cause = f"These coefficients give the check patient a {quantity} of {obtained:.2f}, not {typed:g}."
        raise InputError(cause, remedy, field=field)
