"""EQD2 and BED, generalised equivalent uniform dose (gEUD), and Lyman-Kutcher-Burman NTCP."""

import math
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np

from app.dosimetry.dose import DoseGrid
from app.dosimetry.dvh import Dvh, MetricUnavailable
from app.errors import InputError
from app.notices import Notice, report

Dose = TypeVar("Dose", float, np.ndarray)
Distribution = TypeVar("Distribution", DoseGrid, Dvh)


def _require_positive(field: str, value: float) -> None:
    if not 0 < value < math.inf:
        raise InputError(f"{field} must be a positive number.", "Correct it and try again.", field=field)


@dataclass(frozen=True)
class Lkb:
    """The Lyman-Kutcher-Burman parameters. `td50_gy` is in 2 Gy fractions."""

    n: float
    m: float
    td50_gy: float
    alpha_beta_gy: float

    def __post_init__(self) -> None:
        for field, value in vars(self).items():
            _require_positive(field, value)

    def probability(self, geud_gy: float) -> float:
        return math.erfc((self.td50_gy - geud_gy) / (self.m * self.td50_gy * math.sqrt(2))) / 2


# Late rectal toxicity: Michalski et al. 2010, doi:10.1016/j.ijrobp.2009.03.078.
# α/β is that of Paetkau et al. 2020, doi:10.1002/acm2.12860.
RECTUM_LKB = Lkb(n=0.09, m=0.13, td50_gy=76.9, alpha_beta_gy=3.0)


def declared(dose: Distribution, rbe_weighted: bool) -> Distribution:
    """The dose, freed for conversion to EQD2 if it is effective and the user says that it is RBE-weighted."""
    if not (dose.effective and rbe_weighted):
        return dose
    message = "The effective dose is converted to EQD2, since it was stated to be RBE-weighted only."
    report(Notice(code="rbe_weighted", message=message, severity="note"))
    return replace(dose, effective=False)


def require_convertible(dose: DoseGrid | Dvh) -> None:
    """Refuse an effective dose, which may be in EQD2 or BED already."""
    if dose.effective:
        raise MetricUnavailable(
            "The dose is an effective dose, which may be in EQD2 already, so it is not converted to EQD2.",
            "If it is RBE-weighted and not converted already, say so. Otherwise export the physical dose.",
            field="rbe_weighted",
        )


def eqd2(dose_gy: Dose, fractions: float, alpha_beta_gy: float) -> Dose:
    """The linear-quadratic equivalent of a total dose given in equal fractions."""
    _require_positive("fractions", fractions)
    _require_positive("alpha_beta_gy", alpha_beta_gy)
    return dose_gy * (dose_gy / fractions + alpha_beta_gy) / (2 + alpha_beta_gy)


@dataclass(frozen=True)
class Conversion:
    """A conversion of physical dose to EQD2 or BED, by the linear-quadratic model."""

    kind: Literal["EQD2", "BED"]
    alpha_beta_gy: float

    def __str__(self) -> str:
        return f"{self.kind} (α/β = {self.alpha_beta_gy:g} Gy)"

    @property
    def per_eqd2(self) -> float:
        return 1 if self.kind == "EQD2" else 1 + 2 / self.alpha_beta_gy

    def converted_gy(self, physical_gy: Dose, fractions: float) -> Dose:
        return eqd2(physical_gy, fractions, self.alpha_beta_gy) * self.per_eqd2

    def physical_gy(self, converted_gy: float, fractions: float) -> float:
        ratio_gy = self.alpha_beta_gy
        root_gy = math.sqrt(ratio_gy**2 + 4 * converted_gy / self.per_eqd2 * (2 + ratio_gy) / fractions)
        return fractions * (root_gy - ratio_gy) / 2


def geud(dvh: Dvh, a: float, fractions: float | None = None, alpha_beta_gy: float | None = None) -> float:
    """(Σ vᵢ·Dᵢᵃ)^(1/a) in Gy: of the physical dose or, given fractions and α/β, of EQD2."""
    if not math.isfinite(a) or a == 0:
        raise InputError(
            "The gEUD exponent must be a number other than 0.", "Use 1 for the mean dose.", field="a"
        )
    if (fractions is None) != (alpha_beta_gy is None):
        raise InputError("EQD2 needs both the number of fractions and α/β.", "Give both.", field="fractions")
    if fractions is not None:
        require_convertible(dvh)

    def power_mean(whole: Dvh) -> float:
        dose_gy, fraction = whole.differential()
        dose_gy = np.maximum(dose_gy, 0)
        if fractions is not None and alpha_beta_gy is not None:
            dose_gy = eqd2(dose_gy, fractions, alpha_beta_gy)
        # Relative to the dose that dominates, no power overflows.
        dominant_gy = dose_gy.max() if a > 0 else dose_gy.min()
        if dominant_gy == 0:
            return 0.0
        return float(dominant_gy * (fraction @ (dose_gy / dominant_gy) ** a) ** (1 / a))

    return dvh.settled("gEUD", power_mean)


def ntcp(dvh: Dvh, lkb: Lkb, fractions: float) -> float:
    """The probability of the complication, from 0 to 1."""
    return lkb.probability(geud(dvh, 1 / lkb.n, fractions, lkb.alpha_beta_gy))
