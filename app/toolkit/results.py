"""What every tool's result has."""

from typing import Literal

from app.toolkit.frozen import Frozen


class Notice(Frozen):
    """A warning, as data. A "caution" qualifies the result; a "note" only says how it was reached."""

    code: str
    message: str
    severity: Literal["caution", "note"] = "caution"


class Interval(Frozen):
    value: float
    low: float
    high: float


class Result(Frozen):
    """A tool adds its own keys. They are the command's JSON, and the top level of a record in the API."""

    warnings: tuple[Notice, ...] = ()


SIMULATED_MODEL = Notice(
    code="simulated_model",
    message="The model was trained on simulated patients. It is for demonstration, not for treating anyone.",
)
SIMULATED_CASE = Notice(code="simulated_case", message="These files describe a simulated patient.")
