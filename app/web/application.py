"""The application factory."""

import gc
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from anyio import to_thread
from fastapi import APIRouter, Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from app import __version__
from app.bundled import STATIC
from app.clinic.clinic import Clinic
from app.clinic.turns import MOST_WAITING, Turns
from app.errors import ForedoseError
from app.tools import tool_module
from app.ui.access import check_csrf
from app.web.admin.viewing import log_what_is_shown
from app.web.drafts.history import History
from app.web.drafts.keeping import keep_what_is_sent
from app.web.errors import ErrorJson, respond_to
from app.web.gate import Gate
from app.web.operations.metrics import Measuring, Metrics
from app.web.routers import API_ROUTERS, PAGE_ROUTERS


@asynccontextmanager
async def _with_threads_to_wait_in(_: FastAPI) -> AsyncIterator[None]:
    """A request waits for its turn in a thread, and must not take the last one from a light page."""
    to_thread.current_default_thread_limiter().total_tokens += MOST_WAITING
    yield


def create_app(clinic: Clinic, also_host: str = "localhost") -> FastAPI:
    """`also_host` is the address that it listens on, to which it answers besides the configured names."""
    application = FastAPI(
        title="Foredose",
        version=__version__,
        docs_url=None,  # FastAPI's own pages load from another host
        redoc_url=None,
        lifespan=_with_threads_to_wait_in,
        dependencies=[Depends(log_what_is_shown, scope="function")],
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    application.state.clinic = clinic
    application.state.turns = Turns(clinic.settings.heavy_requests)
    application.state.metrics = Metrics(clinic)
    application.add_middleware(History, application=application)
    application.add_middleware(Gate, clinic=clinic, also_host=also_host)
    for kind in (ForedoseError, RequestValidationError, HTTPException):
        application.add_exception_handler(kind, respond_to)

    refusals: dict[int | str, dict[str, Any]] = {"4XX": {"model": ErrorJson, "description": "Refused"}}
    api = [*(tool_module(name, "web.api").router for name in clinic.tools), *API_ROUTERS]
    for router in api:
        application.include_router(router, prefix="/api/v1", responses=refusals)
    of_pages = [Depends(check_csrf), Depends(keep_what_is_sent)]
    pages = [*(tool_module(name, "web.pages").router for name in clinic.tools), *PAGE_ROUTERS]
    for router in pages:
        application.include_router(router, include_in_schema=False, dependencies=of_pages)
    application.mount("/static", StaticFiles(directory=STATIC))

    # From the routers, since listing the application's routes would build them all before the first answer.
    templates = [*_paths(api, "/api/v1"), *_paths(pages), "/openapi.json", "/static/{file:path}"]
    application.add_middleware(Measuring, metrics=application.state.metrics, templates=templates)
    return application


def _paths(routers: list[APIRouter], prefix: str = "") -> list[str]:
    return [f"{prefix}{route.path}" for router in routers for route in iter_route_contexts(router.routes)]


def tune_for_serving() -> None:
    """Keep light pages quick beside heavy work. Call it once the application is made."""
    gc.freeze()  # or each full collection walks every module, in the middle of someone's request
    sys.setswitchinterval(0.001)  # a page gives way at each query, and waits this long to go on
