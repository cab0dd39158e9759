"""The seed tool's declaration."""

from app.toolkit.tool import Tool
from app.tools.seeds.analysis import ORDER
from app.tools.seeds.model import KIND
from app.tools.seeds.schemas import SeedPolicy

TOOL = Tool(
    name="seeds",
    title="Seeds",
    question="How many seeds should we order?",
    summary="From the prostate's volume to an I-125 order, with its risk of running short and its leftovers.",
    analyses=(ORDER,),
    model=KIND,
    policy=SeedPolicy,
)
