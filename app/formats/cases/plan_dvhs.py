"""One plan's DVHs, whether computed from its RTDOSE, stored in that, or read from a DVH export."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeVar

import numpy as np

from app.dosimetry.dose import DoseGrid
from app.dosimetry.dvh import Dvh, MetricUnavailable, compute_dvh
from app.dosimetry.geometry.structure import Structure
from app.errors import AmbiguousError, InputError
from app.formats.cases.case import Case
from app.formats.cases.choices import Option, choose, matching
from app.formats.cases.exported_plans import ExportedPlan
from app.formats.cases.summation import PlanDose
from app.formats.dicom.plan import Plan
from app.formats.dicom.structure_set import StructureSet
from app.notices import Notice, collecting, report

T = TypeVar("T")
STORED = Notice(
    code="stored_dvh",
    message="The dose file has no grid. These are the planning system's own DVHs, stored in it.",
)
EXPORTED = Notice(
    code="exported_dvh",
    message="The metrics are read from the planning system's DVH export.",
    severity="note",
)
_EXPORT_AGREES = Notice(
    code="export_agrees",
    message="The DVH export among the files agrees with the RTDOSE, and the RTDOSE is used.",
    severity="note",
)
# In a large structure, two calculations of one plan's DVH agree this well: along the curve, as a share of
# the highest dose, and in their means.
_SAME_CURVE = 0.015
_SAME_MEAN_SHARE, _SAME_MEAN_GY = 0.01, 0.1
_LARGE_CC = 10.0
_COMPARED_VOLUMES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])


@dataclass(frozen=True, eq=False)
class PlanDvhs:
    """One plan's DVHs. `name` is the plan's, and `plan` its RTPLAN if that is among the files."""

    name: str
    source: Literal["grid", "stored", "export"]
    description: str  # where the DVHs are from, in words
    plan: Plan | None
    structure_set: StructureSet | None
    dose: PlanDose | None = None
    curves: Mapping[str, Dvh] = field(default_factory=dict)
    exported: ExportedPlan | None = None

    @property
    def exported_gy(self) -> float | None:
        """The prescription that its DVH export states."""
        return self.exported.prescription_gy if self.exported else None

    @cached_property
    def grid(self) -> DoseGrid | None:
        return self.dose.grid() if self.dose and self.source == "grid" else None

    @property
    def names(self) -> list[str]:
        """The structures that have a DVH."""
        drawn = self.structure_set
        if self.source == "grid" and drawn:
            return [name for name in drawn.names if not drawn.is_empty(name)]
        return list(self.curves)

    def dvh(self, structure: str | Structure) -> Dvh:
        """The DVH of one of `names` or, with a grid, of a structure derived from the contours."""
        if grid := self.grid:
            return self.kept("DVH", structure, lambda drawn: compute_dvh(drawn, grid))
        if isinstance(structure, str):
            return self.curves[structure]
        cause = f"“{structure.name}” is derived from contours, so it needs the dose grid."
        raise MetricUnavailable(cause, "Add the plan's RTDOSE, or export a DVH of that structure.")

    def kept(self, what: Hashable, structure: str | Structure, measure: Callable[[Structure], T]) -> T:
        """A measure of a structure in the dose grid, taken once while the case is loaded."""
        scan = self.structure_set
        assert self.dose and scan, "a grid comes with both"
        if isinstance(structure, str):
            return self.dose.kept.get((what, scan, structure), lambda: measure(scan.structure(structure)))
        key = what, scan, structure.name, structure.fingerprint
        return self.dose.kept.get(key, lambda: measure(structure))


def dvh_choices(case: Case, structure_set: StructureSet | None) -> dict[str, str]:
    """The label of each RTDOSE and exported plan, under the key that chooses it."""
    return {option.key: option.label for option in _options(case, structure_set)}


def plan_dvhs(case: Case, structure_set: StructureSet | None, choice: str | None = None) -> PlanDvhs:
    """The DVHs of the chosen plan, or of the only one. Their notices are reported.

    An export beside an RTDOSE counts as a second plan, unless its curves show that it is the same one.
    """
    options = _options(case, structure_set)
    if not options:
        remedy = "Add the plan's RTDOSE, or its DVH as a text export."
        raise InputError("There is no dose among this patient's files.", remedy)
    wanted = matching(options, choice) if choice else options
    doses = [option for option in wanted if isinstance(option.value, PlanDose)]
    if len(doses) != 1 or structure_set is None:
        chosen = choose("plan", options, choice, "plan")
        assert isinstance(chosen, ExportedPlan), "one dose alone is dealt with below"
        report(EXPORTED, *chosen.notices)
        return exported_dvhs(chosen, structure_set)
    found = _from_dose(case, structure_set, doses[0].key)
    others = [option for option in case.export_options() if not _same_curves(found, option.value)]
    labels = ", ".join(f"“{option.label}”" for option in others)
    if any(option in wanted for option in others):
        raise AmbiguousError(
            "The files hold an RTDOSE and a DVH export that is not of the same dose, such as a replan's.",
            f"Choose one of: “{doses[0].label}”, {labels}.",
            field="plan",
        )
    if others:
        message = f"This is the RTDOSE of “{found.name}”. Other DVHs among the files were not used: {labels}."
        report(Notice(code="export_unused", message=message))
    elif case.dvh_exports:
        report(_EXPORT_AGREES)
    return found


def _options(case: Case, structure_set: StructureSet | None) -> list[Option[PlanDose | ExportedPlan]]:
    return [*(case.dose_options(structure_set) if structure_set else ()), *case.export_options()]


def _from_dose(case: Case, structure_set: StructureSet, key: str) -> PlanDvhs:
    dose = case.plan_dose(structure_set, key)
    assert dose, "the key is a dose's"
    if dose.has_grid:
        return PlanDvhs(dose.label, "grid", f"RTDOSE: {dose.label}", dose.plan, structure_set, dose)
    report(STORED)
    description, curves = f"DVHs stored in the RTDOSE: {dose.label}", case.stored_dvhs(structure_set, key)
    return PlanDvhs(dose.label, "stored", description, dose.plan, structure_set, dose, curves)


def exported_dvhs(exported: ExportedPlan, structure_set: StructureSet | None = None) -> PlanDvhs:
    """The DVHs of one plan in an export. Nothing is reported."""
    export, plan = exported.export, exported.plan
    name = (
        plan.label if plan and "variation" not in exported.name else exported.name or export.source.base_name
    )
    return PlanDvhs(
        name,
        "export",
        f"{export.system} export: {exported.name or export.source.base_name}",
        plan,
        structure_set,
        curves={curve.structure: curve.dvh for curve in exported.curves},
        exported=exported,
    )


def _same_curves(found: PlanDvhs, exported: ExportedPlan) -> bool:
    """Whether an export is of this dose: not of another plan by name, and alike in its large structures."""
    if found.plan and exported.name and exported.plan is not found.plan:
        return False
    _ = found.grid  # Its notices belong to the result, and those of the structures compared below don't.
    names, pairs = set(found.names), []
    with collecting():
        for curve in exported.curves:
            try:
                own = found.dvh(curve.structure) if curve.structure in names else None
            except InputError:
                continue
            if own and own.covered_fraction > 0.99 and (own.volume_cc or _LARGE_CC) >= _LARGE_CC:
                if not np.isclose(
                    own.covered_mean_gy, curve.dvh.covered_mean_gy, _SAME_MEAN_SHARE, _SAME_MEAN_GY
                ):
                    return False
                pairs.append([each.dose_at(_COMPARED_VOLUMES) for each in (own, curve.dvh)])
    if not pairs:
        return False
    own_gy, exported_gy = np.swapaxes(pairs, 0, 1)
    return bool(np.abs(own_gy - exported_gy).mean(axis=1).max() <= _SAME_CURVE * own_gy.max())
