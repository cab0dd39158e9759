"""A protocol: a named set of goals, and the patients whom it covers."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from app.dosimetry.protocols.goals import LIVER_FUNCTIONS, NO_CIRRHOSIS, Goal, liver_function_words
from app.errors import InputError
from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.inputs import Inputs, entry, validate
from app.toolkit.contract.regimen import Regimen
from app.toolkit.protocols.goal_text import parse_goals
from app.toolkit.protocols.prescriptions import parse_targets

LiverFunction = Literal["none", "A", "B", "C"]
# A plan's stated dose is often a reference point's, a little off the round prescription.
_TOLERANCE = 0.03


class ProtocolChoice(Inputs):
    """What chooses a protocol, and the goals in it that cover a patient."""

    protocol: str | None = entry(
        "Protocol", None, hint="Its name. Without it, the one that fits the plan is used.", max_length=1000
    )
    child_pugh: LiverFunction | None = entry(
        "Liver function",
        None,
        hint="Goals are judged only for the patients that they cover.",
        labels=LIVER_FUNCTIONS,
    )

    @field_validator("child_pugh", mode="before")
    @classmethod
    def _any_case(cls, grade: object) -> object:
        if not isinstance(grade, str):
            return grade
        return NO_CIRRHOSIS if grade.strip().lower() == NO_CIRRHOSIS else grade.strip().upper()


class ProtocolText(Inputs):
    """What an admin writes. A condition that is left empty holds for any patient."""

    name: str = entry("Name", min_length=1, max_length=100)
    site: str = entry("Site", "", hint="Such as Liver or Prostate.", max_length=60)
    fractions: tuple[Annotated[int, Field(ge=1, le=100)], ...] = entry(
        "Fractions", (), hint="Each number of fractions that it applies to.", max_length=100
    )
    lowest_gy: float | None = entry("Lowest prescription", None, unit="Gy", gt=0, le=300)
    highest_gy: float | None = entry("Highest prescription", None, unit="Gy", gt=0, le=300)
    lowest_fraction_gy: float | None = entry("Lowest dose per fraction", None, unit="Gy", gt=0, le=300)
    highest_fraction_gy: float | None = entry("Highest dose per fraction", None, unit="Gy", gt=0, le=300)
    liver_function: tuple[LiverFunction, ...] = entry("Liver function", (), labels=LIVER_FUNCTIONS)
    targets: tuple[str, ...] = entry(
        "Targets with their own prescription",
        (),
        hint="One per line, like PTV_Low=56, in Gy.",
        lines=2,
        max_length=50,
    )
    source: str = entry("Source", "", hint="The publication or the clinic's document.", max_length=500)
    goals: tuple[str, ...] = entry(
        "Goals", (), hint="Each like “Duodenum: D0.5cc[Gy] <= 30 / 32”.", lines=8, max_length=2000
    )

    @field_validator("name", "site", "source")
    @classmethod
    def _one_line(cls, text: str) -> str:
        return " ".join(text.split())

    @model_validator(mode="after")
    def _readable(self) -> Self:
        parse_goals(self.goals)
        parse_targets(self.targets, "targets")
        for kind in ("gy", "fraction_gy"):
            if (getattr(self, f"lowest_{kind}") or 0) > (getattr(self, f"highest_{kind}") or 300):
                raise InputError(
                    "The lowest dose is above the highest.", "Swap them.", field=f"lowest_{kind}"
                )
        return self

    @property
    def text(self) -> "ProtocolText":
        """Only what an admin writes, without a subclass's own fields."""
        return validate(ProtocolText, self.model_dump(include=set(ProtocolText.model_fields)))

    @property
    def parsed_goals(self) -> tuple[Goal, ...]:
        return parse_goals(self.goals)

    @property
    def whom(self) -> str:
        """The patients whom it covers, in words."""
        per_fraction = _span(self.lowest_fraction_gy, self.highest_fraction_gy)
        parts = (
            _span(self.lowest_gy, self.highest_gy),
            _counts(self.fractions),
            per_fraction and f"{per_fraction} a fraction",
            liver_function_words(self.liver_function),
        )
        return ", ".join(filter(None, parts))

    def admits_prescription(self, gy: float | None) -> bool:
        return gy is None or _within(gy, self.lowest_gy, self.highest_gy)

    def unknowns(self, regimen: Regimen) -> list[str]:
        """What would have to be known of a plan, to tell that its fractionation is the protocol's."""
        by_dose = self.lowest_fraction_gy or self.highest_fraction_gy
        lacks_count = (self.fractions or by_dose) and not regimen.fractions
        lacks_dose = by_dose and not regimen.prescription_gy
        return ["the prescription"] * bool(lacks_dose) + ["the number of fractions"] * bool(lacks_count)


class ProtocolStamp(Frozen):
    """Which protocol a result was judged by."""

    key: str
    name: str
    version: int
    source: str
    confirmed: bool

    @property
    def label(self) -> str:
        return self.name if self.confirmed else f"{self.name} (unconfirmed)"

    @property
    def citation(self) -> str:
        version = f", version {self.version}" if self.version else ""
        return f"{self.label}{version}. {self.source}".removesuffix(". ")


class Protocol(ProtocolText):
    """One version of a protocol. One that was typed, or read from a file, has the version 0."""

    key: str = ""  # what a clinic keeps it under, through changes of its name
    version: int = 0
    starter: bool = False  # it came with Foredose, whether or not the clinic has edited it since
    confirmed: bool = True  # a starter isn't, until an admin has checked it against its source

    def misfits(self, regimen: Regimen, liver_function: str | None) -> Iterator[str]:
        """What is known of a plan that makes the limits invalid for it: its fractionation or its liver."""
        gy, count = regimen.prescription_gy, regimen.fractions
        if regimen.brachytherapy and (self.starter or self.unknowns(regimen)):
            yield "brachytherapy"
        elif self.fractions and not any(map(regimen.admits, self.fractions)):
            yield str(regimen._replace(prescription_gy=None))
        elif gy and count and not _within(gy / count, self.lowest_fraction_gy, self.highest_fraction_gy):
            yield f"{gy / count:.3g} Gy a fraction"
        if liver_function and self.liver_function and liver_function not in self.liver_function:
            yield liver_function_words((liver_function,))

    @property
    def stamp(self) -> ProtocolStamp:
        return ProtocolStamp(**self.model_dump(include=set(ProtocolStamp.model_fields)))


def _within(value: float, low: float | None, high: float | None) -> bool:
    return (low or 0) * (1 - _TOLERANCE) <= value <= (high or value) * (1 + _TOLERANCE)


def _span(low: float | None, high: float | None) -> str:
    if low and high:
        return f"{low:g} Gy" if low == high else f"{low:g} to {high:g} Gy"
    return f"at least {low:g} Gy" if low else f"at most {high:g} Gy" if high else ""


def _counts(fractions: tuple[int, ...]) -> str:
    counts = sorted(set(fractions))
    if len(counts) > 2 and counts[-1] - counts[0] == len(counts) - 1:
        return f"{counts[0]} to {counts[-1]} fractions"
    return f"{' or '.join(map(str, counts))} fraction{'s' * (counts != [1])}" if counts else ""
