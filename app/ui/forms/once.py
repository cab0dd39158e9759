"""Carrying out a form once, when a double click sends it twice."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress

from fastapi import Request, Response
from filelock import AsyncFileLock
from pydantic import BaseModel
from starlette.datastructures import UploadFile

from app.clinic.drafts import Drafts
from app.clinic.storage.schema import new_id
from app.ui.access import sends_a_form
from app.ui.forms.typed import KEY, Typed
from app.ui.forms.uploads import FORM_LIMITS
from app.ui.rendering.pages import Redirect

_SAME_CLICK_S = 10


class Done(BaseModel):
    """Where a form led, once it was carried out."""

    url: str
    note: str


def save_key(request: Request) -> str:
    """The key under which a result is saved once. It lasts through Back and reload."""
    return str(getattr(request.state, "posted", {}).get("save_key") or new_id())


async def once(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    """Answer a request. The same form from the same page waits for the first, and goes where that went."""
    if not sends_a_form(request) or KEY not in (posted := await request.form(**FORM_LIMITS)):
        return await answer(request)
    drafts = Drafts.of(request.app.state.clinic, request.state.actor)
    files = [part.filename for _, part in posted.multi_items() if isinstance(part, UploadFile)]
    sent = repr((posted[KEY], posted.get("csrf"), Typed.of(str(request.url), posted), files))
    async with AsyncExitStack() as held:
        with suppress(OSError):  # a full disk
            drafts.create()
            await held.enter_async_context(AsyncFileLock(drafts.path(sent, Done).with_suffix(".lock")))
        for done in drafts.parts(sent, Done, _SAME_CLICK_S):
            return Redirect(done.url, done.note)
        response = await answer(request)
        if isinstance(response, Redirect):
            drafts.keep(sent, Done(url=response.headers["location"], note=response.note))
        return response
