"""A trained model as any tool can ask it for an organ's DVH, whichever tool trained it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.dosimetry.reference_plan.intent import Technique
from app.notices import Notice
from app.toolkit.contract.regimen import Regimen
from app.toolkit.dose_prediction.curves import Floats
from app.toolkit.dose_prediction.forecast import Forecast
from app.toolkit.dose_prediction.planning import PlanningCase
from app.toolkit.models.model_file import ModelFile
from app.toolkit.models.ranges import outside_range
from app.toolkit.protocols.matching import Matcher

UNTESTED = "The prediction is an extrapolation, and its interval may be too narrow."
_NEAR_PRESCRIPTION = 0.1
_OTHER_SITE = 2  # A target this many times outside the training volumes is taken to be of another site.


@dataclass(frozen=True)
class Scope:
    """The organs and the patients that a model is for."""

    organs: Sequence[str]  # TG-263 names, or else the clinic's own
    fraction_counts: Sequence[int]
    prescription_range_gy: tuple[float, float]
    target_range_cc: tuple[float, float]
    protocol: str = ""

    def covers(self, case: PlanningCase, matcher: Matcher, protocol: str | None) -> bool:
        """Whether a patient is of the model's site and fractions or, failing those, prescription."""
        regimen, (least_cc, most_cc) = case.regimen, self.target_range_cc
        present = sum(not matcher.absence(organ) for organ in self.organs)
        if (
            2 * present < len(self.organs)
            or not least_cc / _OTHER_SITE <= case.target.volume_cc <= most_cc * _OTHER_SITE
        ):
            return False
        if self.protocol and protocol and self.protocol.casefold() != protocol.casefold():
            return False
        if self.fraction_counts and (regimen.fractions or regimen.fraction_groups):
            return any(map(regimen.admits, self.fraction_counts))
        return not outside_range("", case.top_gy, self.prescription_range_gy, slack=_NEAR_PRESCRIPTION)


@dataclass(frozen=True)
class OrganModel(ABC):
    file: ModelFile[Any]

    @property
    @abstractmethod
    def scope(self) -> Scope: ...

    @abstractmethod
    def forecast(self, case: PlanningCase, organ: str, standard: str) -> Forecast:
        """The DVH of the case's `organ`, which is the model's `standard`. It reports any extrapolation."""

    def covers(self, case: PlanningCase, matcher: Matcher, protocol: str | None) -> bool:
        return self.scope.covers(case, matcher, protocol)


def other_prescription(range_gy: tuple[float, float], gy: float) -> Iterator[Notice]:
    """A caution for a prescription that the training plans didn't have."""
    if reason := outside_range("The prescription", gy, range_gy, "Gy", 1e-4):
        yield Notice(code="prescription_outside_range", message=f"{reason} {UNTESTED}")


def volume_margin(plans: int | None) -> float:
    """The share by which a volume may pass the training range: fewer plans span less of what is usual."""
    return max(0.1, 2.5 / plans) if plans else 0.1


def dose_ceiling(stereotactic: bool, training_maxima: Floats | None = None) -> float:
    """The most that an organ can get, over the prescription: the technique's limit, or a clinic's habit."""
    usual = 0.0 if training_maxima is None else float(np.quantile(training_maxima, 0.9, method="lower"))
    return max(Technique(stereotactic=stereotactic).highest_dose, usual)


def fractions_words(counts: Sequence[int]) -> str:
    """“3 or 5 fractions”, or nothing where no count is stated."""
    return f"{' or '.join(map(str, sorted(counts)))} fractions" if counts else ""


def regimen_words(range_gy: tuple[float, float], counts: Sequence[int]) -> str:
    lowest, highest = range_gy
    dose = str(Regimen(lowest)) if lowest == highest else f"{lowest:g} to {highest:g} Gy"
    return f"{dose} in {fractions_words(counts) or 'an unstated number of fractions'}"
