"""`foredose listen`."""

from typing import Annotated

import typer

from app.cli.installation import installed_clinic, wait_for_stop
from app.clinic.cases.receiver import Sender, start_receiver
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
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 11112,
    ae_title: Annotated[str, typer.Option(help="What senders call it.")] = "FOREDOSE",
) -> None:
    """Receive structure sets, plans and doses from a planning system, into the inbox."""
    listed = [*(allow or ()), *read_settings().dicom_senders.split(",")]
    senders = [Sender.parse(text) for text in listed if text.strip()]
    if not senders:
        remedy = "Give --allow AE_TITLE@ADDRESS, or set FOREDOSE_DICOM_SENDERS."
        raise InputError("No sender is listed, so everything would be refused.", remedy)
    clinic = installed_clinic()
    with present(clinic, "receiver"):
        try:
            server = start_receiver(clinic, senders, ae_title, (host, port))
        except (OSError, ValueError) as error:
            remedy = "Check --host, --port and --ae-title."
            raise UnavailableError(f"The receiver can't start ({error}).", remedy) from None
        print(f"{ae_title} is listening at dicom://{host}:{server.server_address[1]}", flush=True)
        wait_for_stop()
        server.ae.shutdown()
