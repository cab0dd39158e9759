"""A case's structures, slices and DVHs: the parts of its page, their downloads, and the same for the API."""

from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response

from app.clinic.cases import cases
from app.clinic.clinic import Clinic
from app.dosimetry.geometry.sections import isodose_levels, section
from app.errors import InputError, LimitError, NotFoundError
from app.formats.cases.case import Case
from app.notices import Notice, collecting, report
from app.toolkit.dvh.display import curves_csv, metrics_csv
from app.toolkit.dvh.schemas import DvhRequest, DvhSummary, SliceRequest
from app.toolkit.dvh.summary import case_dvhs, summarise
from app.ui.access import TheClinic
from app.ui.cases.case_view import CaseView
from app.ui.rendering.pages import download, render
from app.ui.routing import Router

pages = Router(prefix="/cases/{case_id}")
api = Router(prefix="/cases/{case_id}", tags=["Cases"])

Asked = Annotated[DvhRequest, Query()]


def _case(clinic: Clinic, case_id: str) -> Case:
    return cases.load(clinic, cases.read(clinic, case_id))


@pages.get("/viewer/{part}")
def viewer_part(
    case_id: str, part: Literal["pictures", "slice", "table"], request: Request, clinic: TheClinic
) -> Response:
    stored = cases.read(clinic, case_id)
    view = CaseView(cases.load(clinic, stored), request.query_params)
    if part == "slice" and not view.stack:
        raise NotFoundError("This case has no contours.", "Add its structure set.")
    return render(request, f"cases/viewer_{part}.html", stored=stored, live=True, **view.template_values())


@pages.get("/metrics.csv")
def metrics_download(case_id: str, request: Request, clinic: TheClinic) -> Response:
    view = CaseView(_case(clinic, case_id), request.query_params)
    summary = view.summary
    if view.metric_form.problems:
        raise view.metric_form.problems[0]
    return download(metrics_csv(summary), f"metrics-{case_id[:8]}.csv", "text/csv")


@pages.get("/curves.csv")
def curves_download(case_id: str, request: Request, clinic: TheClinic) -> Response:
    view = CaseView(_case(clinic, case_id), request.query_params)
    return download(curves_csv(view.summary, view.found.curves), f"dvh-{case_id[:8]}.csv", "text/csv")


@api.get("/dvh")
def volumes_and_dvh_metrics(case_id: str, asked: Asked, clinic: TheClinic) -> DvhSummary:
    """As `foredose dvh --json` gives them. A metric that is null has its reason under `withheld`."""
    return summarise(_case(clinic, case_id), asked)


@api.get("/dvh/curves")
def dvh_curves(case_id: str, asked: Asked, clinic: TheClinic) -> dict[str, Any]:
    """Cumulative, and straight between their points. Each starts at the share that the dose grid covers."""
    found = case_dvhs(_case(clinic, case_id), asked)
    curves = [
        {
            "name": curve.name,
            "plan": curve.plan,
            "volume_cc": curve.volume_cc,
            "dose_gy": curve.dvh.dose_gy.round(5).tolist(),
            "volume_fraction": curve.dvh.volume_fraction.round(9).tolist(),
        }
        for curve in found.curves
        if curve.dvh
    ]
    return {"warnings": found.warnings, "dose_source": found.source, "curves": curves}


@api.get("/slice")
def contours_and_isodose_lines(
    case_id: str, asked: Annotated[SliceRequest, Query()], clinic: TheClinic
) -> dict[str, Any]:
    """In patient millimetres: (x, y) for axial, (y, z) for sagittal and (x, z) for coronal."""
    case, where = _case(clinic, case_id), (asked.view, asked.position_mm)
    scan = case.structure_set(asked.structure_set)
    with collecting() as noticed:
        outlines = {}
        for name in asked.structure or scan.names:
            try:
                outlines[name] = section(scan.structure(name), *where)
            except InputError as error:
                if asked.structure or isinstance(error, LimitError):
                    raise
                report(Notice(code="structure_left_out", message=f"{error.cause} {error.remedy}"))
        dose = case.dose(scan, asked.plan) if asked.isodose_gy else None
    isodoses = []
    if asked.isodose_gy:
        if dose is None:
            raise InputError("The case has no dose.", "Add its RTDOSE file.", field="isodose_gy")
        isodoses = isodose_levels(dose, *where, list(asked.isodose_gy))
    return {
        "simulated": case.simulated,
        "warnings": noticed,
        "structures": [{"name": name, "outlines_mm": _listed(rings)} for name, rings in outlines.items()],
        "isodoses": [
            {"dose_gy": dose_gy, "lines_mm": _listed(lines)}
            for dose_gy, lines in zip(asked.isodose_gy, isodoses, strict=True)
        ],
    }


def _listed(lines: list[Any]) -> list[Any]:
    return [line.round(3).tolist() for line in lines]
