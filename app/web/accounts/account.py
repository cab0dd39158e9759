"""A user's own password and API tokens."""

from typing import Annotated, Any

from fastapi import Header, Request, Response

from app.clinic.accounts import accounts, credentials, sign_in
from app.clinic.accounts.accounts import PasswordChange
from app.clinic.accounts.credentials import NewToken
from app.clinic.accounts.orm import Credential
from app.clinic.accounts.roles import Actor
from app.clinic.clinic import Clinic
from app.clinic.request_keys import request_key
from app.clinic.storage.schema import new_id
from app.ui.access import Posted, TheClinic, User
from app.ui.forms.form import Form
from app.ui.rendering.pages import redirect, render
from app.ui.routing import Router
from app.web.accounts.sign_in import address_of, signed_in

pages = Router()
api = Router(tags=["Account"])


def _show(
    request: Request,
    clinic: Clinic,
    password: Form[PasswordChange] | None = None,
    token: Form[NewToken] | None = None,
    secret: str = "",
) -> Response:
    password, token = password or Form(PasswordChange), token or Form(NewToken)
    with clinic.reading() as session:
        tokens = credentials.tokens(session, request.state.actor.name)
        identity = accounts.get(session, request.state.actor.name).identity
    values = {"password": password, "token": token, "tokens": tokens, "secret": secret, "key": new_id()}
    return render(
        request, "accounts/account.html", max(password.status, token.status), identity=identity, **values
    )


@pages.get("/account")
def account_page(request: Request, clinic: TheClinic) -> Response:
    return _show(request, clinic)


@pages.post("/account/password")
def password_form(request: Request, clinic: TheClinic, actor: User, posted: Posted) -> Response:
    form = Form(PasswordChange, posted)
    with form.catching():
        secret = sign_in.change_password(clinic, actor, form.parse(), address_of(request))
        return signed_in(
            clinic, secret, "/account", "Your password is changed, and other sign-ins have ended."
        )
    return _show(request, clinic, password=form)


def _create(clinic: Clinic, actor: Actor, new: NewToken, given_key: str | None) -> tuple[Credential, str]:
    key = request_key(actor, given_key, new)
    return credentials.create_token(clinic, actor, actor.name, new.label, new.expires_in_days, key)


@pages.post("/account/tokens")
def token_form(request: Request, clinic: TheClinic, actor: User, posted: Posted) -> Response:
    form = Form(NewToken, posted)
    with form.catching():
        _, secret = _create(clinic, actor, form.parse(), str(posted.get("key", "")))
        return _show(request, clinic, secret=secret)
    return _show(request, clinic, token=form)


@pages.post("/tokens/{token_id}/revoke")
def revoke_form(token_id: str, clinic: TheClinic, actor: User) -> Response:
    owner = credentials.revoke_token(clinic, actor, token_id).user_name
    return redirect("/account" if owner == actor.name else f"/admin/users/{owner}", "The token is revoked.")


def token_json(token: Credential) -> dict[str, Any]:
    return {name: getattr(token, name) for name in ("id", "label", "created_at", "used_at", "expires_at")}


@api.get("/account")
def your_account(clinic: TheClinic, actor: User) -> dict[str, Any]:
    with clinic.reading() as session:
        tokens = credentials.tokens(session, actor.name)
    return {"name": actor.name, "roles": actor.roles, "tokens": [token_json(token) for token in tokens]}


@api.put("/account/password", status_code=204)
def change_your_password(change: PasswordChange, request: Request, clinic: TheClinic, actor: User) -> None:
    sign_in.change_password(clinic, actor, change, address_of(request))


@api.post("/tokens", status_code=201)
def create_a_token(
    new: NewToken, clinic: TheClinic, actor: User, idempotency_key: Annotated[str | None, Header()] = None
) -> dict[str, Any]:
    """Its secret is given only here, so a retry with the same `Idempotency-Key` is refused."""
    token, secret = _create(clinic, actor, new, idempotency_key)
    return token_json(token) | {"token": secret}


@api.delete("/tokens/{token_id}", status_code=204)
def revoke_a_token(token_id: str, clinic: TheClinic, actor: User) -> None:
    """Your own or, for an admin, anyone's."""
    credentials.revoke_token(clinic, actor, token_id)
