"""Signing in and out, the first admin's link, and the demo's one-click sign-in."""

import re
from typing import Any

from fastapi import Request, Response

from app.clinic.accounts import credentials, sign_in
from app.clinic.accounts.accounts import NewAccount
from app.clinic.accounts.roles import ROLES
from app.clinic.clinic import Clinic
from app.errors import NotFoundError
from app.ui.access import Posted, TheClinic, User, cookie_name, set_secret
from app.ui.forms.form import Form
from app.ui.rendering.pages import redirect, render
from app.ui.routing import Router

pages = Router()


def address_of(request: Request) -> str:
    return request.client.host if request.client else ""


def _for_stranger(
    request: Request, clinic: Clinic, template: str, form: Form[Any], **values: Any
) -> Response:
    response = render(request, template, form.status, form=form, **values)
    if cookie_name(clinic) not in request.cookies:
        set_secret(response, clinic, request.state.secret)
    return response


def signed_in(clinic: Clinic, secret: str, wanted: object = "/", note: str = "") -> Response:
    # Browsers read "//host" and "/\host" as another site.
    is_local = isinstance(wanted, str) and re.fullmatch(r"/(?![/\\])[\w./?=&%+-]*", wanted, re.ASCII)
    response = redirect(str(wanted) if is_local else "/", note)
    set_secret(response, clinic, secret)
    return response


@pages.get("/sign-in")
def ask(request: Request, clinic: TheClinic, next: str = "/") -> Response:
    return _for_stranger(request, clinic, "accounts/sign_in.html", Form(sign_in.SignIn), next=next)


@pages.post("/sign-in")
def check(request: Request, clinic: TheClinic, posted: Posted) -> Response:
    form, wanted = Form(sign_in.SignIn, posted), posted.get("next", "/")
    with form.catching():
        return signed_in(clinic, sign_in.sign_in(clinic, form.parse(), address_of(request)), wanted)
    return _for_stranger(request, clinic, "accounts/sign_in.html", form, next=wanted)


@pages.post("/demo/sign-in")
def as_role(clinic: TheClinic, posted: Posted) -> Response:
    """The demo has a user named for each role."""
    role = posted.get("role")
    if not clinic.demo or role not in ROLES:
        raise NotFoundError("Only the demo has a one-click sign-in.", "Sign in with your name and password.")
    with clinic.transaction() as session:
        secret = sign_in.start(clinic, session, str(role))
    return signed_in(clinic, secret, posted.get("next"))


@pages.post("/sign-out")
def leave(request: Request, clinic: TheClinic, actor: User) -> Response:
    sign_in.sign_out(clinic, actor, request.state.secret)
    response = redirect("/sign-in", "You are signed out.")
    response.headers["Clear-Site-Data"] = '"cache"'
    return response


@pages.get("/setup")
def offer_setup(request: Request, clinic: TheClinic, token: str = "") -> Response:
    with clinic.reading() as session:
        credentials.check_setup(session, token)
    return _for_stranger(request, clinic, "accounts/setup.html", Form(NewAccount), token=token)


@pages.post("/setup")
def set_up(request: Request, clinic: TheClinic, posted: Posted) -> Response:
    form, token = Form(NewAccount, posted), str(posted.get("token", ""))
    with form.catching():
        secret = credentials.create_first_admin(clinic, token, form.parse())
        return signed_in(clinic, secret, "/admin/users", "You are the first admin. Add your colleagues here.")
    return _for_stranger(request, clinic, "accounts/setup.html", form, token=token)
