"""The liver tool's declaration."""

from app.toolkit.contract.analysis import Analysis, Outcome
from app.toolkit.contract.tool import Tool
from app.toolkit.dose_prediction.learning import cohort
from app.toolkit.models.trainer import Extraction, Trainer
from app.tools.liver import outcome, service
from app.tools.liver.method.structures import Structures, needs
from app.tools.liver.model import KIND
from app.tools.liver.schemas import CheckInputs, PlanCheck, Policy, Prediction, PredictionInputs, RingsResult
from app.tools.liver.training import fit, rows

PREDICTION = Analysis(
    kind="liver.prediction",
    title="Liver DVH prediction",
    page="/liver",
    inputs=PredictionInputs,
    result=Prediction,
    run=service.run_prediction,
    structures=needs,
    uses_protocols=True,
    outcome=Outcome("Achieved DVH", outcome.AchievedDvh, outcome.review),
)
CHECK = Analysis(
    kind="liver.check",
    title="Liver plan check",
    page="/liver/check",
    inputs=CheckInputs,
    result=PlanCheck,
    run=service.run_check,
    structures=needs,
    uses_protocols=True,
    needs_case=True,
    needs_dose=True,
)
# For the command. On the page and in the API, a prediction gives the rings, with a model or without.
RINGS = Analysis(
    kind="liver.rings",
    title="Rings",
    page=PREDICTION.page,
    inputs=Structures,
    result=RingsResult,
    run=service.run_rings,
    structures=needs,
    needs_case=True,
)

TOOL = Tool(
    name="liver",
    title="Liver dose",
    question="What liver dose should a good plan reach?",
    summary="Predict the achievable DVH from the contours before planning, then check the plan against it.",
    analyses=(PREDICTION, CHECK),
    model=KIND,
    slots_for=service.slots_for,
    trainer=Trainer(
        row=rows.PlanRow,
        options=rows.TrainingOptions,
        fit=fit.fit,
        score=fit.score,
        remarks=cohort.remarks,
        pools_regimens=True,
        table_row=rows.TableRow,
        from_table=rows.from_table,
        extraction=Extraction(rows.ExtractionOptions, rows.extract, rows.needs),
    ),
    policy=Policy,
)
