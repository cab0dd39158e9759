"""The spacer's one analysis. It stands apart from the tool so that the command needn't load training."""

from app.toolkit.contract.analysis import Analysis
from app.tools.spacer.outcome import OUTCOME
from app.tools.spacer.schemas import Assessment, AssessmentInputs
from app.tools.spacer.service import run, structure_needs

ASSESSMENT = Analysis(
    kind="spacer.assessment",
    title="Spacer assessment",
    page="/spacer",
    inputs=AssessmentInputs,
    result=Assessment,
    run=run,
    structures=structure_needs,
    outcome=OUTCOME,
)
