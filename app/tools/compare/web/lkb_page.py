"""The page that fits LKB parameters to patients' DVHs and outcomes."""

from fastapi import Request, Response
from starlette.datastructures import FormData

from app.clinic.records import studies
from app.clinic.storage.schema import new_id
from app.errors import InputError, NotFoundError
from app.toolkit.contract.inputs import validate
from app.tools.compare.lkb_schemas import LkbRequest, LkbStudy
from app.tools.compare.lkb_service import LKB
from app.tools.compare.web import queries
from app.ui.access import Posted, TheClinic, User
from app.ui.analysis.study_pages import ChosenCases, GivenTable, Pasted, save_study
from app.ui.forms.form import Form
from app.ui.rendering.pages import redirect, render


def start(request: Request, clinic: TheClinic, actor: User) -> Response:
    """`?from=` adds patients to a saved fit, or changes its outcomes."""
    values = {"structure": "Rectum"}
    if earlier_id := request.query_params.get("from"):
        try:
            settings = studies.saved(clinic, LKB, earlier_id).settings()
        except NotFoundError:
            return redirect(LKB.page)
        values = {"from": earlier_id} | {
            name: str(each) for name, each in settings.items() if each is not None
        }
    return submit(request, clinic, actor, FormData({**values}))


def submit(request: Request, clinic: TheClinic, actor: User, posted: Posted) -> Response:
    """Saving fits again, so that the record has what the form says now."""
    form, pasted, earlier_id = Form(LkbRequest, posted), Form(Pasted, posted), str(posted.get("from", ""))
    cases, given, evaluation = ChosenCases.of(clinic, actor, posted, form), GivenTable(), None
    with form.catching():
        given = GivenTable.of(clinic, posted)
        if posted.get("action") in ("fit", "save"):
            options = form.parse()
            if not (cases.chosen or earlier_id):
                raise InputError("There are no patients yet.", "Upload their plans.", field="files")
            if given.source is None:
                raise InputError(
                    "The outcomes are missing.", "Paste them, or upload a table.", field="values"
                )
            rows = queries.lkb_from_cases(clinic, options, given.source, cases.ids)
            whole = dict(studies.extended(clinic, LKB, rows, earlier_id)) | options.settings()
            evaluation = studies.evaluate_study(clinic, LKB, validate(LkbStudy, whole))
            if posted.get("action") == "save" and not (form.problems or cases.errors):
                return save_study(clinic, actor, evaluation, posted)
    values = {
        "cases": cases,
        "given": given,
        "evaluation": evaluation,
        "earlier_id": earlier_id,
        "save_key": new_id(),
    }
    return render(request, "compare/lkb.html", form.status, form=form, pasted=pasted, **values)
