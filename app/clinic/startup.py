"""Opening an installation, which creates it the first time."""

from collections.abc import Mapping
from pathlib import Path

from sqlalchemy.exc import DatabaseError

from app.clinic.clinic import Clinic
from app.clinic.models import registry
from app.clinic.settings import Settings
from app.clinic.storage.database import connect
from app.clinic.storage.migrate import migrate, revision_of
from app.clinic.storage.outages import is_damage
from app.errors import ConflictError, UnavailableError
from app.toolkit.contract.tool import Tool

DEMO_MARK = "DEMO"  # a file that tells the demo's data folder from a clinic's


def open_clinic(settings: Settings, tools: Mapping[str, Tool], *, demo: bool = False) -> Clinic:
    """The installation, migrated and with the published models installed."""
    clinic = reach_clinic(settings, tools, demo=demo)
    migrate(clinic.engine, settings.data_dir / "backups")
    registry.refuse_simulated(clinic)
    registry.install_published(clinic)
    return clinic


def reach_clinic(
    settings: Settings, tools: Mapping[str, Tool], *, demo: bool = False, restoring: bool = False
) -> Clinic:
    """The installation as it was found. Unless `restoring`, its database and its files must both be there."""
    mark, files = settings.data_dir / DEMO_MARK, settings.data_dir / "files"
    if mark.exists() != demo and files.exists():
        whose = "a clinic's, so the demo won't use it" if demo else "the demo's, with simulated models"
        raise ConflictError(f"The data folder is {whose}.", "Set FOREDOSE_DATA_DIR to another.")
    if not restoring:
        _require_both_halves(settings, files)
    if demo:
        settings.data_dir.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        settings.data_dir.mkdir(mode=0o700, exist_ok=True)
        mark.touch()
    return Clinic(settings, tools, demo=demo)


def _require_both_halves(settings: Settings, files: Path) -> None:
    """Refuse a database without its files, or files without their database, before anything is created."""
    # In this order, since another process that starts meanwhile makes the folder, the tables and then files.
    had_files = any(files.glob("*/*"))
    set_up = _is_set_up(settings)
    if set_up and not files.is_dir():
        raise UnavailableError(
            f"The database is in use, but its data folder is absent: there is no {files}.",
            "Mount it, or correct FOREDOSE_DATA_DIR. If it is lost, run `foredose restore --replace BACKUP`.",
        )
    if had_files and not set_up:
        raise UnavailableError(
            f"{files} holds an installation's files, but the database is empty or absent.",
            "Correct FOREDOSE_DATABASE_URL. If the database is lost, run `foredose restore BACKUP`.",
        )


def _is_set_up(settings: Settings) -> bool:
    url = settings.database
    if url.get_backend_name() == "sqlite" and not Path(url.database or "").exists():
        return False
    engine = connect(url)
    try:
        with engine.connect() as connection:
            return revision_of(connection) is not None
    except DatabaseError as error:
        reason = str(error.orig).strip().splitlines()[0]
        remedy = "Check that it is running and that FOREDOSE_DATABASE_URL is right."
        if is_damage(error):
            remedy = "It is damaged: run `foredose restore --replace BACKUP`."
        raise UnavailableError(f"The database can't be opened ({reason}).", remedy) from None
    finally:
        engine.dispose()
