"""The DVHs and outcomes of a dose-response fit, and its result."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from app.errors import InputError
from app.formats.patient import patient_key
from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.contract.regimen import EffectiveDoseInputs
from app.toolkit.contract.results import Interval, Result
from app.toolkit.contract.study import Study
from app.tools.compare.schemas import MOST_PAIRS, Name, StudySettings

MOST_PATIENTS = 2000
MOST_BINS = 2000

Endpoint = Literal["complication", "control"]


class Outcome(Frozen):
    """Whether one patient had the complication or tumour control, and their fractions if the table says."""

    patient: Name = ""
    event: bool
    fractions: int | None = Field(None, ge=1, le=100, strict=True)


class Followed(Outcome):
    """One patient's outcome, with their differential DVH in physical dose."""

    fractions: int = Field(ge=1, le=100, strict=True)
    dose_gy: tuple[Annotated[float, Field(ge=0, le=1000, strict=True)], ...] = Field(max_length=MOST_BINS)
    volume_fraction: tuple[Annotated[float, Field(ge=0, le=1, strict=True)], ...] = Field(
        max_length=MOST_BINS
    )

    @property
    def histogram(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return self.dose_gy, self.volume_fraction

    @model_validator(mode="after")
    def _differential(self) -> Self:
        if len(self.dose_gy) != len(self.volume_fraction) or abs(sum(self.volume_fraction) - 1) > 0.01:
            raise ValueError("each dose needs a volume fraction, and the fractions must add up to 1")
        return self


class LkbModel(Inputs):
    endpoint: Endpoint = entry(
        "Endpoint",
        "complication",
        labels={"complication": "Complication (NTCP)", "control": "Tumour control (TCP)"},
    )
    alpha_beta_gy: float | None = entry(
        "α/β",
        None,
        unit="Gy",
        hint="For conversion to EQD2. The default is 3 for a complication and 10 for tumour control.",
        ge=0.1,
        le=100,
    )
    fixed_n: float | None = entry(
        "Fixed volume parameter n",
        None,
        hint="For a complication. With n fixed, fewer events suffice. Leave it empty to fit n too.",
        ge=0.01,
        le=1,
    )
    fixed_a: float | None = entry(
        "Fixed gEUD exponent a",
        None,
        hint="For tumour control, such as −10. Leave it empty to fit a too.",
        ge=-100,
        le=-1,
    )

    @property
    def is_control(self) -> bool:
        return self.endpoint == "control"

    @property
    def used_alpha_beta_gy(self) -> float:
        return self.alpha_beta_gy or (10 if self.is_control else 3)

    @property
    def held_n(self) -> float | None:
        """The n that is fixed, which is 1/a for a tumour. Raises if the other endpoint's is given."""
        unused = "fixed_n" if self.is_control else "fixed_a"
        if getattr(self, unused) is not None:
            cause = "n can be fixed only for a complication, and a only for tumour control."
            raise InputError(cause, "Check the endpoint, or leave this empty.", field=unused)
        return 1 / self.fixed_a if self.fixed_a else self.fixed_n


class LkbSettings(LkbModel, StudySettings):
    structure: Name = entry(
        "Organ or target", hint="Its name in the files, or its TG-263 name.", min_length=1
    )

    def settings(self) -> dict[str, Any]:
        return self.model_dump(include=set(LkbSettings.model_fields))


class LkbOptions(EffectiveDoseInputs):
    """What to take from each patient's files."""

    plan: str | None = entry(
        "Treated plan", None, hint="Its label, or a word in it, where patients have several.", max_length=200
    )
    fractions: int | None = entry(
        "Fractions", None, hint="Where neither the plan nor the table says.", ge=1, le=100
    )


class LkbRequest(LkbOptions, LkbSettings):
    """All that the user enters for a fit, besides the files."""


class LkbStudy(LkbSettings, Study):
    patients: tuple[Followed, ...] = entry("Patients", max_length=MOST_PATIENTS)
    # They update the patients of a saved fit, when this one extends it.
    other_outcomes: tuple[Outcome, ...] = entry("Outcomes with no DVH", (), max_length=MOST_PAIRS)

    @property
    def rows(self) -> tuple[Followed, ...]:
        return self.patients

    @property
    def title(self) -> str:
        return self.name or f"{'TCP' if self.is_control else 'LKB'} fit for {self.structure}"

    @model_validator(mode="after")
    def _each_once(self) -> Self:
        named = [patient_key(each.patient) for each in self.patients if each.patient]
        if len(set(named)) < len(named):
            raise InputError("A patient is listed twice.", "Give each patient once.", field="patients")
        return self


class LkbResult(Result):
    patients: int
    events: int
    endpoint: Endpoint = "complication"
    alpha_beta_gy: float | None = None
    n: Interval  # negative for a tumour
    m: Interval
    td50_gy: Interval  # for tumour control, TCD50
    gamma50: Interval | None = None  # the normalised slope at 50%, 1/(m·√(2π))
    eud_a: Interval  # 1/n
    log_likelihood: float
    usable_resamples: int
    seed: int
