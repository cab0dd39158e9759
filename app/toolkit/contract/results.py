"""What every tool's result has."""

from app.notices import Notice
from app.toolkit.contract.frozen import Frozen


class Interval(Frozen):
    value: float
    low: float
    high: float


class Result(Frozen):
    """The base of a tool's result, whose keys are the command's JSON and the top level of an API record."""

    warnings: tuple[Notice, ...] = ()


SIMULATED_MODEL = Notice(
    code="simulated_model",
    message="The model was trained on simulated patients. It is for demonstration, not for treating anyone.",
)
SIMULATED_CASE = Notice(code="simulated_case", message="These files describe a simulated patient.")
