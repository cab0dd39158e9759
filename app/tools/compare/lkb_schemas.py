"""The DVHs and outcomes of an LKB fit, and its result."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from app.errors import InputError
from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.inputs import entry
from app.toolkit.contract.results import Interval, Result
from app.tools.compare.schemas import Name, Named, Provenance

MOST_PATIENTS = 2000
MOST_BINS = 2000


class Followed(Frozen):
    """One patient's differential DVH, in physical dose, and whether the complication occurred."""

    patient: Name = ""
    event: bool
    fractions: int = Field(ge=1, le=100, strict=True)
    dose_gy: tuple[Annotated[float, Field(ge=0, le=1000, strict=True)], ...] = Field(max_length=MOST_BINS)
    volume_fraction: tuple[Annotated[float, Field(ge=0, le=1, strict=True)], ...] = Field(
        max_length=MOST_BINS
    )

    @model_validator(mode="after")
    def _differential(self) -> Self:
        if len(self.dose_gy) != len(self.volume_fraction) or abs(sum(self.volume_fraction) - 1) > 0.01:
            raise ValueError("each dose needs a volume fraction, and the fractions must add up to 1")
        return self


class LkbSettings(Named):
    structure: Name = entry("Organ", hint="Its name in the files, or its TG-263 name.", min_length=1)
    alpha_beta_gy: float = entry(
        "α/β", 3, unit="Gy", hint="For converting doses to 2 Gy fractions.", ge=0.1, le=100
    )
    fixed_n: float | None = entry(
        "Hold n at",
        None,
        hint="With n held, fewer events suffice. Leave it empty to fit n too.",
        ge=0.01,
        le=1,
    )

    def settings(self) -> dict[str, Any]:
        return self.model_dump(include=set(LkbSettings.model_fields))


class LkbSource(LkbSettings):
    """The settings, and what to take from each patient's files."""

    plan: str | None = entry(
        "Treated plan", None, hint="Its label, or a word in it, where patients have several.", max_length=200
    )
    fractions: int | None = entry(
        "Fractions", None, hint="Where neither the plan nor the table says.", ge=1, le=100
    )


class LkbStudy(LkbSettings, Provenance):
    patients: tuple[Followed, ...] = entry("Patients", max_length=MOST_PATIENTS)

    @property
    def title(self) -> str:
        return self.name or f"LKB fit for {self.structure}"

    @model_validator(mode="after")
    def _each_once(self) -> Self:
        named = [each.patient.casefold() for each in self.patients if each.patient]
        if len(set(named)) < len(named):
            raise InputError("A patient is listed twice.", "Give each patient once.", field="patients")
        return self


class LkbResult(Result):
    patients: int
    events: int
    n: Interval
    m: Interval
    td50_gy: Interval
    eud_a: Interval  # 1/n
    log_likelihood: float
    usable_resamples: int
    seed: int
