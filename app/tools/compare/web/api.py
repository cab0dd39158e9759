"""The API: tables or plans become rows, and rows become a study."""

from typing import Annotated, Any

from fastapi import APIRouter, File, Form, Request, UploadFile
from fastapi.responses import JSONResponse
from pydantic import Field, create_model

from app.clinic.clinic import Clinic
from app.clinic.records.answering import Evaluation
from app.errors import AmbiguousError, NotFoundError
from app.formats.sources import Source
from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.inputs import entry, validate
from app.tools.compare.lkb_schemas import LkbResult, LkbSource, LkbStudy
from app.tools.compare.schemas import (
    Columns,
    PairedRows,
    PlanOptions,
    Resampling,
    Settings,
    Study,
    StudyResult,
)
from app.tools.compare.tool import LKB, STUDY
from app.tools.compare.web import queries
from app.ui.access import TheClinic, User
from app.ui.analysis.api import RecordJson, preview_response, save_response
from app.ui.forms.uploads import uploaded

router = APIRouter(prefix="/compare", tags=["Comparing plans"])

_StudyRecord = create_model("CompareStudyRecord", __base__=(RecordJson, StudyResult))
_LkbRecord = create_model("CompareLkbRecord", __base__=(RecordJson, LkbResult))


class CaseChoice(Frozen):
    """`a` and `b` are this patient's plans, where the request's own don't name them."""

    case_id: str = Field(max_length=64)
    a: str | None = Field(None, max_length=1000)
    b: str | None = Field(None, max_length=1000)


class PlansRequest(PlanOptions):
    cases: tuple[CaseChoice, ...] = entry("Cases", min_length=1, max_length=queries.MOST_CASES)

    def choices(self) -> queries.Choices:
        return {each.case_id: (each.a, each.b) for each in self.cases}


class LkbRequest(LkbSource):
    case_ids: tuple[str, ...] = entry("Cases", min_length=1, max_length=queries.MOST_CASES)
    outcomes: str = entry(
        "Outcomes", hint="CSV text with the columns patient and outcome.", max_length=1_000_000
    )


@router.post("/tables", summary="Rows from a table")
def rows_from_a_table(
    file: Annotated[UploadFile, File(description="CSV or XLSX.")],
    clinic: TheClinic,
    a: Annotated[str | None, Form()] = None,
    b: Annotated[str | None, Form()] = None,
    patient: Annotated[str | None, Form()] = None,
    by: Annotated[list[str] | None, Form()] = None,
    unit: Annotated[str | None, Form()] = None,
) -> PairedRows:
    """Nothing is stored. Post the answer, with any settings added, to `/compare/studies`."""
    from app.tools.compare.reading.table_rows import open_table, table_rows

    columns = validate(Columns, {"a": a, "b": b, "patient": patient, "by": by, "unit": unit})
    with uploaded(clinic, [file], "file") as (source,):
        return table_rows(source, open_table(source, columns), columns)


@router.post("/pairings", summary="Propose how each case's plans pair up")
def pairings(given: PlansRequest, clinic: TheClinic) -> list[dict[str, Any]]:
    """Upload the plans to `/cases` first. A patient with a `problem` would be left out."""
    return [
        {name: value for name, value in vars(each).items() if name != "case"} | {"case_id": each.case.id}
        for each in queries.propose(clinic, given, given.choices())
    ]


@router.post("/plans", summary="Rows from pairs of plans")
def rows_from_plans(given: PlansRequest, clinic: TheClinic) -> PairedRows:
    """Name A or B, for all or for each case. Post the answer to `/compare/studies`."""
    for each in given.cases:
        if not (given.a or given.b or each.a or each.b):
            remedy = "Give `a` and `b`; /compare/pairings lists the plans."
            raise AmbiguousError("The files don't say which plan is the new method.", remedy, field="a")
    return queries.rows_from_cases(clinic, given, given.choices())


def _study(clinic: Clinic, given: Study) -> Evaluation:
    from app.tools.compare.service import extend

    if given.extends:
        changed = {
            name: getattr(given, name) for name in given.model_fields_set & Settings.model_fields.keys()
        }
        given = extend(queries.saved(clinic, given.extends, Study), given.extends, given).model_copy(
            update=changed
        )
    return queries.answer(clinic, STUDY, given)


@router.post(
    "/studies", status_code=201, response_model=_StudyRecord, summary="Plan comparison: compute and save"
)
def save_a_study(given: Study, request: Request, clinic: TheClinic, actor: User) -> JSONResponse:
    """With `extends`, give only the new pairs. The earlier study's settings hold unless they are given."""
    return save_response(request, clinic, actor, _study(clinic, given))


@router.post("/studies/preview", response_model=StudyResult, summary="Plan comparison: compute only")
def preview_a_study(given: Study, clinic: TheClinic) -> JSONResponse:
    return preview_response(_study(clinic, given))


@router.get("/studies/{record_id}/groups/{number}", summary="The paper's bootstrap for one group of a study")
def resample_a_group(record_id: str, number: int, clinic: TheClinic) -> Resampling:
    """Groups count from 1. It is computed from the study's rows and seed, so it is the same each time."""
    from app.tools.compare.method.groups import split
    from app.tools.compare.method.resampling import resample

    study = queries.saved(clinic, record_id, Study)
    groups = split(study)
    if not 1 <= number <= len(groups):
        raise NotFoundError("The study has no such group.", f"Choose 1 to {len(groups)}.")
    return resample(groups[number - 1], study.seed)


@router.post("/outcomes", summary="Rows for an LKB fit, from cases and their outcomes")
def rows_from_outcomes(given: LkbRequest, clinic: TheClinic) -> LkbStudy:
    """Post the answer to `/compare/lkb-fits`."""
    return queries.lkb_from_cases(
        clinic, given, Source.from_bytes("Outcomes", given.outcomes.encode()), given.case_ids
    )


def _fit(clinic: Clinic, given: LkbStudy) -> Evaluation:
    from app.tools.compare.lkb_service import extend

    if given.extends:
        given = extend(queries.saved(clinic, given.extends, LkbStudy), given.extends, given)
    return queries.answer(clinic, LKB, given)


@router.post("/lkb-fits", status_code=201, response_model=_LkbRecord, summary="LKB fit: compute and save")
def save_a_fit(given: LkbStudy, request: Request, clinic: TheClinic, actor: User) -> JSONResponse:
    return save_response(request, clinic, actor, _fit(clinic, given))


@router.post("/lkb-fits/preview", response_model=LkbResult, summary="LKB fit: compute only")
def preview_a_fit(given: LkbStudy, clinic: TheClinic) -> JSONResponse:
    return preview_response(_fit(clinic, given))
