"""The Plan tool's declaration."""

from app.toolkit.contract.analysis import Analysis
from app.toolkit.contract.mapping import StructureNeed
from app.toolkit.contract.tool import Tool
from app.toolkit.dose_prediction.learning import cohort
from app.toolkit.models.trainer import Extraction, Trainer
from app.tools.plan import service
from app.tools.plan.model import KIND
from app.tools.plan.schemas import CheckInputs, PlanCheck, PlanningInputs, PlanPrediction, PredictionInputs
from app.tools.plan.training import fit, rows


def _no_fixed_parts(_: object) -> list[StructureNeed]:
    """The protocol says which structures are needed."""
    return []


CHECK = Analysis(
    kind="plan.check",
    title="Protocol check",
    page="/plan",
    inputs=CheckInputs,
    result=PlanCheck,
    run=service.run_check,
    structures=_no_fixed_parts,
    offers=service.offers,
    settle=service.settle_check,
    needs_case=True,
    needs_dose=True,
    needs_contours=False,
    uses_organ_models=True,
    uses_protocols=True,
)
PREDICTION = Analysis(
    kind="plan.prediction",
    title="Achievable doses",
    page="/plan/predict",
    inputs=PredictionInputs,
    result=PlanPrediction,
    run=service.run_prediction,
    structures=_no_fixed_parts,
    settle=service.settle_prediction,
    needs_case=True,
    uses_protocols=True,
    uses_organ_models=True,
)

TOOL = Tool(
    name="plan",
    title="Plan",
    question="Does this plan meet the protocol?",
    summary="Check every goal of a protocol, for any site, or predict achievable organ doses.",
    analyses=(CHECK, PREDICTION),
    model=KIND,
    slots_for=service.slots_for,
    regimen_decides=True,
    trainer=Trainer(
        row=rows.PlanRow,
        options=rows.TrainingOptions,
        fit=fit.fit,
        score=fit.score,
        remarks=cohort.remarks,
        extraction=Extraction(PlanningInputs, rows.extract),
        pools_regimens=True,
    ),
)
