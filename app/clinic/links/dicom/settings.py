"""The settings of a DICOM node."""

import ssl
import tempfile
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from app.clinic.links.link import LinkSettings
from app.errors import InputError
from app.toolkit.contract.inputs import Secret, entry


def _ae_title(text: str) -> str:
    if not (text.isascii() and text.isprintable()) or "\\" in text:
        raise ValueError("it can hold only ASCII characters, and no backslash")
    return text


def _host(text: str) -> str:
    is_name = all(0 < len(label) < 64 for label in text.split("."))
    if not (is_name and all(each.isascii() and (each.isalnum() or each in ".-_:") for each in text)):
        raise ValueError("give only a host name or an IP address")
    return text


AeTitle = Annotated[str, AfterValidator(_ae_title)]


class PeerSettings(LinkSettings):
    name: str = entry("Name", hint="What users call it, such as PACS.", min_length=1, max_length=60)
    host: Annotated[str, AfterValidator(_host)] = entry("Host", min_length=1, max_length=253)
    port: int = entry("Port", hint="Often 104 or 11112, or 2762 with TLS.", ge=1, le=65535)
    ae_title: AeTitle = entry("Remote (called) AE title", min_length=1, max_length=16)
    own_ae_title: AeTitle = entry(
        "Local (calling) AE title",
        "FOREDOSE",
        hint="Foredose’s own. For C-MOVE, use the AE title of Foredose’s DICOM receiver.",
        min_length=1,
        max_length=16,
    )
    retrieval: Literal["get", "move", "none"] = entry(
        "Query/retrieve",
        "get",
        labels={"get": "C-GET", "move": "C-MOVE, to Foredose’s DICOM receiver", "none": "Off"},
    )
    reports: Literal["none", "on_request", "automatic"] = entry(
        "Send reports",
        "none",
        labels={"none": "Never", "on_request": "On request", "automatic": "After each decision"},
    )
    structure_sets: bool = entry("Allow export of structure sets (RTSTRUCT)", False)
    use_tls: bool = entry("Use TLS", True, hint="Without it, patients’ data crosses the network unencrypted.")
    client_certificate: str = entry(
        "Client certificate", "", hint="In PEM format, if the node asks for one.", lines=4, max_length=100_000
    )
    client_key: Secret | None = entry(
        "Client private key", None, hint="In PEM format, with no passphrase.", lines=4, max_length=100_000
    )
    timeout_s: float = entry(
        "Time-out", 30, unit="s", hint="How long to wait for each answer or object.", ge=0.1, le=300
    )

    @model_validator(mode="after")
    def _key_fits(self) -> Self:
        try:
            self._identified(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        except ssl.SSLError:
            cause = "The client certificate and its key are not a matching pair."
            remedy = "Paste both in PEM format, the key with no passphrase."
            raise InputError(cause, remedy, field="client_certificate") from None
        return self

    def tls(self) -> ssl.SSLContext:
        return self._identified(super().tls())

    def _identified(self, context: ssl.SSLContext) -> ssl.SSLContext:
        if self.client_certificate or self.client_key:
            with tempfile.TemporaryDirectory() as folder:  # OpenSSL reads a key only from a file
                chain = Path(folder, "client.pem")
                chain.write_text(f"{self.client_certificate}\n{self.client_key or ''}\n", "utf-8")
                context.load_cert_chain(chain, password="")
        return context
