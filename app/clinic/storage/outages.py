"""A full disk or an absent database, in words for whoever met it."""

import errno

from sqlalchemy import exc

from app.errors import UnavailableError

_SQLITE_FULL = ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE")
_POSTGRESQL_FULL = "53100"


def outage_of(error: BaseException) -> UnavailableError | None:
    driver_error = getattr(error, "orig", None)
    if (
        (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT))
        or getattr(driver_error, "sqlite_errorname", "") in _SQLITE_FULL
        or getattr(driver_error, "sqlstate", "") == _POSTGRESQL_FULL
    ):
        return UnavailableError("The disk is full, so nothing was stored.", "Ask IT to free some space.")
    if isinstance(error, exc.OperationalError | exc.InterfaceError | exc.TimeoutError):
        return UnavailableError("The database is not answering.", "Try again in a moment.")
    return None
