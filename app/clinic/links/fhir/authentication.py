"""The credentials that Foredose presents to the record system."""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import quote

import httpx2
from joserfc import jwt
from joserfc.jwk import RSAKey

from app.clinic.links import http
from app.clinic.links.failures import CHECK_SETTINGS
from app.clinic.links.fhir.settings import FhirSettings, is_token
from app.clinic.links.link import Link, LinkError

Credentials = Callable[[httpx2.Request], httpx2.Request] | httpx2.Auth | None
_ASSERTION_LASTS_S = 240  # SMART allows five minutes
# RFC 6749 §5.2. Any other text may be a stranger's, so it isn't shown.
_REFUSALS = (
    *("invalid_request", "invalid_client", "invalid_grant"),
    *("unauthorized_client", "unsupported_grant_type", "invalid_scope"),
)


def credentials(link: Link[FhirSettings], client: httpx2.Client) -> Credentials:
    """What authenticates each request. An access token is asked for anew, and kept nowhere."""
    settings, secret = link.settings, link.settings.secret or ""
    if settings.authentication == "none":
        return None
    if settings.authentication == "basic":
        return httpx2.BasicAuth(settings.client_id, secret)
    token = secret.strip() if settings.authentication == "bearer" else _access_token(link, client)

    def bearer(request: httpx2.Request) -> httpx2.Request:
        request.headers["Authorization"] = f"Bearer {token}"
        return request

    return bearer


def _access_token(link: Link[FhirSettings], client: httpx2.Client) -> str:
    """A token from the client credentials grant (RFC 6749 §4.4)."""
    settings, url = link.settings, str(link.settings.token_url)
    grant = {"grant_type": "client_credentials"} | ({"scope": settings.scopes} if settings.scopes else {})
    if settings.authentication == "private_key":
        response = client.post(url, data=grant | _assertion(settings))
    else:
        encoded = quote(settings.client_id, safe=""), quote(settings.secret or "", safe="")  # §2.3.1
        response = client.post(url, data=grant, auth=encoded)
    with suppress(ValueError, AttributeError):
        if response.is_client_error and (code := response.json().get("error")) in _REFUSALS:
            raise LinkError(f"{link.system} refused Foredose an access token ({code}).", CHECK_SETTINGS)
    token = http.json_object(link, response).get("access_token")
    if not is_token(token):
        raise LinkError(f"{link.system} gave no access token.", CHECK_SETTINGS)
    return str(token)


def _assertion(settings: FhirSettings) -> dict[str, str]:
    """The signed JWT by which a client authenticates (RFC 7523 §2.2), as SMART Backend Services has it."""
    header = {"alg": "RS384", "typ": "JWT", "kid": settings.key_id}
    claims = {
        "iss": settings.client_id,
        "sub": settings.client_id,
        "aud": settings.token_url,
        "exp": int(time.time()) + _ASSERTION_LASTS_S,
        "jti": secrets.token_hex(16),
    }
    key = RSAKey.import_key((settings.private_key or "").strip())
    return {
        "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
        "client_assertion": jwt.encode(header, claims, key, algorithms=["RS384"]),
    }
