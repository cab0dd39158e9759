"""`foredose demo`."""

import shutil
import threading
from typing import Annotated

import typer

from app.cli.serve import Port, listen, run
from app.clinic.operations.logs import start_logging
from app.clinic.settings import read_settings
from app.clinic.startup import DEMO_MARK, open_clinic
from app.tools import load_tools
from app.web.demo.stocking import stock, train_models


def demo(
    port: Port = 8000,
    fresh: Annotated[bool, typer.Option("--fresh", help="Discard what was done in the demo before.")] = False,
) -> None:
    """Try every tool on simulated patients, on this computer only. It never opens the clinic's data.

    Its own data is in the folder `demo`, inside FOREDOSE_DATA_DIR.
    """
    start_logging()
    listener, url = listen("127.0.0.1", port)
    settings = read_settings()
    folder = settings.data_dir / "demo"
    if fresh and (folder / DEMO_MARK).exists():
        shutil.rmtree(folder)
    own = {"data_dir": folder, "database_url": "", "public_url": "", "allowed_hosts": ""}
    clinic = open_clinic(settings.model_copy(update=own), load_tools(), demo=True)
    stock(clinic)
    threading.Thread(target=train_models, args=(clinic,), daemon=True).start()
    print(f"The Foredose demo is at {url}", flush=True)
    run(clinic, listener)
