"""From rows to a verified model, for the background job and the `train` commands alike."""

from collections.abc import Sequence
from typing import Any

from app.errors import InputError
from app.toolkit.contract.inputs import Inputs
from app.toolkit.contract.tool import Tool
from app.toolkit.models.model_file import ModelDescription, ModelFile, ModelKind, load_model
from app.toolkit.models.trainer import Progress, Row, Trainer


def trainer_of(tool: Tool) -> Trainer:
    if tool.trainer is None:
        raise InputError(f"{tool.title} has no model to train.", "Choose another tool.", field="tool")
    return tool.trainer


def kind_of(tool: Tool) -> ModelKind[Any]:
    if tool.model is None:
        raise InputError(f"{tool.title} has no model.", "Choose another tool.", field="tool")
    return tool.model


def train(
    tool: Tool, rows: Sequence[Row], options: Inputs, progress: Progress = lambda *_: None
) -> ModelFile[Any]:
    """The model, as it reads back from its file. One simulated row makes it a simulated model."""
    if not rows:
        raise InputError("The cohort has no usable patient.", "See why each was left out, and correct that.")
    model = trainer_of(tool).fit(rows, options, progress)
    if isinstance(options, ModelDescription):
        model = options.added_to(model)
    marks: dict[str, Any] = {"patients": model.patients or len(rows)}
    if any(row.simulated for row in rows):
        marks["origin"] = "simulated"
    return load_model(model.model_copy(update=marks).to_bytes(), [kind_of(tool)])
