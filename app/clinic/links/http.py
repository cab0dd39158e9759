"""What links over HTTPS share: their addresses, the client, and the meaning of a status."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import httpx2
from pydantic import AfterValidator

from app.clinic.links.link import Link, LinkSettings
from app.toolkit.contract.inputs import entry

logging.getLogger("httpx2").setLevel(logging.WARNING)  # it logs each URL, which can hold a patient's ID


def _address(text: str, *schemes: str) -> str:
    try:
        url = httpx2.URL(text)
    except httpx2.InvalidURL:
        raise ValueError("it is not a web address") from None
    if url.scheme not in schemes or not url.host:
        raise ValueError(f"it must begin with {schemes[0]}:// and a host name")
    if url.userinfo or url.query or url.fragment:
        raise ValueError("it must hold no password, ? or #")
    return text


HttpsUrl = Annotated[str, AfterValidator(lambda text: _address(text, "https"))]
_ProxyUrl = Annotated[str, AfterValidator(lambda text: text and _address(text, "http", "https"))]


class HttpSettings(LinkSettings):
    proxy: _ProxyUrl = entry(
        "Web proxy", "", hint="Only if the server can’t be reached directly.", max_length=300
    )


@contextmanager
def connected(link: Link[Any]) -> Iterator[httpx2.Client]:
    """A client that verifies certificates, times out, follows no redirect and raises only LinkError."""
    settings: HttpSettings = link.settings
    with (
        link.failures_explained(httpx2.HTTPError, httpx2.InvalidURL),
        httpx2.Client(
            verify=settings.tls(),
            timeout=settings.timeout_s,
            proxy=settings.proxy or None,
            trust_env=False,  # a proxy that was set for installing software must not see patients
        ) as client,
    ):
        yield client


def require_success(link: Link[Any], response: httpx2.Response) -> httpx2.Response:
    """The response, if its status is 2xx."""
    status = f"HTTP {response.status_code} {httpx2.codes.get_reason_phrase(response.status_code)}".strip()
    if response.is_server_error or response.status_code in (408, 429):
        raise link.outage(f"can't answer just now ({status})")
    if not response.is_success:
        raise link.error(f"refused the request ({status})")
    return response


def json_object(link: Link[Any], response: httpx2.Response) -> dict[str, Any]:
    """The JSON object of a successful response."""
    try:
        content = require_success(link, response).json()
    except ValueError:
        content = None
    if not isinstance(content, dict):
        raise link.error("answered, but not with a JSON object")
    return content
