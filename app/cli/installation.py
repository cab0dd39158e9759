"""The installation that the FOREDOSE_* variables name."""

from app.clinic.clinic import Clinic
from app.clinic.settings import read_settings
from app.clinic.startup import open_clinic
from app.tools import load_tools


def installed_clinic() -> Clinic:
    return open_clinic(read_settings(), load_tools())
