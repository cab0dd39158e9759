"""The prescription and the fractions that a result is for, from a plan and from what the user typed."""

import math
from typing import NamedTuple

from app.errors import AmbiguousError, InputError
from app.formats.cases.case import Case
from app.formats.dicom.plan import Plan
from app.formats.dicom.structure_set import StructureSet
from app.notices import Notice, report
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.display.numbers import counted

# A plan's stated dose is often a reference point's, a little off the round prescription.
PRESCRIPTION_TOLERANCE = 0.01


class EffectiveDoseInputs(Inputs):
    """The inputs of a tool that converts dose to EQD2. Pass `rbe_weighted` to `radiobiology.declared`."""

    rbe_weighted: bool = entry(
        "An effective dose is RBE-weighted, and not yet converted to EQD2",
        False,
        hint="For EQD2, BED or NTCP from an RTDOSE of the type EFFECTIVE, such as a proton plan's.",
    )


class Regimen(NamedTuple):
    """A prescription and its fractions, None if unknown. `fraction_groups` has a plan's several counts."""

    prescription_gy: float | None = None
    fractions: int | None = None
    brachytherapy: bool = False
    fraction_groups: tuple[int, ...] = ()

    def __str__(self) -> str:
        if self.brachytherapy:
            return "brachytherapy"
        dose = "" if self.prescription_gy is None else f"{self.prescription_gy:.4g} Gy"
        count = "" if self.fractions is None else counted(self.fractions, "fraction")
        if self.fraction_groups and not count:
            groups = " + ".join(map(str, self.fraction_groups))
            count = f"fraction groups of {groups} (a sum of {sum(self.fraction_groups)})"
        return " in ".join(filter(None, (dose, count)))

    def admits(self, fractions: int) -> bool:
        """Whether the course could have this many fractions. Fraction groups may or may not share days."""
        if self.fractions:
            return fractions == self.fractions
        groups = self.fraction_groups
        return not groups or max(groups) <= fractions <= sum(groups)

    def differs_from(self, other: "Regimen") -> bool:
        """Whether two regimens differ, ignoring any dose or count that either leaves out."""
        if any(a.fractions and not b.admits(a.fractions) for a, b in ((self, other), (other, self))):
            return True
        if self.prescription_gy and other.prescription_gy:
            return not _same_dose(self.prescription_gy, other.prescription_gy)
        return self.brachytherapy != other.brachytherapy


def plan_regimen(plan: Plan | None, *, highest_level: bool = False) -> Regimen:
    """What a plan states. Several dose levels give no prescription, unless the highest is asked for."""
    if plan is None:
        return Regimen()
    dose_gy = max(plan.prescriptions_gy, default=None) if highest_level else plan.prescription_gy
    groups = plan.fraction_counts
    return Regimen(dose_gy, plan.fractions, plan.is_brachy, groups if len(groups) > 1 else ())


def settle_regimen(
    plan: Plan | None,
    typed: Regimen,
    *,
    exported_gy: float | None = None,
    highest_level: bool = False,
) -> Regimen:
    """The typed values, completed from the plan. `exported_gy` is a DVH export's prescription.

    A typed value that contradicts the plan is used, with a caution, and is then not completed from it:
    where the plan states the other value, that has to be typed too.
    """
    planned = plan_regimen(plan, highest_level=highest_level)
    planned = planned._replace(prescription_gy=planned.prescription_gy or exported_gy)
    if not str(planned):
        return typed
    levels = ", at its highest dose level" if plan and highest_level and plan.prescriptions_gy[1:] else ""
    name = f"The plan “{plan.label}”" if plan else "The exported plan"
    stated = f"{name} is {planned}{levels}."
    if str(typed) and planned.differs_from(typed):
        conflict = f"{stated} But {typed} was entered."
        for field in ("prescription_gy", "fractions"):
            if getattr(typed, field) is None and (getattr(planned, field) or planned.brachytherapy):
                remedy = "Enter both the prescription and the fractions to override the plan, or neither."
                raise InputError(conflict, remedy, field=field)
        report(Notice(code="plan_overridden", message=f"{conflict} The entry is used."))
        return typed
    report(Notice(code="regimen_from_plan", message=stated, severity="note"))
    if planned.fraction_groups and not typed.fractions:
        message = (
            f"{name} doesn't say whether its fraction groups follow each other or share days, "
            "so the number of fractions is unknown. Enter it."
        )
        report(Notice(code="fraction_groups", message=message))
    return planned._replace(
        prescription_gy=typed.prescription_gy or planned.prescription_gy,
        fractions=typed.fractions or planned.fractions,
    )


def settle_fractions(plan: Plan | None, typed: int | None) -> int | None:
    """The typed number of fractions, with a caution if it contradicts the plan, or else the plan's."""
    planned = plan_regimen(plan)
    if plan and typed and not planned.admits(typed):
        message = (
            f"The plan “{plan.label}” is {planned}. But {Regimen(None, typed)} was entered, and is used."
        )
        report(Notice(code="plan_overridden", message=message))
    return typed or planned.fractions


def case_regimen(
    case: Case,
    structure_set: StructureSet,
    choice: str | None,
    typed: Regimen,
    *,
    highest_level: bool = False,
) -> Regimen:
    """The regimen for a tool that reads no dose. It asks which plan is meant only where that matters."""
    try:
        plans = [case.plan(structure_set, choice)]
    except AmbiguousError as error:
        plans = list(case.plans_for(structure_set))
        regimens = {plan_regimen(plan, highest_level=highest_level) for plan in plans}
        if len(regimens) > 1 and not (typed.prescription_gy and typed.fractions):
            cause = f"{error.cause} Their regimens differ."
            raise AmbiguousError(cause, error.remedy, field="plan") from None
    settled = [settle_regimen(plan, typed, highest_level=highest_level) for plan in plans]
    return settled[0]


def _same_dose(one_gy: float, other_gy: float) -> bool:
    return math.isclose(one_gy, other_gy, rel_tol=PRESCRIPTION_TOLERANCE)
