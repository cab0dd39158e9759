"""The one place where views and downloads are logged, so that no route has to remember to."""

import re
from collections.abc import AsyncIterator

from anyio import to_thread
from fastapi import Request

from app.clinic.audit.views import log_views

_STORED_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{24}(?![0-9a-f])")  # as `new_id` makes them
_MOST_IDS = 5000
# These take an ID in order to show its log or erase it. A cohort's export has an entry of its own.
_NOT_VIEWS = re.compile(r"(/api/v1)?/(admin|audit|erasure|cohorts/\w+/export)\b")
_DOWNLOAD = re.compile(r"/files/([^/]+)$|/([\w-]+\.(?:pdf|csv|xlsx|zip|dcm))$")


async def log_what_is_shown(request: Request) -> AsyncIterator[None]:
    """Log each record, case and cohort that an answered request names, before the answer is sent.

    Every route depends on this. A refused request raises at the `yield`, and is not logged.
    """
    yield
    actor, path = request.state.actor, request.scope["path"]
    if actor is None or _NOT_VIEWS.match(path):
        return
    is_read = request.method == "GET"
    # What is posted to a record's or a case's own address changes it, and the change is logged.
    named = [path if is_read else "", request.url.query, "" if is_read else await _posted_text(request)]
    if ids := list(dict.fromkeys(_STORED_ID.findall(" ".join(named))))[:_MOST_IDS]:
        download = _DOWNLOAD.search(path)
        file = (download[1] or download[2]) if download else None
        await to_thread.run_sync(log_views, request.app.state.clinic, actor, ids, file)


async def _posted_text(request: Request) -> str:
    """A request's JSON or its form's fields, which the route has already read."""
    if "json" in request.headers.get("content-type", ""):
        return (await request.body()).decode(errors="replace")
    return " ".join(value for _, value in (await request.form()).multi_items() if isinstance(value, str))
