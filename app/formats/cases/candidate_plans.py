"""Every plan in a case, on any scan and as DICOM or DVH text, and picking one by a word."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from posixpath import commonpath
from typing import Literal

from app.dosimetry.dose import DoseGrid
from app.dosimetry.dvh import Dvh
from app.errors import AmbiguousError, InputError
from app.formats.cases.case import Case
from app.formats.cases.exported_plans import ExportedPlan
from app.formats.cases.plan_dvhs import STORED, PlanDvhs, exported_dvhs
from app.formats.cases.summation import PlanDose, same_frame
from app.formats.dicom.plan import Plan
from app.formats.dicom.structure_set import StructureSet
from app.formats.names import candidates
from app.notices import report

_NOT_ANATOMY = ("SUPPORT", "MARKER", "FIXATION", "BOLUS", "ISOCENTER", "REGISTRATION")


@dataclass(frozen=True)
class Candidate:
    """A plan with its dose or DVHs, if it has any. `name` is its own, and `label` is unique in the case."""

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
    def grid(self) -> DoseGrid | None:
        return self.dose.grid() if self.dose and self.dose.has_grid else None

    @cached_property
    def structure_set(self) -> StructureSet | None:
        if self.dose is None:
            return None
        named = self.dose.files[0].structure_set_uids + (self.plan.structure_set_uids if self.plan else ())
        fitting = [
            each for each in self.case.structure_sets if same_frame(each.frames, self.frame_of_reference)
        ]
        found = [each for each in fitting if each.uid in named] or fitting
        if len(found) > 1:
            cause = f"Several structure sets could be that of the plan “{self.label}”."
            raise AmbiguousError(cause, "Give only the one that it was made on.")
        return found[0] if found else None

    @cached_property
    def curves(self) -> Mapping[str, Dvh]:
        """The planning system's own curves, where there is no grid to compute them from."""
        if self.dose and self.structure_set and not self.dose.has_grid:
            return self.case.stored_dvhs(self.structure_set, self.dose.files[0].uid)
        return {curve.structure: curve.dvh for curve in self.export.curves} if self.export else {}

    @cached_property
    def structures(self) -> list[str]:
        """The names of the structures that have a DVH."""
        drawn = self.structure_set
        if drawn is None or self.curves:
            return list(self.curves)
        return [
            name
            for name in drawn.names
            if not drawn.is_empty(name) and drawn.roi_type(name) not in _NOT_ANATOMY
        ]

    def find_structure(self, wanted: str, aliases: Mapping[str, str]) -> str:
        """The structure that has this name, or else this TG-263 name."""
        if not self.structures:
            remedy = "Add its RTDOSE and RTSTRUCT, or its DVH export."
            raise InputError(f"The plan “{self.label}” has no DVHs.", remedy)
        found = (
            [name for name in self.structures if name == wanted]
            or [name for name in self.structures if name.casefold() == wanted.casefold()]
            or candidates(self.structures, wanted, aliases)
        )
        if len(found) > 1:
            raise AmbiguousError(f"“{wanted}” could be {' or '.join(found)}.", "Name the one that you mean.")
        if not found:
            remedy = f"It has: {', '.join(self.structures[:20])}{'…' if len(self.structures) > 20 else '.'}"
            raise InputError(f"The plan “{self.label}” has no DVH for “{wanted}”.", remedy)
        return found[0]

    @cached_property
    def dvhs(self) -> PlanDvhs:
        if self.export:
            return exported_dvhs(self.export)
        source: Literal["grid", "stored"] = "stored" if self.curves else "grid"
        return PlanDvhs(self.name, source, self.label, self.plan, self.structure_set, self.dose, self.curves)

    def dvh(self, name: str) -> Dvh:
        """The DVH of one of `structures`. Its notices are reported."""
        if self.curves:
            report(*(self.export.notices if self.export else [STORED]))
        return self.dvhs.dvh(name)


def plans_of(case: Case) -> list[Candidate]:
    """Every dose, exported plan and RTPLAN with neither, in the order of their labels."""
    found = []
    for dose in case.plan_doses:
        files = tuple(each.source.name for each in (dose.plan, *dose.files) if each)
        found.append(Candidate(case, dose.label, files, dose.plan, dose))
    for export in case.exported_plans:
        files = tuple(each.source.name for each in (export.export, export.plan) if each)
        name = export.name or export.export.source.name
        found.append(Candidate(case, name, files, export.plan, export=export))
    bare = [plan for plan in case.plans if all(each.plan is not plan for each in found)]
    found += (Candidate(case, plan.label, (plan.source.name,), plan) for plan in bare)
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


def pick(plans: list[Candidate], text: str) -> Candidate:
    """The plan that `text` names: by its label, or by a word in its label, file name or folder."""
    typed = text.strip().casefold()
    word = re.compile(rf"(?<![^\W_]){re.escape(typed)}(?![^\W_])")
    tests: list[Callable[[Candidate], object]] = [
        lambda plan: plan.label == text,
        lambda plan: typed in (plan.label.casefold(), plan.name.casefold()),
        lambda plan: any(f"/{file.casefold()}".endswith(f"/{typed}") for file in plan.files),
        lambda plan: word.search(plan.name.casefold()),
        lambda plan: any(word.search(file.casefold()) for file in plan.files),
    ]
    narrowed, matched = plans, False
    for test in tests:
        if fitting := [plan for plan in narrowed if test(plan)]:
            narrowed, matched = fitting, True
            if len(fitting) == 1:
                return fitting[0]
    if matched:
        raise AmbiguousError(f"“{text}” fits {len(narrowed)} plans.", f"Choose one of: {listed(narrowed)}.")
    remedy = f"Choose one of: {listed(plans)}." if plans else "Add its RTPLAN, RTDOSE or DVH export."
    raise InputError(f"No plan is named “{text}”.", remedy)


def listed(plans: list[Candidate]) -> str:
    return ", ".join(f"“{plan.label}”" for plan in plans[:20])
