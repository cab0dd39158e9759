"""The rectum tool's declaration."""

from collections.abc import Sequence

from app.toolkit.contract.analysis import Analysis
from app.toolkit.contract.mapping import StructureNeed
from app.toolkit.contract.tool import Tool
from app.toolkit.models.trainer import Extraction, Trainer
from app.tools.rectum import service
from app.tools.rectum.method.planning_scan import continues, planning_scan
from app.tools.rectum.model import KIND
from app.tools.rectum.schemas import (
    NEEDS,
    EstimateInputs,
    EstimateResult,
    ScanInputs,
    ShapeRow,
    TrainingOptions,
)
from app.tools.rectum.training.fit import fit, score, unsuited
from app.tools.rectum.training.rows import extract, needs, planning_set


def _structures(_model: object) -> Sequence[StructureNeed]:
    return NEEDS


ESTIMATE = Analysis(
    kind="rectum.estimate",
    title="Rectum shape estimate",
    page="/rectum",
    inputs=EstimateInputs,
    result=EstimateResult,
    run=service.run,
    structures=_structures,
    needs_case=True,
    default_structure_set=planning_scan,
    continues=continues,
)

TOOL = Tool(
    name="rectum",
    title="Rectum",
    question="What shape will the rectum have during treatment?",
    summary="From one scan or several: the rectum's mean shape, where it may move, and its likely dose.",
    analyses=(ESTIMATE,),
    model=KIND,
    trainer=Trainer(
        ShapeRow,
        TrainingOptions,
        fit,
        score,
        extraction=Extraction(ScanInputs, extract, needs, planning_set),
        unsuited=unsuited,
    ),
)
