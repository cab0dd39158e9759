"""The rectum tool's declaration."""

from app.toolkit.contract.analysis import Analysis
from app.toolkit.contract.tool import Tool
from app.toolkit.models.trainer import Extraction, Trainer
from app.tools.rectum import service
from app.tools.rectum.method.planning_scan import continues, planning_scan
from app.tools.rectum.model import KIND
from app.tools.rectum.schemas import (
    EstimateInputs,
    EstimateResult,
    ScanInputs,
    ShapeRow,
    TrainingOptions,
)
from app.tools.rectum.training.fit import fit, score, unsuited
from app.tools.rectum.training.rows import extract, needs, planning_set

ESTIMATE = Analysis(
    kind="rectum.estimate",
    title="Rectum shape estimate",
    page="/rectum",
    inputs=EstimateInputs,
    result=EstimateResult,
    run=service.run,
    structures=needs,
    needs_case=True,
    default_structure_set=planning_scan,
    continues=continues,
)

TOOL = Tool(
    name="rectum",
    title="Rectum",
    question="What shape will the rectum have during treatment?",
    summary="From one scan or several: the rectum's mean shape, its coverage probability and its DVH.",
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
