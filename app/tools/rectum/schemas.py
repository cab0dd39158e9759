"""What goes into and comes out of the rectum tool, and what its model holds."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.inputs import entry
from app.toolkit.contract.mapping import CaseInputs, StructureNeed
from app.toolkit.contract.regimen import EffectiveDoseInputs
from app.toolkit.contract.results import Interval, Result
from app.toolkit.models.arrays import Array
from app.toolkit.models.model_file import ModelDescription
from app.toolkit.models.trainer import Row
from app.tools.rectum.paper import KAPPA, MAX_MODES, NU, SHRINKAGE

RINGS = 48
POINTS = 36
UPRIGHT_RINGS = 32  # these stand at fixed fractions of the height, even where the rectum turns above them
MAX_SCANS = 100
MIN_PATIENTS = 4
BAND = 0.9
MEAN_NAME = "zRectum_Mean"

Method = Literal["shrinkage", "niw", "variational"]
METHOD_NAMES: dict[Method, str] = {
    "shrinkage": "Shrinkage estimator",
    "niw": "Bayesian (normal-inverse-Wishart)",
    "variational": "Bayesian (variational)",
}
Estimator = Literal[Method, "own_scans"]  # the last needs no model
ESTIMATOR_NAMES = METHOD_NAMES | {"own_scans": "Patient's own mean"}
Alignment = Literal["planning", "frame_of_reference", "registration", "prostate_centroid"]
ALIGNMENT_NAMES: dict[Alignment, str] = {
    "planning": "Planning scan",
    "frame_of_reference": "Shared frame of reference",
    "registration": "DICOM rigid registration",
    "prostate_centroid": "Prostate's centroid",
}
# The notices that a training report counts, by code.
REMARKS = {
    "no_rectum": "With a structure set that has no rectum, left out",
    "copied_scan": "With a copied rectum, counted once",
    "same_scan": "With two structure sets of one scan, counted once",
    "other_course": "With a scan from months before or after the planning scan",
    "interpolated_slices": "With undrawn slices that were interpolated",
    "planned_elsewhere": "Planned on another scan than the one taken as the planning scan",
    "undated_scans": "With dates that don't show the earliest scan",
    "turns_back": "With a rectum that bends back caudally",
    "branches": "With a pouch or a separate piece",
    "holes_filled": "With holes that were filled",
    "poor_fit": "With a poor fit of the surface points to a contour",
    "propagated": "With a repeat rectum that may be a copy of the planning one",
    "other_length": "With a scan much longer or shorter than the planning scan, left out",
    "same_day": "With two structure sets that may be of one scan",
    "dose_unusable": "With a dose that couldn't be used",
}

NEEDS = (
    StructureNeed("rectum", "Rectum", "Rectum"),
    StructureNeed("prostate", "Prostate (for alignment)", None, without="Chosen automatically"),
)


class ScanInputs(CaseInputs):
    structure_set: str | None = entry(
        "Planning scan", None, hint="Its label or UID. The default is the plan's own.", max_length=200
    )
    rectum: str | None = entry("Rectum", None, max_length=200)
    prostate: str | None = entry(
        "Prostate", None, hint="The structure to align repeat scans on.", max_length=200
    )
    align: Literal["auto", "prostate"] = entry(
        "Align repeat scans",
        "auto",
        hint="By default on a shared frame of reference, else a DICOM registration, else the prostate.",
        labels={"auto": "Automatic", "prostate": "On the prostate's centroid"},
    )
    every_set: bool = entry(
        "Count every structure set as a scan",
        False,
        hint="For repeat scans' contours that were transferred to the planning CT.",
    )


class EstimateInputs(EffectiveDoseInputs, ScanInputs):
    method: Literal["auto", Estimator] = entry(
        "Method",
        "auto",
        hint="The shrinkage estimator blends the planning scan with the population's mean. The others use "
        "every scan. The patient's own mean needs no trained model.",
        labels={"auto": "Automatic", **ESTIMATOR_NAMES},
    )
    leave_out: tuple[Annotated[str, Field(max_length=200)], ...] = entry(
        "Scans to leave out", (), hint="Their structure sets' labels or UIDs.", max_length=MAX_SCANS
    )
    fractions: int | None = entry(
        "Fractions", None, hint="For NTCP. The default is the plan's.", ge=1, le=100
    )
    coverage_pct: int = entry(
        "Coverage probability",
        10,
        unit="%",
        hint="The coverage volume is every point that the rectum occupies in this % of fractions or more.",
        ge=5,
        le=95,
    )


class TrainingOptions(ModelDescription):
    name: str = entry("Model's name", "Rectum shape", min_length=1, max_length=200)
    shrinkage: float | None = entry(
        "Shrinkage factor λ",
        None,
        hint="The population's share in an estimate from one scan. The default is by cross-validation.",
        ge=0,
        le=1,
    )
    kappa: float = entry("Prior weight of the population's mean, κ", KAPPA, unit="scans", gt=0, le=100)
    nu: float = entry("Prior weight of its day-to-day variation, ν", NU, unit="scans", ge=2, le=1000)


class DoseBlock(Frozen):
    """The planned dose around the rectum, as values_gy[z, y, x]."""

    values_gy: Array
    origin_mm: tuple[float, float, float]
    spacing_mm: float = Field(gt=0)


class ShapeRow(Row):
    """A patient's aligned shapes, the planning scan first, about the centroid of its caudal half."""

    scans: int = entry("Scans", ge=2, le=MAX_SCANS)
    planning_cc: float = entry("Planning volume", unit="cc")
    alignments: tuple[Alignment, ...] = entry("Aligned by", labels=ALIGNMENT_NAMES)
    remarks: tuple[str, ...] = entry("Remarks", (), labels=REMARKS)
    shapes: Array
    dose: DoseBlock | None = None

    @model_validator(mode="after")
    def _one_shape_a_scan(self) -> Self:
        if self.shapes.shape != (self.scans, RINGS, POINTS, 3):
            raise ValueError(f"each scan needs {RINGS} rings of {POINTS} points")
        return self


