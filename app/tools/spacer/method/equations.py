"""A spacer model's parameters, its prediction intervals, and those that the paper's summaries imply."""

import math
from functools import partial
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.special import stdtr, stdtrit

from app.errors import InputError
from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.regimen import Regimen
from app.toolkit.contract.results import Interval
from app.tools.spacer import paper
from app.tools.spacer.paper import PREDICTORS, PredictorName, Quantity, Range, Values
from app.tools.spacer.schemas import Limits

_CORRELATION = 0.23  # of the paper's normalized RinPTV and normalized CTV; its Table 4 implies it
_RESIDUAL_SDS = {"pre_rv55_pct": 1.406, "delta_rv55_pct": 1.342}  # Model 2's, which give its standard errors
_SD_PER_MAE = 1.253  # √(π/2), for normal errors
PAPER_LEVEL_GY = 55
CONVENTIONAL_LEVEL_GY = 70  # the paper's V55Gy at 60 Gy in 20 stands for V70Gy at 78 Gy in 39
PAPER_LARGEST_REDUCTION_PCT = 10  # above it, the paper warns of a large error


def quantity_names(level_gy: float) -> dict[Quantity, str]:
    """The paper's names for the two predictions, at a rectal dose level."""
    return {"pre_rv55_pct": f"Pre-RV{level_gy:g}", "delta_rv55_pct": f"ΔRV{level_gy:g}"}


def clip_pct(value: float) -> float:
    return min(max(value, 0.0), 100.0)


class Prediction(NamedTuple):
    """The distribution of a new patient's value: Student's t, which is normal for infinite `df`."""

    mean: float
    sd: float
    df: float

    @property
    def half_width(self) -> float:
        return float(stdtrit(self.df, 0.975)) * self.sd

    def interval(self) -> Interval:
        """The 95% prediction interval, kept to what a share of the rectum can be."""
        mean, half = self.mean, self.half_width
        return Interval(value=clip_pct(mean), low=clip_pct(mean - half), high=clip_pct(mean + half))

    def chance_of_reaching(self, limit: float) -> float:
        return float(stdtr(self.df, (self.mean - limit) / self.sd))


class Equation(Frozen):
    """One linear equation, with what its prediction interval needs."""

    intercept: float = Field(ge=-1e4, le=1e4)
    coefficients: dict[PredictorName, float] = Field(min_length=1)
    # Without a covariance, this is the SD of a new patient's error as a whole.
    residual_sd: float = Field(gt=0, le=100)
    degrees_of_freedom: int | None = Field(None, ge=1, le=100_000)
    # Of the estimates, by name, since JSON objects have no order: "intercept" and each predictor.
    covariance: dict[str, dict[str, float]] | None = None

    @model_validator(mode="after")
    def _sound(self) -> Self:
        if not all(1e-12 < abs(value) < 1e6 for value in self.coefficients.values()):
            raise ValueError("a coefficient is zero or enormous; leave out a predictor that isn't used")
        if self.covariance is not None:
            terms = {"intercept", *self.coefficients}
            if set(self.covariance) != terms or any(set(row) != terms for row in self.covariance.values()):
                raise ValueError(
                    "the covariance needs a row and a column for the intercept and each predictor"
                )
            matrix = np.array([[self.covariance[a][b] for b in terms] for a in terms])
            if not np.allclose(matrix, matrix.T, 1e-6, 1e-12) or np.linalg.eigvalsh(matrix).min() <= 0:
                raise ValueError("the covariance is not symmetric and positive definite")
        return self

    @property
    def terms(self) -> list[tuple[PredictorName, float]]:
        """Each predictor with its coefficient, in one order however the file had them."""
        return [(name, self.coefficients[name]) for name in PREDICTORS if name in self.coefficients]

    def mean(self, values: Values) -> float:
        return paper.linear(self.intercept, self.coefficients, values)

    def predict(self, values: Values) -> Prediction:
        variance = self.residual_sd**2
        if self.covariance is not None:
            point = [("intercept", 1.0), *((name, values[name]) for name in self.coefficients)]
            variance += sum(u * self.covariance[a][b] * v for a, u in point for b, v in point)
        return Prediction(self.mean(values), math.sqrt(variance), self.degrees_of_freedom or math.inf)


