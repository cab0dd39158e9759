"""The plans in a case's DVH exports, each matched to its RTPLAN."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from app.formats.cases.grouping import is_nameless
from app.formats.dicom.plan import Plan
from app.formats.dvh_exports.curves import Curve
from app.formats.dvh_exports.reading import DvhExport
from app.notices import Notice

_LABEL_LENGTH = 16  # RT Plan Label is a short string, so a longer name is cut
_SAME_PRESCRIPTION = 0.02
# RayStation writes "PLAN (CT)", and either name may hold brackets of its own.
_SCAN_SUFFIX = re.compile(r"\s*\((?:[^()]|\([^()]*\))*\)$")
_VARIATION = re.compile(r"\(variation of plan: (.*)\)$")


@dataclass(frozen=True, eq=False)
class ExportedPlan:
    """One plan's curves in an export. `name` is the export's own for it, and may be empty."""

    export: DvhExport
    name: str
    curves: tuple[Curve, ...]
    prescription_gy: float | None
    plan: Plan | None
    notices: tuple[Notice, ...]

    @property
    def label(self) -> str:
        return f"{self.name or self.export.source.base_name} (DVH export)"


def exported_plans(
    exports: Sequence[DvhExport], plans: Sequence[Plan], undosed: Sequence[Plan], has_dicom: bool
) -> Iterator[ExportedPlan]:
    """Every plan of every export. `undosed` are those of `plans` that have no RTDOSE."""
    for export in exports:
        notices = [Notice(code="export_note", message=note) for note in export.notes]
        if has_dicom and is_nameless(export.patient):
            message = "The DVH export names no patient. It was confirmed to be this patient's."
            notices.append(Notice(code="export_confirmed", message=message, severity="note"))
        for name in export.plans:
            curves = tuple(curve for curve in export.curves if curve.plan == name)
            stated_gy = next(filter(None, (curve.prescription_gy for curve in curves)), None)
            if name:
                fitting = _plans_named(name, export.system, plans)
            else:
                fitting = list(undosed) if len(plans) == 1 else []
            plan = fitting[0] if len(fitting) == 1 and _allows(fitting[0], stated_gy) else None
            doubts = _doubts(name, plan, plans)
            yield ExportedPlan(export, name, curves, stated_gy, plan, (*notices, *doubts))


def _plans_named(name: str, system: str, plans: Sequence[Plan]) -> list[Plan]:
    """The plans that an export's name stands for, with or without what the planning system adds to it."""
    bare = _SCAN_SUFFIX.sub("", name) if system == "RayStation" else name
    if variation := _VARIATION.search(name):
        bare = variation[1]
    for text in map(_plain, (name, bare)):
        if found := [plan for plan in plans if text in (_plain(plan.label), _plain(plan.name))]:
            return found
    cut = _plain(bare[:_LABEL_LENGTH])
    return [plan for plan in plans if _plain(plan.label) == cut and len(plan.name) <= _LABEL_LENGTH]


def _plain(label: str) -> str:
    return " ".join(label.casefold().split())


def _allows(plan: Plan, stated_gy: float | None) -> bool:
    """Whether the export's prescription is one of the plan's, if both state any."""
    if not stated_gy or not plan.prescriptions_gy:
        return True
    return any(math.isclose(stated_gy, gy, rel_tol=_SAME_PRESCRIPTION) for gy in plan.prescriptions_gy)


def _doubts(name: str, plan: Plan | None, plans: Sequence[Plan]) -> Iterator[Notice]:
    if plan and not name:
        message = f"The DVH export names no plan, and is taken to be of the only RTPLAN, “{plan.label}”."
        yield Notice(code="plan_assumed", message=message)
    elif plans and not plan:
        labels = ", ".join(f"“{each.label}”" for each in plans)
        message = (
            f"The DVH export{f' of “{name}”' if name else ''} matches no single RTPLAN among the files "
            f"({labels}) in name and prescription, so no RTPLAN's prescription or fractions are used."
        )
        yield Notice(code="plan_unmatched", message=message)
