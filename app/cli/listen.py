"""`foredose listen`."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli.installation import installed_clinic, wait_for_stop
from app.clinic.cases.receiver import Sender, server_tls, start_receiver
from app.clinic.operations.logs import start_logging
from app.clinic.settings import read_settings
from app.clinic.storage.presence import present
from app.errors import InputError, UnavailableError


def listen(
    allow: Annotated[
        list[str] | None,
        typer.Option(
            metavar="AE_TITLE@ADDRESS",
            help="A sender, besides those in FOREDOSE_DICOM_SENDERS. A title alone is for this computer.",
        ),
    ] = None,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(metavar="NUMBER", min=0, max=65535, help="0 takes any free port.")
    ] = 11112,
    ae_title: Annotated[
        str, typer.Option(metavar="TEXT", help="The AE title that senders call.")
    ] = "FOREDOSE",
    tls_certificate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A PEM certificate. With it, only TLS is accepted.")
    ] = None,
    tls_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Its key, unless that is in the same file.")
    ] = None,
    tls_senders_ca: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Require senders to have a certificate of this authority."),
    ] = None,
) -> None:
    """Receive structure sets, plans and doses from a planning system, into the inbox."""
    listed = [*(allow or ()), *read_settings().dicom_senders.split(",")]
    senders = [Sender.parse(text) for text in listed if text.strip()]
    if not senders:
        remedy = "Give --allow AE_TITLE@ADDRESS, or set FOREDOSE_DICOM_SENDERS."
        raise InputError("No sender is listed, so everything would be refused.", remedy)
    if (tls_key or tls_senders_ca) and not tls_certificate:
        raise InputError("TLS needs a certificate.", "Give --tls-certificate too.")
    tls = server_tls(tls_certificate, tls_key, tls_senders_ca) if tls_certificate else None
    clinic = installed_clinic()
    start_logging()
    with present(clinic, "receiver"):
        try:
            server = start_receiver(clinic, senders, ae_title, (host, port), tls)
        except (OSError, ValueError) as error:
            remedy = "Check --host, --port and --ae-title."
            raise UnavailableError(f"The receiver can't start ({error}).", remedy) from None
        print(
            f"{ae_title} is listening at dicom://{host}:{server.server_address[1]}{' (TLS)' if tls else ''}",
            flush=True,
        )
        wait_for_stop()
        server.ae.shutdown()
