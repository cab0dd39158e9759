"""Making Back and reload work on every page.

A browser can't return to a page that answered a POST. So that page is kept in a draft, and the browser is
sent to an address with the draft's key. Opening that address later gives the page again, with what has been
typed on it since. A search or a calculation is run afresh, so that what it shows fits what is filled in.
"""

import re
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import unquote, urlencode, urlsplit

from anyio import to_thread
from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import iter_route_contexts
from pydantic import BaseModel
from starlette.datastructures import URL, Headers, UploadFile
from starlette.routing import compile_path
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.clinic.drafts import Drafts
from app.ui.access import csrf_token, opens_a_page
from app.ui.forms.typed import KEY, Typed, new_key, with_key
from app.ui.rendering.pages import local_url, referring_page, templates
from app.web.drafts.page_forms import Page, PageForm

_TOKEN = "<form token>"  # stands for the CSRF token in a kept page; a user's own "<" is escaped there
_SHOWS_A_SECRET = re.compile(r"<[^<>]+ data-secret\b")


class Answer(BaseModel):
    """The page that answered a form."""

    html: str
    status: int
    lasting: bool = True  # if not, it is shown once, and a reload gives the page that held the form


class Seen(BaseModel):
    """The mark that a draft's answer has been shown."""


@dataclass
class _Catcher:
    """An ASGI `send` that holds back a page. Any other response goes on to `others`, or nowhere."""

    others: Send | None = None
    status: int = 0
    headers: Headers = field(default_factory=Headers)
    body: bytes = b""

    @property
    def is_page(self) -> bool:
        return self.headers.get("content-type", "").startswith("text/html")

    async def __call__(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status, self.headers = message["status"], Headers(raw=message["headers"])
        if self.is_page:
            self.body += message.get("body", b"")
        elif self.others:
            await self.others(message)

    def with_cookies(self, response: Response) -> Response:
        response.raw_headers += [header for header in self.headers.raw if header[0] == b"set-cookie"]
        return response


class History:
    """Middleware for the pages that a signed-in user opens in a browser."""

    def __init__(self, app: ASGIApp, application: FastAPI) -> None:
        self.app, self.application = app, application

    def _paths(self, method: str) -> set[str]:
        routes = iter_route_contexts(self.application.routes)
        return {route.path for route in routes if route.path and method in (route.methods or ())}

    @cached_property
    def _self_posting(self) -> dict[str, re.Pattern[str]]:
        """The routes of pages that post to their own address."""
        return {path: compile_path(path)[0] for path in self._paths("GET") & self._paths("POST")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not opens_a_page(request := Request(scope, receive)):
            await self.app(scope, receive, send)
        elif response := await self._respond(request, send):
            await response(scope, receive, send)

    async def _respond(self, request: Request, send: Send) -> Response | None:
        """The response to give, or None where a route's own has gone to `send`."""
        drafts = Drafts.of(self.application.state.clinic, request.state.actor)
        await to_thread.run_sync(drafts.note_token, csrf_token(request.state.secret))
        key = request.query_params.get(KEY, "") if request.method == "GET" else ""
        request.state.draft_key = key or new_key()
        if request.method == "POST":
            return await self._keep_answer(request, drafts, send)
        if key:
            return await self._restore(request, drafts, key, send)
        if any(pattern.match(request.scope["path"]) for pattern in self._self_posting.values()):
            # Without JavaScript, only a key that is in its address from the start leads Back to a draft.
            return RedirectResponse(with_key(local_url(request), request.state.draft_key), 303)
        await self.app(request.scope, request.receive, send)
        return None

    async def _keep_answer(self, request: Request, drafts: Drafts, send: Send) -> Response | None:
        """Carry out a form. If a page answers it, keep that page and redirect to it."""
        caught = _Catcher(send)
        await self.app(request.scope, request.receive, caught)
        if not caught.is_page:
            return None
        html, key = caught.body.decode(), request.state.draft_key
        as_it_is = Response(caught.body, caught.status, dict(caught.headers))
        posted = getattr(request.state, "posted", None)
        if posted is None or _SHOWS_A_SECRET.search(html):
            return as_it_is
        is_own = request.scope["route"].path in self._self_posting
        kept = html.replace(csrf_token(request.state.secret), _TOKEN)
        answer = Answer(html=kept, status=caught.status, lasting=is_own or caught.status < 400)
        typed = Typed.of(local_url(request), posted)
        typed.calculated = typed.values("action") == ["calculate"]
        had_files = any(isinstance(part, UploadFile) and part.filename for _, part in posted.multi_items())
        if not await to_thread.run_sync(_keep, drafts, key, answer, typed, had_files):
            return as_it_is
        url = caught.headers.get("content-location") or (typed.url if is_own else referring_page(request))
        # On a small screen the result lies below the form. The stylesheet keeps a wide one from scrolling.
        shows_result = caught.status == 200 and 'id="result"' in html and 'class="answer' in html
        return caught.with_cookies(RedirectResponse(with_key(url, key) + "#result" * shows_result, 303))

    async def _restore(self, request: Request, drafts: Drafts, key: str, send: Send) -> Response | None:
        """The page of a draft, as its user left it."""
        answer, is_new, typed = await to_thread.run_sync(_read, drafts, key)
        url, caught = str(URL(local_url(request)).remove_query_params(KEY)), _Catcher(send)
        if answer:
            html, status = answer.html.replace(_TOKEN, csrf_token(request.state.secret)), answer.status
        elif typed:
            await self._ask(request, url, None, caught)
            if not caught.is_page:
                return None
            html, status = caught.body.decode(), caught.status
        else:
            await self._ask(request, url, None, send)
            return None
        if not is_new:
            html, status = await self._refill(request, Answer(html=html, status=status), typed, url)
        return caught.with_cookies(HTMLResponse(html.replace("<body", "<body data-draft", 1), status))

    async def _refill(self, request: Request, shown: Answer, typed: list[Typed], url: str) -> tuple[str, int]:
        """The page and its status, with the latest that was typed into each of its forms."""
        page, status = Page(shown.html), shown.status
        latest = {form: each for each in typed if (form := page.form_of(each))}
        remaining, redrawn = [], False
        for form, each in latest.items():
            if form.only_shows and not redrawn and (again := await self._redraw(request, form, each)):
                page, status, redrawn = Page(again.html), again.status, True
            else:
                remaining.append(each)
        filled = [form.fill(each) for each in remaining if (form := page.form_of(each))]
        if not (any(filled) or redrawn):
            return shown.html, status
        notice = templates().get_template("parts/restored.html").render(afresh=url)
        return page.html.replace("<!-- restored -->", notice, 1), status

    async def _redraw(self, request: Request, form: PageForm, typed: Typed) -> Answer | None:
        """The page that a search or a live form gives now. No button but Calculate is pressed again."""
        buttons, caught = form.names("button", "submit"), _Catcher()
        buttons |= {"action"} - form.names()  # of a button that only a live update brings
        fields = [(name, value) for name, value in typed.fields if name not in buttons]
        if "action" in buttons:
            fields.append(("action", "calculate" if typed.calculated else ""))
        if form.is_posted:
            body = urlencode([*fields, ("csrf", csrf_token(request.state.secret))])
            await self._ask(request, typed.url if typed.path == form.path else form.url, body, caught)
        else:
            await self._ask(request, f"{form.path}?{urlencode(fields)}", None, caught)
        worked = caught.is_page and caught.status in (200, 422)
        return Answer(html=caught.body.decode(), status=caught.status) if worked else None

    async def _ask(self, request: Request, url: str, body: str | None, send: Send) -> None:
        """Put a request of this user's to the routes: a GET or, with a `body`, a POST."""
        parts, unsent = urlsplit(url), [{"type": "http.request", "body": (body or "").encode()}]
        scope = {**request.scope, "query_string": parts.query.encode(), "state": {**request.scope["state"]}}
        if body is not None:
            kind = (b"content-type", b"application/x-www-form-urlencoded")
            scope |= {"method": "POST", "headers": [kind, *request.scope["headers"]]}
        scope |= {"path": unquote(parts.path), "raw_path": parts.path.encode()}

        async def receive() -> Message:
            return unsent.pop() if unsent else await request.receive()

        await self.app(scope, receive, send)


def _keep(drafts: Drafts, key: str, answer: Answer, typed: Typed, had_files: bool) -> bool:
    """Keep an answer and, where a later view is to be made from them, the fields that led to it."""
    form = None if had_files or not answer.lasting else Page(answer.html).form_of(typed)
    if not answer.lasting or (form and form.only_shows and form.path == typed.path):
        typed.keep(drafts, key)
    return drafts.keep(key, answer)


def _read(drafts: Drafts, key: str) -> tuple[Answer | None, bool, list[Typed]]:
    """A draft's answer, whether this is the first view of that, and what was typed."""
    answer = next(iter(drafts.parts(key, Answer)), None)
    is_new = answer is not None and not drafts.parts(key, Seen)
    if answer and is_new:
        drafts.keep(key, Seen())
        if not answer.lasting:
            drafts.discard(key, Answer)
    return answer, is_new, drafts.parts(key, Typed)
