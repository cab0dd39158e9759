"""Uploading cases, listing them, removing mistaken files, and the way from each case into the tools."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

from fastapi import File, Request, Response, UploadFile
from fastapi import Form as FormField

from app.clinic.cases import aliases, cases, removal, uploads
from app.clinic.cases.orm import StoredCase
from app.clinic.cases.removal import Removal
from app.clinic.clinic import Clinic
from app.clinic.models import registry
from app.clinic.records import flags, records, standing
from app.clinic.storage.files import DamagedFileError
from app.errors import InputError
from app.formats.cases.case import Case
from app.formats.dicom.structure_set import StructureSet
from app.toolkit.contract.analysis import Analysis
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.contract.mapping import has_parts
from app.toolkit.display.numbers import counted
from app.ui.access import Posted, TheClinic, User
from app.ui.analysis.api import patient_json
from app.ui.cases.case_view import CaseView
from app.ui.forms.form import Form
from app.ui.forms.uploads import uploaded
from app.ui.rendering.pages import redirect, render
from app.ui.rendering.paging import Page, PageNumber, page_of
from app.ui.routing import Router
from app.web.errors import problem_json

pages = Router(prefix="/cases")
api = Router(prefix="/cases", tags=["Cases"])

_OTHER_CASES = 5  # of the same patient, that a case's page links to

Files = Annotated[list[UploadFile], File(description="DICOM RT files, DVH exports, or zips of them.")]
SamePatient = Annotated[bool, FormField(description="A DVH export that names no patient is this patient's.")]


class CaseSearch(Inputs):
    query: str = entry("Patient ID or name", "", hint="Part of a name or ID is enough.", max_length=200)
    patient_id: str = entry("Patient ID", "", hint="In place of the query: one whole ID.", max_length=200)


def _found(clinic: Clinic, search: CaseSearch, page: int) -> Page[StoredCase]:
    with clinic.reading() as session:
        if search.patient_id:
            return page_of(partial(cases.newest, session, patient_id=search.patient_id), page)
        return page_of(partial(cases.search, session, search.query), page)


def fed_by(clinic: Clinic, stored: StoredCase, scans: Sequence[StructureSet]) -> list[Analysis]:
    """The analyses that the case has the files for, and a structure named for each part in one of `scans`."""
    kinds = {file.kind for file in stored.files}
    if not kinds & {"structures", "dvh"}:
        return []
    with clinic.reading() as session:
        known = aliases.known(session)
        models = [
            registry.load(clinic, session, each.id).file for each in registry.all_active(clinic, session)
        ]
    fed = []
    for analysis in clinic.analyses.values():
        if not analysis.structures or (analysis.needs_dose and not kinds & {"dose", "dvh"}):
            continue
        needs = [analysis.structures(model) for model in models if model.kind == analysis.tool]
        needs = needs or [analysis.structures(None)]
        if not analysis.needs_contours or any(has_parts(s, each, known) for each in needs for s in scans):
            fed.append(analysis)
    return fed


def _list(
    request: Request,
    clinic: Clinic,
    form: Form[CaseSearch],
    page: int = 1,
    report: uploads.Uploaded | None = None,
) -> Response:
    found: Page[StoredCase] = Page([], 1, False)
    with form.catching():
        found = _found(clinic, form.parse(), page)
    return render(request, "cases/list.html", form.status, form=form, page=found, report=report)


@pages.get("")
@pages.post("/search")
def list_page(request: Request, clinic: TheClinic, posted: Posted, page: PageNumber = 1) -> Response:
    return _list(request, clinic, Form(CaseSearch, posted), page)


@pages.post("")
def upload_form(request: Request, clinic: TheClinic, actor: User, posted: Posted) -> Response:
    form, report = Form(CaseSearch), None
    with form.catching(), uploaded(posted.getlist("files")) as sources:
        report = uploads.upload(clinic, actor, sources, "same_patient" in posted)
        if len(report.cases) == 1 and not report.errors:
            (stored,) = report.cases
            others = len(report.skipped) - len(stored.just_left_out)
            not_kept = f"Not kept: {counted(others, 'other file')}, such as images." if others else ""
            notes = "The case is stored.", not_kept, uploads.left_out_note(stored)
            return redirect(f"/cases/{stored.id}", " ".join(filter(None, notes)))
    return _list(request, clinic, form, report=report)


def _show(request: Request, clinic: Clinic, case_id: str, **sent: Form[Any]) -> Response:
    """A case's page, with its forms for adding and removing files."""
    forms: dict[str, Form[Any]] = {"form": Form(Inputs), "removal_form": Form(Removal), **sent}
    with clinic.reading() as session:
        stored = cases.get(session, case_id, even_removed=True)
        own = records.of_case(session, case_id)
        theirs = (
            cases.newest(session, _OTHER_CASES, patient_id=stored.patient_id) if stored.patient_id else ()
        )
        values: dict[str, Any] = {
            "stored": stored,
            "other_cases": [each for each in theirs if each is not stored],
            "saved": standing.of_each(session, own),
            "flags": flags.of_each(clinic, session, own),
            "expires": removal.expiry_of(clinic, session, stored),
        }
    values |= {"damage": [], "fed": [], "others": [], "pair_links": [], "described": {}}
    try:
        if stored.files:
            case = cases.load(clinic, stored)
            values |= _ways_on(clinic, stored, case) | _viewer(request, case)
    except (DamagedFileError, InputError) as error:
        values["damage"] = cases.damage(clinic, stored) or [error]
    values["removable"] = {
        file.sha256: f"{file.name} ({values['described'].get(file.name, file.kind_name)})"
        for file in sorted(stored.all_files, key=lambda file: (file.kind, file.arrival, file.name))
        if not file.disuse or file in stored.left_out
    }
    return render(request, "cases/case.html", max(form.status for form in forms.values()), **values, **forms)


