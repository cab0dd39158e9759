"""Signing on with OpenID Connect: the authorization code flow of Core 1.0, with PKCE (RFC 7636)."""

import json
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx2
from authlib.integrations.httpx_client import OAuth2ClientAuth
from authlib.oauth2 import OAuth2Client
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import ExpiredTokenError, JoseError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry

from app.clinic.clinic import Clinic
from app.clinic.links import http, links, oauth
from app.clinic.links.link import Kind, Link
from app.clinic.links.sign_on.person import Person, SignOnSettings, UnconfirmedError, in_turn
from app.clinic.storage.files import writing
from app.clinic.storage.schema import digest
from app.errors import InputError
from app.toolkit.contract.inputs import Secret, entry

CALLBACK_PATH = "/sign-in/callback"
START_AGAIN = "Sign in again."
_CLOCK_SKEW_S = 60
_NO_REDIRECT = f"https://foredose.invalid{CALLBACK_PATH}"  # only named, in the test of the connection
# Only those with a public key: never "none", and never a shared secret.
_ALGORITHMS = [*(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)), "Ed25519"]


class ProviderSettings(SignOnSettings, http.HttpSettings):
    issuer: http.HttpsUrl = entry(
        "Issuer", hint="The provider’s URL, without /.well-known/openid-configuration.", max_length=500
    )
    client_id: str = entry("Client ID", min_length=1, max_length=500)
    client_secret: Secret | None = entry(
        "Client secret", None, hint="Leave it empty for a public client.", max_length=1000
    )
    scopes: str = entry(
        "Scopes",
        "profile offline_access",
        hint="Besides openid. Add the one that releases groups, if your provider has one.",
        max_length=500,
    )
    groups_claim: str = entry(
        "Groups claim",
        "groups",
        hint="Its name, or a path such as realm_access.roles.",
        min_length=1,
        max_length=200,
    )
    name_claim: str = entry("User name claim", "preferred_username", min_length=1, max_length=200)
    prompt_login: bool = entry(
        "Always require sign-in at the provider",
        True,
        hint="Keep it on for shared computers, or the next person is signed in as the previous one.",
    )
    prompt_consent: bool = entry(
        "Ask for consent",
        True,
        hint="Turn it off if your provider grants offline_access without a consent prompt.",
    )


@dataclass(frozen=True)
class Attempt:
    """One try at signing in. Its values derive from a secret that only the browser keeps."""

    redirect_uri: str
    secret: str = field(default_factory=secrets.token_urlsafe, repr=False)

    def derived(self, purpose: str) -> str:
        return digest(f"{purpose} {self.secret}")


