"""Who is asking. The gate has already refused strangers; routes take what they need from here."""

import hmac
from collections.abc import Awaitable, Callable
from typing import Annotated

from anyio import to_thread
from fastapi import Depends, Request, Response
from starlette.datastructures import FormData

from app.clinic.accounts.roles import Actor, Permission
from app.clinic.clinic import Clinic
from app.clinic.drafts import Drafts
from app.clinic.storage.schema import digest
from app.errors import ForbiddenError
from app.ui.forms.uploads import FORM_LIMITS


# These are async only so that FastAPI doesn't hand each of them to a thread.
async def _clinic(request: Request) -> Clinic:
    return request.app.state.clinic


async def _user(request: Request) -> Actor:
    return request.state.actor


def _permitted(permission: Permission) -> Callable[[Request], Awaitable[Actor]]:
    async def check(request: Request) -> Actor:
        request.state.actor.require(permission)
        return request.state.actor

    return check


async def _posted(request: Request) -> FormData:
    return await request.form(**FORM_LIMITS)


TheClinic = Annotated[Clinic, Depends(_clinic)]
User = Annotated[Actor, Depends(_user)]
Decider = Annotated[Actor, Depends(_permitted(Permission.DECIDE))]
ModelBuilder = Annotated[Actor, Depends(_permitted(Permission.TRAIN))]
Admin = Annotated[Actor, Depends(_permitted(Permission.ADMINISTER))]
Posted = Annotated[FormData, Depends(_posted)]


def is_upload(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


def opens_a_page(request: Request) -> bool:
    """Whether a signed-in user's browser is going to another page, which its history will then hold."""
    wants_a_page = "text/html" in request.headers.get("accept", "") and "hx-request" not in request.headers
    is_ours = request.method in ("GET", "POST") and not request.scope["path"].startswith("/api/")
    return wants_a_page and is_ours and getattr(request.state, "actor", None) is not None


def sends_a_form(request: Request) -> bool:
    return request.method == "POST" and opens_a_page(request)


def own_url(request: Request) -> str:
    """The address at which users reach this installation."""
    return (request.app.state.clinic.settings.public_url or str(request.base_url)).rstrip("/")


def cookie_name(clinic: Clinic) -> str:
    # Cookies ignore ports, so the demo needs a name of its own. __Host- ties a cookie to this host and TLS.
    return "foredose_demo" if clinic.demo else "__Host-foredose" if clinic.settings.behind_tls else "foredose"


def set_secret(response: Response, clinic: Clinic, secret: str) -> None:
    response.set_cookie(cookie_name(clinic), secret, httponly=True, secure=clinic.settings.behind_tls)


def csrf_token(secret: str) -> str:
    """The token that a form posts, which only a page served to the cookie's holder can know."""
    return digest(f"csrf {secret}")


def _is_from_earlier_sign_in(request: Request, token: str) -> bool:
    """Whether the token is of a page that this same user opened before signing in again."""
    clinic, actor = request.app.state.clinic, request.state.actor
    return actor is not None and Drafts.of_token(clinic, token) == Drafts.of(clinic, actor)


async def check_csrf(request: Request) -> None:
    """Refuse a form that lacks its user's CSRF token. Every page route depends on this."""
    if request.method not in ("GET", "HEAD"):
        given = str((await _posted(request)).get("csrf", ""))
        expected = csrf_token(request.state.secret)
        if hmac.compare_digest(given.encode(errors="replace"), expected.encode()):
            return
        if not await to_thread.run_sync(_is_from_earlier_sign_in, request, given):
            remedy = "Go back, reload the page and try again."
            raise ForbiddenError("This form is out of date, or came from another site.", remedy)
