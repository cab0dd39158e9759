"""The seed tool's declaration."""

from collections.abc import Mapping, Sequence

from app.toolkit.contract.tool import Tool
from app.toolkit.models.model_file import ModelFile
from app.toolkit.models.trainer import Progress, Trainer
from app.tools.seeds.analysis import ORDER
from app.tools.seeds.model import KIND
from app.tools.seeds.schemas import Abacus, SeedPolicy
from app.tools.seeds.training.rows import ImplantRow, TableRow, TrainingOptions, from_table


def fit(rows: Sequence[ImplantRow], options: TrainingOptions, progress: Progress) -> ModelFile[Abacus]:
    from app.tools.seeds.training import fit as training

    return training.fit(rows, options, progress)


def score(model: ModelFile[Abacus], rows: Sequence[ImplantRow]) -> Mapping[str, float]:
    from app.tools.seeds.training import scoring

    return scoring.score(model.parameters, rows)


TOOL = Tool(
    name="seeds",
    title="Seeds",
    question="How many seeds should we order?",
    summary="From the prostate's volume to an I-125 order, with its risk of running short and its leftovers.",
    analyses=(ORDER,),
    model=KIND,
    trainer=Trainer(ImplantRow, TrainingOptions, fit, score, table_row=TableRow, from_table=from_table),
    policy=SeedPolicy,
)
