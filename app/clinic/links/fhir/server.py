"""A FHIR R4 server's RESTful API: authenticating, searching, reading, writing, and the connection's test."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar
from urllib.parse import urlencode

import httpx2
from authlib.integrations.httpx_client import OAuth2ClientAuth
from authlib.oauth2.rfc7523 import PrivateKeyJWT
from pydantic import ValidationError

from app.clinic.links import http, oauth
from app.clinic.links.fhir import resources
from app.clinic.links.fhir.resources import Bundle, CapabilityStatement, Element, Found, Resource
from app.clinic.links.fhir.settings import FhirSettings
from app.clinic.links.link import Kind, Link, LinkError

E = TypeVar("E", bound=Element)
R = TypeVar("R", bound=Resource)
MOST_PAGES = 20
_JSON = "application/fhir+json"
_ASSERTION_LASTS_S = 240  # SMART allows five minutes
_NOBODY = "foredose-connection-test"
# Of an OperationOutcome only these codes are shown, since its text can name a patient.
_ISSUE_TYPES = (
    *("invalid", "structure", "required", "value", "invariant", "security", "login", "unknown", "expired"),
    *("forbidden", "suppressed", "processing", "not-supported", "duplicate", "multiple-matches", "not-found"),
    *("too-long", "code-invalid", "extension", "too-costly", "business-rule"),
)


def token(system: str, value: str) -> str:
    """A token search parameter, in which each of $ , | and \\ stands for itself."""
    return "|".join(re.sub(r"[$,|\\]", r"\\\g<0>", part) for part in (system, value))


class Server:
    """An authenticated connection."""

    def __init__(self, link: Link[FhirSettings], client: httpx2.Client) -> None:
        self.link, self._client = link, client
        self._base = httpx2.URL(f"{link.settings.base_url.rstrip('/')}/")

    def _request(self, method: str, address: str, headers: Any = None, **content: Any) -> httpx2.Response:
        """Every request passes here, so that no address in an answer leads the credentials elsewhere."""
        url = self._base.join(address)
        if (url.scheme, url.netloc, url.userinfo) != (self._base.scheme, self._base.netloc, b""):
            remedy = "Ask IT to have it give its links under the base URL."
            raise self.link.error("put the rest of its answer at another address", remedy)
        headers = {"Accept": _JSON, **(headers or {})}
        return self._client.request(method, url, headers=headers, **content)

    def _accepted(self, response: httpx2.Response) -> httpx2.Response:
        if response.status_code == 409 or (response.status_code == 412 and response.request.method == "PUT"):
            raise self.link.outage("was changing the same document")
        try:
            return http.require_success(self.link, response)
        except LinkError as error:
            with suppress(ValidationError):
                if codes := _faults(Found.model_validate_json(response.content)):
                    raise type(error)(f"{error.cause} Its reason: {codes}.", error.remedy) from None
            raise

    def _parsed(self, kind: type[E], content: dict[str, Any]) -> E:
        with suppress(ValidationError):
            if content.get("resourceType") == kind.__name__:
                return kind.model_validate(content)
        raise self.link.error(f"answered, but not with a valid {kind.__name__}")

    def _resource(self, kind: type[E], response: httpx2.Response) -> E:
        return self._parsed(kind, http.json_object(self.link, self._accepted(response)))

    def capabilities(self) -> CapabilityStatement:
        return self._resource(CapabilityStatement, self._request("GET", "metadata"))

    def read(self, kind: type[R], reference: str) -> R | None:
        """A resource, or None if it has been deleted."""
        response = self._request("GET", reference)
        return None if response.status_code == 410 else self._resource(kind, response)

    def search(self, kind: type[R], system: str, value: str) -> list[R]:
        """What a search by identifier gives, on all its pages. It is posted, to keep it out of logs."""
        headers = {"Prefer": "handling=strict", "Cache-Control": "no-cache"}
        asked = {"identifier": token(system, value)}
        response = self._request("POST", f"{kind.__name__}/_search", headers, data=asked)
        found: list[R] = []
        for _ in range(MOST_PAGES):
            page = self._resource(Bundle, response)
            found += self._matches(kind, page)
            following = next((each.url for each in page.link if each.relation == "next"), None)
            if following is None:
                if (page.total or 0) > len(found):
                    raise self.link.error("left some of its matches out")
                return list({each.id: each for each in found}.values())
            response = self._request("GET", following, headers)
        raise self.link.error(f"answered a search for one identifier with over {MOST_PAGES} pages")

    def _matches(self, kind: type[R], page: Bundle) -> Iterator[R]:
        for entry in page.entry:
            if codes := _faults(entry.resource):
                raise self.link.error(f"didn't complete the search ({codes})")
            if entry.resource.resource_type == kind.__name__:
                yield self._parsed(kind, _json(entry.resource))

    def create_once(self, resource: dict[str, Any]) -> str:
        """Create a resource unless one has its first identifier. Returns the reference to either."""
        kind, condition = resource["resourceType"], {"identifier": token(**resource["identifier"][0])}
        headers = {"Content-Type": _JSON, "If-None-Exist": urlencode(condition)}
        response = self._accepted(self._request("POST", kind, headers, json=resource))
        located = re.search(rf"\b{kind}/{resources.ID_PATTERN}", response.headers.get("location", ""))
        if not located:  # the next attempt finds it by its identifier
            raise self.link.outage("didn't say where it put the document")
        return located[0]

    def update(self, resource: Resource, **changes: str) -> None:
        """Change elements of a resource, unless someone else has changed it since it was read."""
        version = resource.meta.version_id
        headers = {"Content-Type": _JSON} | ({"If-Match": f'W/"{version}"'} if version else {})
        self._accepted(self._request("PUT", resource.reference, headers, json=_json(resource) | changes))


def _json(element: Element) -> dict[str, Any]:
    return element.model_dump(by_alias=True, exclude_unset=True)


def _faults(outcome: Found) -> str:
    """The codes of an OperationOutcome's errors. Warnings don't count."""
    codes = {each.code for each in outcome.issue if each.severity in ("error", "fatal")}
    return ", ".join(sorted({code if code in _ISSUE_TYPES else "other" for code in codes}))


@contextmanager
def connected(link: Link[FhirSettings]) -> Iterator[Server]:
    with http.connected(link) as client:
        _authenticate(link, client)
        yield Server(link, client)


def _authenticate(link: Link[FhirSettings], client: httpx2.Client) -> None:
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


def _test(link: Link[FhirSettings]) -> str:
    """Read what the server offers, and search for an ID that nobody has. Nothing is written."""
    searched: dict[type[Resource], set[str]] = {resources.Patient: {"search-type"}}
    if link.settings.reports != "never":
        searched[resources.DocumentReference] = {"search-type", "create", "update"}
    with connected(link) as server:
        statement = server.capabilities()
        if not statement.fhir_version.startswith("4.0"):
            raise link.error(f"speaks FHIR {statement.fhir_version}, and Foredose needs R4 (4.0)")
        offered = {each.type: each.interaction for rest in statement.rest for each in rest.resource}
        for kind, needed in searched.items():
            name = kind.__name__
            if lacking := needed - {each.code for each in offered.get(name, ())}:
                raise link.error(f"doesn't offer {' or '.join(sorted(lacking))} for {name}")
            if server.search(kind, link.settings.identifier_system, _NOBODY):
                raise link.error(f"ignores the identifier in a search for {name}")
    names = " and ".join(kind.__name__ for kind in searched)
    return f"It speaks FHIR {statement.fhir_version}, and answers searches for {names}. Nothing was written."


FHIR = Kind(
    "fhir",
    "Electronic health record (EHR), by FHIR R4",
    "Fills in and checks a patient’s name and birth date, and files the PDF report after each decision.",
    "The EHR",
    FhirSettings,
    _test,
    address=("base_url", "token_url", "proxy"),
)
