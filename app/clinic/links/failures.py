"""A link's network and TLS failures, in words."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from app.clinic.links.link import Link, LinkError


@contextmanager
def failures_explained(link: Link[Any], *library_errors: type[Exception]) -> Iterator[None]:
    """Turn socket and TLS errors, and a client library's, into a LinkError.

    A library's own text is never repeated, since it can quote a secret or a patient's ID.
    """
    expected: tuple[type[Exception], ...] = (OSError, *library_errors)
    try:
        yield
    except expected as error:
        raise explain(link, error) from None


def explain(link: Link[Any], error: BaseException) -> LinkError:
    """The error in words, from the socket's or TLS error among its causes."""
    for cause in _causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            remedy = "An admin must check the host name, and enter the authority that signed the certificate."
            reason = cause.verify_message.rstrip(".")
            return link.error(f"has a certificate that isn't trusted ({reason})", remedy)
        if isinstance(cause, TimeoutError):
            return link.outage(f"didn't answer within {link.settings.timeout_s:g} s")
        if isinstance(cause, ssl.SSLError) and cause.errno == ssl.SSL_ERROR_SSL:
            return link.error(f"didn't accept a TLS connection ({cause.reason})")
        if isinstance(cause, socket.gaierror):
            return link.outage("has a host name that can't be looked up")
        if isinstance(cause, ConnectionRefusedError):
            return link.outage("refused the connection")
    return link.outage("can't be reached, or broke off the connection")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
