"""Opening an installation, which creates it the first time."""

from collections.abc import Mapping

from sqlalchemy.exc import DatabaseError

from app.clinic import registry
from app.clinic.clinic import Clinic
from app.clinic.migrate import migrate
from app.clinic.settings import Settings
from app.errors import UnavailableError
from app.toolkit.tool import Tool


def open_clinic(settings: Settings, tools: Mapping[str, Tool], *, demo: bool = False) -> Clinic:
    """Migrated, and with the published models installed."""
    clinic = Clinic(settings, tools, demo=demo)
    try:
        migrate(clinic.engine, settings.data_dir / "backups")
    except DatabaseError as error:
        reason = str(error.orig).strip().splitlines()[0]
        remedy = "Check that it is running and that FOREDOSE_DATABASE_URL is right."
        raise UnavailableError(f"The database can't be opened ({reason}).", remedy) from None
    registry.install_published(clinic)
    return clinic
