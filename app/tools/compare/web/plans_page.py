"""The page that pairs plans. Once the user confirms, their rows go on to the study's page."""

from fastapi import Request, Response
from starlette.datastructures import FormData

from app.clinic.records import studies
from app.errors import InputError
from app.tools.compare.reading.plan_rows import options_of
from app.tools.compare.schemas import PlanOptions
from app.tools.compare.service import COMPARISON
from app.tools.compare.web import comparison_page, queries
from app.ui.access import Posted, TheClinic, User
from app.ui.analysis.study_pages import ChosenCases
from app.ui.forms.form import Form
from app.ui.rendering.pages import render


def start(request: Request, clinic: TheClinic, actor: User) -> Response:
    """`?case=` starts with stored cases, and `?from=` adds the patients to a saved study."""
    query = request.query_params
    values = [("case", case_id) for case_id in query.getlist("case")]
    if earlier_id := query.get("from"):
        values.append(("from", earlier_id))
        for name, value in options_of(studies.saved(clinic, COMPARISON, earlier_id)).items():
            values.append((name, "\n".join(value) if name == "metrics" else value))
    return submit(request, clinic, actor, FormData([*values]))


def _words(form: Form[PlanOptions]) -> str:
    return f"{form['a'].text}|{form['b'].text}"


def submit(request: Request, clinic: TheClinic, actor: User, posted: Posted) -> Response:
    form, earlier_id = Form(PlanOptions, posted), str(posted.get("from", ""))
    cases = ChosenCases.of(clinic, actor, posted, form)
    # New words for A and B replace each patient's own choice.
    words = _words(form)
    kept = posted if posted.get("words") == words else FormData()
    choices = {each: (str(kept.get(f"a-{each}", "")), str(kept.get(f"b-{each}", ""))) for each in cases.ids}
    if posted.get("action") == "swap":
        choices = {case_id: (b, a) for case_id, (a, b) in choices.items()}
        form.texts["a"], form.texts["b"] = form.texts["b"], form.texts["a"]
        words = _words(form)
    options = PlanOptions()
    with form.catching():
        options = form.parse()
        if posted.get("action") == "confirm" and not form.problems:
            if posted.get("words") != words or not set(cases.ids) <= set(posted.getlist("shown")):
                raise InputError(
                    "The pairing has changed since it was shown.", "Check it, and confirm again."
                )
            key = studies.keep_reading(clinic, queries.rows_from_cases(clinic, options, choices))
            return comparison_page.submit(
                request, clinic, actor, FormData({"reading": key, "from": earlier_id})
            )
    values = {
        "proposals": queries.propose(clinic, options, choices),
        "words": words,
        "earlier_id": earlier_id,
    }
    return render(request, "compare/plans.html", form.status, form=form, cases=cases, **values)
