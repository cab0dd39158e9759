"""Keeping what is typed: as a form is filled in, when it is sent, and when the sign-in has ended by then."""

import tempfile
from contextlib import suppress
from pathlib import Path

from anyio import to_thread
from fastapi import Request, Response
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.clinic.accounts import credentials
from app.clinic.clinic import Clinic
from app.clinic.drafts import Drafts
from app.errors import InputError
from app.formats.limits import MB
from app.ui.access import TheClinic, User, csrf_token, is_upload, sends_a_form
from app.ui.forms.typed import KEY, Typed
from app.ui.forms.uploads import FORM_LIMITS, spool
from app.ui.rendering.pages import local_url
from app.ui.routing import Router

pages = Router()


async def _keep(request: Request, drafts: Drafts, posted: FormData) -> None:
    await to_thread.run_sync(Typed.of(local_url(request), posted).keep, drafts, posted.get(KEY))


async def keep_what_is_sent(request: Request, clinic: TheClinic) -> None:
    """Every page route depends on this. It comes before the route, so that an erasure takes its own form."""
    if sends_a_form(request):
        request.state.posted = await request.form(**FORM_LIMITS)
        await _keep(request, Drafts.of(clinic, request.state.actor), request.state.posted)


@pages.post("/drafts", status_code=204)
async def keep_what_is_being_typed(request: Request, clinic: TheClinic, actor: User) -> Response:
    drafts = Drafts.of(clinic, actor)
    await to_thread.run_sync(drafts.note_token, csrf_token(request.state.secret))
    await _keep(request, drafts, await request.form(**FORM_LIMITS))
    return Response(status_code=204)


@pages.api_route("/drafts/sign-in", methods=["GET", "POST"])
def time_left(request: Request, clinic: TheClinic, actor: User) -> dict[str, object]:
    """For the warning that a sign-in is ending. Asking by POST counts as using it."""
    idle_s, at_most_s = credentials.seconds_left(clinic, request.state.secret)
    return {"user": actor.name, "seconds": min(idle_s, at_most_s), "extendable": idle_s < at_most_s}


async def keep_interrupted(request: Request, clinic: Clinic, most_mb: int) -> None:
    """Keep a form that arrives after its sign-in has ended, for the user whose sign-in that was.

    Nothing is read from someone who wasn't signed in lately. Files are dropped.
    """
    token, size = csrf_token(request.state.secret), request.headers.get("content-length", "")
    limit_mb = clinic.settings.max_upload_mb if is_upload(request) else most_mb
    if request.method != "POST" or not size.isdecimal() or int(size) > limit_mb * MB:
        return
    if drafts := await to_thread.run_sync(Drafts.of_token, clinic, token):
        with suppress(InputError, HTTPException, ClientDisconnect, OSError):
            if is_upload(request):
                with tempfile.TemporaryDirectory(dir=clinic.folder("incoming")) as folder:
                    posted = await spool(request, Path(folder))
            else:
                posted = await request.form(**FORM_LIMITS)
            if await to_thread.run_sync(Drafts.of_token, clinic, str(posted.get("csrf"))) == drafts:
                await _keep(request, drafts, posted)
                request.state.kept_under = posted.get(KEY)
