"""The comparison tool's declaration."""

from app.toolkit.contract.tool import Tool
from app.tools.compare.lkb_service import LKB
from app.tools.compare.service import COMPARISON

TOOL = Tool(
    name="compare",
    title="Compare",
    question="Does a new planning method change anything?",
    summary="Compare two dose algorithms or techniques, or fit NTCP and TCP to your patients’ outcomes.",
    analyses=(COMPARISON, LKB),
    pair_links=(("Compare its plans", "/compare/plans"),),
)
