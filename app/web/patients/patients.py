"""The search for a patient, and a patient's page. A record's or a case's ID stands for them in a URL."""

from dataclasses import asdict
from functools import partial
from typing import Any

from fastapi import Request, Response

from app.clinic.clinic import Clinic
from app.clinic.patients import identity, patients
from app.clinic.patients.patients import PatientFile, PatientRow
from app.clinic.records import flags
from app.clinic.records.flags import Flag
from app.toolkit.contract.inputs import Inputs, entry
from app.ui.access import Posted, TheClinic
from app.ui.analysis.api import flags_json, patient_json, summary_json
from app.ui.forms.form import Form
from app.ui.rendering.pages import is_live, render
from app.ui.rendering.paging import Page, PageNumber, page_of
from app.ui.routing import Router
from app.web.cases.cases import case_json
from app.web.patients import timeline

pages = Router(prefix="/patients")
api = Router(prefix="/patients", tags=["Patients"])


class PatientSearch(Inputs):
    query: str = entry("Patient ID or name", "", hint="Part of a name or ID is enough.", max_length=200)


def _found(clinic: Clinic, search: PatientSearch, page: int) -> Page[PatientRow]:
    with clinic.reading() as session:
        return page_of(partial(patients.search, session, search.query), page)


@pages.get("")
@pages.post("")
def list_page(request: Request, clinic: TheClinic, posted: Posted, page: PageNumber = 1) -> Response:
    """A search is posted, to keep the patient out of the URL."""
    form = Form(PatientSearch, posted)
    found: Page[PatientRow] = Page([], 1, False)
    with form.catching():
        found = _found(clinic, form.parse(), page)
    template = "patients/found.html" if is_live(request) else "patients/list.html"
    return render(request, template, form=form, page=found)


def _read(clinic: Clinic, row_id: str) -> tuple[PatientFile, dict[str, list[Flag]]]:
    with clinic.reading() as session:
        file = patients.file_of(session, row_id)
        return file, flags.of_each(clinic, session, [each.record for each in file.records])


@pages.get("/{row_id}")
def patient_page(row_id: str, request: Request, clinic: TheClinic) -> Response:
    file, flagged = _read(clinic, row_id)
    named = file.identities
    return render(
        request,
        "patients/patient.html",
        file=file,
        flags=flagged,
        other_names=[each for each in named[1:] if identity.disagreements(named[0], each)],
        simulated=any(case.simulated for case in file.cases) or any(e.record.simulated for e in file.records),
        events=timeline.events(clinic, file, flagged),
        next_steps=list(timeline.next_steps(clinic, file, flagged)),
    )


@api.post("/search")
def search_patients(search: PatientSearch, clinic: TheClinic, page: PageNumber = 1) -> dict[str, Any]:
    """By any part of an ID or a name. Each `id` is that of one of the patient's records or cases."""
    found = _found(clinic, search, page)
    return {"patients": [{"id": row.id, **patient_json(row)} for row in found.rows], **found.place_json()}


@api.get("/{row_id}")
def read_a_patient(row_id: str, clinic: TheClinic) -> dict[str, Any]:
    """Give the ID of any of the patient's records or cases. Each list is oldest first."""
    file, flagged = _read(clinic, row_id)
    return {
        "identities": [asdict(each) for each in file.identities],
        "cases": [case_json(each) for each in file.cases],
        "records": [summary_json(each) | flags_json(flagged[each.record.id]) for each in file.records],
        "studies": [summary_json(each) for each in file.studies],
        "events": [asdict(each) for each in timeline.events(clinic, file, flagged)],
        "next": [asdict(each) for each in timeline.next_steps(clinic, file, flagged)],
    }
