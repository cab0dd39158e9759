"""The installation that the FOREDOSE_* variables name."""

import signal
import threading

from app.clinic.clinic import Clinic
from app.clinic.settings import read_settings
from app.clinic.startup import open_clinic
from app.tools import load_tools


def installed_clinic() -> Clinic:
    return open_clinic(read_settings(), load_tools())


def wait_for_stop() -> None:
    """Return on Ctrl+C, or when the service manager asks the process to end."""
    stop = threading.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: stop.set())
    stop.wait()
