"""The rectum tool's declaration. Its functions import their work when called, so that this loads quickly."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from app.toolkit.contract.analysis import Analysis, Answer, Context
from app.toolkit.contract.mapping import StructureNeed
from app.toolkit.contract.tool import Tool
from app.toolkit.display.presentation import Section
from app.toolkit.models.model_file import ModelFile, ModelKind
from app.toolkit.models.trainer import Extraction, Progress, Trainer
from app.tools.rectum.method.planning_scan import planning_scan
from app.tools.rectum.schemas import (
    PROSTATE,
    RECTUM,
    EstimateInputs,
    EstimateResult,
    ScanInputs,
    ShapeParameters,
    ShapeRow,
    TrainingOptions,
)

if TYPE_CHECKING:
    from app.formats.cases.case import Case

Model = ModelFile[ShapeParameters]


def _structures(_: ModelFile[Any] | None) -> Sequence[StructureNeed]:
    return RECTUM, PROSTATE


def _run(inputs: EstimateInputs, context: Context) -> Answer:
    from app.tools.rectum.service import run

    return run(inputs, context)


def _predict(parameters: ShapeParameters, inputs: Mapping[str, Any]) -> Mapping[str, float]:
    from app.tools.rectum.model import predict

    return predict(parameters, inputs)


def _describe(model: Model) -> Sequence[Section]:
    from app.tools.rectum.display.card import describe

    return describe(model)


def _extract(case: "Case", options: ScanInputs, aliases: Mapping[str, str]) -> ShapeRow:
    from app.tools.rectum.training.rows import extract

    return extract(case, options, aliases)


def _fit(rows: Sequence[ShapeRow], options: TrainingOptions, progress: Progress) -> Model:
    from app.tools.rectum.training.fit import fit

    return fit(rows, options, progress)


def _score(model: Model, rows: Sequence[ShapeRow]) -> Mapping[str, float]:
    from app.tools.rectum.training.fit import score

    return score(model, rows)


KIND = ModelKind("rectum", ShapeParameters, _predict, _describe)

ESTIMATE = Analysis(
    kind="rectum.estimate",
    title="Rectum shape estimate",
    page="/rectum",
    inputs=EstimateInputs,
    result=EstimateResult,
    run=_run,
    structures=_structures,
    needs_case=True,
    default_structure_set=planning_scan,
)

TOOL = Tool(
    name="rectum",
    title="Rectum",
    question="What shape will the rectum have during treatment?",
    summary="From one scan or several: the rectum's mean shape, where it may move, and its likely dose.",
    analyses=(ESTIMATE,),
    model=KIND,
    trainer=Trainer(ShapeRow, TrainingOptions, _fit, _score, extraction=Extraction(ScanInputs, _extract)),
)
