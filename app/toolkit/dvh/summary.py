"""A case's structures, volumes and DVH metrics. The command, the page and the API all show this summary."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from app.dosimetry.dose import DoseGrid
from app.dosimetry.dvh import Dvh
from app.dosimetry.metrics import Metric, MetricUnavailable
from app.errors import InputError, LimitError
from app.formats.cases.added_plans import main_plan
from app.formats.cases.case import Case
from app.formats.cases.choices import choose, matching
from app.formats.cases.exported_plans import ExportedPlan
from app.formats.cases.plan_dvhs import EXPORTED, PlanDvhs, exported_dvhs, plan_dvhs
from app.formats.dicom.files import Kind
from app.formats.dicom.structure_set import StructureSet
from app.notices import Notice, collecting, report
from app.toolkit.contract.planned import AddedPlan, PlannedDose, planned_dose
from app.toolkit.contract.regimen import settle_fractions
from app.toolkit.contract.results import SIMULATED_CASE
from app.toolkit.dvh.schemas import DoseSource, DvhRequest, DvhSummary, StructureSummary

EMPTY = "Empty, since no contour encloses a volume."
_NO_DOSE = Notice(
    code="no_dose",
    message="There is no dose for this structure set, so only volumes are given.",
    severity="note",
)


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
    warnings: tuple[Notice, ...] = ()
    dose: PlannedDose | None = None  # where its metrics come from, if it has a DVH


@dataclass(frozen=True)
class CaseDvhs:
    """The curves that a summary is made from, and the contours and dose for its pictures."""

    source: DoseSource
    curves: list[Curve]
    warnings: tuple[Notice, ...] = ()
    structure_set: StructureSet | None = None
    dose: DoseGrid | None = None  # the chosen plan's alone
    plan: str | None = None
    prescription_gy: float | None = None
    added: tuple[AddedPlan, ...] = ()


def summarise(case: Case, request: DvhRequest) -> DvhSummary:
    return tabulate(case_dvhs(case, request), request)


def case_dvhs(case: Case, request: DvhRequest) -> CaseDvhs:
    """The curves of the chosen plan, or of every exported plan if there is no RTDOSE, with their notices."""
    with collecting() as noticed:
        found = _find(case, request)
    return _with_notices(found, case, noticed)


def volumes_only(case: Case, structure_set: str | None) -> CaseDvhs:
    """The structures without DVHs, whatever is wrong with the dose."""
    with collecting() as noticed:
        found = _from_contours(case.structure_set(structure_set), None, ())
    return _with_notices(found, case, noticed)


def _with_notices(found: CaseDvhs, case: Case, noticed: list[Notice]) -> CaseDvhs:
    return replace(found, warnings=(SIMULATED_CASE, *noticed) if case.simulated else tuple(noticed))


def tabulate(found: CaseDvhs, request: DvhRequest) -> DvhSummary:
    metrics = request.parsed_metrics() if found.source != "none" else {}
    with collecting() as noticed:
        report(*found.warnings)
        structures = tuple(_row(curve, metrics, request.prescription_gy) for curve in found.curves)
    return DvhSummary(
        warnings=tuple(noticed),
        dose_source=found.source,
        structure_set=found.structure_set and found.structure_set.label,
        plan=found.plan,
        prescription_gy=request.prescription_gy or found.prescription_gy,
        structures=structures,
        added_plans=found.added,
        sum_alpha_beta_gy=request.sum_alpha_beta_gy,
    )


def _row(curve: Curve, metrics: Mapping[str, Metric], typed_gy: float | None) -> StructureSummary:
    values: dict[str, float | None] = dict.fromkeys(metrics)
    withheld = {}
    for text, metric in metrics.items():
        if not (curve.dvh and curve.dose):
            withheld[text] = curve.note or ""
            continue
        try:
            values[text] = _tidy(curve.dose.value(curve.name, metric, typed_gy or curve.prescription_gy))
        except MetricUnavailable as why:
            withheld[text] = str(why)
    return StructureSummary(
        name=curve.name,
        volume_cc=None if curve.volume_cc is None else _tidy(curve.volume_cc),
        metrics=values,
        withheld=withheld,
        empty=curve.is_empty,
        covered_fraction=curve.dvh and _tidy(curve.dvh.covered_fraction),
        plan=curve.plan,
        note=curve.note,
        warnings=curve.warnings,
    )


def _find(case: Case, request: DvhRequest) -> CaseDvhs:
    if case.dvh_exports and not (case.sources_of(Kind.DOSE) and case.sources_of(Kind.STRUCTURE_SET)):
        options = case.export_options()
        wanted = matching(options, request.plan) if request.plan else options
        plans = [option.value for option in wanted] or [choose("plan", options, request.plan, "plan")]
        return _from_exports(case, plans, request)
    scan, plan = main_plan(case, request.structure_set, request.plan, request.add_plan)
    structure_set = case.structure_set(scan)
    if not (case.dvh_exports or case.plan_dose(structure_set, plan) or request.add_plan):
        report(_NO_DOSE)
        return _from_contours(structure_set, None, request.structure)
    dvhs = plan_dvhs(case, structure_set, plan)
    if dvhs.exported:
        return _from_exports(case, [dvhs.exported], request)
    return _from_contours(structure_set, _dose(case, dvhs, request), request.structure)


def _dose(case: Case, dvhs: PlanDvhs, request: DvhRequest) -> PlannedDose:
    fractions = settle_fractions(dvhs.plan, request.fractions)
    return planned_dose(case, dvhs, request, fractions)


def _from_contours(structure_set: StructureSet, dose: PlannedDose | None, wanted: Sequence[str]) -> CaseDvhs:
    """A curve for each structure. One that can't be measured gets a note, unless it was asked for."""
    grid = dose.dvhs.grid if dose else None
    # A sum has no prescription, unless one is typed.
    prescription_gy = dose.dvhs.plan.prescription_gy if dose and dose.dvhs.plan and not dose.added else None
    curves = []
    for name in list(dict.fromkeys(map(structure_set.exact_name, wanted))) or structure_set.names:
        with collecting() as noticed:
            try:
                curve = _contoured(structure_set, name, dose)
            except InputError as error:
                if wanted or isinstance(error, LimitError):
                    error.file = structure_set.source.name
                    raise
                curve = Curve(name, None, note=f"{error.cause} {error.remedy}")
        report(*noticed)
        curves.append(replace(curve, prescription_gy=prescription_gy, warnings=tuple(noticed), dose=dose))
    if dose is None:
        return CaseDvhs("none", curves, (), structure_set)
    plan = " + ".join([dose.dvhs.name, *(added.plan for added in dose.added)])
    return CaseDvhs(dose.dvhs.source, curves, (), structure_set, grid, plan, prescription_gy, dose.added)


