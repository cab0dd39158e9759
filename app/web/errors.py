"""Every error as an HTTP response: JSON for the API, a page for the browser."""

import logging
import traceback
from urllib.parse import quote

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from jinja2 import TemplateError
from pydantic import BaseModel
from sqlalchemy import exc
from starlette.exceptions import HTTPException

from app import errors
from app.clinic.accounts.lockout import WINDOW
from app.clinic.storage.outages import code_of, outage_of
from app.clinic.storage.schema import new_id
from app.errors import ForedoseError
from app.toolkit.contract.inputs import InvalidFields, explain, problems_of
from app.ui.forms.typed import KEY, with_key
from app.ui.rendering.pages import is_live, local_url, redirect, referring_page, render

_log = logging.getLogger("foredose")

_STATUSES: dict[type[ForedoseError], tuple[int, str]] = {
    errors.LimitError: (413, "That is too large"),
    errors.InputError: (422, "That can’t be used"),
    errors.NotFoundError: (404, "Not found"),
    errors.ConflictError: (409, "That can’t be done now"),
    errors.SignInError: (401, "Sign in first"),
    errors.ForbiddenError: (403, "Not allowed"),
    errors.RateLimitError: (429, "Too many attempts"),
    errors.UnavailableError: (503, "Foredose can’t do that just now"),
}
_ABOUT_CODE = (AttributeError, ImportError, NameError, TemplateError, TypeError)
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": str(WINDOW.seconds)},
    503: {"Retry-After": "5"},
}


class Problem(BaseModel):
    field: str | None
    file: str | None
    cause: str
    remedy: str


class ErrorJson(BaseModel):
    message: str
    errors: list[Problem]


def is_api(request: Request) -> bool:
    return request.scope["path"].startswith("/api/")


def problem_json(problem: ForedoseError) -> dict[str, str | None]:
    return {key: getattr(problem, key) for key in Problem.model_fields}


def respond_to(request: Request, raised: Exception) -> Response:
    error = _as_ours(raised)
    known = (value for kind, value in _STATUSES.items() if isinstance(error, kind))
    status, title = next(known, (500, "Something went wrong"))
    headers = _HEADERS.get(status, {})
    if isinstance(raised, HTTPException) and status < 500:
        status, headers = raised.status_code, dict(raised.headers or {})
    if is_api(request) or request.scope["path"] == "/healthz":
        content = {"message": str(error), "errors": [problem_json(each) for each in problems_of(error)]}
        return JSONResponse(content, status, headers)
    if status == 401:
        return _to_sign_in(request)
    if status == 405 and request.method == "GET":  # a form's address, from the history or a bookmark
        return redirect("/" + quote(request.scope["path"].rpartition("/")[0].lstrip("/")))
    template = "parts/live_error.html" if is_live(request) else "error.html"
    key = getattr(request.state, "posted", {}).get(KEY)
    form_page = with_key(referring_page(request), key) if key else ""
    response = render(request, template, status, title=title, problems=problems_of(error), back=form_page)
    response.headers.update(headers)
    return response


def _to_sign_in(request: Request) -> Response:
    """Signing in leads back to the page that was asked for, or else to the one that was in use."""
    opening = request.method in ("GET", "HEAD") and not is_live(request)
    kept_under = getattr(request.state, "kept_under", None)
    if opening:
        wanted = local_url(request)
    else:
        wanted = with_key(referring_page(request), kept_under) if kept_under else referring_page(request)
    url = "/sign-in" if wanted == "/" else f"/sign-in?next={quote(wanted)}"
    if is_live(request):
        return Response(status_code=401, headers={"HX-Redirect": url})
    if opening or request.scope["path"] == "/sign-out":
        return redirect(url)
    remedy = "What you typed is kept: sign in, and send it again." if kept_under else "Sign in and repeat it."
    return redirect(url, f"Your sign-in had ended, so nothing was saved. {remedy}")


def _as_ours(error: Exception) -> ForedoseError:
    if isinstance(error, ForedoseError):
        return error
    if isinstance(error, RequestValidationError):
        # The first part of a location is only "body" or "query".
        return InvalidFields([explain({**each, "loc": each["loc"][1:]}) for each in error.errors()])
    if isinstance(error, HTTPException):
        if isinstance(error.__cause__, OSError):  # FastAPI blames the request when its spool can't be written
            cause = f"The server can't hold what was sent ({error.__cause__.strerror})."
            _log.error(cause)
            remedy = "Ask IT to check the data folder and the folder for temporary files."
            return outage_of(error.__cause__) or errors.UnavailableError(cause, remedy)
        if error.status_code == 404:
            return errors.NotFoundError("There is nothing at this address.", "Check it for typing mistakes.")
        return errors.InputError(f"{str(error.detail).rstrip('.')}.", "Check the request and try again.")
    if isinstance(error, UnicodeEncodeError | exc.DataError):
        return errors.InputError("It holds a character or a number that can't be stored.", "Remove that.")
    if outage := outage_of(error):
        _log.error("%s (%s)", outage.cause, code_of(error))
        return outage
    # An exception's text can quote a patient's file, unless it is of a kind that speaks only of code.
    said = error if isinstance(error, _ABOUT_CODE) else ""
    reference, place = new_id()[:8], "".join(traceback.format_tb(error.__traceback__))
    _log.error("Fault %s: %s %s\n%s", reference, type(error).__name__, said, place)
    return ForedoseError("Foredose has a fault here.", f"Please report it, with the reference {reference}.")
