"""The paper's independent metrics (its Table 3), from what is measured on the scan before the implant."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

PredictorName = Literal[
    "overlap_pct",
    "ctv_pct",
    "rectum_cc",
    "overlap_cc",
    "ctv_cc",
    "wall_cc",
    "distance_cm",
    "inverse_distance_cubed",
]


class Anatomy(Protocol):
    """Whatever holds a patient's measurements: an assessment, a cohort's row or a check case."""

    @property
    def rectum_cc(self) -> float: ...
    @property
    def ctv_cc(self) -> float: ...
    @property
    def overlap_cc(self) -> float: ...
    @property
    def wall_cc(self) -> float | None: ...
    @property
    def distance_cm(self) -> float | None: ...


@dataclass(frozen=True)
class Predictor:
    symbol: str
    label: str
    unit: str
    definition: str
    # The predictor that it is a function of. Ranges and rulers are stated in that one, which users know.
    read_as: PredictorName
    transform: Callable[[float], float] = float

    @property
    def title(self) -> str:
        return f"{self.label} ({self.unit})"

    def amount(self, value: float) -> str:
        return f"{value:.4g}{'' if self.unit.startswith('%') else ' '}{self.unit}"


PREDICTORS: dict[PredictorName, Predictor] = {
    "overlap_pct": Predictor("x", "Rectum in PTV", "% of rectum", "100 × overlap / rectum", "overlap_pct"),
    "ctv_pct": Predictor("c", "Normalised CTV", "% of rectum", "100 × CTV / rectum", "ctv_pct"),
    "rectum_cc": Predictor("R", "Rectal volume", "cc", "the whole organ", "rectum_cc"),
    "overlap_cc": Predictor("O", "Overlap volume", "cc", "the rectum inside the PTV", "overlap_cc"),
    "ctv_cc": Predictor("C", "CTV volume", "cc", "prostate and 1 cm of seminal vesicles", "ctv_cc"),
    "wall_cc": Predictor("W", "Rectal wall volume", "cc", "the whole rectum's inner 3 mm", "wall_cc"),
    "distance_cm": Predictor("d", "Wall to CTV", "cm", "mean distance between contour points", "distance_cm"),
    "inverse_distance_cubed": Predictor(
        "d⁻³", "Wall to CTV, inverse cube", "cm⁻³", "1 / d³", "distance_cm", lambda cm: cm**-3
    ),
}

# These follow from the three volumes that every assessment has.
ALWAYS_KNOWN: tuple[PredictorName, ...] = ("overlap_pct", "ctv_pct", "rectum_cc")


def predictor_values(anatomy: Anatomy) -> dict[PredictorName, float]:
    """Every predictor that the measurements give."""
    values: dict[PredictorName, float] = {
        "overlap_pct": 100 * anatomy.overlap_cc / anatomy.rectum_cc,
        "ctv_pct": 100 * anatomy.ctv_cc / anatomy.rectum_cc,
        "rectum_cc": anatomy.rectum_cc,
        "overlap_cc": anatomy.overlap_cc,
        "ctv_cc": anatomy.ctv_cc,
    }
    if anatomy.wall_cc is not None:
        values["wall_cc"] = anatomy.wall_cc
    if anatomy.distance_cm is not None:
        values["distance_cm"] = anatomy.distance_cm
        values["inverse_distance_cubed"] = PREDICTORS["inverse_distance_cubed"].transform(anatomy.distance_cm)
    return values
