"""Adding to a record: its decision, its outcome, its withdrawal and its replacement."""

from typing import Annotated, Any

from fastapi import Body, Request, Response

from app.clinic.records import entries, records, withdrawal
from app.clinic.records.entries import Decision, Seen
from app.clinic.records.withdrawal import Reason, Replacement
from app.toolkit.contract.inputs import Inputs, validate
from app.ui.access import Decider, Posted, TheClinic, User
from app.ui.forms.form import Form
from app.ui.rendering.pages import redirect
from app.ui.routing import Router
from app.web.links.deliveries import send_automatically
from app.web.records.records import show, whole_json

pages = Router(prefix="/records/{record_id}")
api = Router(prefix="/records/{record_id}", tags=["Records"])


class OutcomeWithdrawal(Seen, Reason):
    """Why an outcome is taken back."""


@pages.post("/decision")
def decision_form(
    record_id: str, request: Request, clinic: TheClinic, actor: Decider, posted: Posted
) -> Response:
    form = Form(Decision, posted)
    with form.catching():
        # An empty box keeps its place, so that each reason stays with its goal.
        decision = form.parse().model_copy(update={"reasons": tuple(form.texts["reasons"])})
        entries.decide(clinic, actor, record_id, decision)
        send_automatically(clinic, actor, record_id)
        return redirect(f"/records/{record_id}", "Your decision is recorded.")
    return show(request, clinic, record_id, decision=form)


@api.post("/decision", status_code=201)
def record_the_decision(
    record_id: str, decision: Decision, clinic: TheClinic, actor: Decider
) -> dict[str, Any]:
    """To replace a colleague's decision, give its `id` as `seen`."""
    entries.decide(clinic, actor, record_id, decision)
    send_automatically(clinic, actor, record_id)
    return whole_json(clinic, record_id)


@pages.post("/outcome")
def outcome_form(
    record_id: str, request: Request, clinic: TheClinic, actor: User, posted: Posted
) -> Response:
    with clinic.reading() as session:
        kind = entries.outcome_kind(clinic, records.get(session, record_id))
    form = Form(kind.inputs if kind else Inputs, posted, "outcome-")
    with form.catching():
        entries.add_outcome(
            clinic, actor, record_id, form.parse().model_dump(), Form(Seen, posted).parse().seen
        )
        return redirect(f"/records/{record_id}", "The outcome is recorded.")
    return show(request, clinic, record_id, outcome=form)


@api.post("/outcome", status_code=201)
def record_the_outcome(
    record_id: str, values: Annotated[dict[str, Any], Body()], clinic: TheClinic, actor: User
) -> dict[str, Any]:
    """Its fields depend on the tool: see the method's page in the manual. It corrects any earlier outcome."""
    seen = validate(Seen, {"seen": values.pop("seen", None)}).seen
    entries.add_outcome(clinic, actor, record_id, values, seen)
    return whole_json(clinic, record_id)


@pages.post("/outcome/withdrawal")
def outcome_withdrawal_form(
    record_id: str, request: Request, clinic: TheClinic, actor: User, posted: Posted
) -> Response:
    form = Form(OutcomeWithdrawal, posted, "outcome-withdrawal-")
    with form.catching():
        given = form.parse()
        entries.withdraw_outcome(clinic, actor, record_id, given.reason, given.seen)
        return redirect(f"/records/{record_id}", "The outcome is withdrawn.")
    return show(request, clinic, record_id, outcome_withdrawal=form)


@api.post("/outcome/withdrawal", status_code=201)
def withdraw_the_outcome(
    record_id: str, given: OutcomeWithdrawal, clinic: TheClinic, actor: User
) -> dict[str, Any]:
    entries.withdraw_outcome(clinic, actor, record_id, given.reason, given.seen)
    return whole_json(clinic, record_id)


@pages.post("/withdrawal")
def withdrawal_form(
    record_id: str, request: Request, clinic: TheClinic, actor: User, posted: Posted
) -> Response:
    form = Form(Reason, posted, "withdrawal-")
    with form.catching():
        withdrawal.withdraw(clinic, actor, record_id, form.parse().reason)
        return redirect(f"/records/{record_id}", "The record is withdrawn.")
    return show(request, clinic, record_id, withdrawal=form)


@api.post("/withdrawal", status_code=201)
def withdraw_a_record(record_id: str, given: Reason, clinic: TheClinic, actor: User) -> dict[str, Any]:
    """It can't be undone. To correct a record, save a new one with this one's ID as `replaces`."""
    withdrawal.withdraw(clinic, actor, record_id, given.reason)
    return whole_json(clinic, record_id)


@pages.post("/replacement")
def replacement_form(
    record_id: str, request: Request, clinic: TheClinic, actor: User, posted: Posted
) -> Response:
    form = Form(Replacement, posted)
    with form.catching():
        withdrawal.name_replacement(clinic, actor, record_id, form.parse().replaced_by)
        return redirect(f"/records/{record_id}", "The corrected record is linked.")
    return show(request, clinic, record_id, replacement=form)


@api.post("/replacement", status_code=201)
def name_the_corrected_record(
    record_id: str, given: Replacement, clinic: TheClinic, actor: User
) -> dict[str, Any]:
    """It also withdraws the record, if that hasn't been done."""
    withdrawal.name_replacement(clinic, actor, record_id, given.replaced_by)
    return whole_json(clinic, record_id)