def _contoured(structure_set: StructureSet, name: str, dose: PlannedDose | None) -> Curve:
    structure = structure_set.structure(name)
    stored = dose.dvhs.curves.get(name) if dose else None
    if structure.is_empty:
        if stored:
            return Curve(name, stored.volume_cc, stored)
        is_point = structure_set.roi_type(name) in ("MARKER", "ISOCENTER")
        return Curve(name, 0, note="A point, with no volume." if is_point else EMPTY, is_empty=True)
    dvh, note = stored, None
    if dose and dose.dvhs.grid:
        dvh = dose.dvh(name)
        if dvh.covered_fraction < 1:
            whose = " of one of the plans" if dose.added else ""
            note = f"{dvh.outside_share.capitalize()} of it is outside the dose grid{whose}."
    elif dose and not stored:
        note = "The dose file stores no DVH for it."
    return Curve(name, structure.volume_cc, dvh, note)


def _from_exports(case: Case, plans: Sequence[ExportedPlan], request: DvhRequest) -> CaseDvhs:
    report(EXPORTED, *(notice for plan in plans for notice in plan.notices))
    curves = [curve for plan in plans for curve in _exported_curves(case, plan, request)]
    curves = [curve for name in request.structure for curve in _named(curves, name)] or curves
    names = {curve.plan for curve in curves}
    prescriptions = {curve.prescription_gy for curve in curves if curve.dvh}
    return CaseDvhs(
        "export",
        curves,
        plan=names.pop() if len(names) == 1 else None,
        prescription_gy=prescriptions.pop() if len(prescriptions) == 1 else None,
    )


def _exported_curves(case: Case, exported: ExportedPlan, request: DvhRequest) -> Iterator[Curve]:
    plan, file = exported.name or None, exported.export.source.name
    if len(case.dvh_exports) > 1:
        plan = f"{plan} ({file})" if plan else file
    planned_gy = exported.plan.prescription_gy if exported.plan else None
    dose = _dose(case, exported_dvhs(exported), request)
    for each in exported.curves:
        prescription_gy = each.prescription_gy or planned_gy
        yield Curve(each.structure, each.dvh.volume_cc, each.dvh, None, plan, prescription_gy, dose=dose)
    for name, its_plan in exported.export.empty:
        if its_plan == exported.name:
            yield Curve(name, None, None, "Empty, since the export has no DVH for it.", plan, is_empty=True)


def _named(curves: list[Curve], typed: str) -> list[Curve]:
    """The curves of the structure with exactly this name or, failing that, in another letter case."""
    found = [curve for curve in curves if curve.name == typed] or [
        curve for curve in curves if curve.name.casefold() == typed.casefold()
    ]
    if not found:
        remedy = f"Choose one of: {', '.join(dict.fromkeys(curve.name for curve in curves))}."
        raise InputError(f"The DVH export has no structure named “{typed}”.", remedy, field="structure")
    return found


def _tidy(value: float) -> float:
    """The value without the digits that only single precision put there."""
    return float(f"{value:.7g}")
