"""The credentials that Foredose presents to the EHR."""

import httpx2
from authlib.integrations.httpx_client import OAuth2ClientAuth
from authlib.oauth2.rfc7523 import PrivateKeyJWT

from app.clinic.links import oauth
from app.clinic.links.fhir.settings import FhirSettings
from app.clinic.links.link import Link

_ASSERTION_LASTS_S = 240  # SMART allows five minutes


def authenticate(link: Link[FhirSettings], client: httpx2.Client) -> None:
    """Have the client present the link's credentials. An access token is asked for anew, and kept nowhere."""
    settings, secret = link.settings, link.settings.secret or ""
    if settings.authentication == "basic":
        client.auth = httpx2.BasicAuth(settings.client_id, secret)
    elif settings.authentication != "none":
        token = secret.strip() if settings.authentication == "bearer" else _access_token(link, client)
        client.headers["Authorization"] = f"Bearer {token}"


def _access_token(link: Link[FhirSettings], client: httpx2.Client) -> str:
    """A token from the client credentials grant (RFC 6749 §4.4)."""
    settings, url = link.settings, str(link.settings.token_url)
    if settings.authentication == "private_key":  # RFC 7523 §2.2, as SMART Backend Services has it
        signed = PrivateKeyJWT(
            url, headers={"kid": settings.key_id}, alg="RS384", expires_in=_ASSERTION_LASTS_S
        )
        identity = OAuth2ClientAuth(settings.client_id, (settings.private_key or "").strip(), signed)
    else:
        identity = OAuth2ClientAuth(settings.client_id, settings.secret)
    grant = {"grant_type": "client_credentials"} | ({"scope": settings.scopes} if settings.scopes else {})
    return oauth.request_tokens(link, client, url, identity, **grant)["access_token"]
