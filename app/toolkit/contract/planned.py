"""A plan's dose, alone or with other plans added, and the value of any metric in it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, NamedTuple

from pydantic import Field

from app.dosimetry.dose import DoseGrid
from app.dosimetry.dose_sum import Course, DoseSum
from app.dosimetry.dvh import Dvh, MetricUnavailable, compute_dvh
from app.dosimetry.geometry.structure import Structure
from app.dosimetry.metrics import Metric, evaluate, parse_metric
from app.dosimetry.radiobiology import Conversion, declared
from app.errors import InputError
from app.formats.cases.added_plans import PlacedDose, placed_doses
from app.formats.cases.case import Case
from app.formats.cases.plan_dvhs import PlanDvhs
from app.formats.dicom.plan import Plan
from app.notices import Notice, report
from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.inputs import entry
from app.toolkit.contract.planned_indices import TargetIndices
from app.toolkit.contract.regimen import EffectiveDoseInputs, settle_fractions
from app.toolkit.display.numbers import counted

MOST_ADDED = 8
MOST_CONVERSIONS = 8  # Each takes a grid of its own.


class SumInputs(EffectiveDoseInputs):
    """Which plans to add to the chosen one, and how."""

    add_plan: tuple[str, ...] = entry(
        "Plans to add",
        (),
        hint="Such as an earlier course, by label or UID. One on another scan needs a rigid registration.",
        max_length=MOST_ADDED,
    )
    sum_alpha_beta_gy: float | None = entry(
        "α/β for a sum in EQD2",
        None,
        unit="Gy",
        hint="Without it, physical doses are added.",
        gt=0,
        le=100,
    )
    add_fractions: tuple[Annotated[int, Field(ge=1, le=200)], ...] = entry(
        "Fractions of the added plans",
        (),
        hint="One number for each, in their order. Needed only where an RTPLAN doesn't state it.",
        max_length=MOST_ADDED,
    )


class AddedPlan(Frozen):
    plan: str
    fractions: int | None
    registration: bool  # whether it came from another scan, through a rigid registration


class PlannedDose:
    """One plan's DVHs and metrics. A DVH or an index is computed once while its case is loaded."""

    added: tuple[AddedPlan, ...] = ()
    alpha_beta_gy: float | None = None

    def __init__(self, dvhs: PlanDvhs, fractions: int | None = None, rbe_weighted: bool = False) -> None:
        self.dvhs, self.rbe_weighted = dvhs, rbe_weighted
        self.fractions = fractions or (dvhs.plan.fractions if dvhs.plan else None)
        self._indices = TargetIndices(dvhs)

    @property
    def alone(self) -> "PlannedDose":
        """The chosen plan without any added to it."""
        return self

    @property
    def grid(self) -> DoseGrid | None:
        return self.dvhs.grid

    def dvh(self, structure: str | Structure) -> Dvh:
        """The DVH of a structure of the plan, by name, or of one derived from its contours."""
        return self.dvhs.dvh(structure)

    def value(
        self, structure: str | Structure, metric: str | Metric, prescription_gy: float | None = None
    ) -> float:
        """The metric in its own unit. It raises MetricUnavailable where the metric is not evaluable."""
        metric = parse_metric(metric) if isinstance(metric, str) else metric
        dvh = self.dvh(structure)
        if metric.needs_surroundings:
            return self._indices.value(structure, dvh, metric, prescription_gy)
        if metric.conversion:
            _require_acute(self.dvhs.plan)
            dvh = declared(dvh, self.rbe_weighted)
        return evaluate(dvh, metric, prescription_gy, self.fractions)


class _Part(NamedTuple):
    name: str
    plan: Plan | None
    course: Course