class _Provider:
    """A client, with the provider's metadata (Discovery 1.0). Nothing is cached, so keys can be rotated."""

    def __init__(self, link: Link[ProviderSettings], client: httpx2.Client) -> None:
        self.link, self.settings, self.client = link, link.settings, client
        self.metadata = self._get(f"{self.settings.issuer.rstrip('/')}/.well-known/openid-configuration")
        if (issuer := self.metadata.get("issuer")) != self.settings.issuer:
            raise link.error(f"gives its issuer as “{str(issuer)[:200]}”")
        if "S256" not in (self.metadata.get("code_challenge_methods_supported") or ["S256"]):
            raise link.error("doesn't offer PKCE with S256")

    def _get(self, url: str) -> dict[str, Any]:
        return http.json_object(self.link, self.client.get(url))

    def endpoint(self, name: str) -> str:
        url = self.metadata.get(name)
        if not isinstance(url, str) or not url.startswith("https://"):
            raise self.link.error(f"has no {name} over HTTPS")
        return url

    def keys(self) -> KeySet:
        published: Any = self._get(self.endpoint("jwks_uri"))
        try:
            return KeySet.import_key_set(published)
        except (JoseError, KeyError, TypeError, ValueError):
            raise self.link.error("publishes no usable keys") from None

    def tokens(self, **grant: str) -> dict[str, Any] | None:
        """The tokens for a code or a refresh token, or None if that is wrong, expired or used."""
        settings, url = self.settings, self.endpoint("token_endpoint")
        offered = self.metadata.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
        method = "client_secret_basic" if "client_secret_basic" in offered else "client_secret_post"
        identity = OAuth2ClientAuth(
            settings.client_id, settings.client_secret, method if settings.client_secret else "none"
        )
        try:
            return oauth.request_tokens(self.link, self.client, url, identity, **grant)
        except oauth.InvalidGrantError:
            return None

    def id_claims(self, tokens: Mapping[str, Any], nonce: str | None = None) -> dict[str, Any]:
        """The claims of the ID token, validated as in Core §3.1.3.7."""
        keys, registry = self.keys(), JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
        expected = {
            "client_id": self.settings.client_id,
            "nonce": nonce,
            "access_token": tokens["access_token"],
        }
        options = {"iss": {"value": self.settings.issuer}, "sub": {"essential": True}}
        try:
            token = jwt.decode(str(tokens.get("id_token")), keys, registry=registry)
            CodeIDToken(token.claims, token.header, options, expected).validate(leeway=_CLOCK_SKEW_S)
        except ExpiredTokenError:
            remedy = "Ask IT to check both servers' clocks."
            raise self.link.error("gave an ID token that has expired", remedy) from None
        except (JoseError, TypeError, ValueError) as error:
            reason = getattr(error, "claim", None) or getattr(error, "error", "unreadable")
            raise self.link.error(f"gave an ID token that is not valid ({reason})") from None
        return token.claims

    def user_info(self, tokens: Mapping[str, Any], subject: str) -> dict[str, Any]:
        """The claims of the UserInfo endpoint, or none if there is none or it refuses the access token."""
        if "userinfo_endpoint" not in self.metadata:
            return {}
        bearer = {"Authorization": f"Bearer {tokens['access_token']}"}
        response = self.client.get(self.endpoint("userinfo_endpoint"), headers=bearer)
        if response.status_code in (401, 403):
            return {}
        claims = http.json_object(self.link, response)
        if claims.get("sub") != subject:  # Core §5.3.2
            raise self.link.error("described another person")
        return claims


@contextmanager
def _connected(link: Link[ProviderSettings]) -> Iterator[_Provider]:
    with in_turn(link), http.connected(link) as client:
        yield _Provider(link, client)


def _claim(claims: Mapping[str, Any], path: str) -> Any:
    if path in claims:  # a claim's own name can be a URL, with dots
        return claims[path]
    first, _, rest = path.partition(".")
    return _claim(claims[first], rest) if isinstance(claims.get(first), dict) else None


def _person(settings: ProviderSettings, claims: Mapping[str, Any]) -> Person:
    given = _claim(claims, settings.groups_claim)
    groups = given if isinstance(given, list) else [given]
    name = _claim(claims, settings.name_claim) or claims.get("email") or claims["sub"]
    return Person(settings.issuer, claims["sub"], str(name), settings.roles(lambda group: group in groups))


def _tokens_file(clinic: Clinic, link: Link[ProviderSettings], subject: str) -> Path:
    """Where a person's tokens are kept. Those of another issuer or client are never found, so never sent."""
    whose = json.dumps([link.settings.issuer, link.settings.client_id, subject])
    return links.secrets_folder(clinic, link.id) / digest(whose)


def _keep(path: Path, tokens: Mapping[str, Any]) -> None:
    kept = {name: tokens.get(name) for name in ("access_token", "refresh_token")}
    with writing(path) as file:
        file.write(json.dumps(kept).encode())


def authorization_url(link: Link[ProviderSettings], attempt: Attempt) -> str:
    """Where the browser goes to sign in."""
    settings = link.settings
    prompts = ["login"] * settings.prompt_login + ["consent"] * settings.prompt_consent
    with _connected(link) as provider:
        return OAuth2Client(None, settings.client_id, code_challenge_method="S256").create_authorization_url(
            provider.endpoint("authorization_endpoint"),
            redirect_uri=attempt.redirect_uri,
            scope=list(dict.fromkeys(["openid", *settings.scopes.split()])),
            prompt=" ".join(prompts) or None,
            state=attempt.derived("state"),
            nonce=attempt.derived("nonce"),
            code_verifier=attempt.derived("verifier"),
        )[0]


