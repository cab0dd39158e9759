"""The tool's pages: paired values, pairs of plans, and the NTCP or TCP fit."""

from urllib.parse import parse_qsl, urlencode

from fastapi import Request, Response
from starlette.datastructures import FormData

from app.clinic.records import studies
from app.errors import InputError, NotFoundError
from app.toolkit.contract.inputs import validate
from app.tools.compare.display.result import DETAIL
from app.tools.compare.lkb_schemas import LkbRequest, LkbStudy
from app.tools.compare.lkb_service import LKB
from app.tools.compare.reading.plan_rows import options_of
from app.tools.compare.schemas import PlanOptions, Settings
from app.tools.compare.service import COMPARISON
from app.tools.compare.web import queries
from app.tools.compare.web.comparison_form import ComparisonForm
from app.ui.access import Posted, TheClinic, User
from app.ui.analysis.study_pages import ChosenCases, GivenTable, Pasted, save_study
from app.ui.forms.form import Form
from app.ui.forms.once import save_key
from app.ui.forms.typed import KEY
from app.ui.rendering.pages import is_live, redirect, render
from app.ui.routing import Router

router = Router(prefix="/compare")


@router.get("")
def open_comparison(request: Request, clinic: TheClinic, actor: User) -> Response:
    """`?from=` opens a saved study, to see another group in detail or to add patients."""
    return compare(request, clinic, actor, FormData({"from": request.query_params.get("from", "")}))


@router.post("")
def compare(request: Request, clinic: TheClinic, actor: User, posted: Posted) -> Response:
    page, answer = ComparisonForm(clinic, posted), None
    with page.settings.catching():
        if study := page.study():
            evaluation = studies.evaluate_study(clinic, COMPARISON, study)
            answer = evaluation.answer
            if posted.get("action") == "save":
                return save_study(clinic, actor, evaluation, posted)
    shown = {"page": page, "answer": answer, "live": is_live(request), "DETAIL": DETAIL}
    if is_live(request):
        return render(request, "compare/study_result.html", **shown)
    page.place_problems()
    return render(
        request, "compare/study.html", 422 if page.problems else 200, save_key=save_key(request), **shown
    )


@router.get("/plans")
def open_plans(request: Request, clinic: TheClinic, actor: User) -> Response:
    """`?case=` starts with stored cases, and `?from=` adds the patients to a saved study."""
    query = request.query_params
    values = [("case", case_id) for case_id in query.getlist("case")]
    if earlier_id := query.get("from"):
        values.append(("from", earlier_id))
        for name, value in options_of(studies.saved(clinic, COMPARISON, earlier_id)).items():
            values.append((name, "\n".join(value) if name == "metrics" else value))
    return pair_plans(request, clinic, actor, FormData([*values]))


def _words(form: Form[PlanOptions]) -> str:
    return f"{form['a'].text}|{form['b'].text}"


def _pairing(posted: FormData, words: str) -> str:
    """The pairing form's fields as one text, for the comparison's page to hold."""
    left_out = ("csrf", KEY, "action", "words")
    fields = [(k, v) for k, v in posted.multi_items() if isinstance(v, str) and k not in left_out]
    return urlencode([*fields, ("words", words)])


@router.post("/plans")
def pair_plans(request: Request, clinic: TheClinic, actor: User, posted: Posted) -> Response:
    """Show how the plans pair up. Once the user confirms, their rows go on to the comparison."""
    carried = Settings.model_fields.keys() - {"detail_group"}
    settings = {name: str(posted[name]) for name in sorted(carried) if name in posted}
    if pairing := posted.get("pairing"):  # the comparison's page has sent it back, to be revised
        posted = FormData([*parse_qsl(str(pairing), keep_blank_values=True)])
    form, earlier_id = Form(PlanOptions, posted), str(posted.get("from", ""))
    cases = ChosenCases.of(clinic, actor, posted, form)
    words, earlier_words = _words(form), str(posted.get("words", "|"))
    seen = {each: (str(posted.get(f"a-{each}", "")), str(posted.get(f"b-{each}", ""))) for each in cases.ids}
    choices = seen if words == earlier_words else queries.reworded(clinic, seen, earlier_words, words)
    if posted.get("action") == "swap":
        choices = {case_id: (b, a) for case_id, (a, b) in choices.items()}
        form.texts["a"], form.texts["b"] = form.texts["b"], form.texts["a"]
        words = _words(form)
    options = PlanOptions()
    with form.catching():
        options = form.parse()
        if posted.get("action") == "confirm" and not form.problems:
            if choices != seen or not set(cases.ids) <= set(posted.getlist("shown")):
                raise InputError("The pairing has changed since it was shown.", "Check it, and confirm.")
            key = studies.keep_reading(clinic, queries.rows_from_cases(clinic, options, choices))
            onward = {"reading": key, "from": earlier_id, "pairing": _pairing(posted, words), **settings}
            return compare(request, clinic, actor, FormData({**onward}))
    shown = {"proposals": queries.propose(clinic, options, choices), "words": words, "earlier_id": earlier_id}
    return render(
        request, "compare/plans.html", form.status, form=form, cases=cases, settings=settings, **shown
    )


@router.get("/lkb")
def open_fit(request: Request, clinic: TheClinic, actor: User) -> Response:
    """`?from=` opens a saved fit, to refit it with other settings, more patients or newer outcomes."""
    values = {"structure": "Rectum"}
    if earlier_id := request.query_params.get("from"):
        try:
            settings = studies.saved(clinic, LKB, earlier_id).settings()
        except NotFoundError:
            return redirect(LKB.page)
        values = {name: str(each) for name, each in settings.items() if each is not None}
        values |= {"from": earlier_id, "action": "fit"}
    return fit(request, clinic, actor, FormData({**values}))


@router.post("/lkb")
def fit(request: Request, clinic: TheClinic, actor: User, posted: Posted) -> Response:
    """Fit, or save. Saving fits again, so that the record has what the form says now."""
    form, pasted, earlier_id = Form(LkbRequest, posted), Form(Pasted, posted), str(posted.get("from", ""))
    cases, given, evaluation = ChosenCases.of(clinic, actor, posted, form), GivenTable(), None
    with form.catching():
        given = GivenTable.of(clinic, posted)
        if posted.get("action") in ("fit", "save"):
            options = form.parse()
            if not (cases.chosen or earlier_id):
                raise InputError("There are no patients yet.", "Upload their plans.", field="files")
            if given.source is not None:
                rows = queries.lkb_from_cases(clinic, options, given.source, cases.ids)
            elif cases.chosen:
                raise InputError("The outcomes are missing.", "Paste or upload them.", field="values")
            else:
                rows = LkbStudy(structure=options.structure, endpoint=options.endpoint, patients=())
            whole = dict(studies.extended(clinic, LKB, rows, earlier_id)) | options.settings()
            evaluation = studies.evaluate_study(clinic, LKB, validate(LkbStudy, whole))
            if posted.get("action") == "save" and not (form.problems or cases.errors):
                return save_study(clinic, actor, evaluation, posted)
    shown = {"form": form, "pasted": pasted, "cases": cases, "given": given, "evaluation": evaluation}
    return render(
        request, "compare/lkb.html", form.status, earlier_id=earlier_id, save_key=save_key(request), **shown
    )
