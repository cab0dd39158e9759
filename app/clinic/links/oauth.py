"""Asking an OAuth 2 token endpoint for tokens (RFC 6749), for sign-on and for the EHR."""

from contextlib import suppress
from typing import Any

import httpx2

from app.clinic.links import http
from app.clinic.links.link import CHECK_SETTINGS, Link, LinkError

# The standard codes (§4.1.2.1 and §5.2). Any other text may be a stranger's, so it isn't shown.
_CLIENT_ERRORS = ("invalid_client", "unauthorized_client")
_REQUEST_ERRORS = ("invalid_request", "invalid_scope", "unsupported_grant_type", "unsupported_response_type")
_SERVER_ERRORS = ("server_error", "temporarily_unavailable")


class InvalidGrantError(LinkError):
    """The code or refresh token is wrong, has expired or has been used."""


def request_tokens(
    link: Link[Any], client: httpx2.Client, url: str, identity: httpx2.Auth, **grant: str
) -> dict[str, Any]:
    """The endpoint's answer, with its `access_token`. `identity` authenticates Foredose as the client."""
    response = client.post(url, data=grant, auth=identity)
    with suppress(ValueError, AttributeError):  # it is no JSON object, so its status is reported
        if response.is_client_error and (code := response.json().get("error")):
            if code == "invalid_grant":
                raise InvalidGrantError(f"{link.system} refused the request ({code}).", CHECK_SETTINGS)
            raise refusal(link, code)
    tokens = http.json_object(link, response)
    if not is_token(tokens.get("access_token")):
        raise link.error("gave no access token")
    return tokens


def refusal(link: Link[Any], code: object) -> LinkError:
    """An OAuth error code in words."""
    if code in _SERVER_ERRORS:
        return link.outage(f"can't answer just now ({code})")
    if code in _CLIENT_ERRORS:
        return link.error(f"refused Foredose’s client ID or secret ({code})")
    return link.error(f"refused the request ({code})" if code in _REQUEST_ERRORS else "refused the request")


def is_token(text: object) -> bool:
    """Whether this can stand after "Bearer" in a header."""
    return isinstance(text, str) and bool(text) and all("!" <= each <= "~" for each in text)
