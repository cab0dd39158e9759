"""The router that every route is declared on. It spools uploads, queues heavy work, and runs a form once."""

import tempfile
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from anyio import from_thread
from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from app.clinic.turns import Abandoned
from app.ui.access import is_upload
from app.ui.forms.once import once
from app.ui.forms.uploads import spool

_CLIENT_CLOSED = 499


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
                    return await once(request, answer)
                except Abandoned:
                    return Response(status_code=_CLIENT_CLOSED)

        return handle


class Router(APIRouter):
    def __init__(self, **options: Any) -> None:
        super().__init__(route_class=Route, **options)
