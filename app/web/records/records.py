"""Finding and reading records, and adding decisions and outcomes to them."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

from fastapi import Body, Request, Response
from fastapi.responses import JSONResponse
from sqlalchemy.orm import Session

from app.clinic.clinic import Clinic
from app.clinic.records import entries as record_entries
from app.clinic.records import issued_pdfs, records
from app.clinic.records import search as record_search
from app.clinic.records.entries import Decision
from app.clinic.records.orm import Record, RecordEntry
from app.toolkit.contract.analysis import Finding
from app.toolkit.contract.inputs import Inputs, entry
from app.ui.access import Decider, Posted, TheClinic, User
from app.ui.analysis import record_facts
from app.ui.analysis.api import RecordJson, record_json, summary_json
from app.ui.forms.form import Form
from app.ui.rendering.pages import download, is_live, redirect, render
from app.ui.rendering.paging import Page, PageNumber, page_of
from app.ui.routing import Router

pages = Router(prefix="/records")
api = Router(prefix="/records", tags=["Records"])


class Search(Inputs):
    query: str = entry("Patient ID or name", "", max_length=200)
    tool: str = entry("Tool", "", max_length=40)


def _found(clinic: Clinic, search: Search, page: int) -> tuple[Page[Record], set[str]]:
    with clinic.reading() as session:
        found = page_of(partial(record_search.search, session, search.query, tool=search.tool), page)
        return found, record_search.decided(session, found.rows)


def _list(request: Request, clinic: Clinic, form: Form[Search], page: int) -> Response:
    search = Search()
    with form.catching():
        search = form.parse()
    found, decided = _found(clinic, search, page)
    template = "records/found.html" if is_live(request) else "records/list.html"
    return render(request, template, form=form, page=found, decided=decided, searched=bool(search.query))


@pages.get("")
def list_page(request: Request, clinic: TheClinic, page: PageNumber = 1) -> Response:
    return _list(request, clinic, Form(Search), page)


@pages.post("")
def search_form(request: Request, clinic: TheClinic, posted: Posted, page: PageNumber = 1) -> Response:
    """A search is posted, to keep the patient out of the URL."""
    return _list(request, clinic, Form(Search, posted), page)


def _record(clinic: Clinic, record_id: str) -> Record:
    with clinic.reading() as session:
        return records.get(session, record_id)


def _with_entries(session: Session, record_id: str) -> tuple[Record, Sequence[RecordEntry]]:
    return records.get(session, record_id), record_entries.of(session, record_id)


def _show(
    request: Request,
    clinic: Clinic,
    record_id: str,
    decision: Form[Decision] | None = None,
    outcome: Form[Any] | None = None,
) -> Response:
    with clinic.reading() as session:
        record, entries = _with_entries(session, record_id)
        newer_case, issued = (
            records.newer_contours(clinic, session, record),
            issued_pdfs.issues(session, record_id),
        )
    kind = record_entries.outcome_kind(clinic, record)
    outcomes = [each for each in entries if each.kind == "outcome"]
    decision = decision or Form(Decision)
    outcome = outcome or Form(
        kind.inputs if kind else Inputs, outcomes[-1].values if outcomes else {}, "outcome-"
    )
    return render(
        request,
        "records/record.html",
        max(decision.status, outcome.status),
        record=record,
        presentation=records.presentation_of(record),
        warnings=record_facts.warnings_of(record),
        provenance=record_facts.provenance(clinic, record),
        newer_case=newer_case,
        issued=issued,
        analysis=clinic.analyses.get(record.kind),
        decisions=[each for each in entries if each.kind == "decision"],
        outcomes=[(each, Finding.model_validate(each.finding)) for each in outcomes],
        decision=decision,
        outcome=outcome,
        outcome_kind=kind,
    )


@pages.get("/{record_id}")
def record_page(record_id: str, request: Request, clinic: TheClinic) -> Response:
    return _show(request, clinic, record_id)


@pages.post("/{record_id}/decision")
def decision_form(
    record_id: str, request: Request, clinic: TheClinic, actor: Decider, posted: Posted
) -> Response:
    form = Form(Decision, posted)
    with form.catching():
        record_entries.decide(clinic, actor, record_id, form.parse())
        return redirect(f"/records/{record_id}", "Your decision is recorded.")
    return _show(request, clinic, record_id, decision=form)


@pages.post("/{record_id}/outcome")
def outcome_form(
    record_id: str, request: Request, clinic: TheClinic, actor: User, posted: Posted
) -> Response:
    kind = record_entries.outcome_kind(clinic, _record(clinic, record_id))
    form = Form(kind.inputs if kind else Inputs, posted, "outcome-")
    with form.catching():
        record_entries.add_outcome(clinic, actor, record_id, form.parse().model_dump())
        return redirect(f"/records/{record_id}", "The outcome is recorded.")
    return _show(request, clinic, record_id, outcome=form)


@pages.get("/{record_id}/files/{name}")
@api.get("/{record_id}/files/{name}")
def download_an_export(record_id: str, name: str, clinic: TheClinic) -> Response:
    return download(records.export_of(clinic, _record(clinic, record_id), name), name)


def _list_json(clinic: Clinic, search: Search, page: int) -> dict[str, Any]:
    found, decided = _found(clinic, search, page)
    rows = [summary_json(record) | {"decided": record.id in decided} for record in found.rows]
    return {"records": rows, **found.place_json()}


@api.get("")
def list_records(clinic: TheClinic, tool: str = "", page: PageNumber = 1) -> dict[str, Any]:
    """Newest first."""
    return _list_json(clinic, Search.model_construct(tool=tool), page)


@api.post("/search")
def search_records(search: Search, clinic: TheClinic, page: PageNumber = 1) -> dict[str, Any]:
    """By the start of any word of a patient's ID or name."""
    return _list_json(clinic, search, page)


@api.get("/{record_id}", response_model=RecordJson)
def read_a_record(record_id: str, clinic: TheClinic) -> JSONResponse:
    with clinic.reading() as session:
        record, entries = _with_entries(session, record_id)
        outdated = records.newer_contours(clinic, session, record) is not None
    return JSONResponse(record_json(record, entries) | {"outdated": outdated})


@api.get("/{record_id}/presentation")
def read_a_records_wording_and_charts(record_id: str, clinic: TheClinic) -> Response:
    described = records.presentation_of(_record(clinic, record_id)).model_dump_json()
    return Response(described, media_type="application/json")


@api.post("/{record_id}/decision", status_code=201)
def record_the_decision(
    record_id: str, decision: Decision, clinic: TheClinic, actor: Decider
) -> dict[str, Any]:
    record_entries.decide(clinic, actor, record_id, decision)
    with clinic.reading() as session:
        return record_json(*_with_entries(session, record_id))


@api.post("/{record_id}/outcome", status_code=201)
def record_the_outcome(
    record_id: str, values: Annotated[dict[str, Any], Body()], clinic: TheClinic, actor: User
) -> dict[str, Any]:
    """Its fields depend on the tool: see the method's page in the manual."""
    record_entries.add_outcome(clinic, actor, record_id, values)
    with clinic.reading() as session:
        return record_json(*_with_entries(session, record_id))
