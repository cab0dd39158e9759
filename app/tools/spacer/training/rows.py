"""A cohort of patients who were planned both before and after a spacer, and how to train on it."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.models.model_file import ModelFile
from app.toolkit.models.trainer import Extraction, Progress, Row, Trainer
from app.tools.spacer.method.equations import Quantity, Treatment
from app.tools.spacer.schemas import Limits, Measurements, StructureChoices


class CohortRow(Row, Measurements):
    pre_rv55_pct: float = entry("V55Gy before the spacer", unit="%", ge=0, le=100)
    post_rv55_pct: float = entry("V55Gy after the spacer", unit="%", ge=0, le=100)

    @property
    def delta_rv55_pct(self) -> float:
        return self.pre_rv55_pct - self.post_rv55_pct

    def measured(self, quantity: Quantity) -> float:
        return self.pre_rv55_pct if quantity == "pre_rv55_pct" else self.delta_rv55_pct


class TreatmentInputs(Inputs):
    """How the cohort was planned. The defaults are the paper's."""

    prescription_gy: float = entry("Prescription", 60, unit="Gy", ge=55, le=200)
    fractions: int = entry("Fractions", 20, ge=1, le=100)
    margin_mm: float = entry("PTV margin", 7, unit="mm", ge=0, le=30)
    posterior_margin_mm: float = entry("Posterior margin", 5, unit="mm", ge=0, le=30)

    @property
    def treatment(self) -> Treatment:
        return Treatment(**{name: getattr(self, name) for name in Treatment.model_fields})


class TrainingOptions(Limits, TreatmentInputs):
    """The limits only illustrate the report: a model doesn't depend on them."""

    name: str | None = entry("Model's name", None, min_length=1, max_length=200)
    method: Literal["auto", "refit", "update"] = entry(
        "Method",
        "auto",
        labels={
            "auto": "Automatic: update for a small cohort, else refit",
            "refit": "Refit afresh, by the paper's recipe",
            "update": "Update the published model",
        },
    )


class ExtractionOptions(StructureChoices, TreatmentInputs):
    """The structure set and plan, if named, are those before the implant."""


# Each imports its module when it is called, so that listing the tools loads no NumPy.


def fit(rows: Sequence[CohortRow], options: TrainingOptions, progress: Progress) -> ModelFile[Any]:
    from app.tools.spacer.training.fit import train

    return train(rows, options, progress)


def score(model: ModelFile[Any], rows: Sequence[CohortRow]) -> Mapping[str, float]:
    from app.tools.spacer.training.scoring import score

    return score(model.parameters, rows)


def extract(case: Any, options: ExtractionOptions, aliases: Mapping[str, str]) -> CohortRow:
    from app.tools.spacer.training.extraction import extract

    return extract(case, options, aliases)


TRAINER = Trainer(
    CohortRow,
    TrainingOptions,
    fit,
    score,
    table_row=CohortRow,
    extraction=Extraction(ExtractionOptions, extract),
)
