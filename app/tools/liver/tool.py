"""The liver tool's declaration."""

from app.toolkit.analysis import Analysis, Outcome
from app.toolkit.tool import Tool
from app.toolkit.trainer import Extraction, Trainer
from app.tools.liver import cohort, outcome, service, training
from app.tools.liver.kind import KIND
from app.tools.liver.schemas import (
    CheckInputs,
    PlanCheck,
    Policy,
    Prediction,
    PredictionInputs,
    RingsResult,
    Structures,
)
from app.tools.liver.structures import needs

PREDICTION = Analysis(
    kind="liver.prediction",
    title="Dose prediction",
    page="/liver",
    inputs=PredictionInputs,
    result=Prediction,
    run=service.run_prediction,
    structures=needs,
    outcome=Outcome("Achieved DVH", outcome.AchievedDvh, outcome.review),
)
CHECK = Analysis(
    kind="liver.check",
    title="Plan check",
    page="/liver/check",
    inputs=CheckInputs,
    result=PlanCheck,
    run=service.run_check,
    structures=needs,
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
    trainer=Trainer(
        row=cohort.PlanRow,
        options=cohort.TrainingOptions,
        fit=training.fit,
        score=training.score,
        table_row=cohort.TableRow,
        from_table=cohort.from_table,
        extraction=Extraction(cohort.ExtractionOptions, cohort.extract),
    ),
    policy=Policy,
)
