"""The rectal spacer tool."""

from dataclasses import replace

from app.toolkit.contract.analysis import Analysis
from app.toolkit.contract.tool import Tool
from app.toolkit.models.trainer import Extraction, Trainer
from app.tools.spacer.model import KIND
from app.tools.spacer.outcome import OUTCOME
from app.tools.spacer.schemas import Assessment, AssessmentInputs, SpacerPolicy
from app.tools.spacer.service import recorded_regimen, run, slots_for, structure_needs
from app.tools.spacer.training.fit import score, train
from app.tools.spacer.training.rows import (
    CohortRow,
    ExtractionOptions,
    TrainingOptions,
    before_implant,
    extract,
)
from app.tools.spacer.training.typed_model import MANUAL_ENTRY

ASSESSMENT = Analysis(
    kind="spacer.assessment",
    title="Spacer assessment",
    page="/spacer",
    inputs=AssessmentInputs,
    result=Assessment,
    run=run,
    structures=structure_needs,
    outcome=OUTCOME,
    regimen=recorded_regimen,
)

TOOL = Tool(
    name="spacer",
    title="Spacer",
    question="Will a rectal spacer help this patient?",
    summary="From a structure set or three volumes: the rectal dose with and without a spacer, and advice.",
    analyses=(ASSESSMENT,),
    model=replace(KIND, manual_entry=MANUAL_ENTRY),
    slots_for=slots_for,
    regimen_decides=True,
    trainer=Trainer(
        CohortRow,
        TrainingOptions,
        train,
        score,
        CohortRow,
        extraction=Extraction(ExtractionOptions, extract, structure_needs, before_implant),
    ),
    policy=SpacerPolicy,
    cohort_links=(("Explore the cut-offs", "/spacer/cohorts/{cohort_id}/cutoffs"),),
)
