"""`foredose serve`."""

import socket
import threading
from contextlib import nullcontext
from typing import Annotated

import typer
import uvicorn

from app.cli.installation import installed_clinic
from app.cli.worker import worker_process
from app.clinic.accounts import credentials
from app.clinic.clinic import Clinic
from app.clinic.operations.logs import start_logging
from app.clinic.storage.leftovers import keep_clearing
from app.clinic.storage.presence import present
from app.errors import UnavailableError
from app.web.application import create_app, tune_for_serving

Port = Annotated[int, typer.Option(metavar="NUMBER", min=0, max=65535, help="0 takes any free port.")]


def serve(
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Port = 8000,
    worker: Annotated[bool, typer.Option(help="Also run background jobs.")] = True,
) -> None:
    """Run the web application."""
    start_logging()
    listener, url = listen(host, port)
    clinic = installed_clinic()
    url = clinic.settings.public_url.rstrip("/") or url
    with present(clinic, "server"):
        print(f"Foredose is at {url}, with its data in {clinic.settings.data_dir}", flush=True)
        if secret := credentials.setup_secret(clinic):
            link = f"{url}/setup?token={secret}"
            print(f"Create the first admin with this one-time link:\n  {link}", flush=True)
        run(clinic, listener, worker)


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """A listening socket and its URL. It is opened first, so that a taken port fails at once."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=512)
    except OSError as error:
        cause = f"Foredose can't listen on {host}, port {port} ({error.strerror})."
        raise UnavailableError(cause, "Choose another --port, or stop what is using this one.") from None
    name = "localhost" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return listener, f"http://{name}:{listener.getsockname()[1]}"


def run(clinic: Clinic, listener: socket.socket, with_worker: bool = True) -> None:
    """Serve on the socket until the process is stopped."""
    application = create_app(clinic, also_host=listener.getsockname()[0])
    # Uvicorn's access log would hold each address, with the first admin's link among them.
    config = uvicorn.Config(
        application, access_log=False, log_config=None, server_header=False, timeout_graceful_shutdown=10
    )
    threading.Thread(target=keep_clearing, args=(clinic,), daemon=True).start()  # what a killed one left
    tune_for_serving()
    with worker_process(clinic) if with_worker else nullcontext():
        uvicorn.Server(config).run([listener])
