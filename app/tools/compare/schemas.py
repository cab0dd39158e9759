"""The paired rows and settings of a comparison, and its result."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from app.errors import InputError, LimitError
from app.notices import Notice
from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.contract.regimen import EffectiveDoseInputs
from app.toolkit.contract.results import Result
from app.toolkit.contract.study import Study
from app.tools.compare.method.endpoints import Key, Margin, margins_of
from app.tools.compare.method.groups import Estimate, WorstPatient
from app.tools.compare.method.patient_level import Tolerance, Verdict

MOST_PAIRS = 100_000
MOST_GROUPS = 2_000
MOST_GROUP_COLUMNS = 4
LARGEST_VALUE = 1e12
LONGEST_NAME = 200

Name = Annotated[str, StringConstraints(max_length=LONGEST_NAME, strip_whitespace=True)]
Value = Annotated[float, Field(strict=True, ge=-LARGEST_VALUE, le=LARGEST_VALUE)]


class Pair(Frozen):
    """One quantity under both methods. A pair with no `patient` counts as a patient of its own."""

    a: Value
    b: Value
    patient: Name = ""
    group: tuple[Name, ...] = ()  # a value for each group column
    item: Name = ""  # which beam, or which row of the table
    unit: Name = ""


class PairedRows(Study):
    """The values of a comparison, as they are read from a table or from plans."""

    pairs: tuple[Pair, ...] = entry("Pairs", min_length=1, max_length=MOST_PAIRS)
    a_label: Name = entry("Name of method A", "A", min_length=1)
    b_label: Name = entry("Name of method B", "B", min_length=1)
    group_columns: tuple[Name, ...] = entry("Group columns", (), max_length=MOST_GROUP_COLUMNS)
    patient_column: Name | None = entry("Patient column", None)

    @property
    def rows(self) -> tuple[Pair, ...]:
        return self.pairs

    def group_keys(self) -> list[tuple[str, ...]]:
        """Each group's values, in order of appearance. One that lost every row is still reported."""
        lost = [each.group for each in self.left_out if each.group is not None]
        return list(dict.fromkeys([*(pair.group for pair in self.pairs), *lost]))

    def group_units(self) -> dict[Key, str]:
        """Each group's unit, which is empty where none is stated."""
        return dict.fromkeys(self.group_keys(), "") | {p.group: p.unit for p in self.pairs if p.unit}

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


class StudySettings(Inputs):
    name: str = entry("Study name", "", hint="Leave patients' names out of it.", max_length=120)
    seed: int = entry(
        "Random seed",
        1,
        hint="The same seed gives the same resamples. It is saved with the study.",
        ge=0,
        lt=2**32,
    )


class Settings(StudySettings):
    margin_pct: float | None = entry(
        "Equivalence margin",
        None,
        unit="%",
        hint="The largest mean difference that wouldn't matter, in percent of B. Choose it beforehand.",
        ge=0.001,
        le=100,
    )
    margins: tuple[Name, ...] = entry(
        "Margins for single metrics, or in a unit",
        (),
        hint="Such as “1 Gy”, “D2%: 1 Gy”, “PTV1 D99%: 3%” or “V20Gy: 2 points”. The most specific applies.",
        lines=2,
        max_length=200,
    )
    primary: tuple[Name, ...] = entry(
        "Primary endpoints",
        (),
        hint="Such as “PTV1 D2%”, or “D99%” for every structure. Their p-values are adjusted for these "
        "alone, so name them before you see the result.",
        lines=2,
        max_length=200,
    )
    detail_group: int | None = entry(
        "Comparison in detail",
        None,
        hint="Its number. The default is the most important finding.",
        ge=1,
        le=MOST_GROUPS,
    )


class Comparison(Settings, PairedRows):
    @property
    def title(self) -> str:
        return self.name or f"{self.b_label} against {self.a_label}"

    def group_margins(self) -> dict[Key, Margin]:
        """The margin that the settings give each group, where they give one."""
        return margins_of(self.margins, self.margin_pct, self.group_units())


class Methods(Inputs):
    """Each method's column in a table; or its plans' label, or a word in their label or file name."""

    a: str | None = entry("Method A", None, hint="The current method: its column or plan.", max_length=1000)
    b: str | None = entry("Method B", None, hint="The new method. Percentages are of B.", max_length=1000)


class Columns(Methods):
    """Which of a table's columns holds what. Those left out are proposed from the table."""

    patient: str | None = entry(
        "Patient", None, hint="The column of patient IDs, or “(none)”.", max_length=LONGEST_NAME
    )
    by: tuple[Name, ...] | None = entry(
        "Group by",
        None,
        hint="A column such as Site or Metric. Each of its values is compared separately.",
        max_length=MOST_GROUP_COLUMNS,
    )
    unit: str = entry(
        "Unit", "", hint="Of the values, such as MU or Gy, if the table doesn't say.", max_length=20
    )


class PlanOptions(EffectiveDoseInputs, Methods):
    """What to take from each patient's pair of plans."""

    structures: tuple[Name, ...] = entry(
        "Structures",
        (),
        hint="The default is all that both plans have.",
        lines=3,
        max_length=200,
    )
    metrics: tuple[Name, ...] = entry(
        "Metrics",
        (),
        hint="Such as Rectum: V55Gy[%], PTV: CI, gEUD(a=-10) or NTCP. The default is Mean, D95% and D2%.",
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
    primary: bool = False
    margin: Margin | None = None
    tolerance: Tolerance | None = None  # where the interval lies against the margin
    patients_past_margin: int | None = None
    worst_patient: WorstPatient | None = None
    t_interval: Estimate = Estimate()  # on the `basis`, before it is lengthened for skewness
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


class ComparisonResult(Result):
    groups: tuple[GroupResult, ...]
    detail_group: int
    seed: int
    extends: str | None
