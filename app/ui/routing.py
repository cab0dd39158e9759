"""The router that every route is declared on. It spools uploads, queues heavy work, and runs a form once."""

import tempfile
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, ExitStack, suppress
from pathlib import Path
from typing import Any

from anyio import from_thread
from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from filelock import AsyncFileLock
from pydantic import BaseModel
from starlette.datastructures import UploadFile

from app.clinic.drafts import Drafts
from app.clinic.storage.schema import new_id
from app.clinic.turns import Abandoned
from app.ui.access import is_upload, sends_a_form
from app.ui.forms.typed import KEY, Typed
from app.ui.forms.uploads import FORM_LIMITS, spool
from app.ui.rendering.pages import Redirect

_CLIENT_CLOSED = 499
_SAME_CLICK_S = 10  # a double click sends a form twice


class Done(BaseModel):
    """Where a form led, once it was carried out."""

    url: str
    note: str


def save_key(request: Request) -> str:
    """The key under which a result is saved once. It lasts through Back and reload."""
    return str(getattr(request.state, "posted", {}).get("save_key") or new_id())


async def _once(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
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


class Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        answer = super().get_route_handler()

        async def handle(request: Request) -> Response:
            state = request.app.state
            with ExitStack() as until_answered:
                if is_upload(request):
                    folder = tempfile.TemporaryDirectory(dir=state.clinic.folder("incoming"))
                    # `request.form()` now gives this, and doesn't read the files into memory.
                    request._form = await spool(request, Path(until_answered.enter_context(folder)))
                else:
                    await request.body()  # or asking whether the client has gone could swallow a part of it
                until_answered.enter_context(
                    state.turns.offered(lambda: from_thread.run(request.is_disconnected))
                )
                try:
                    return await _once(request, answer)
                except Abandoned:
                    return Response(status_code=_CLIENT_CLOSED)

        return handle


class Router(APIRouter):
    def __init__(self, **options: Any) -> None:
        super().__init__(route_class=Route, **options)
