"""All that a tool declares. `clinic` and `ui` work from this, and name no tool."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from app.toolkit.contract.analysis import Analysis, Context
from app.toolkit.contract.inputs import Inputs
from app.toolkit.models.model_file import ModelKind
from app.toolkit.models.trainer import Trainer

# From a patient's inputs, and the parameters of the active models by slot: the slots that suit the patient.
# With several, the user chooses. With none, the published model answers as far as it can.
SlotsFor = Callable[[Any, Context, Mapping[str, Any]], Sequence[str]]


@dataclass(frozen=True)
class Tool:
    name: str  # its package and its command
    title: str  # short, for the navigation
    question: str  # what the home page offers it by
    summary: str  # one sentence on what goes in and what comes out
    analyses: tuple[Analysis, ...]  # the first is where the tool opens
    model: ModelKind[Any] | None = None
    trainer: Trainer | None = None
    policy: type[Inputs] | None = None  # the clinic's settings for it; every field has a default
    cohort_links: tuple[tuple[str, str], ...] = ()  # (label, "/path/{cohort_id}"): its own views of a cohort
    pair_links: tuple[tuple[str, str], ...] = ()  # (label, "/path"): for `?case=` with two plans or more
    slots_for: SlotsFor = lambda _inputs, _context, active: list(active)
    regimen_decides: bool = False  # `slots_for` never gives several, so no form offers a choice of model
