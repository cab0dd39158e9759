"""Finding and reading records."""

from functools import partial
from typing import Any

from fastapi import Request, Response
from fastapi.responses import JSONResponse

from app.clinic.clinic import Clinic
from app.clinic.records import entries, issued_pdfs, records, standing, withdrawal
from app.clinic.records.entries import Decision
from app.clinic.records.standing import Standing
from app.clinic.records.withdrawal import Reason, Replacement
from app.toolkit.contract.analysis import Finding
from app.toolkit.contract.inputs import Inputs, entry
from app.ui.access import Posted, TheClinic
from app.ui.analysis import record_facts
from app.ui.analysis.api import RecordJson, flags_json, record_json, summary_json
from app.ui.forms.form import Form
from app.ui.rendering.pages import download, is_live, render
from app.ui.rendering.paging import Page, PageNumber, page_of
from app.ui.routing import Router
from app.web.links.deliveries import Outbox
from app.web.records.reading import Reading

pages = Router(prefix="/records")
api = Router(prefix="/records", tags=["Records"])


class Search(Inputs):
    query: str = entry("Patient ID or name", "", max_length=200)
    tool: str = entry("Tool", "", max_length=40)


def _found(clinic: Clinic, search: Search, page: int) -> Page[Standing]:
    with clinic.reading() as session:
        found = page_of(partial(records.search, session, search.query, tool=search.tool), page)
        return Page(standing.of_each(session, found.rows), found.number, found.has_next)


@pages.get("")
@pages.post("")
def list_page(request: Request, clinic: TheClinic, posted: Posted, page: PageNumber = 1) -> Response:
    """A search is posted, to keep the patient out of the URL."""
    form = Form(Search, posted)
    found: Page[Standing] = Page([], 1, False)
    with form.catching():
        found = _found(clinic, form.parse(), page)
    template = "records/found.html" if is_live(request) else "records/list.html"
    return render(request, template, form=form, page=found)


def show(request: Request, clinic: Clinic, record_id: str, **refused: Form[Any]) -> Response:
    """A record's page. `refused` is a form that was posted, to show again with its problems."""
    reading = Reading.of(clinic, record_id)
    record, stands = reading.record, reading.stands
    kind = entries.outcome_kind(clinic, record)
    with clinic.reading() as session:
        issued = issued_pdfs.issues(session, record_id)
        is_open = stands.withdrawal and not stands.withdrawal.replaced_by
        candidates = withdrawal.possible_replacements(session, request.state.actor, record) if is_open else ()
    forms: dict[str, Form[Any]] = {
        "decision": Form(Decision),
        "outcome": Form(
            kind.inputs if kind else Inputs, stands.outcome.values if stands.outcome else {}, "outcome-"
        ),
        "outcome_withdrawal": Form(Reason, prefix="outcome-withdrawal-"),
        "withdrawal": Form(Reason, prefix="withdrawal-"),
        "replacement": Form(Replacement),
        **refused,
    }
    return render(
        request,
        "records/record.html",
        max(form.status for form in forms.values()),
        reading=reading,
        record=record,
        stands=stands,
        provenance=record_facts.provenance(clinic, record),
        issued=issued,
        outbox=Outbox.of(clinic, record_id),
        candidates=candidates,
        analysis=clinic.analyses.get(record.kind),
        outcomes=[(each, Finding.model_validate(each.finding)) for each in stands.outcome_entries],
        outcome_kind=kind,
        forms=forms,
    )


@pages.get("/{record_id}")
def record_page(record_id: str, request: Request, clinic: TheClinic) -> Response:
    return show(request, clinic, record_id)


@pages.get("/{record_id}/files/{name}")
@api.get("/{record_id}/files/{name}")
def download_an_export(record_id: str, name: str, clinic: TheClinic) -> Response:
    """A withdrawn record's file has WITHDRAWN in its name."""
    with clinic.reading() as session:
        stands = standing.of(session, records.get(session, record_id))
    data = records.export_of(clinic, stands.record, name)
    return download(data, f"WITHDRAWN-{name}" if stands.withdrawal else name)


@api.get("")
def list_records(clinic: TheClinic, tool: str = "", page: PageNumber = 1) -> dict[str, Any]:
    """Newest first."""
    return search_records(Search.model_construct(tool=tool), clinic, page)


@api.post("/search")
def search_records(search: Search, clinic: TheClinic, page: PageNumber = 1) -> dict[str, Any]:
    """By any part of a patient's ID or name."""
    found = _found(clinic, search, page)
    return {"records": [summary_json(each) for each in found.rows], **found.place_json()}


def whole_json(clinic: Clinic, record_id: str) -> dict[str, Any]:
    reading = Reading.of(clinic, record_id)
    answer = record_json(reading.stands) | flags_json(reading.flags)
    if reading.record.study:
        answer["versions"] = {
            "earlier": [each.record.id for each in reading.earlier],
            "later": [each.record.id for each in reading.later],
            "changes": [{"what": what, "from": old, "to": new} for what, old, new in reading.changes()],
            "cautions": [each.model_dump() for each in reading.revisions()],
        }
    return answer


@api.get("/{record_id}", response_model=RecordJson)
def read_a_record(record_id: str, clinic: TheClinic) -> JSONResponse:
    return JSONResponse(whole_json(clinic, record_id))


@api.get("/{record_id}/presentation")
def read_a_records_wording_and_charts(record_id: str, clinic: TheClinic) -> Response:
    """As it was saved, whatever was decided or withdrawn since."""
    with clinic.reading() as session:
        described = records.presentation_of(records.get(session, record_id)).model_dump_json()
    return Response(described, media_type="application/json")
