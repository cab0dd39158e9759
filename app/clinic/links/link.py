"""What a link to a hospital system is: its settings, its kind, and the ways in which it fails."""

import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, get_args

from pydantic import field_validator

from app.errors import ConflictError, InputError, UnavailableError
from app.toolkit.contract.inputs import Inputs, Secret, entry

TRY_LATER = "Try again later, or ask an admin to test the connection."
CHECK_SETTINGS = "Ask an admin to check the link’s settings."
_CHECK_CERTIFICATE = "An admin must check the host name, and enter the authority that signed the certificate."


class LinkError(UnavailableError):
    """A hospital system refused, or answered wrongly. Trying again won't help until something is changed."""


class LinkOffError(LinkError, ConflictError):
    """The link isn't set up. That is the installation's state, and no outage."""


class LinkDownError(LinkError):
    """A hospital system can't be reached, didn't answer in time or has a fault. It may come back."""


class LinkSettings(Inputs):
    """The settings that every link has. Fields typed `Secret` are kept out of the database."""

    enabled: bool = entry("Enabled", True, hint="You can test the connection while it is disabled.")
    timeout_s: float = entry(
        "Time-out", 10, unit="s", hint="How long to wait for each answer.", ge=0.1, le=300
    )
    ca_certificates: str = entry(
        "Certificate authority",
        "",
        hint="The hospital’s own, in PEM format. Leave it empty to trust the public authorities instead.",
        lines=4,
        max_length=100_000,
    )

    @field_validator("ca_certificates")
    @classmethod
    def _only_certificates(cls, text: str) -> str:
        remedy = "Paste the text from BEGIN CERTIFICATE to END CERTIFICATE, with its dashes."
        if "PRIVATE KEY" in text:
            raise InputError("This holds a private key.", remedy, field="ca_certificates")
        try:
            if text:
                ssl.create_default_context(cadata=text)
        except (ssl.SSLError, TypeError):
            raise InputError("This is not a PEM certificate.", remedy, field="ca_certificates") from None
        return text

    @classmethod
    def secret_fields(cls) -> list[str]:
        return [
            name
            for name, field in cls.model_fields.items()
            if Secret in get_args(field.annotation) or get_args(Secret)[-1] in field.metadata
        ]

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        return ((name, value) for name, value in super().__repr_args__() if name not in self.secret_fields())

    def tls(self) -> ssl.SSLContext:
        """A client's TLS context, which verifies the server's certificate and host name."""
        return ssl.create_default_context(cadata=self.ca_certificates or None)


S = TypeVar("S", bound=LinkSettings)


@dataclass(frozen=True)
class Kind(Generic[S]):
    """A kind of hospital system. kinds.py lists them."""

    name: str
    title: str
    about: str  # for the admin; "{url}" stands for Foredose's own address
    system: str  # how a message begins: "The directory"
    settings: type[S]
    test: Callable[["Link[S]"], str]  # says what it found, or raises
    address: tuple[str, ...]  # the fields that say where secrets are sent
    several: bool = False  # if so, its settings have a `name`


@dataclass(frozen=True)
class Link(Generic[S]):
    """A link that an admin has set up, with its secrets."""

    id: str
    kind: Kind[S]
    settings: S

    @property
    def system(self) -> str:
        """The other end, as a message begins with it."""
        name = self.settings.model_dump().get("name") if self.kind.several else None
        return f"{self.kind.system} “{name}”" if name else self.kind.system

    def error(self, what: str, remedy: str = CHECK_SETTINGS) -> LinkError:
        """A lasting failure. `what` goes on from the system's name: "refused the request"."""
        return LinkError(f"{self.system} {what}.", remedy)

    def outage(self, what: str, remedy: str = TRY_LATER) -> LinkDownError:
        """A failure that may pass, so that a job tries again."""
        return LinkDownError(f"{self.system} {what}.", remedy)

    @contextmanager
    def failures_explained(self, *library_errors: type[Exception]) -> Iterator[None]:
        """Turn socket and TLS errors, and a client library's, into a LinkError.

        A library's own text is never repeated, since it can quote a secret or a patient's ID.
        """
        expected: tuple[type[Exception], ...] = (OSError, *library_errors)
        try:
            yield
        except expected as error:
            raise self.explain(error) from None

    def explain(self, error: BaseException | None) -> LinkError:
        """The error in words, from the socket's or TLS error among its causes."""
        while error:
            if isinstance(error, ssl.SSLCertVerificationError):
                what = f"has a certificate that isn't trusted ({error.verify_message.rstrip('.')})"
                return self.error(what, _CHECK_CERTIFICATE)
            if isinstance(error, TimeoutError):
                return self.outage(f"didn't answer within {self.settings.timeout_s:g} s")
            if isinstance(error, ssl.SSLError) and error.errno == ssl.SSL_ERROR_SSL:
                return self.error(f"didn't accept a TLS connection ({error.reason})")
            if isinstance(error, socket.gaierror):
                return self.outage("has a host name that can't be looked up")
            if isinstance(error, ConnectionRefusedError):
                return self.outage("refused the connection")
            error = error.__cause__ or error.__context__
        return self.outage("can't be reached, or broke off the connection")