class Variant(Frozen):
    pre_rv55_pct: Equation
    delta_rv55_pct: Equation

    @property
    def equations(self) -> dict[Quantity, Equation]:
        return {"pre_rv55_pct": self.pre_rv55_pct, "delta_rv55_pct": self.delta_rv55_pct}

    @property
    def reads(self) -> set[PredictorName]:
        """The measurements that its predictors are, or are functions of."""
        names = (*self.pre_rv55_pct.coefficients, *self.delta_rv55_pct.coefficients)
        return {PREDICTORS[name].read_as for name in names}


class Treatment(Frozen):
    """How the patients behind a model were planned."""

    prescription_gy: float = Field(gt=0, le=200)
    fractions: int = Field(ge=1, le=100)
    margin_mm: float = Field(ge=0, le=30)
    posterior_margin_mm: float = Field(ge=0, le=30)

    @property
    def regimen(self) -> Regimen:
        return Regimen(self.prescription_gy, self.fractions)

    @property
    def margins_mm(self) -> dict[str, float]:
        return dict.fromkeys(paper.SIDES, self.margin_mm) | {"posterior": self.posterior_margin_mm}

    @property
    def margins(self) -> str:
        return f"{self.margin_mm:g} mm, {self.posterior_margin_mm:g} mm posteriorly"


_Cutoff = Annotated[float, Field(ge=0, le=30)]


class SpacerParameters(Frozen):
    """A spacer model. Its Model 2 needs only volumes, and its Model 1 may use the rectal wall too."""

    model_2: Variant | None = None
    model_1: Variant | None = None
    treatment: Treatment
    fitted_ranges: dict[PredictorName, Range]
    regimen_assumed: bool = Field(False, exclude_if=lambda assumed: not assumed)  # the cohort stated none
    # The keys say "rv55" at any level. Defaults are left out of the file, so that older ones keep their hash.
    dose_level_gy: float = Field(PAPER_LEVEL_GY, gt=0, le=200, exclude_if=lambda gy: gy == PAPER_LEVEL_GY)
    # Its own ω1 and ω2. Without them, the clinic's settings apply.
    cutoffs_pct: tuple[_Cutoff, _Cutoff] | None = Field(None, exclude_if=lambda own: own is None)
    largest_reduction_pct: float = Field(
        PAPER_LARGEST_REDUCTION_PCT, gt=0, le=100, exclude_if=lambda pct: pct == PAPER_LARGEST_REDUCTION_PCT
    )

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.variants:
            raise ValueError("it needs model_1 or model_2")
        if self.model_2 and "distance_cm" in self.model_2.reads:
            raise ValueError("only model_1 may use the distance")
        for variant in self.variants.values():
            if missing := variant.reads - set(self.fitted_ranges):
                raise ValueError(f"fitted_ranges lacks {', '.join(sorted(missing))}")
        for name, (low, high) in self.fitted_ranges.items():
            if not (0.1 if name == "distance_cm" else 0) <= low < high - 1e-6 < 1e6:
                raise ValueError(f"the fitted range of {name} must rise from a possible value")
        for equation in (each for variant in self.variants.values() for each in variant.equations.values()):
            if all(self._effect_pct(name, beta) < 1e-4 for name, beta in equation.terms):
                raise ValueError("an equation gives every patient in the fitted ranges the same answer")
        return self

    def _effect_pct(self, name: PredictorName, beta: float) -> float:
        predictor = PREDICTORS[name]
        low, high = map(predictor.transform, self.fitted_ranges[predictor.read_as])
        return abs(beta * (high - low))

    @property
    def metric(self) -> str:
        return f"V{self.dose_level_gy:g}Gy"

    @property
    def names(self) -> dict[Quantity, str]:
        return quantity_names(self.dose_level_gy)

    @property
    def has_papers_metric(self) -> bool:
        """Whether it predicts V55Gy at 60 Gy in 20."""
        papers = Regimen(paper.PRESCRIPTION_GY, paper.FRACTIONS)
        return self.dose_level_gy == PAPER_LEVEL_GY and not self.treatment.regimen.differs_from(papers)

    def limits(self, clinics: Limits) -> Limits:
        """The cut-offs in force: the model's own, or else the clinic's."""
        omega1_pct, omega2_pct = self.cutoffs_pct or clinics.pair
        return Limits(omega1_pct=omega1_pct, omega2_pct=omega2_pct)

    @property
    def variants(self) -> dict[int, Variant]:
        return {number: each for number, each in ((2, self.model_2), (1, self.model_1)) if each}

    def ranges_of(self, variant: Variant) -> dict[PredictorName, Range]:
        """The fitted ranges that bear on a variant: the rectum's does even where it is only a divisor."""
        names = variant.reads | {"overlap_pct", "ctv_pct", "rectum_cc"}
        return {
            name: self.fitted_ranges[name] for name in PREDICTORS if name in names & set(self.fitted_ranges)
        }

    def variant(self, asked: int | None = None) -> tuple[int, Variant]:
        """The variant that is asked for, with its number. The default is Model 2, where there is one."""
        default = max(self.variants)
        number = default if asked is None else asked
        if number not in self.variants:
            cause = f"The model in use has no Model {number} variant."
            raise InputError(cause, f"Use its Model {default}.", field="variant")
        return number, self.variants[number]


