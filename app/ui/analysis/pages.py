"""The page of an analysis: type or upload, confirm the structures, see the result, and save it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from sqlalchemy import select
from starlette.datastructures import FormData

from app.clinic.accounts.roles import Actor
from app.clinic.cases import cases, uploads
from app.clinic.cases.orm import StoredCase
from app.clinic.clinic import Clinic
from app.clinic.patients.orm import patient_columns
from app.clinic.records import records, saving, standing
from app.clinic.records.answering import Evaluation, Setting, Subject, evaluate, prepare
from app.clinic.records.orm import Record
from app.errors import ConflictError, InputError
from app.formats.sources import Source
from app.toolkit.contract.analysis import Analysis
from app.toolkit.contract.inputs import Spec, specs_of
from app.ui.access import Posted, TheClinic, User
from app.ui.analysis import patient_lookup
from app.ui.cases import case_mapping
from app.ui.forms.form import Form
from app.ui.forms.uploads import uploaded
from app.ui.rendering.pages import is_live, redirect, render
from app.ui.routing import save_key

_READY_CASES = 6
_CASE_FIELDS = ("case_id", "slot")


@dataclass(frozen=True)
class AnalysisPage:
    analysis: Analysis
    template: str  # it extends analysis.html
    initial: Callable[[Setting], Mapping[str, Any]] = lambda _: {}  # values that a new form starts with
    extras: Callable[[Setting], Mapping[str, Any]] = lambda _: {}  # more for the template

    def add_to(self, router: APIRouter) -> None:
        router.add_api_route(self.analysis.page, self.open, methods=["GET"])
        router.add_api_route(self.analysis.page, self.submit, methods=["POST"])
        if self.analysis.structures:
            router.add_api_route(f"{self.analysis.page}/upload", self.upload, methods=["POST"])

    def open(self, request: Request, clinic: TheClinic) -> Response:
        """`?case=` works on a stored case, and `?from=` starts from a record's inputs."""
        query = request.query_params
        values = self._carried(query)
        who: dict[str, Any] = {"case_id": query.get("case"), "slot": query.get("slot")}
        if "from" in query:
            with clinic.reading() as session:
                record = records.get(session, query["from"])
                withdrawal = standing.of(session, record).withdrawal
                own = cases.get(session, record.case_id, even_removed=True) if record.case_id else None
            who["replaces"] = record.id if withdrawal and not withdrawal.replaced_by else None
            # Another case has other structure sets and plans.
            moved = who["case_id"] not in (None, record.case_id)
            values = {
                k: v for k, v in record.inputs.items() if not (moved and k in ("structure_set", "plan"))
            }
            who["case_id"] = who["case_id"] or (own.id if own and own.files else None)
            who["slot"] = who["slot"] or (record.basis["model"] or {}).get("slot")
            if not moved:
                who |= patient_columns(record.patient)
        setting = self._prepare(clinic, who)
        if setting.stored_case and "from" not in query:
            values |= _last_confirmed(clinic, setting, setting.stored_case)
        given = {name: value for name, value in values.items() if value is not None}
        form = Form(self.analysis.inputs, given, initial=self.initial(setting))
        return self._show(request, setting, form, Form(Subject, who))

    def submit(self, request: Request, clinic: TheClinic, actor: User, posted: Posted) -> Response:
        form, subject = Form(self.analysis.inputs, posted), Form(Subject, posted)
        setting = self._prepare(clinic, subject.values())
        action = posted.get("action", "" if is_live(request) else "calculate")
        if action == "switch":  # from the tool's other analysis, whose fields of the same name carry over
            subject.set("replaces", None)
            form = Form(self.analysis.inputs, posted, initial=self.initial(setting))
            return self._show(request, setting, form, subject)
        if setting.stored_case and case_mapping.reset_if_moved(setting, form, posted.get("proposed_for")):
            return self._show(request, setting, form, subject)
        evaluation = None
        begun = "confirmed" in posted if setting.stored_case else not action or form.touched([*form.specs])
        if begun or action in ("calculate", "save"):
            evaluation = _evaluate(setting, form, subject, saving=action == "save")
        if evaluation and action == "save":
            with form.catching():
                return _save(clinic, actor, evaluation, posted)
        return self._show(request, setting, form, subject, evaluation, confirmed="confirmed" in posted)

    def upload(self, request: Request, clinic: TheClinic, actor: User, posted: Posted) -> Response:
        """Store files. All that was typed beside them stays, but for choices that the files outdate."""
        form, subject = Form(self.analysis.inputs, posted), Form(Subject, posted)
        with form.catching(), uploaded(posted.getlist("files")) as sources:
            case_id = subject["case_id"].text
            stored, note = self._store(clinic, actor, case_id, sources, "same_patient" in posted)
        if form.problems:
            return self._show(request, self._prepare(clinic, subject.values()), form, subject)
        subject.set("case_id", stored.id)
        setting, carried = self._prepare(clinic, subject.values()), self._carried(posted)
        lapsed = ["plan", *(() if posted.get("scans") == _scans(stored) else _structure_fields(setting))]
        texts = {
            name: form.texts[name]
            for name, spec in form.specs.items()
            if name in posted and name not in lapsed and not _is_plain(spec) and form.touched([name])
        }
        slot = subject["slot"].text
        url = f"{self.analysis.page}?{urlencode({'case': stored.id, **({'slot': slot} if slot else {})})}"
        if not texts and not subject.touched([name for name in subject.specs if name not in _CASE_FIELDS]):
            return redirect(url + (f"&{urlencode(carried)}" if carried else ""), note)
        # Dates and names stay out of the URL, so with those the page is shown from here.
        values = {**self.initial(setting), **_last_confirmed(clinic, setting, stored), **carried, **texts}
        response = self._show(request, setting, Form(self.analysis.inputs, values), subject, note=note)
        response.headers["Content-Location"] = url
        return response

    def _store(
        self, clinic: Clinic, actor: Actor, case_id: str, sources: list[Source], same_patient: bool
    ) -> tuple[StoredCase, str]:
        """Store uploaded files, and return their case with any note for the user."""
        if case_id:
            stored = uploads.add_files(clinic, actor, case_id, sources, same_patient)
            return stored, uploads.left_out_note(stored)
        case = uploads.dropped_case(sources, same_patient)
        if not case.structure_sets and (self.analysis.needs_contours or not case.dvh_exports):
            raise InputError("There is no structure set among these files.", "Add the RTSTRUCT.")
        if earlier := uploads.continued_case(clinic, case, self.analysis):
            note = "These scans are added to this patient's earlier case."
            return uploads.add_files(clinic, actor, earlier.id, sources, same_patient), note
        stored = cases.store(clinic, actor, case)
        return stored, uploads.left_out_note(stored)

    def _carried(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The typed values that outlast an upload, by way of the URL: no text, which could name a patient."""
        carried = {}
        for name, spec in specs_of(self.analysis.inputs).items():
            text = given.get(name)
            # A box that was merely left unticked must not overrule what the files say.
            if _is_plain(spec) and text and not (spec.optional and text == "false"):
                carried[name] = text
        return carried

    def _prepare(self, clinic: Clinic, who: Mapping[str, Any]) -> Setting:
        case_id = who.get("case_id") if self.analysis.structures else None
        slot = None if clinic.tool(self.analysis.tool).regimen_decides else who.get("slot")
        return prepare(clinic, self.analysis, case_id, slot)

    def confirm_step(self, setting: Setting, form: Form[Any], with_picture: bool) -> dict[str, Any]:
        """For the template: the `mapping` of a case's structures to choose from, and its `picture`."""
        mapping = case_mapping.propose(setting, form)
        return {"mapping": mapping, "picture": case_mapping.picture(mapping, form) if with_picture else []}

    def _show(
        self,
        request: Request,
        setting: Setting,
        form: Form[Any],
        subject: Form[Subject],
        evaluation: Evaluation | None = None,
        *,
        confirmed: bool = False,
        note: str = "",
    ) -> Response:
        stored, live, presentation = setting.stored_case, is_live(request), None
        step: dict[str, Any] = {"mapping": None, "picture": []}
        with form.catching():
            if stored and not (live and evaluation):  # a live result comes without the form
                step = self.confirm_step(setting, form, with_picture=evaluation is None)
            if evaluation:
                presentation = evaluation.answer.present()
        values = {
            "analysis": self.analysis,
            "setting": setting,
            "evaluation": evaluation,
            "presentation": presentation,
            "form": form,
            "stored": stored,
            "live": live,
            **step,
        }
        if live:
            return render(request, "parts/live_result.html", **values)
        clinic, posted = request.app.state.clinic, getattr(request.state, "posted", {})
        if self.analysis.structures and not stored:
            with clinic.reading() as session:
                values["ready_cases"] = cases.newest(session, _READY_CASES)
        if note:
            values["note"] = note
        values |= {
            "subject": subject,
            "confirmed": confirmed or presentation is not None,
            "scans": _scans(stored) if stored else "",
            "lookup": patient_lookup.of_form(clinic, request.state.actor, subject, posted, stored),
            "save_key": save_key(request),
            **self.extras(setting),
        }
        return render(request, self.template, max(form.status, subject.status), **values)


def _is_plain(spec: Spec) -> bool:
    """Whether a field holds one number or one fixed choice."""
    return not spec.several and bool(spec.choices or spec.type in ("number", "integer", "boolean"))


def _structure_fields(setting: Setting) -> list[str]:
    return ["structure_set", *(need.field for need in case_mapping.needs_of(setting))]


def _scans(stored: StoredCase) -> str:
    """The hashes of a case's structure sets. Choices among their names lapse when these change."""
    return " ".join(sorted(file.sha256 for file in stored.files if file.kind == "structures"))


def _last_confirmed(clinic: Clinic, setting: Setting, stored: StoredCase) -> dict[str, Any]:
    """The structures in this tool's newest record of a case, if its model's slot and its scans are these."""
    theirs = select(Record).where(
        Record.case_id == stored.id, Record.tool == setting.analysis.tool, Record.in_force()
    )
    with clinic.reading() as session:
        record = session.scalar(theirs.order_by(Record.number.desc()).limit(1))
        if record is None or not set(_scans(stored).split()) <= {f["sha256"] for f in record.basis["files"]}:
            return {}
        slots = (record.basis["model"] or {}).get("slot"), setting.model and setting.model.version.slot
        if slots[0] != slots[1] and not setting.tool.regimen_decides:
            return {}
        return {name: record.inputs.get(name) for name in _structure_fields(setting)}


def _evaluate(setting: Setting, form: Form[Any], subject: Form[Subject], saving: bool) -> Evaluation | None:
    # Half a birth date shouldn't hide the result, so the patient is checked only when saving.
    who = Subject()
    if saving:
        with subject.catching():
            who = subject.parse()
            in_files = setting.stored_case and setting.stored_case.patient_id
            if not (who.patient_id or in_files):
                raise InputError("Patient ID is missing.", "Enter it to save a record.", field="patient_id")
    with form.catching():
        inputs = form.parse()
        return None if subject.problems else evaluate(setting, inputs, who)
    return None


def _save(clinic: Clinic, actor: Actor, evaluation: Evaluation, posted: FormData) -> Response:
    if posted.get("seen_with", evaluation.setting.fingerprint) != evaluation.setting.fingerprint:
        cause = "Nothing was saved: the model, the clinic's limits or the case's files have just changed."
        raise ConflictError(cause, "Check the new result, and save again.")
    record = saving.save(clinic, actor, evaluation, str(posted.get("save_key", "")))
    return redirect(f"/records/{record.id}", "The record is saved.")
