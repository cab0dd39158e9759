"""Opening an installation, which creates it the first time."""

from collections.abc import Mapping

from sqlalchemy.exc import DatabaseError

from app.clinic.clinic import Clinic
from app.clinic.models import registry
from app.clinic.settings import Settings
from app.clinic.storage.migrate import migrate
from app.errors import ConflictError, UnavailableError
from app.toolkit.contract.tool import Tool

DEMO_MARK = "DEMO"  # a file that tells the demo's data folder from a clinic's


def open_clinic(settings: Settings, tools: Mapping[str, Tool], *, demo: bool = False) -> Clinic:
    """Migrated, and with the published models installed."""
    clinic = reach_clinic(settings, tools, demo=demo)
    migrate(clinic.engine, settings.data_dir / "backups")
    registry.refuse_simulated(clinic)
    registry.install_published(clinic)
    return clinic


def reach_clinic(settings: Settings, tools: Mapping[str, Tool], *, demo: bool = False) -> Clinic:
    """With its database answering, and as it was found."""
    mark = settings.data_dir / DEMO_MARK
    if mark.exists() != demo and settings.data_dir.joinpath("files").exists():
        whose = "a clinic's, so the demo won't use it" if demo else "the demo's, with simulated models"
        raise ConflictError(f"The data folder is {whose}.", "Set FOREDOSE_DATA_DIR to another.")
    if demo:
        settings.data_dir.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        settings.data_dir.mkdir(mode=0o700, exist_ok=True)
        mark.touch()
    clinic = Clinic(settings, tools, demo=demo)
    try:
        clinic.engine.connect().close()
    except DatabaseError as error:
        reason = str(error.orig).strip().splitlines()[0]
        remedy = "Check that it is running and that FOREDOSE_DATABASE_URL is right."
        raise UnavailableError(f"The database can't be opened ({reason}).", remedy) from None
    return clinic
