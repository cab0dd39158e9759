"""A case's structures, volumes and DVH metrics. The command, the page and the API all show this summary."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from app.dosimetry.dose import DoseGrid
from app.dosimetry.dvh import Dvh, compute_dvh
from app.dosimetry.metrics import MetricUnavailable, evaluate
from app.errors import InputError, LimitError
from app.formats.dicom.files import Kind
from app.notices import Notice
from app.toolkit.contract.results import SIMULATED_CASE
from app.toolkit.dvh.schemas import DoseSource, DvhRequest, DvhSummary, StructureSummary

if TYPE_CHECKING:
    from app.formats.cases.case import Case
    from app.formats.dicom.structure_set import StructureSet

_SOURCE_NOTICES = {
    "stored": Notice(
        code="stored_dvh",
        message="The dose file has no grid. These are the planning system's own DVHs, stored in it.",
    ),
    "export": Notice(
        code="exported_dvh",
        message="The metrics are read from the planning system's DVH export.",
        severity="note",
    ),
    "none": Notice(
        code="no_dose",
        message="There is no dose for this structure set, so only volumes are given.",
        severity="note",
    ),
}


@dataclass(frozen=True)
class Curve:
    """A structure and, unless `note` says why not, its DVH."""

    name: str
    volume_cc: float | None
    dvh: Dvh | None = None
    note: str | None = None
    plan: str | None = None
    prescription_gy: float | None = None
    is_empty: bool = False


@dataclass(frozen=True)
class CaseDvhs:
    source: DoseSource
    curves: list[Curve]
    warnings: tuple[Notice, ...] = ()
    structure_set: "StructureSet | None" = None
    dose: DoseGrid | None = None
    plan: str | None = None
    prescription_gy: float | None = None


def summarise(case: "Case", request: DvhRequest) -> DvhSummary:
    return tabulate(case_dvhs(case, request), request)


def case_dvhs(case: "Case", request: DvhRequest) -> CaseDvhs:
    """From the DICOM dose if there is one, and otherwise from the text exports."""
    has_dicom_dose = case.sources_of(Kind.DOSE) and case.sources_of(Kind.STRUCTURE_SET)
    if case.sources_of(Kind.DVH_TEXT) and (not has_dicom_dose or request.plan in export_plans(case)):
        found = _from_exports(case, request)
    else:
        found = _from_dicom(case, request)
    marks = [SIMULATED_CASE] if case.simulated else []
    marks += [_SOURCE_NOTICES[found.source]] if found.source in _SOURCE_NOTICES else []
    return replace(found, warnings=(*marks, *found.warnings))


def volumes_only(case: "Case", structure_set: str | None) -> CaseDvhs:
    """The contours, whatever is wrong with the dose."""
    chosen = case.structure_set(structure_set)
    curves = [_contoured_or_why_not(chosen, name, None, None) for name in chosen.names]
    return CaseDvhs("none", curves, (SIMULATED_CASE,) if case.simulated else (), chosen)


def tabulate(found: CaseDvhs, request: DvhRequest) -> DvhSummary:
    metrics = request.parsed_metrics() if found.source != "none" else {}
    structures = []
    for curve in found.curves:
        values: dict[str, float | None] = dict.fromkeys(metrics)
        withheld = {} if curve.dvh else dict.fromkeys(metrics, curve.note or "")
        for text, metric in metrics.items():
            if curve.dvh is None:
                break
            try:
                values[text] = _tidy(
                    evaluate(curve.dvh, metric, request.prescription_gy or curve.prescription_gy)
                )
            except MetricUnavailable as why:
                withheld[text] = str(why)
        structures.append(
            StructureSummary(
                name=curve.name,
                volume_cc=None if curve.volume_cc is None else _tidy(curve.volume_cc),
                metrics=values,
                withheld=withheld,
                empty=curve.is_empty,
                covered_fraction=curve.dvh and _tidy(curve.dvh.covered_fraction),
                plan=curve.plan,
                note=curve.note,
            )
        )
    return DvhSummary(
        warnings=found.warnings,
        dose_source=found.source,
        structure_set=found.structure_set and found.structure_set.label,
        plan=found.plan,
        prescription_gy=request.prescription_gy or found.prescription_gy,
        structures=tuple(structures),
    )


def _from_dicom(case: "Case", request: DvhRequest) -> CaseDvhs:
    structure_set = case.structure_set(request.structure_set)
    names = list(dict.fromkeys(map(structure_set.exact_name, request.structure))) or structure_set.names
    chosen = case.plan_dose(structure_set, request.plan)
    dose = chosen.grid() if chosen and chosen.has_grid else None
    stored = case.stored_dvhs(structure_set, request.plan) if chosen and not dose else None
    prescription_gy = chosen.plan.prescription_gy if chosen and chosen.plan else None
    measure = _contoured if request.structure else _contoured_or_why_not
    curves = [
        replace(measure(structure_set, name, dose, stored), prescription_gy=prescription_gy) for name in names
    ]
    source: DoseSource = "grid" if dose else "stored" if chosen else "none"
    return CaseDvhs(
        source, curves, (), structure_set, dose, chosen.label if chosen else None, prescription_gy
    )


def _contoured_or_why_not(
    structure_set: "StructureSet", name: str, dose: DoseGrid | None, stored: dict[str, Dvh] | None
) -> Curve:
    """One structure that can't be measured doesn't hide the others."""
    try:
        return _contoured(structure_set, name, dose, stored)
    except LimitError as error:
        error.file = structure_set.source.name
        raise
    except InputError as error:
        return Curve(name, None, note=f"{error.cause} {error.remedy}")


def _contoured(
    structure_set: "StructureSet", name: str, dose: DoseGrid | None, stored: dict[str, Dvh] | None
) -> Curve:
    structure = structure_set.structure(name)
    dvh = stored.get(name) if stored else None
    if structure.is_empty and not dvh:
        return Curve(name, 0, note="Empty, since no contour encloses a volume.", is_empty=True)
    notes = []
    if len(structure.runs_mm) > 1:
        notes.append("It skips slices, and those gaps are not counted as volume.")
    if dose:
        dvh = compute_dvh(structure, dose)
        if dvh.covered_fraction < 1:
            notes.append(f"{dvh.outside_share.capitalize()} of it is outside the dose grid.")
    elif stored is not None and not dvh:
        notes.append("The dose file stores no DVH for it.")
    volume_cc = dvh.volume_cc if dvh and structure.is_empty else structure.volume_cc
    return Curve(name, volume_cc, dvh, " ".join(notes) or None)


def export_plans(case: "Case") -> list[str]:
    return list(dict.fromkeys(curve.plan for curve in _exported_curves(case) if curve.plan))


def _exported_curves(case: "Case") -> Iterator[Curve]:
    for export in case.dvh_exports:
        curves = [
            Curve(c.structure, c.dvh.volume_cc, c.dvh, None, c.plan, c.prescription_gy) for c in export.curves
        ]
        curves += [
            Curve(name, None, None, "Empty, since the export has no DVH for it.", plan, is_empty=True)
            for name, plan in export.empty
        ]
        for curve in curves:
            plan = curve.plan
            if len(case.dvh_exports) > 1:
                plan = f"{plan} ({export.source.name})" if plan else export.source.name
            yield replace(curve, plan=plan or None)


def _from_exports(case: "Case", request: DvhRequest) -> CaseDvhs:
    curves = list(_exported_curves(case))
    if request.plan:
        curves = _named(curves, "plan", request.plan, [curve.plan or "" for curve in curves])
    names = [curve.name for curve in curves]
    curves = [
        curve for name in request.structure for curve in _named(curves, "structure", name, names)
    ] or curves
    plans, prescriptions = (
        {curve.plan for curve in curves},
        {curve.prescription_gy for curve in curves if curve.dvh},
    )
    return CaseDvhs(
        "export",
        curves,
        tuple(
            Notice(code="export_note", message=note) for export in case.dvh_exports for note in export.notes
        ),
        plan=plans.pop() if len(plans) == 1 else None,
        prescription_gy=prescriptions.pop() if len(prescriptions) == 1 else None,
    )


def _named(curves: list[Curve], what: str, typed: str, names: Sequence[str]) -> list[Curve]:
    exact = typed in names
    found = [
        c for c, name in zip(curves, names, strict=True) if (name == typed if exact else _same(typed, name))
    ]
    if not found:
        listed = ", ".join(filter(None, dict.fromkeys(names)))
        remedy = f"Choose one of: {listed}." if listed else f"Leave the {what} out."
        raise InputError(f"The DVH export has no {what} named “{typed}”.", remedy, field=what)
    return found


def _same(typed: str | None, name: str) -> bool:
    return typed is not None and typed.casefold() == name.casefold()


def _tidy(value: float) -> float:
    """Without the digits that only single precision put there."""
    return float(f"{value:.7g}")
