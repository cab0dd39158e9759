"""Looking a patient up in the EHR. The ID is posted, to keep it out of the URL."""

from fastapi import Request, Response

from app.clinic.cases import cases
from app.clinic.links.fhir import patients
from app.clinic.patients.orm import patient_columns
from app.clinic.records.answering import Subject
from app.ui.access import Posted, TheClinic, User
from app.ui.analysis import patient_lookup
from app.ui.analysis.patient_lookup import Asked
from app.ui.forms.form import Form
from app.ui.rendering.pages import render
from app.ui.routing import Router

pages = Router(prefix="/record-system")
api = Router(prefix="/record-system", tags=["Patients"])


@pages.post("/patient")
def lookup_part(request: Request, clinic: TheClinic, actor: User, posted: Posted) -> Response:
    """What an analysis page asks for when an ID has been typed."""
    subject = Form(Subject, posted)
    with clinic.reading() as session:
        stored = cases.get(session, subject["case_id"].text) if subject["case_id"].text else None
    lookup = patient_lookup.of_form(clinic, actor, subject, {**posted, "action": "look_up"}, stored)
    return render(request, "links/patient_found.html", subject=subject, stored=stored, lookup=lookup)


@api.post("/patient")
def look_a_patient_up_in_the_record_system(
    asked: Asked, clinic: TheClinic, actor: User
) -> dict[str, str | None]:
    """404 if it has nobody under this ID, 409 if it has several, and 503 if it refuses or is down."""
    found = patients.look_up(clinic, actor, asked.patient_id).patient
    return {name: value or None for name, value in patient_columns(found).items()}
