"""The comparison tool's declaration."""

from app.toolkit.contract.tool import Tool
from app.tools.compare.lkb_service import LKB
from app.tools.compare.service import COMPARISON

TOOL = Tool(
    name="compare",
    title="Compare",
    question="Does a new planning method change anything?",
    summary=(
        "From paired values or pairs of plans for a few patients: differs, equivalent, or too few to tell."
    ),
    analyses=(COMPARISON, LKB),
    pair_links=(("Compare its plans", "/compare/plans"),),
)