def authenticate(
    clinic: Clinic, link: Link[ProviderSettings], attempt: Attempt, answer: Mapping[str, str]
) -> Person:
    """The person who signed in, from the query with which the provider sent their browser back."""
    settings = link.settings
    if not attempt.secret or answer.get("state") != attempt.derived("state"):
        raise InputError("This sign-in has expired, has been used, or began in another browser.", START_AGAIN)
    if answer.get("error") == "access_denied":
        raise InputError(f"{link.system} didn't sign you in.", "Try again, or ask IT.")
    if "error" in answer or not answer.get("code"):
        raise oauth.refusal(link, answer.get("error"))
    with _connected(link) as provider:
        names_itself = provider.metadata.get("authorization_response_iss_parameter_supported")
        if (names_itself or "iss" in answer) and answer.get("iss") != settings.issuer:  # RFC 9207
            raise InputError("This answer came from another provider.", START_AGAIN)
        tokens = provider.tokens(
            grant_type="authorization_code",
            code=answer["code"],
            redirect_uri=attempt.redirect_uri,
            code_verifier=attempt.derived("verifier"),
        )
        if tokens is None:
            raise InputError("This sign-in’s code is wrong, has expired or has been used.", START_AGAIN)
        claims = provider.id_claims(tokens, attempt.derived("nonce"))
        if None in (_claim(claims, settings.groups_claim), _claim(claims, settings.name_claim)):
            claims = provider.user_info(tokens, claims["sub"]) | claims
    person = _person(settings, claims)
    if person.roles:
        _keep(_tokens_file(clinic, link, person.subject), tokens)
    return person


def look_up(clinic: Clinic, link: Link[ProviderSettings], subject: str) -> Person:
    """The person as they are now, by their refresh token (Core §12) or else their access token."""
    path, claim = _tokens_file(clinic, link, subject), link.settings.groups_claim
    if not path.exists():
        raise UnconfirmedError
    tokens, claims = json.loads(path.read_bytes()), {}
    with _connected(link) as provider:
        if tokens["refresh_token"]:
            fresh = provider.tokens(grant_type="refresh_token", refresh_token=tokens["refresh_token"])
            if fresh is None:
                path.unlink(missing_ok=True)
                raise UnconfirmedError
            tokens |= fresh
            _keep(path, tokens)  # at once, since the earlier refresh token may now be void
            claims = provider.id_claims(tokens) if "id_token" in tokens else {}
            if claims and claims["sub"] != subject:
                raise link.error("described another person")
        has_id_token = bool(claims)
        if _claim(claims, claim) is None:
            claims = provider.user_info(tokens, subject) | claims
    # Providers leave an empty claim out, but some give groups only in an ID token.
    if _claim(claims, claim) is None and not has_id_token:
        raise UnconfirmedError
    person = _person(link.settings, claims)
    if not person.roles:
        path.unlink(missing_ok=True)
    return person


def _test(link: Link[ProviderSettings]) -> str:
    with _connected(link) as provider:
        provider.endpoint("authorization_endpoint")
        provider.keys()
        # A provider checks the client before the code, so a made-up code shows whether the secret is right.
        made_up = secrets.token_urlsafe()
        provider.tokens(
            grant_type="authorization_code", code=made_up, code_verifier=made_up, redirect_uri=_NO_REDIRECT
        )
    return "The provider publishes its keys, and accepts the client. To check the groups, try signing in."


PROVIDER = Kind(
    name="oidc",
    title="Sign-on by OpenID Connect",
    about=f"Register Foredose with the provider, with the redirect URI {{url}}{CALLBACK_PATH}",
    system="The hospital’s sign-on",
    settings=ProviderSettings,
    test=_test,
    address=("issuer", "proxy"),
)
