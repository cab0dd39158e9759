"""The settings of the link to the EHR."""

from typing import Literal, Self

from joserfc.errors import JoseError
from joserfc.jwk import RSAKey
from pydantic import model_validator

from app.clinic.links import http
from app.clinic.links.oauth import is_token
from app.errors import InputError
from app.toolkit.contract.inputs import Secret, entry

# Each way of authenticating, with the fields that it needs.
_NEEDED = {
    "none": (),
    "bearer": ("secret",),
    "basic": ("client_id", "secret"),
    "client_secret": ("client_id", "secret", "token_url"),
    "private_key": ("client_id", "private_key", "key_id", "token_url"),
}


class FhirSettings(http.HttpSettings):
    base_url: http.HttpsUrl = entry(
        "Base URL", hint="The FHIR server’s address, without /metadata.", max_length=500
    )
    identifier_system: str = entry(
        "Identifier system",
        hint="The URI of the patient IDs that the planning system uses, such as urn:oid:1.2.3.",
        min_length=1,
        max_length=500,
    )
    reports: Literal["automatic", "on_request", "never"] = entry(
        "Send reports",
        "automatic",
        labels={"automatic": "After each decision", "on_request": "On request", "never": "Never"},
    )
    document_type: str = entry(
        "Document type",
        "http://loinc.org|34832-6",
        hint="As system|code. The default is LOINC’s “Radiation oncology Note”.",
        max_length=500,
    )
    authentication: Literal["none", "bearer", "basic", "client_secret", "private_key"] = entry(
        "Authentication",
        "none",
        labels={
            "none": "None",
            "bearer": "A bearer token",
            "basic": "Basic: a user name and password",
            "client_secret": "OAuth 2 client credentials, with a secret",
            "private_key": "OAuth 2 client credentials, with a private key (SMART Backend Services)",
        },
    )
    client_id: str = entry("User name or client ID", "", max_length=500)
    secret: Secret | None = entry("Token, password or client secret", None, max_length=8000)
    token_url: http.HttpsUrl | None = entry("Token endpoint", None, hint="For OAuth 2.", max_length=500)
    scopes: str = entry(
        "Scopes",
        "system/Patient.read system/DocumentReference.read system/DocumentReference.write",
        hint="For OAuth 2.",
        max_length=500,
    )
    private_key: Secret | None = entry(
        "Private key", None, hint="For SMART: RSA, in PEM format, no passphrase.", lines=4, max_length=20_000
    )
    key_id: str = entry(
        "Key ID", "", hint="The “kid” with which the public key is registered.", max_length=200
    )

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for name in _NEEDED[self.authentication]:
            if not getattr(self, name):
                cause = f"{FhirSettings.model_fields[name].title} is missing."
                raise InputError(cause, "This way of authenticating needs it.", field=name)
        if self.authentication == "bearer" and not is_token((self.secret or "").strip()):
            raise InputError("This is not a bearer token.", "Paste the token alone.", field="secret")
        if not _is_uri(self.identifier_system):
            remedy = "Enter one such as urn:oid:1.2.3 or https://hospital.example/mrn."
            raise InputError("The identifier system is not a URI.", remedy, field="identifier_system")
        system, _, code = self.document_type.partition("|")
        if not (_is_uri(system) and code and code == code.strip()):
            remedy = "Enter it as system|code, such as http://loinc.org|34832-6."
            raise InputError("The document type lacks its system or code.", remedy, field="document_type")
        return self

    @model_validator(mode="after")
    def _usable_key(self) -> Self:
        try:
            is_usable = not self.private_key or RSAKey.import_key(self.private_key.strip()).is_private
        except (JoseError, TypeError, ValueError):
            is_usable = False
        if not is_usable:
            remedy = "Paste it from BEGIN to END, with its dashes and without a passphrase."
            raise InputError("This is not an RSA private key.", remedy, field="private_key")
        return self


def _is_uri(text: str) -> bool:
    return ":" in text and is_token(text) and "|" not in text
