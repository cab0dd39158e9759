"""Signing in and out, the first admin's link, and the demo's one-click sign-in."""

import re
from typing import Any
from urllib.parse import quote, unquote

from fastapi import Request, Response

from app.clinic.accounts import credentials, sign_in
from app.clinic.accounts.accounts import NewAccount
from app.clinic.accounts.roles import ROLES
from app.clinic.clinic import Clinic
from app.clinic.links import links
from app.clinic.links.sign_on import directory, provider
from app.clinic.storage.schema import digest
from app.errors import NotFoundError
from app.ui.access import Posted, TheClinic, User, cookie_name, own_url, set_secret
from app.ui.forms.form import Form
from app.ui.rendering.pages import redirect, render
from app.ui.routing import Router

pages = Router()

_ATTEMPT_LASTS_S = 600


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


def _show(request: Request, clinic: Clinic, form: Form[sign_in.SignIn], wanted: object) -> Response:
    offered = {
        "has_provider": bool(links.only(clinic, provider.PROVIDER)),
        "has_directory": bool(links.only(clinic, directory.DIRECTORY)),
    }
    return _for_stranger(request, clinic, "accounts/sign_in.html", form, next=wanted, **offered)


@pages.get("/sign-in")
def ask(request: Request, clinic: TheClinic, next: str = "/") -> Response:
    return _show(request, clinic, Form(sign_in.SignIn), next)


@pages.post("/sign-in")
def check(request: Request, clinic: TheClinic, posted: Posted) -> Response:
    form, wanted = Form(sign_in.SignIn, posted), posted.get("next", "/")
    with form.catching():
        return signed_in(clinic, sign_in.sign_in(clinic, form.parse(), address_of(request)), wanted)
    return _show(request, clinic, form, wanted)


def _attempt_cookie(clinic: Clinic, state: str) -> str:
    """A cookie for each attempt, so that several tabs can sign in at once."""
    return f"{cookie_name(clinic)}_{digest(state)[:12]}"


@pages.get("/sign-in/provider")
def go_to_provider(request: Request, clinic: TheClinic, next: str = "/") -> Response:
    """A link leads here and not a form, since the pages' policy lets no form end at another host."""
    form, attempt = Form(sign_in.SignIn), provider.Attempt(own_url(request) + provider.CALLBACK_PATH)
    with form.catching():
        response = redirect(provider.authorization_url(links.use(clinic, provider.PROVIDER), attempt))
        response.set_cookie(
            _attempt_cookie(clinic, attempt.derived("state")),
            f"{attempt.secret}:{quote(next[:1000], safe='')}",
            max_age=_ATTEMPT_LASTS_S,
            httponly=True,
            secure=clinic.settings.behind_tls,
        )
        return response
    return _show(request, clinic, form, next)


@pages.get(provider.CALLBACK_PATH)
def come_back_from_provider(request: Request, clinic: TheClinic, state: str = "") -> Response:
    cookie = _attempt_cookie(clinic, state)
    secret, _, wanted = request.cookies.get(cookie, "").partition(":")
    form, attempt = Form(sign_in.SignIn), provider.Attempt(own_url(request) + provider.CALLBACK_PATH, secret)
    with form.catching():
        new_secret = sign_in.sign_in_by_provider(clinic, attempt, request.query_params)
        response = signed_in(clinic, new_secret, unquote(wanted))
    if form.problems:
        response = _show(request, clinic, form, unquote(wanted) or "/")
    response.delete_cookie(cookie, httponly=True, secure=clinic.settings.behind_tls)
    return response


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
        return signed_in(clinic, secret, "/", "You are the first admin.")
    return _for_stranger(request, clinic, "accounts/setup.html", form, token=token)
