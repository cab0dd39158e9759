"""Faults of the disk and the database, in words for whoever met them."""

import errno

from sqlalchemy import exc

from app.errors import UnavailableError

# Each fault's errno names, SQLite result codes and PostgreSQL SQLSTATEs.
_FULL = ("ENOSPC", "EDQUOT", "SQLITE_FULL", "SQLITE_IOERR_SHMSIZE", "53100")
_READ_ONLY = ("EROFS", "EACCES", "EPERM", "SQLITE_READONLY", "25006")
_DAMAGED = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "XX001", "XX002", "58P01")


def code_of(error: BaseException) -> str:
    """An error's code, or else its class. Unlike its message, that never quotes a patient's row."""
    error = getattr(error, "orig", None) or error
    code = getattr(error, "sqlite_errorname", None) or getattr(error, "sqlstate", None)
    return code or errno.errorcode.get(getattr(error, "errno", None) or 0, type(error).__name__)


def is_damage(error: BaseException) -> bool:
    """Whether the error says that the database's own files are damaged."""
    return code_of(error).startswith(_DAMAGED)


def outage_of(error: BaseException) -> UnavailableError | None:
    """What to tell the user, if the error is the disk's or the database's and not Foredose's."""
    if code_of(error).startswith(_FULL):
        return UnavailableError("The disk is full, so nothing was stored.", "Ask IT to free some space.")
    if code_of(error).startswith(_READ_ONLY):
        cause = "The data folder or the database is read-only, so nothing was stored."
        return UnavailableError(cause, "Ask IT to check how it is mounted, and its permissions.")
    if is_damage(error):
        return UnavailableError("The database is damaged.", "Ask IT to run `foredose verify`.")
    if isinstance(error, exc.OperationalError | exc.InterfaceError | exc.TimeoutError):
        return UnavailableError("The database is not answering.", "Try again in a moment.")
    return None
