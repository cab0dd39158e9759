"""The rectal spacer tool."""

from dataclasses import replace

from app.toolkit.contract.tool import Tool
from app.tools.spacer.assessment import ASSESSMENT
from app.tools.spacer.model import KIND
from app.tools.spacer.schemas import Limits
from app.tools.spacer.training.manual_entry import MANUAL_ENTRY
from app.tools.spacer.training.rows import TRAINER

TOOL = Tool(
    name="spacer",
    title="Spacer",
    question="Will a rectal spacer help this patient?",
    summary="From a structure set or three volumes: rectal V55Gy with and without a spacer, and the advice.",
    analyses=(ASSESSMENT,),
    model=replace(KIND, manual_entry=MANUAL_ENTRY),
    trainer=TRAINER,
    policy=Limits,
    cohort_links=(("Explore the cut-offs", "/spacer/cohorts/{cohort_id}/cutoffs"),),
)
