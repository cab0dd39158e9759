"""The order as an analysis. It stands apart from the trainer so that the command needn't load that."""

from typing import Any

from app.toolkit.contract.analysis import Analysis, Outcome
from app.toolkit.contract.mapping import StructureNeed
from app.toolkit.models.model_file import ModelFile
from app.tools.seeds import service
from app.tools.seeds.method import reconciliation
from app.tools.seeds.schemas import OrderInputs, OrderResult


def structures(model: ModelFile[Any] | None) -> list[StructureNeed]:
    return [StructureNeed("prostate", "Prostate", "Prostate")]


ORDER = Analysis(
    kind="seeds.order",
    title="Seed order",
    page="/seeds",
    inputs=OrderInputs,
    result=OrderResult,
    run=service.run,
    structures=structures,
    outcome=Outcome("Seed count after the implant", reconciliation.SeedCount, reconciliation.review),
)
