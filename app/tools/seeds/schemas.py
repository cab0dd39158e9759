"""The inputs and result of a seed order, the clinic's settings, and the parameters of a seed model."""

import math
from collections.abc import Mapping
from datetime import date
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from app.errors import InputError
from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.contract.mapping import CaseInputs
from app.toolkit.contract.results import Result

# Wide enough for any implant, and narrow enough to catch another unit.
VOLUME_CC: dict[str, Any] = {"ge": 5, "le": 200}
STRENGTH_U: dict[str, Any] = {"ge": 0.1, "le": 2}
PRESCRIPTION_GY: dict[str, Any] = {"gt": 0, "le": 300}
MAX_SEEDS = 400
MAX_DECAY_DAYS = 120
FEWEST_CASES = 19  # the largest of 19 scores is a 95% bound
FEWEST_FOR_A_SCALE = 5
# Derived: the upper 95% confidence limit of the SD of 4 seeds in the paper's series of 38.
ASSUMED_SD_SEEDS = 5


class AbacusRow(Frozen):
    """One volume of an abacus. Its strength holds up to the next row, and is None if none was recorded."""

    volume_cc: float = Field(**VOLUME_CC)
    seeds: float = Field(ge=1, le=MAX_SEEDS)
    strength_u: float | None = Field(**STRENGTH_U)
    sd_seeds: float = Field(gt=0, le=100)


class Abacus(Frozen):
    """The parameters of every seed model: the paper's table, a typed table, or a fitted curve."""

    rows: tuple[AbacusRow, ...] = Field(min_length=2, max_length=400)
    largest_cc: float = Field(**VOLUME_CC)
    prescription_gy: float | None = Field(**PRESCRIPTION_GY)  # None if the cohort recorded none
    # A table's own order adds this to the volume. A fitted curve has scores instead.
    margin_pct: float | None = Field(None, ge=0, le=50)
    # Held-out errors over their SD, ascending.
    scores: tuple[Annotated[float, Field(ge=-1000, le=1000)], ...] = Field((), max_length=100_000)
    skewness: float = Field(0, ge=-1, le=2)  # of the scores, as far as it is beyond chance
    strengths_assumed: bool = False  # the cohort had none, but its counts step as the paper's strengths do
    # A scale that was fitted to a few implants has errors that follow Student's t.
    degrees_of_freedom: int | None = Field(None, ge=1, le=100_000, exclude_if=lambda df: df is None)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if any(a.volume_cc >= b.volume_cc for a, b in pairwise(self.rows)):
            raise ValueError("the volumes must rise from row to row")
        if len({row.strength_u is None for row in self.rows}) > 1:
            raise ValueError("every row needs a strength, or none")
        first, last = (row.seeds * (row.strength_u or 1) for row in (self.rows[0], self.rows[-1]))
        # Counts alone do fall where the seeds get stronger.
        if last < first * (1 - 1e-9) and (self.rows[0].strength_u or not self.scores):
            raise ValueError("total strength can't be lower in the last row than in the first")
        if not self.rows[0].volume_cc < self.largest_cc <= self.rows[-1].volume_cc + 10:
            raise ValueError("the largest volume must be past the first row, and within 10 cc of the last")
        if sum((self.margin_pct is not None, bool(self.scores), bool(self.degrees_of_freedom))) != 1:
            raise ValueError("a model has either a margin or scores or degrees of freedom")
        if 0 < len(self.scores) < FEWEST_CASES or any(a > b for a, b in pairwise(self.scores)):
            raise ValueError(f"the scores must be at least {FEWEST_CASES}, in ascending order")
        return self

    @property
    def fitted(self) -> bool:
        """Whether its spread was measured in a cohort. A table's is assumed."""
        return self.margin_pct is None

    def is_for(self, prescription_gy: float | None) -> bool:
        return math.isclose(self.prescription_gy or 0, prescription_gy or 0, abs_tol=0.05)

    def covers(self, volume_cc: float) -> bool:
        return self.rows[0].volume_cc <= volume_cc <= self.largest_cc

    @property
    def span(self) -> str:
        return f"{self.rows[0].volume_cc:g} to {self.largest_cc:g} cc"

    @property
    def prescription(self) -> str:
        return (
            f"{self.prescription_gy:g} Gy" if self.prescription_gy else "its cohort's unrecorded prescription"
        )

    @property
    def steps_cc(self) -> list[float]:
        """The volumes at which stronger seeds take over or, with no strengths, at which the count drops."""
        return [
            b.volume_cc
            for a, b in pairwise(self.rows)
            if a.strength_u != b.strength_u or (a.strength_u is None and b.seeds < a.seeds - 1)
        ]


class SeedPolicy(Inputs):
    default_prescription_gy: float | None = entry(
        "Default prescription",
        None,
        unit="Gy",
        hint="For an order that states none. Left empty, it is the paper's 160 Gy.",
        **PRESCRIPTION_GY,
    )
    accepted_risk_pct: float = entry(
        "Accepted risk of running short",
        5,
        unit="%",
        hint="The recommended order is the smallest within this risk.",
        ge=0.1,
        le=25,
    )
    cartridge_size: int = entry("Default seeds per cartridge", 1, hint="1 for loose seeds.", ge=1, le=50)
    assay_seeds: int = entry("Default seeds for assay", 0, hint="Ordered loose, as extras.", ge=0, le=50)