class _SummedDose(PlannedDose):
    """The chosen plan and others. A metric that states its own α/β converts each plan before adding."""

    def __init__(self, alone: PlannedDose, placed: Sequence[PlacedDose], inputs: SumInputs) -> None:
        super().__init__(alone.dvhs, alone.fractions, inputs.rbe_weighted)
        self._alone, self._placed, self.alpha_beta_gy = alone, placed, inputs.sum_alpha_beta_gy
        typed = inputs.add_fractions or [None] * len(placed)
        self.added = tuple(map(_added, placed, typed))
        self.conversion = Conversion("EQD2", self.alpha_beta_gy) if self.alpha_beta_gy else None
        self._sums: dict[Conversion | None, DoseSum] = {}

    @property
    def alone(self) -> PlannedDose:
        return self._alone

    @property
    def grid(self) -> DoseGrid:
        return self._sum(self.conversion)

    def dvh(self, structure: str | Structure) -> Dvh:
        return self._dvh(structure, self.conversion)

    def value(
        self, structure: str | Structure, metric: str | Metric, prescription_gy: float | None = None
    ) -> float:
        metric = parse_metric(metric) if isinstance(metric, str) else metric
        conversion = metric.conversion or self.conversion
        if metric.needs_surroundings or (conversion and (metric.needs_prescription or metric.is_index)):
            cause = f"{metric} describes one plan's own dose, and not {'an EQD2' if conversion else 'a'} sum."
            raise MetricUnavailable(cause, "Ask for it without the added plans.")
        return evaluate(self._dvh(structure, conversion), replace(metric, conversion=None), prescription_gy)

    def _dvh(self, structure: str | Structure, conversion: Conversion | None) -> Dvh:
        self.require(conversion)
        what = conversion, self.fractions, self.added, tuple(placed.dose.files for placed in self._placed)
        return self.dvhs.kept(what, structure, lambda drawn: compute_dvh(drawn, self._sum(conversion)))

    def _sum(self, conversion: Conversion | None) -> DoseSum:
        if conversion not in self._sums:
            if len(self._sums) == MOST_CONVERSIONS:
                cause = f"A sum can be given in at most {MOST_CONVERSIONS} scales of dose at a time."
                raise MetricUnavailable(cause, "Ask for fewer values of α/β.")
            self._sums[conversion] = DoseSum.of([part.course for part in self._parts], conversion)
        return self._sums[conversion]

    def require(self, conversion: Conversion | None) -> None:
        """Refuse doses that can't be added, or can't be converted first."""
        for name, plan, (grid, fractions) in self._parts:
            if grid.effective:
                raise InputError(
                    f"“{name}” is an effective dose, which may be in EQD2 or BED, so it is not added.",
                    "If it is only RBE-weighted, say so. Otherwise export the physical dose.",
                    field="rbe_weighted",
                )
            if conversion:
                _require_acute(plan)
            if conversion and not fractions:
                cause = f"{conversion} needs the fractions of “{name}”, which the files don't state."
                field = "fractions" if plan is self.dvhs.plan and not self.fractions else "add_fractions"
                raise MetricUnavailable(cause, "Enter them.", field=field)

    @cached_property
    def _parts(self) -> list[_Part]:
        assert self.dvhs.grid, "plans are added only to a grid"
        plans = [(self.dvhs.name, self.dvhs.plan, self.dvhs.grid, self.fractions)] + [
            (added.plan, placed.dose.plan, placed.grid, added.fractions)
            for placed, added in zip(self._placed, self.added, strict=True)
        ]
        return [
            _Part(name, plan, Course(declared(grid, self.rbe_weighted), fractions))
            for name, plan, grid, fractions in plans
        ]

    def notice(self) -> Notice:
        """What was added, and how."""
        places = [
            "",
            *(" through a rigid registration" if a.registration else " on the same scan" for a in self.added),
        ]
        parts = [
            f"“{name}”{place}" + (f" ({counted(course.fractions, 'fraction')})" if course.fractions else "")
            for (name, _, course), place in zip(self._parts, places, strict=True)
        ]
        how = (
            f"Each was converted to {self.conversion} voxel by voxel, from its own fractions"
            if self.conversion
            else "Physical doses were added, whatever their dose per fraction"
        )
        message = (
            f"This is a sum: {' plus '.join(parts)}. {how}. No recovery between courses is allowed for, "
            "and the sum is known only inside every plan's dose grid."
        )
        return Notice(code="plans_added", message=message)


def planned_dose(
    case: Case, dvhs: PlanDvhs, inputs: SumInputs | None = None, fractions: int | None = None
) -> PlannedDose:
    """The chosen plan's dose, with the plans that `inputs` add to it. A sum's notice is reported."""
    inputs = inputs or SumInputs()
    alone = PlannedDose(dvhs, fractions, inputs.rbe_weighted)
    if inputs.add_fractions and len(inputs.add_fractions) != len(inputs.add_plan):
        cause = "The added plans and their numbers of fractions don't pair up."
        raise InputError(cause, "Give one number for each added plan, or none.", field="add_fractions")
    if not inputs.add_plan:
        if inputs.sum_alpha_beta_gy:
            remedy = "Choose a plan to add, or ask for a metric such as Mean(α/β=3)[EQD2Gy]."
            raise InputError(
                "There is an α/β for a sum, but no plan to add.", remedy, field="sum_alpha_beta_gy"
            )
        return alone
    total = _SummedDose(alone, placed_doses(case, dvhs, inputs.add_plan), inputs)
    total.require(total.conversion)  # A sum that can't be made is refused as a whole.
    report(total.notice())
    return total


def _added(placed: PlacedDose, typed: int | None) -> AddedPlan:
    fractions = settle_fractions(placed.dose.plan, typed)
    return AddedPlan(plan=placed.dose.label, fractions=fractions, registration=placed.is_registered)


def _require_acute(plan: Plan | None) -> None:
    """Refuse to convert protracted irradiation, during which tissue repairs."""
    if plan and plan.is_brachy and not plan.is_high_dose_rate:
        raise MetricUnavailable(
            f"“{plan.label}” is brachytherapy but not HDR, so its EQD2 and BED depend on the dose rate.",
            "Ask for physical dose.",
        )
