"""A spacer model's parameters: linear equations for Pre-RV55 and ΔRV55, and what they predict."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.results import Interval
from app.tools.spacer.method.predictors import PREDICTORS, PredictorName
from app.tools.spacer.method.student import t_975, t_cdf

Quantity = Literal["pre_rv55_pct", "delta_rv55_pct"]
QUANTITIES: dict[Quantity, str] = {"pre_rv55_pct": "Pre-RV55", "delta_rv55_pct": "ΔRV55"}
OMEGAS: dict[Quantity, str] = {"pre_rv55_pct": "ω1", "delta_rv55_pct": "ω2"}  # their limits
Range = tuple[float, float]


def clip_pct(value: float) -> float:
    return min(max(value, 0.0), 100.0)


class Prediction(NamedTuple):
    """What a new patient's value may be: Student's t about `mean`."""

    mean: float
    sd: float
    df: int | None

    @property
    def half_width(self) -> float:
        return t_975(self.df) * self.sd

    def interval(self) -> Interval:
        """The 95% prediction interval, kept to what a share of the rectum can be."""
        mean, half = self.mean, self.half_width
        return Interval(value=clip_pct(mean), low=clip_pct(mean - half), high=clip_pct(mean + half))

    def chance_of_reaching(self, limit: float) -> float:
        return t_cdf((self.mean - limit) / self.sd, self.df)


class Equation(Frozen):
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
            if not _positive_definite([[self.covariance[a][b] for b in terms] for a in terms]):
                raise ValueError("the covariance is not symmetric and positive definite")
        return self

    @property
    def terms(self) -> list[tuple[PredictorName, float]]:
        """In one order, however the file had them."""
        return [(name, self.coefficients[name]) for name in PREDICTORS if name in self.coefficients]

    def mean(self, values: Mapping[PredictorName, float]) -> float:
        return self.intercept + sum(beta * values[name] for name, beta in self.coefficients.items())

    def predict(self, values: Mapping[PredictorName, float]) -> Prediction:
        variance = self.residual_sd**2
        if self.covariance is not None:
            point = [("intercept", 1.0), *((name, values[name]) for name in self.coefficients)]
            variance += sum(u * self.covariance[a][b] * v for a, u in point for b, v in point)
        return Prediction(self.mean(values), math.sqrt(variance), self.degrees_of_freedom)


def _positive_definite(matrix: list[list[float]]) -> bool:
    """It is so when it is symmetric and every pivot of Gaussian elimination is positive."""
    if not matrix:
        return True
    (pivot, *top), *rest = matrix
    if pivot <= 0 or not all(
        math.isclose(row[0], value, rel_tol=1e-6, abs_tol=1e-12) for row, value in zip(rest, top, strict=True)
    ):
        return False
    return _positive_definite(
        [[value - row[0] * above / pivot for value, above in zip(row[1:], top, strict=True)] for row in rest]
    )


class Variant(Frozen):
    pre_rv55_pct: Equation
    delta_rv55_pct: Equation

    @property
    def equations(self) -> dict[Quantity, Equation]:
        return {"pre_rv55_pct": self.pre_rv55_pct, "delta_rv55_pct": self.delta_rv55_pct}

    @property
    def reads(self) -> set[PredictorName]:
        """What its predictors are made from."""
        names = (*self.pre_rv55_pct.coefficients, *self.delta_rv55_pct.coefficients)
        return {PREDICTORS[name].read_as for name in names}


class Treatment(Frozen):
    """How the patients behind a model were planned."""

    prescription_gy: float = Field(gt=0, le=200)
    fractions: int = Field(ge=1, le=100)
    margin_mm: float = Field(ge=0, le=30)
    posterior_margin_mm: float = Field(ge=0, le=30)

    @property
    def regimen(self) -> str:
        return f"{self.prescription_gy:g} Gy in {self.fractions} fractions"

    @property
    def margins(self) -> str:
        return f"{self.margin_mm:g} mm, {self.posterior_margin_mm:g} mm posteriorly"

    @property
    def conditions(self) -> dict[str, str]:
        return {"Regimen": self.regimen, "PTV margin": self.margins, "Scan": "Before the implant"}


class SpacerParameters(Frozen):
    """As in the paper, Model 2 needs only volumes, and Model 1 may use the wall's distance too."""

    model_2: Variant | None = None
    model_1: Variant | None = None
    treatment: Treatment
    fitted_ranges: dict[PredictorName, Range]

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
    def variants(self) -> dict[int, Variant]:
        return {number: each for number, each in ((2, self.model_2), (1, self.model_1)) if each}

    @property
    def default_variant(self) -> int:
        return 2 if self.model_2 else 1