class OrderInputs(CaseInputs):
    prostate: str | None = entry("Prostate", None, max_length=200)
    volume_cc: float | None = entry(
        "Prostate volume", None, unit="cc", hint="Before the implant, with no margin added.", gt=0, le=500
    )
    length_cm: float | None = entry("Length", None, unit="cm", ge=1, le=12)
    width_cm: float | None = entry("Width", None, unit="cm", ge=1, le=12)
    height_cm: float | None = entry("Height", None, unit="cm", ge=1, le=12)
    isotope: Literal["I-125", "Pd-103", "Cs-131"] = entry(
        "Radionuclide", "I-125", hint="The published model is for I-125."
    )
    prescription_gy: float | None = entry(
        "Prescription",
        None,
        unit="Gy",
        hint="Left empty, it is the plan's, or else the default.",
        **PRESCRIPTION_GY,
    )
    strength_u: float | None = entry(
        "Strength on the implant date",
        None,
        unit="U",
        hint="The air-kerma strength per seed, not mCi: 1 mCi is 1.27 U. Left empty, it is the model's.",
        **STRENGTH_U,
    )
    reference_strength_u: float | None = entry(
        "Strength on the reference date",
        None,
        unit="U",
        hint="If the supplier sets the strength. The number of seeds is adjusted to it.",
        **STRENGTH_U,
    )
    reference_date: date | None = entry(
        "Supplier's reference date", None, hint="As on the calibration certificate."
    )
    implant_date: date | None = entry("Implant date", None, hint="Decay is counted to this day.")
    cartridge_size: int | None = entry("Seeds per cartridge", None, hint="1 for loose seeds.", ge=1, le=50)
    assay_seeds: int | None = entry("Seeds for assay", None, hint="Ordered loose, as extras.", ge=0, le=50)
    own_order: int | None = entry(
        "Another quantity",
        None,
        unit="seeds",
        hint="To compare with the recommended order.",
        ge=1,
        le=MAX_SEEDS,
    )

    @property
    def decay_days(self) -> int | None:
        """The days from the supplier's reference date to the implant."""
        return (
            (self.implant_date - self.reference_date).days
            if self.implant_date and self.reference_date
            else None
        )

    @field_validator("reference_date", "implant_date", mode="before")
    @classmethod
    def _written_as_a_date(cls, value: object) -> object:
        # pydantic would read digits alone as seconds since 1970.
        if isinstance(value, int | float) or (isinstance(value, str) and value.strip().isdigit()):
            raise ValueError("write it as year-month-day, such as 2027-03-31")
        return value

    @model_validator(mode="after")
    def _one_volume(self) -> Self:
        missing = [name for name in ("length_cm", "width_cm", "height_cm") if getattr(self, name) is None]
        if self.volume_cc is not None and len(missing) < 3:
            raise InputError("Both a volume and axes are given.", "Clear one of them.", field="volume_cc")
        if 0 < len(missing) < 3:
            cause = f"{type(self).model_fields[missing[0]].title} is missing."
            raise InputError(cause, "Enter all three axes, or the volume alone.", field=missing[0])
        return self

    @model_validator(mode="after")
    def _decay_is_defined(self) -> Self:
        if self.strength_u is not None and self.reference_strength_u is not None:
            cause = "The strength is given for both dates."
            raise InputError(cause, "Give one, and decay gives the other.", field="reference_strength_u")
        if self.reference_strength_u is not None and self.reference_date is None:
            cause = "The supplier's reference date is missing."
            raise InputError(cause, "Enter the date that the strength is stated for.", field="reference_date")
        if self.reference_date is not None and self.implant_date is None:
            cause = "The implant date is missing."
            raise InputError(cause, "Enter it, so that decay can be allowed for.", field="implant_date")
        if abs(self.decay_days or 0) > MAX_DECAY_DAYS:
            cause = f"The reference date is more than {MAX_DECAY_DAYS} days from the implant date."
            raise InputError(cause, "Check both dates.", field="reference_date")
        return self


class Order(Frozen):
    """A number of seeds for the implant, and what is sent for once cartridges and the assay are added."""

    seeds: int
    risk_pct: float | None  # the risks and leftovers are None for an extrapolation
    expected_leftovers: float | None
    cartridges: int | None  # None for loose seeds
    packed_seeds: int  # `seeds`, in whole cartridges
    packed_risk_pct: float | None
    packed_leftovers: float | None
    total_seeds: int  # with those for the assay


class OrderResult(Result):
    """A seed order. Where the model doesn't apply, the orders are null and the warnings say why."""

    applicable: bool
    extrapolation: bool = False  # the published model, scaled to another prescription; no risk is stated
    volume_cc: float
    volume_from: Literal["typed", "axes", "contour"]
    isotope: str
    prescription_gy: float | None
    accepted_risk_pct: float
    expected_seeds: float | None = None
    sd_seeds: float | None = None
    strength_u: float | None = None  # a seed, on the implant date
    strength_mci: float | None = None
    strength_estimated: bool = False  # the cohort had none, so this is a guide and not what is ordered
    total_strength_u: float | None = None  # of the expected seeds
    total_activity_mci: float | None = None
    published_order: int | None = None
    recommended_order: int | None = None
    orders: dict[Literal["recommended", "published", "own"], Order] = {}
    cartridge_size: int = 1
    assay_seeds: int = 0
    decay_days: int | None = None  # from the reference date to the implant
    decay_factor: float | None = None
    reference_strength_u: float | None = None
    reference_strength_mci: float | None = None
    order_strength_u: float | None = None  # what to ask the supplier for; None for the clinic's usual
    order_strength_date: date | None = None  # the reference date, or else the implant date

    @classmethod
    def of_record(cls, outputs: Mapping[str, Any]) -> Self:
        return cls.model_validate({key: value for key, value in outputs.items() if key in cls.model_fields})

    @property
    def implant_strength_u(self) -> float | None:
        """A seed's strength on the implant date, or None where it is only estimated."""
        return None if self.strength_estimated else self.strength_u
