"""The rectal spacer tool."""

from app.toolkit.tool import Tool
from app.tools.spacer.assessment import ASSESSMENT
from app.tools.spacer.model import KIND
from app.tools.spacer.schemas import Limits

TOOL = Tool(
    name="spacer",
    title="Spacer",
    question="Will a rectal spacer help this patient?",
    summary="From a structure set or three volumes: rectal V55Gy with and without a spacer, and the advice.",
    analyses=(ASSESSMENT,),
    model=KIND,
    policy=Limits,
)
