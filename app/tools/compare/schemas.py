"""A study's paired rows and settings, and its result."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from app.errors import InputError, LimitError
from app.notices import Notice
from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.contract.results import Interval, Result

MOST_PAIRS = 100_000
MOST_GROUPS = 2_000
MOST_GROUP_COLUMNS = 4
LARGEST_VALUE = 1e12
LONGEST_NAME = 200

Name = Annotated[str, StringConstraints(max_length=LONGEST_NAME, strip_whitespace=True)]
Value = Annotated[float, Field(strict=True, ge=-LARGEST_VALUE, le=LARGEST_VALUE)]
Verdict = Literal["differs", "equivalent", "identical", "too_few"]


class Pair(Frozen):
    """One quantity under both methods. A pair with no `patient` counts as a patient of its own."""

    a: Value
    b: Value
    patient: Name = ""
    group: tuple[Name, ...] = ()  # a value for each group column
    item: Name = ""  # which beam, or which row of the table
    unit: Name = ""


class LeftOut(Frozen):
    """Something that was given and not used."""

    where: str = Field(max_length=1000)
    why: str = Field(max_length=2000)
    group: tuple[Name, ...] | None = None


class Origin(Frozen):
    name: str = Field(max_length=1000)
    sha256: str = Field(pattern="^[0-9a-f]{64}$")


class Provenance(Inputs):
    """How a study's values were reached from tables or plans."""

    left_out: tuple[LeftOut, ...] = entry("Left out", (), max_length=MOST_PAIRS)
    notices: tuple[Notice, ...] = entry("Notes from reading", (), max_length=1000)
    origins: tuple[Origin, ...] = entry("Files", (), max_length=20_000)
    simulated: bool = entry("Simulated patients", False)
    extends: str | None = entry(
        "Extends", None, hint="The ID of a saved study, to which these patients are added.", max_length=64
    )


class PairedRows(Provenance):
    pairs: tuple[Pair, ...] = entry("Pairs", min_length=1, max_length=MOST_PAIRS)
    a_label: Name = entry("Name of method A", "A", min_length=1)
    b_label: Name = entry("Name of method B", "B", min_length=1)
    group_columns: tuple[Name, ...] = entry("Group columns", (), max_length=MOST_GROUP_COLUMNS)

    def group_keys(self) -> list[tuple[str, ...]]:
        """In order of appearance. A group that lost every row is still a group, so that it is reported."""
        lost = [each.group for each in self.left_out if each.group is not None]
        return list(dict.fromkeys([*(pair.group for pair in self.pairs), *lost]))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        keys = self.group_keys()
        if len(set(self.group_columns)) < len(self.group_columns):
            raise InputError("A group column is named twice.", "Name each once.", field="group_columns")
        if any(len(key) != len(self.group_columns) for key in keys):
            remedy = "Give each pair one group value for each of the group columns."
            raise InputError("A pair's group doesn't match the group columns.", remedy, field="pairs")
        if len(keys) > MOST_GROUPS:
            cause = f"There are {len(keys):,} groups, and the limit is {MOST_GROUPS:,}."
            raise LimitError(cause, "Group by fewer columns, or split the table.")
        if len({(pair.group, pair.unit) for pair in self.pairs if pair.unit}) > len(
            {pair.group for pair in self.pairs if pair.unit}
        ):
            remedy = "Convert them to one unit, or group by the column that tells them apart."
            raise InputError("One group holds values in different units.", remedy)
        return self


class Named(Inputs):
    name: str = entry("Study name", "", hint="Leave patients' names out of it.", max_length=120)
    seed: int = entry(
        "Random seed",
        1,
        hint="The same seed gives the same resamples. It is saved with the study.",
        ge=0,
        lt=2**32,
    )


class Settings(Named):
    margin_pct: float | None = entry(
        "Equivalence margin",
        None,
        unit="%",
        hint="The largest mean difference that wouldn't matter. Choose it before you see the result.",
        ge=0.001,
        le=100,
    )
    detail_group: int | None = entry(
        "Group in detail",
        None,
        hint="Its number. The default is the clearest difference.",
        ge=1,
        le=MOST_GROUPS,
    )


class Study(Settings, PairedRows):
    @property
    def title(self) -> str:
        return self.name or f"{self.b_label} against {self.a_label}"


class Columns(Inputs):
    """Which of a table's columns holds what. Those left out are proposed from the table."""

    a: str | None = entry("Method A", None, hint="The present method.", max_length=LONGEST_NAME)
    b: str | None = entry(
        "Method B", None, hint="The new method. Percentages are of B.", max_length=LONGEST_NAME
    )
    patient: str | None = entry("Patient", None, max_length=LONGEST_NAME)
    by: tuple[Name, ...] | None = entry("Group by", None, max_length=MOST_GROUP_COLUMNS)
    unit: str = entry(
        "Unit", "", hint="Of the values, such as MU or Gy, if the table doesn't say.", max_length=20
    )


class PlanOptions(Inputs):
    """What to take from each patient's pair of plans."""

    a: str | None = entry(
        "Plan A", None, hint="Its label, or a word in its label or file name.", max_length=1000
    )
    b: str | None = entry("Plan B", None, hint="The same for the new method.", max_length=1000)
    structures: tuple[Name, ...] = entry(
        "Structures",
        (),
        hint="One a line. Leave it empty for all that both plans have.",
        lines=3,
        max_length=200,
    )
    metrics: tuple[Name, ...] = entry(
        "Metrics",
        (),
        hint=(
            "One a line, such as D95%[Gy], Rectum: V55Gy[%], EUD(a=-10) or NTCP. The default is "
            "Mean, D95% and D2%."
        ),
        lines=3,
        max_length=MOST_GROUPS,
    )
    prescription_gy: float | None = entry(
        "Prescription",
        None,
        unit="Gy",
        hint="For relative metrics, where a plan doesn't state it.",
        gt=0,
        le=500,
    )
    fractions: int | None = entry(
        "Fractions", None, hint="For NTCP, where a plan doesn't state them.", ge=1, le=100
    )
    same_target: bool = entry(
        "Each patient's two plans treat the same target, even where they seem not to", False
    )


class Estimate(Frozen):
    """With its 95% interval. What the data can't give is None, and a notice says why."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


class GroupResult(Frozen):
    group: dict[str, str]
    patients: int
    pairs: int
    verdict: Verdict
    sentence: str
    basis: Literal["percent", "unit"]  # which difference the verdict rests on
    difference_pct: Estimate
    difference: Estimate
    unit: str
    p: float | None
    holm_p: float | None
    patients_needed: int | None
    # Over rows, as in the paper.
    wilcoxon_p: float | None
    shapiro_w: float | None
    shapiro_p: float | None
    skewness: float | None
    spearman_r: float | None
    agreement_pct: Estimate
    warnings: tuple[Notice, ...]

    @property
    def label(self) -> str:
        return " · ".join(value or "(blank)" for value in self.group.values()) or "All pairs"


class AtSize(Interval):
    pairs: int


class WithPatients(Interval):
    patients: int
    pairs: int
    bootstrap_low: float
    bootstrap_high: float


class TestAtSize(Frozen):
    pairs: int
    mean_p: float
    power: float


class Resampling(Frozen):
    """Its differences are on the group's `basis`."""

    by_size: tuple[AtSize, ...]
    by_patients: tuple[WithPatients, ...]
    p_curve: tuple[TestAtSize, ...]
    sufficient_pairs: int | None


class StudyResult(Result):
    groups: tuple[GroupResult, ...]
    detail_group: int
    seed: int
    extends: str | None
