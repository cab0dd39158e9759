"""A case's plans and their DVHs: computed from an RTDOSE, stored in one, or read from a DVH export."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from posixpath import commonpath
from typing import Literal, TypeVar

import numpy as np

from app.dosimetry.dose import DoseGrid
from app.dosimetry.dvh import Dvh, MetricUnavailable, compute_dvh
from app.dosimetry.geometry.structure import Structure
from app.errors import AmbiguousError, InputError
from app.formats.cases.case import Case
from app.formats.cases.choices import Option, choose, matching
from app.formats.cases.exported_plans import ExportedPlan
from app.formats.cases.summation import PlanDose, same_frame
from app.formats.dicom.plan import Plan
from app.formats.dicom.structure_set import StructureSet
from app.notices import Notice, collecting, report

T = TypeVar("T")
DvhSource = Literal["grid", "stored", "export"]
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
_NOT_ANATOMY = ("SUPPORT", "MARKER", "FIXATION", "BOLUS", "ISOCENTER", "REGISTRATION")
_LARGE_CC = 10.0
_COMPARED_VOLUMES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])


@dataclass(frozen=True, eq=False)
class PlanDvhs:
    """One plan's DVHs. `name` is the plan's, and `plan` its RTPLAN if that is among the files."""

    name: str
    source: DvhSource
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


@dataclass(frozen=True)
class CasePlan:
    """A plan on any of a case's scans, with or without DVHs. `label` is unique in the case."""

    case: Case
    name: str
    files: tuple[str, ...]
    plan: Plan | None = None
    dose: PlanDose | None = None
    export: ExportedPlan | None = None
    label: str = ""

    @property
    def prescription_gy(self) -> float | None:
        planned_gy = self.plan.prescription_gy if self.plan else None
        return planned_gy or (self.export.prescription_gy if self.export else None)

    @property
    def fractions(self) -> int | None:
        return self.plan.fractions if self.plan else None

    @property
    def frame_of_reference(self) -> str:
        if self.dose:
            return self.dose.files[0].frame_of_reference
        return self.plan.frame_of_reference if self.plan else ""

    @cached_property
    def dvhs(self) -> PlanDvhs:
        """Its DVHs, on the structure set that it was made on. There are none for an RTPLAN alone."""
        if self.export:
            return exported_dvhs(self.export)
        if self.dose and (structure_set := self._structure_set(self.dose)):
            return _dose_dvhs(self.case, structure_set, self.dose, self.dose.files[0].uid)
        source: DvhSource = "grid" if self.dose and self.dose.has_grid else "stored"
        return PlanDvhs(self.name, source, self.label, self.plan, None, self.dose)

    @cached_property
    def structures(self) -> list[str]:
        """The names of the structures that have a DVH, without couches, markers and the like."""
        drawn = self.dvhs.structure_set if self.dvhs.source == "grid" else None
        return [name for name in self.dvhs.names if not (drawn and drawn.roi_type(name) in _NOT_ANATOMY)]

    def dvh(self, name: str) -> Dvh:
        """The DVH of one of `structures`. Its notices are reported."""
        if self.dvhs.curves:
            report(*(self.export.notices if self.export else [STORED]))
        return self.dvhs.dvh(name)

    def _structure_set(self, dose: PlanDose) -> StructureSet | None:
        scans = self.case.structure_sets
        fitting = [each for each in scans if same_frame(each.frames, self.frame_of_reference)]
        found = [each for each in fitting if each.uid in dose.structure_set_uids] or fitting
        if len(found) > 1:
            cause = f"Several structure sets could be that of the plan “{self.label}”."
            raise AmbiguousError(cause, "Give only the one that it was made on.")
        return found[0] if found else None


def plans_of(case: Case) -> list[CasePlan]:
    """Every dose, exported plan and RTPLAN with neither, in the order of their labels."""
    report(*case.notices)
    found = []
    for dose in case.plan_doses:
        files = tuple(each.source.name for each in (dose.plan, *dose.files) if each)
        found.append(CasePlan(case, dose.label, files, dose.plan, dose))
    for export in case.exported_plans:
        files = tuple(each.source.name for each in (export.export, export.plan) if each)
        name = export.name or export.export.source.name
        found.append(CasePlan(case, name, files, export.plan, export=export))
    bare = [plan for plan in case.plans if all(each.plan is not plan for each in found)]
    found += (CasePlan(case, plan.label, (plan.source.name,), plan) for plan in bare)
    names = Counter(each.name for each in found)
    paths = [each.files[0].lstrip("/") for each in found]
    folder = f"{commonpath(paths)}/" if paths else ""
    labels = [
        each.name if names[each.name] == 1 else f"{each.name} ({file.removeprefix(folder)})"
        for each, file in zip(found, paths, strict=True)
    ]
    counts = Counter(labels)
    labelled = (
        replace(each, label=label if counts[label] == 1 else f"{label} {number}")
        for number, (each, label) in enumerate(zip(found, labels, strict=True), 1)
    )
    return sorted(labelled, key=lambda each: each.label.casefold())


def dvh_choices(case: Case, structure_set: StructureSet | None) -> dict[str, str]:
    """The label of each RTDOSE and exported plan, under the key that chooses it."""
    return {option.key: option.label for option in _options(case, structure_set)}


def plan_dvhs(case: Case, structure_set: StructureSet | None, choice: str | None = None) -> PlanDvhs:
    """The DVHs of the chosen plan, or of the only one. Their notices are reported.

    An export beside an RTDOSE counts as a second plan, unless its curves show that it is the same one.
    """
    report(*case.notices)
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
    dose = case.plan_dose(structure_set, doses[0].key)
    assert dose, "the key is a dose's"
    found = _dose_dvhs(case, structure_set, dose, doses[0].key)
    if found.source == "stored":
        report(STORED)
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


def _dose_dvhs(case: Case, structure_set: StructureSet, dose: PlanDose, key: str) -> PlanDvhs:
    if dose.has_grid:
        return PlanDvhs(dose.label, "grid", f"RTDOSE: {dose.label}", dose.plan, structure_set, dose)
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
