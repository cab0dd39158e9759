"""The page that fits LKB parameters to patients' DVHs and outcomes."""

from fastapi import Request, Response
from starlette.datastructures import FormData

from app.clinic.records import records
from app.clinic.storage.schema import new_id
from app.errors import InputError, NotFoundError
from app.tools.compare.lkb_schemas import LkbSource, LkbStudy
from app.tools.compare.tool import LKB
from app.tools.compare.web import queries
from app.tools.compare.web.page_inputs import ChosenCases, GivenTable, Pasted, carried
from app.ui.access import Posted, TheClinic, User
from app.ui.forms.form import Form
from app.ui.rendering.pages import redirect, render


def start(request: Request, clinic: TheClinic, actor: User) -> Response:
    """`?from=` adds the patients to a saved fit."""
    values = {"structure": "Rectum"}
    if earlier_id := request.query_params.get("from"):
        try:
            settings = queries.saved(clinic, earlier_id, LkbStudy).settings()
        except NotFoundError:
            return redirect(LKB.page)
        values = {"from": earlier_id} | {
            name: str(value) for name, value in settings.items() if value is not None
        }
    return submit(request, clinic, actor, FormData({**values}))


def submit(request: Request, clinic: TheClinic, actor: User, posted: Posted) -> Response:
    if posted.get("action") == "save":
        fitted = queries.answer(clinic, LKB, carried(LkbStudy, posted.get("study")))
        record = records.save(clinic, actor, fitted, str(posted.get("save_key", "")))
        return redirect(f"/records/{record.id}", "The fit is saved.")

    form, pasted, earlier_id = Form(LkbSource, posted), Form(Pasted, posted), str(posted.get("from", ""))
    cases, given, evaluation = ChosenCases.of(clinic, actor, posted, form), GivenTable(), None
    with form.catching():
        given = GivenTable.of(clinic, posted)
        if posted.get("action") == "fit":
            options = form.parse()
            if not cases.chosen:
                raise InputError("There are no patients yet.", "Upload their plans.", field="files")
            if given.source is None:
                raise InputError(
                    "The outcomes are missing.", "Paste them, or upload a table.", field="values"
                )
            study = queries.lkb_from_cases(clinic, options, given.source, cases.ids)
            if earlier_id:
                from app.tools.compare.lkb_service import extend

                study = extend(queries.saved(clinic, earlier_id, LkbStudy), earlier_id, study)
            evaluation = queries.answer(clinic, LKB, study)
    values = {
        "cases": cases,
        "given": given,
        "evaluation": evaluation,
        "earlier_id": earlier_id,
        "save_key": new_id(),
    }
    return render(request, "compare/lkb.html", form.status, form=form, pasted=pasted, **values)