class Settings(Frozen):
    shrinkage: float = Field(SHRINKAGE, ge=0, le=1)
    kappa: float = Field(KAPPA, gt=0, le=100)
    nu: float = Field(NU, ge=2, le=1000)
    delta_between_mm2: float = Field(1, gt=0)
    delta_within_mm2: float = Field(1, gt=0)
    # What the mean's standard error is multiplied by, to match the errors in cross-validation.
    widening: dict[Method, Annotated[float, Field(ge=1, le=3)]] = {}
    several_scans: Literal["niw", "variational"] = "niw"


class Distances(Frozen):
    """The distance between two shapes, over their corresponding points."""

    rms_mm: float = Field(gt=0, le=500)
    median_mm: float = Field(gt=0, le=500)


class ShapeParameters(Frozen):
    mean_mm: Array
    within_mm: Array
    between_mm: Array
    settings: Settings
    usual_distance: Distances  # the most that the cohort's planning shapes are from the mean

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        shape = (RINGS, POINTS, 3)
        if self.mean_mm.shape != shape:
            raise ValueError(f"mean_mm must have the shape {shape}")
        for name, least in (("within_mm", 1), ("between_mm", 0)):
            modes = getattr(self, name).shape
            if modes[1:] != shape or not least <= modes[0] <= MAX_MODES:
                raise ValueError(f"{name} must hold {least} to {MAX_MODES} modes of the shape {shape}")
        if any(
            abs(each.values()).max(initial=0) > 500
            for each in (self.mean_mm, self.within_mm, self.between_mm)
        ):
            raise ValueError("a coordinate is over 500 mm")
        return self


class ScanUsed(Frozen):
    label: str
    date: str
    structure: str
    alignment: Alignment
    volume_cc: float
    fit_dice: float  # of its corresponding points against its contours


class DoseFigure(Frozen):
    """A dose figure for the planning and the estimated shape. A warning says why either is None."""

    planned: float | None
    estimated: Interval | None


class DvhBand(Frozen):
    dose_gy: tuple[float, ...]
    planned_pct: tuple[float, ...]
    estimated_pct: tuple[float, ...]
    low_pct: tuple[float, ...]
    high_pct: tuple[float, ...]
    daily_mean_pct: tuple[float, ...]
    daily_low_pct: tuple[float, ...]
    daily_high_pct: tuple[float, ...]


class EstimateResult(Result):
    method: Estimator
    population_weight: float | None  # None for the variational model, which weights each mode by itself
    scans: tuple[ScanUsed, ...]
    planning_cc: float
    mean_cc: Interval
    shift_mm: float  # from the planning shape to the estimate, as an RMS over corresponding points
    population_distance_mm: float | None  # None without a model
    coverage_structure: str
    coverage_cc: float
    fractions: int | None = None
    eud_gy: DoseFigure | None = None
    d5_gy: DoseFigure | None = None
    ntcp_pct: DoseFigure | None = None
    dvh: DvhBand | None = None
