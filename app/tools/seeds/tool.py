"""The seed tool's declaration."""

from dataclasses import replace

from app.toolkit.contract.analysis import Analysis
from app.toolkit.contract.tool import Tool
from app.toolkit.models.trainer import Trainer
from app.tools.seeds import outcome, service
from app.tools.seeds.display.order_sheet import as_decided
from app.tools.seeds.model import KIND
from app.tools.seeds.schemas import OrderInputs, OrderResult, SeedPolicy
from app.tools.seeds.training.cohort import strays
from app.tools.seeds.training.fit import fit
from app.tools.seeds.training.rows import ImplantRow, TableRow, TrainingOptions, from_table
from app.tools.seeds.training.rules import score
from app.tools.seeds.training.typed_abacus import MANUAL_ENTRY

ORDER = Analysis(
    kind="seeds.order",
    title="Seed order",
    page="/seeds",
    inputs=OrderInputs,
    result=OrderResult,
    run=service.run,
    structures=service.structure_needs,
    outcome=outcome.OUTCOME,
    regimen=service.recorded_regimen,
    as_decided=as_decided,
)


TOOL = Tool(
    name="seeds",
    title="Seeds",
    question="How many seeds should we order?",
    summary="From the prostate's volume to an I-125 order, with its risk of running short and its leftovers.",
    analyses=(ORDER,),
    model=replace(KIND, manual_entry=MANUAL_ENTRY),
    slots_for=service.slots_for,
    regimen_decides=True,
    trainer=Trainer(
        ImplantRow, TrainingOptions, fit, score, table_row=TableRow, from_table=from_table, unsuited=strays
    ),
    policy=SeedPolicy,
)