def _covariance(residual_sd: float, *names: str) -> dict[str, dict[str, float]]:
    """The least-squares covariance s²(XᵀX)⁻¹ for one or two predictors, from their means and SDs."""
    r = _CORRELATION if len(names) == 2 else 0
    scale = residual_sd**2 / ((paper.PATIENTS - 1) * (1 - r**2))
    slopes = {
        a: {b: scale * (1 if a == b else -r) / (paper.SDS[a] * paper.SDS[b]) for b in names} for a in names
    }
    mixed = {a: -sum(slopes[a][b] * paper.MEANS[b] for b in names) for a in names}
    intercept = residual_sd**2 / paper.PATIENTS - sum(mixed[a] * paper.MEANS[a] for a in names)
    return {"intercept": {"intercept": intercept, **mixed}} | {
        a: {"intercept": mixed[a], **slopes[a]} for a in names
    }


def _published(variant: str, quantity: Quantity) -> Equation:
    """A printed equation with its derived uncertainty. Model 1's covariance can't be recovered."""
    constant, betas = paper.COEFFICIENTS[variant][quantity]
    printed = partial(Equation, intercept=constant, coefficients=dict(betas))
    if variant == "model_1":
        _, _, mae, _ = paper.FIGURES[variant][quantity]
        return printed(residual_sd=_SD_PER_MAE * mae)
    sd, df = _RESIDUAL_SDS[quantity], paper.PATIENTS - 1 - len(betas)
    return printed(residual_sd=sd, degrees_of_freedom=df, covariance=_covariance(sd, *betas))


PUBLISHED = SpacerParameters(
    model_2=Variant(**{quantity: _published("model_2", quantity) for quantity in paper.QUANTITIES}),
    model_1=Variant(**{quantity: _published("model_1", quantity) for quantity in paper.QUANTITIES}),
    treatment=Treatment(
        prescription_gy=paper.PRESCRIPTION_GY,
        fractions=paper.FRACTIONS,
        margin_mm=paper.MARGIN_MM,
        posterior_margin_mm=paper.POSTERIOR_MARGIN_MM,
    ),
    fitted_ranges=paper.RANGES,
)
