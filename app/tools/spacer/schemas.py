"""What is entered for a spacer assessment, the clinic's limits, and the result."""

from functools import partial
from typing import Literal, Self

from pydantic import field_validator, model_validator

from app.errors import InputError
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.contract.mapping import CaseInputs
from app.toolkit.contract.regimen import Regimen
from app.toolkit.contract.results import Interval, Result
from app.tools.spacer.paper import (
    FRACTIONS,
    OMEGA1_PCT,
    OMEGA2_PCT,
    PRESCRIPTION_GY,
    PredictorName,
    Quantity,
    Step,
    predictor_values,
)

# The limits are far outside any patient, and catch a value in the wrong unit.
_volume = partial(entry, unit="cc", ge=1, le=1000)
_RECTUM = "The whole organ, from the ischial tuberosities to the rectosigmoid junction."
_rectum = partial(_volume, "Rectal volume", hint=_RECTUM)
_ctv = partial(_volume, "CTV volume", hint="The prostate and 1 cm of the seminal vesicles.")
_overlap = partial(_volume, "Overlap volume", hint="The part of the rectum inside the PTV.", ge=0)
VARIANT_TITLES = {2: "Model 2: volumes alone", 1: "Model 1: with the rectal wall"}


class TypedMeasurements(Inputs):
    """What is measured on the scan before the implant, as far as it is typed."""

    rectum_cc: float | None = _rectum(None)
    ctv_cc: float | None = _ctv(None)
    overlap_cc: float | None = _overlap(None)
    wall_cc: float | None = _volume("Rectal wall volume", None, hint="The inner 3 mm of the whole rectum.")
    distance_cm: float | None = entry(
        "Wall to CTV distance",
        None,
        unit="cm",
        hint="The mean distance between their contour points, usually about 2 cm: not the shortest.",
        ge=0.5,
        le=8,
    )

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        for name, part_cc in (("overlap_cc", self.overlap_cc), ("wall_cc", self.wall_cc)):
            if part_cc and self.rectum_cc and part_cc > self.rectum_cc:
                title = TypedMeasurements.model_fields[name].title
                cause = f"{title} ({part_cc:g} cc) is larger than the rectum ({self.rectum_cc:g} cc)."
                raise InputError(cause, "It is a part of the rectum: check both volumes.", field=name)
        return self


MEASUREMENTS = tuple(TypedMeasurements.model_fields)


class Measurements(TypedMeasurements):
    """A patient's measurements, with the three volumes that every model needs."""

    rectum_cc: float = _rectum()
    ctv_cc: float = _ctv()
    overlap_cc: float = _overlap()

    @property
    def predictors(self) -> dict[PredictorName, float]:
        return predictor_values(self.rectum_cc, self.ctv_cc, self.overlap_cc, self.wall_cc, self.distance_cm)


class StructureChoices(CaseInputs):
    rectum: str | None = entry("Rectum", None, max_length=200)
    ctv: str | None = entry("CTV", None, max_length=200)
    ptv: str | None = entry("PTV", None, hint="Or (none), to build it from the CTV.", max_length=200)


class VariantChoice(Inputs):
    variant: Literal[2, 1] | None = entry("Model variant", None, labels=VARIANT_TITLES)

    @field_validator("variant", mode="before")
    @classmethod
    def _variant_as_text(cls, value: object) -> object:
        return int(value) if value in ("1", "2") and isinstance(value, str) else value


class TreatmentInputs(Inputs):
    """How a patient or a cohort is planned."""

    prescription_gy: float | None = entry("Prescription", None, unit="Gy", gt=0, le=200)
    fractions: int | None = entry("Fractions", None, ge=1, le=100)
    margin_mm: float | None = entry("PTV margin", None, unit="mm", ge=0, le=30)
    posterior_margin_mm: float | None = entry("Posterior margin", None, unit="mm", ge=0, le=30)

    @property
    def regimen(self) -> Regimen:
        return Regimen(self.prescription_gy, self.fractions)


class AssessmentInputs(TreatmentInputs, TypedMeasurements, VariantChoice, StructureChoices):
    """Either three volumes, or a case to measure them in."""

    spacer_present: bool | None = entry("Spacer already in place", None)


cutoff_before = partial(entry, "Cut-off ω1, without a spacer", unit="%", ge=0, le=30)
cutoff_reduction = partial(entry, "Cut-off ω2, for the reduction", unit="percentage points", ge=0, le=30)


class Limits(Inputs):
    """The flowchart's cut-offs. The defaults are the paper's."""

    omega1_pct: float = cutoff_before(
        OMEGA1_PCT, hint="The least rectal V55Gy (or a model's own Vx) for a spacer. The paper's is 3."
    )
    omega2_pct: float = cutoff_reduction(
        OMEGA2_PCT, hint="The least reduction for which a spacer is advised. The paper's is 3.5."
    )

    @property
    def pair(self) -> tuple[float, float]:
        return self.omega1_pct, self.omega2_pct

    def of(self, quantity: Quantity) -> float:
        return self.omega1_pct if quantity == "pre_rv55_pct" else self.omega2_pct

    def __str__(self) -> str:
        return f"ω1 = {self.omega1_pct:g}%, ω2 = {self.omega2_pct:g} percentage points"


class SpacerPolicy(Limits):
    """The clinic's settings. The cut-offs apply to every model that has none of its own."""

    default_prescription_gy: float = entry(
        "Default prescription",
        PRESCRIPTION_GY,
        unit="Gy",
        hint="For a patient with no plan, if none is entered.",
        gt=0,
        le=200,
    )
    default_fractions: int = entry("Default fractions", FRACTIONS, ge=1, le=100)

    @property
    def regimen(self) -> Regimen:
        return Regimen(self.default_prescription_gy, self.default_fractions)


class Assessment(Result):
    """The advice on a spacer. Where the model doesn't apply, it predicts nothing, and `reason` says why."""

    decision: Literal["spacer", "no_spacer", "not_applicable"]
    reason: str
    stopped_at: Step | None = None
    extrapolation: bool = False
    dose_level_gy: float  # of the predictions, whose keys say "rv55" at any level
    rectum_cc: float
    ctv_cc: float
    overlap_cc: float
    wall_cc: float | None = None
    distance_cm: float | None = None
    pre_rv55_pct: Interval | None = None
    delta_rv55_pct: Interval | None = None
    target_rv55_pct: float | None = None  # after the implant
    chance_of_omega1: float | None = None  # that the planned Pre-RV55 reaches its limit, from 0 to 1
    chance_of_omega2: float | None = None
    variant: int
    omega1_pct: float
    omega2_pct: float
    prescription_gy: float | None = None  # None where the paper's was assumed
    fractions: int | None = None
    structures: dict[str, str | None] | None = None  # a PTV of None was built
    margins_mm: dict[str, float] | None = None  # from CTV to PTV, by side
