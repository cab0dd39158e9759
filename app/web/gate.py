"""What every request passes first: host, origin, sign-in and size. What isn't listed as open is closed."""

import secrets
from urllib.parse import urlsplit

from anyio import CapacityLimiter, to_thread
from fastapi import Request
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.clinic.accounts import credentials, hospital
from app.clinic.clinic import Clinic
from app.errors import ForbiddenError, InputError, LimitError, SignInError
from app.formats.limits import MB
from app.ui.access import cookie_name, is_upload
from app.ui.rendering.pages import is_live
from app.web.drafts.keeping import keep_interrupted
from app.web.errors import is_api, respond_to

OPEN_PATHS = frozenset(
    {
        "/healthz",
        "/metrics",  # it has a token of its own
        "/sign-in",
        "/sign-in/provider",
        "/sign-in/callback",
        "/setup",
        "/demo/sign-in",
        "/openapi.json",
    }
)
MAX_BODY_MB = 16  # of anything but an upload
_MAX_STRANGER_BYTES = 20_000

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
# Each is added unless the response has its own.
_HEADERS = {
    b"content-security-policy": _POLICY.encode(),
    b"x-content-type-options": b"nosniff",
    b"x-frame-options": b"DENY",
    b"referrer-policy": b"same-origin",
    b"cross-origin-opener-policy": b"same-origin",
    b"cross-origin-resource-policy": b"same-origin",
    b"cache-control": b"no-store",
}


class Gate:
    def __init__(self, app: ASGIApp, clinic: Clinic, also_host: str) -> None:
        self.app, self.clinic = app, clinic
        self.hosts = clinic.settings.hosts | {also_host}
        tls = {b"strict-transport-security": b"max-age=31536000"} if clinic.settings.behind_tls else {}
        self.headers = _HEADERS | tls
        self.static_headers = self.headers | {b"cache-control": b"max-age=86400"}
        # Threads of their own, so that a sign-on server which hangs holds up no local account.
        self.confirming = CapacityLimiter(20)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request, is_static = Request(scope, receive), scope["path"].startswith("/static/")
        headers, started = self.static_headers if is_static else self.headers, False

        async def send_with_headers(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started, own = True, {name for name, _ in message["headers"]}
                message["headers"] = [*message["headers"], *(h for h in headers.items() if h[0] not in own)]
            await send(message)

        try:
            self._check_host(request)
            if not is_static:
                await self._identify(request)
            limited = RequestBodyLimitMiddleware(self.app, self._body_limit(request))
            await limited(scope, receive, send_with_headers)
        except Exception as error:
            if started:
                raise
            if isinstance(error, SignInError) and not is_api(request):
                await keep_interrupted(request, self.clinic, MAX_BODY_MB)
            await respond_to(request, error)(scope, receive, send_with_headers)

    def _check_host(self, request: Request) -> None:
        host = request.headers.get("host", "").lower()
        name = host if host.endswith("]") else host.rpartition(":")[0] or host
        if name.strip("[]") not in self.hosts:
            remedy = "An admin can add it to FOREDOSE_ALLOWED_HOSTS."
            raise InputError("This server doesn't answer to that host name.", remedy)
        origin = request.headers.get("origin")
        if origin and request.method not in ("GET", "HEAD"):
            ours = (host, urlsplit(self.clinic.settings.public_url).netloc.lower() or host)
            if origin.lower().partition("://")[2] not in ours:
                raise ForbiddenError("This request came from another site.", "Use Foredose's own pages.")

    async def _identify(self, request: Request) -> None:
        """Pages take only the cookie, and the API only a token, so a browser can't be made to call it."""
        kind: credentials.Kind = "token" if is_api(request) else "sign-in"
        if kind == "token":
            scheme, _, secret = request.headers.get("authorization", "").partition(" ")
            secret = secret.strip() if scheme.lower() == "bearer" else ""
        else:
            secret = request.cookies.get(cookie_name(self.clinic), "")
        # A stranger's forms are tied to a secret too; the sign-in page stores it in the cookie.
        request.state.secret = secret or secrets.token_urlsafe(32)
        request.state.actor = None
        if secret and (holder := await to_thread.run_sync(credentials.identify, self.clinic, kind, secret)):
            request.state.actor = holder.actor
            if holder.confirmation_is_due:
                await self._confirm(request, holder.actor.name)
            # A page that polls by itself doesn't keep an idle sign-in alive.
            if holder.use_is_due and not (request.method == "GET" and is_live(request)):
                await to_thread.run_sync(credentials.note_use, self.clinic, holder)
        if request.state.actor is None and request.scope["path"] not in OPEN_PATHS:
            remedy = "Send `Authorization: Bearer TOKEN`, with a token from your account page."
            raise SignInError("The token is missing, wrong or revoked.", remedy)

    async def _confirm(self, request: Request, name: str) -> None:
        """Renew a hospital account's roles. Signing in and out never wait for that."""
        if request.scope["path"] in OPEN_PATHS:
            request.state.actor = None
        elif request.scope["path"] != "/sign-out":
            request.state.actor = await to_thread.run_sync(
                hospital.confirm, self.clinic, name, limiter=self.confirming
            )

    def _body_limit(self, request: Request) -> int:
        if getattr(request.state, "actor", None) is None:
            return _MAX_STRANGER_BYTES
        has_files = is_upload(request)
        limit_mb = self.clinic.settings.max_upload_mb if has_files else MAX_BODY_MB
        declared = request.headers.get("content-length", "")
        if declared.isdecimal() and int(declared) > limit_mb * MB:
            cause = f"What was sent is {int(declared) / MB:,.1f} MB, and the limit is {limit_mb:,} MB."
            remedy = "Leave out the CT images, or send fewer files." if has_files else "Send less at a time."
            raise LimitError(cause, remedy, field="files" if has_files else None)
        return limit_mb * MB
