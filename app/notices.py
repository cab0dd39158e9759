"""Cautions and notes about a result, and how those of the files behind it reach it.

A reader calls `report` each time it hands out a structure, dose or plan that it has something to say about.
Whatever computes a result does so inside `collecting`, so no tool has to remember to pass a notice on.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

from pydantic import BaseModel, ConfigDict


class Notice(BaseModel):
    """A warning, as data. A "caution" qualifies the result; a "note" only says how it was reached."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    code: str
    message: str
    severity: Literal["caution", "note"] = "caution"


# These put the whole result in doubt, or are what its reader must act on.
_GRAVE_CODES = {
    "above_reference_plan",
    "dose_below_prescription",
    "dose_unlike_plan",
    "dose_unusable",
    "labels_swapped",
    "patient_unchecked",
    "plans_added",
    "protocol_misfit",
    "target_overdosed",
    "target_undercovered",
    "target_underdosed",
}
# These come with every result of a model, a protocol or the demo, and say nothing of this patient.
SIMULATED_CODES = {"simulated", "simulated_case", "simulated_data", "simulated_model"}
_STANDING_CODES = {"protocol_unconfirmed", "reference_plan", *SIMULATED_CODES}


def ranked(notices: Iterable[Notice]) -> list[Notice]:
    """Notices in the order to read them: cautions before notes, the gravest first and standing ones last."""

    def rank(notice: Notice) -> tuple[bool, bool, bool]:
        return notice.severity == "note", notice.code in _STANDING_CODES, notice.code not in _GRAVE_CODES

    return sorted(notices, key=rank)


_collected: ContextVar[list[Notice] | None] = ContextVar("notices", default=None)


def report(*notices: Notice) -> None:
    """Add notices, each once, to the result that is being computed. Outside one, this does nothing."""
    collected = _collected.get()
    if collected is not None:
        collected += [notice for notice in dict.fromkeys(notices) if notice not in collected]


@contextmanager
def collecting() -> Iterator[list[Notice]]:
    """Gather what is reported inside the block. An enclosing block gets only what is reported again."""
    collected: list[Notice] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
