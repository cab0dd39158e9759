"""Templates, and the responses that pages give."""

import hashlib
import re
from datetime import datetime
from functools import cache, partial
from typing import Any
from urllib.parse import quote, unquote

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from app import __version__
from app.bundled import STATIC, TEMPLATES
from app.clinic.accounts.roles import Permission
from app.clinic.links.dicom import peer
from app.formats.patient import without_direction_marks
from app.formats.tables.csv_export import write_csv
from app.notices import SIMULATED_CODES, ranked
from app.toolkit.display.charts import INKS
from app.toolkit.display.numbers import counted
from app.ui.access import csrf_token
from app.ui.cases.samples import samples_of
from app.ui.forms.typed import KEY
from app.ui.rendering.chart_cache import publish, size_px
from app.ui.rendering.drawing_svg import DASHES, drawing_svg

_NOTE_COOKIE = "foredose_note"


def when(time: datetime) -> str:
    """A time as pages show it: in the server's time zone, which the TZ variable sets."""
    return f"{time.astimezone():%Y-%m-%d %H:%M %Z}"


@cache
def _static(name: str) -> str:
    """A URL that changes with the file, so that browsers can keep it."""
    return f"/static/{name}?v={hashlib.sha256((STATIC / name).read_bytes()).hexdigest()[:10]}"


@cache
def templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        counted=counted, ranked=ranked, when=when, without_direction_marks=without_direction_marks
    )
    environment.globals.update(
        static=_static,
        software_version=__version__,
        Permission=Permission,
        INKS=INKS,
        DASHES=DASHES,
        SIMULATED_CODES=SIMULATED_CODES,
        chart_size=size_px,
        drawing_svg=drawing_svg,
    )
    return environment


def is_live(request: Request) -> bool:
    """Whether a page is asking for one of its parts again, with no reload."""
    return "hx-request" in request.headers


def local_url(request: Request) -> str:
    """A request's path and query."""
    query = request.scope["query_string"].decode(errors="replace")
    return quote(request.scope["path"]) + (f"?{query}" if query else "")


def referring_page(request: Request) -> str:
    """The path and query of the page that a request came from, or the home page's."""
    local = re.sub(r"^\w+://[^/]*", "", request.headers.get("referer", ""))
    return local if re.match(r"/(?![/\\])", local) else "/"


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    clinic, note = request.app.state.clinic, request.cookies.get(_NOTE_COOKIE)
    token = csrf_token(getattr(request.state, "secret", ""))
    hidden = Markup('<input type="hidden" name="{}" value="{}">')
    key = getattr(request.state, "draft_key", "")
    shared = {
        "actor": getattr(request.state, "actor", None),
        "tools": clinic.tools,
        "demo": clinic.demo,
        "max_upload_mb": clinic.settings.max_upload_mb,
        "path": request.scope["path"],
        "csrf": hidden.format("csrf", token) + (hidden.format(KEY, key) if key else ""),
        "draft_key": key,
        "note": unquote(note) if note else "",
        "chart_url": partial(publish, clinic),
        "samples_of": partial(samples_of, clinic),
        "dicom_peers": partial(peer.source_names, clinic),
    }
    response = HTMLResponse(templates().get_template(template).render(shared | values), status)
    if note and not is_live(request):
        response.delete_cookie(_NOTE_COOKIE)
    return response


class Redirect(RedirectResponse):
    def __init__(self, url: str, note: str) -> None:
        super().__init__(url, 303)
        self.note = note
        if note:
            self.set_cookie(_NOTE_COOKIE, quote(note), max_age=30, httponly=True)


def redirect(url: str, note: str = "") -> RedirectResponse:
    """The redirect after a form. The next page shows `note`, which names no patient."""
    return Redirect(url, note)


def download(data: bytes, name: str, media_type: str = "application/octet-stream") -> Response:
    """A file to download, whose `name` names no patient."""
    plain = re.sub(r"[^A-Za-z0-9._-]+", "-", name)
    return Response(
        data, headers={"Content-Disposition": f'attachment; filename="{plain}"'}, media_type=media_type
    )


def download_csv(header: Any, rows: Any, name: str) -> Response:
    return download(write_csv(header, rows), name, "text/csv")
