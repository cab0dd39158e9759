"""Finding a patient in a DICOM node and retrieving their plan."""

from collections.abc import Sequence
from typing import Any

from fastapi import Request, Response

from app.clinic.links.dicom import fetching
from app.clinic.links.dicom import peer as peers
from app.clinic.links.dicom.fetching import Choice, Lookup
from app.clinic.links.dicom.query import Listed
from app.clinic.links.link import LinkError
from app.formats.dicom.files import Kind
from app.formats.patient import Patient
from app.ui.access import Posted, TheClinic, User
from app.ui.forms.form import Form
from app.ui.rendering.pages import redirect, render
from app.ui.routing import Router
from app.web.cases.cases import case_json

pages = Router(prefix="/retrieval")
api = Router(prefix="/retrieval", tags=["Cases"])


def _page(request: Request, form: Form[Any], found: Sequence[Listed] | None) -> Response:
    choices = sorted(found or (), key=lambda each: each.kind is not Kind.PLAN)
    by_patient: dict[Patient, list[Listed]] = {}
    for each in choices:
        if each.kind is not Kind.DOSE:
            by_patient.setdefault(each.patient, []).append(each)
    doses = [each for each in choices if each.kind is Kind.DOSE]
    values = {"searched": found is not None, "by_patient": by_patient, "doses": doses}
    return render(request, "links/retrieval.html", form.status, form=form, **values)


@pages.get("")
def lookup_page(request: Request) -> Response:
    return _page(request, Form(Lookup), None)


@pages.post("")
def lookup_form(request: Request, clinic: TheClinic, actor: User, posted: Posted) -> Response:
    """A search is posted, to keep the patient out of the URL."""
    form, found = Form(Lookup, posted), None
    with form.catching():
        found = fetching.look_up(clinic, actor, form.parse())
    return _page(request, form, found)


@pages.post("/cases")
def retrieval_form(request: Request, clinic: TheClinic, actor: User, posted: Posted) -> Response:
    form, found = Form(Choice, posted), None
    with form.catching():
        stored = fetching.fetch_case(clinic, actor, form.parse())
        return redirect(f"/cases/{stored.id}", f"Retrieved: {stored.contents}.")
    if not any(isinstance(each, LinkError) or each.field == "patient_id" for each in form.problems):
        with form.catching():
            found = fetching.look_up(clinic, actor, Form(Lookup, posted).parse())
    return _page(request, form, found)


@api.get("/peers")
def list_peers_to_retrieve_from(clinic: TheClinic) -> dict[str, Any]:
    return {"peers": [{"link_id": key, "name": name} for key, name in peers.source_names(clinic).items()]}


@api.post("/search")
def find_a_patient_in_a_peer(asked: Lookup, clinic: TheClinic, actor: User) -> dict[str, Any]:
    """Their plans, structure sets and doses. `link_id` is needed only if there are several peers."""
    return {"objects": list(map(_listed_json, fetching.look_up(clinic, actor, asked)))}


def _listed_json(listed: Listed) -> dict[str, Any]:
    shown = ("uid", "label", "date", "approval", "study", "study_uid", "plan_uids")
    patient = {f"patient_{part}": value or None for part, value in vars(listed.patient).items()}
    return {"kind": listed.kind.value} | {key: getattr(listed, key) or None for key in shown} | patient


@api.post("/cases", status_code=201)
def retrieve_a_case(asked: Choice, clinic: TheClinic, actor: User) -> dict[str, Any]:
    """A plan brings its structure set and its doses, and no images."""
    return case_json(fetching.fetch_case(clinic, actor, asked))