def _described(case: Case) -> dict[str, str]:
    """What each structure set, plan and dose is, by its file's name."""
    scans = {each.source.name: f"RTSTRUCT “{each.label}” {each.date}" for each in case.structure_sets}
    plans = {each.source.name: f"RTPLAN “{each.label}”" for each in case.plans}
    doses = {
        part.source.name: f"RTDOSE, plan {dose.dated_name}" if dose.plan else f"RTDOSE {file.created}"
        for dose in case.plan_doses
        for file in dose.files
        for part in file.parts
    }
    return {name: text.strip() for name, text in (scans | plans | doses).items()}


def _viewer(request: Request, case: Case) -> dict[str, Any]:
    """The values for cases/viewer.html."""
    try:
        return CaseView(case, request.query_params).template_values()
    except InputError as error:
        return {"viewer": None, "viewer_problem": str(error)}


def _ways_on(clinic: Clinic, stored: StoredCase, case: Case) -> dict[str, Any]:
    """The links from a case's page into the tools, and what its files hold."""
    fed = fed_by(clinic, stored, case.structure_sets)
    has_pair = max(sum(file.kind == kind for file in stored.files) for kind in ("plan", "dvh")) > 1
    return {
        "described": _described(case),
        "fed": fed,
        "others": [a for a in clinic.analyses.values() if a.structures and a not in fed],
        "pair_links": [link for tool in clinic.tools.values() for link in tool.pair_links if has_pair],
    }


@pages.get("/{case_id}")
def case_page(case_id: str, request: Request, clinic: TheClinic) -> Response:
    return _show(request, clinic, case_id)


@pages.post("/{case_id}/files")
def more_files_form(
    case_id: str, request: Request, clinic: TheClinic, actor: User, posted: Posted
) -> Response:
    form = Form(Inputs)
    with form.catching(), uploaded(posted.getlist("files")) as sources:
        stored = uploads.add_files(clinic, actor, case_id, sources, "same_patient" in posted)
        return redirect(f"/cases/{case_id}", f"The files are added. {uploads.left_out_note(stored)}".strip())
    return _show(request, clinic, case_id, form=form)


@pages.post("/{case_id}/removal")
def removal_form(case_id: str, request: Request, clinic: TheClinic, actor: User, posted: Posted) -> Response:
    form = Form(Removal, posted)
    with form.catching():
        asked = form.parse()
        if not asked.sha256:
            raise InputError("No file is ticked.", "Tick those to remove.", field="sha256")
        stored = removal.remove(clinic, actor, case_id, asked)
        if stored and stored.files:
            return redirect(f"/cases/{case_id}", "The files are removed.")
        return redirect(f"/cases/{case_id}" if stored else "/cases", "The case is removed.")
    return _show(request, clinic, case_id, removal_form=form)


def case_json(stored: StoredCase) -> dict[str, Any]:
    return {
        "id": stored.id,
        **patient_json(stored),
        "origin": stored.origin,
        "simulated": stored.simulated,
        "updated_at": stored.updated_at,
        "files": [file.as_json() for file in stored.files],
        "files_not_in_use": [
            file.as_json() | {"reason": file.why_disused} for file in stored.all_files if file.disuse
        ],
        "removed": not stored.files,
    }


@api.post("", status_code=201)
def upload_cases(
    files: Files, clinic: TheClinic, actor: User, same_patient: SamePatient = False
) -> dict[str, Any]:
    """Each patient's files become a case. One patient's bad file doesn't stop the others."""
    with uploaded(files) as sources:
        report = uploads.upload(clinic, actor, sources, same_patient)
    return {
        "cases": [case_json(stored) for stored in report.cases],
        "skipped": [{"file": name, "reason": reason} for name, reason in report.skipped],
        "errors": [problem_json(error) for error in report.errors],
    }


@api.get("")
def list_cases(clinic: TheClinic, page: PageNumber = 1) -> dict[str, Any]:
    """Newest first."""
    return search_cases(CaseSearch(), clinic, page)


@api.post("/search")
def search_cases(search: CaseSearch, clinic: TheClinic, page: PageNumber = 1) -> dict[str, Any]:
    found = _found(clinic, search, page)
    return {"cases": [case_json(stored) for stored in found.rows], **found.place_json()}


@api.get("/{case_id}")
def read_a_case(case_id: str, clinic: TheClinic) -> dict[str, Any]:
    """With its structure sets, its plans, and the analyses that it can feed."""
    stored = cases.read(clinic, case_id)
    case = cases.load(clinic, stored)
    return case_json(stored) | {
        "structure_sets": [
            {"uid": s.uid, "label": s.label, "structures": s.names} for s in case.structure_sets
        ],
        "plans": [{"uid": plan.uid, "label": plan.label} for plan in case.plans],
        "feeds": [analysis.kind for analysis in fed_by(clinic, stored, case.structure_sets)],
    }


@api.post("/{case_id}/files")
def add_files_to_a_case(
    case_id: str, files: Files, clinic: TheClinic, actor: User, same_patient: SamePatient = False
) -> dict[str, Any]:
    with uploaded(files) as sources:
        return case_json(uploads.add_files(clinic, actor, case_id, sources, same_patient))


@api.post("/{case_id}/removal")
def remove_files_or_a_case(
    case_id: str, asked: Removal, clinic: TheClinic, actor: User
) -> dict[str, Any] | None:
    """Answers with what is left of the case, if anything. A record's files are kept, out of use."""
    stored = removal.remove(clinic, actor, case_id, asked)
    return case_json(stored) if stored else None
