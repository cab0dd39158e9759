"""The API: tables or plans become rows, and rows become a study."""

from typing import Annotated, Any

from fastapi import File, Form, UploadFile
from fastapi.responses import JSONResponse
from pydantic import Field

from app.clinic.records.studies import MOST_CASES, saved
from app.errors import AmbiguousError, NotFoundError
from app.formats.sources import Source
from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.inputs import entry, validate
from app.toolkit.contract.study import Extending
from app.tools.compare.lkb_schemas import LkbRequest, LkbStudy
from app.tools.compare.lkb_service import LKB
from app.tools.compare.method.resampling import Resampling, resample
from app.tools.compare.reading.plan_rows import options_of
from app.tools.compare.reading.table_columns import as_in_study
from app.tools.compare.reading.table_rows import open_table, table_rows
from app.tools.compare.schemas import Columns, PairedRows, PlanOptions
from app.tools.compare.service import COMPARISON, split
from app.tools.compare.web import queries
from app.ui.access import TheClinic
from app.ui.analysis.api import add_analysis_api, completed, reading_model, reading_response
from app.ui.forms.uploads import uploaded
from app.ui.routing import Router

router = Router(prefix="/compare", tags=["Comparing plans"])
add_analysis_api(router, COMPARISON, "/studies")
add_analysis_api(router, LKB, "/lkb-fits")
_PAIRS_READING = reading_model(PairedRows)
_Text = Annotated[str | None, Form()]


class CaseChoice(Frozen):
    """A stored case, with its plans A and B where the request's own `a` and `b` don't name them."""

    case_id: str = Field(max_length=64)
    a: str | None = Field(None, max_length=1000)
    b: str | None = Field(None, max_length=1000)


class PlansRequest(PlanOptions, Extending):
    cases: tuple[CaseChoice, ...] = entry("Cases", min_length=1, max_length=MOST_CASES)

    def choices(self) -> queries.Choices:
        return {each.case_id: (each.a, each.b) for each in self.cases}


class OutcomesRequest(LkbRequest, Extending):
    case_ids: tuple[str, ...] = entry("Cases", (), max_length=MOST_CASES)
    outcomes: str = entry(
        "Outcomes", hint="CSV text with the columns patient and outcome.", max_length=1_000_000
    )


@router.post("/tables", response_model=_PAIRS_READING, summary="Rows from a table")
def rows_from_a_table(
    file: Annotated[UploadFile, File(description="CSV or XLSX.")],
    clinic: TheClinic,
    a: _Text = None,
    b: _Text = None,
    patient: _Text = None,
    by: Annotated[list[str] | None, Form()] = None,
    unit: _Text = None,
    extends: _Text = None,
) -> JSONResponse:
    """Post the answer, with any settings added, to `/compare/studies`."""
    columns = validate(Columns, {"a": a, "b": b, "patient": patient, "by": by, "unit": unit})
    with uploaded([file], "file") as (source,):
        table = open_table(source, columns)
        earlier = as_in_study(table, saved(clinic, COMPARISON, extends)) if extends else {}
        rows = table_rows(source, table, validate(Columns, earlier | columns.model_dump(exclude_unset=True)))
    return reading_response(clinic, rows, extends)


@router.post("/pairings", summary="Propose how each case's plans pair up")
def pairings(given: PlansRequest, clinic: TheClinic) -> list[dict[str, Any]]:
    """Upload the plans to `/cases` first. A patient with a `problem` would be left out."""
    given = completed(clinic, COMPARISON, given, options_of)
    return [
        {name: value for name, value in vars(each).items() if name != "case"} | {"case_id": each.case.id}
        for each in queries.propose(clinic, given, given.choices())
    ]


@router.post("/plans", response_model=_PAIRS_READING, summary="Rows from pairs of plans")
def rows_from_plans(given: PlansRequest, clinic: TheClinic) -> JSONResponse:
    """Name A or B, for all or for each case. Post the answer to `/compare/studies`."""
    given = completed(clinic, COMPARISON, given, options_of)
    if not (given.a or given.b or all(each.a or each.b for each in given.cases)):
        remedy = "Give `a` and `b`; /compare/pairings lists the plans."
        raise AmbiguousError("The files don't say which plan is the new method.", remedy, field="a")
    return reading_response(clinic, queries.rows_from_cases(clinic, given, given.choices()), given.extends)


@router.get("/studies/{record_id}/groups/{number}", summary="The paper's bootstrap for one group of a study")
def resample_a_group(record_id: str, number: int, clinic: TheClinic) -> Resampling:
    """Groups count from 1. It is computed from the study's rows and seed, so it is the same each time."""
    study = saved(clinic, COMPARISON, record_id)
    groups = list(split(study).values())
    if not 1 <= number <= len(groups):
        raise NotFoundError("The study has no such group.", f"Choose 1 to {len(groups)}.")
    return resample(groups[number - 1], study.seed)


@router.post(
    "/outcomes", response_model=reading_model(LkbStudy), summary="Rows for an NTCP or TCP fit, from cases"
)
def rows_from_outcomes(given: OutcomesRequest, clinic: TheClinic) -> JSONResponse:
    """Post the answer to `/compare/lkb-fits`. With `extends`, the saved fit's settings are the defaults."""
    given, table = completed(clinic, LKB, given), Source.from_bytes("Outcomes", given.outcomes.encode())
    rows = queries.lkb_from_cases(clinic, given, table, given.case_ids)
    return reading_response(clinic, rows, given.extends)
