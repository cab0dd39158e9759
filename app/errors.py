"""The errors that a user can act on. Anything else that is raised is a bug.

Each says what is wrong and what to do about it. None names a patient, since errors reach logs; the one
exception, `OtherPatientError`, only ever answers an upload.
"""

from functools import partial
from typing import Any


class ForedoseError(Exception):
    """`field` is the input, or `file` the file, that is at fault."""

    def __init__(self, cause: str, remedy: str, *, field: str | None = None, file: str | None = None) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy
        self.field = field
        self.file = file

    def __str__(self) -> str:
        where = f"{self.file}: " if self.file else ""
        return f"{where}{self.cause} {self.remedy}"

    def __reduce__(self) -> tuple[Any, ...]:
        # Batches send errors between processes, and the default would lose the keywords.
        return partial(type(self), field=self.field, file=self.file), (self.cause, self.remedy)


class InputError(ForedoseError):
    """A value or a file can't be used as it is."""


class AmbiguousError(InputError):
    """There is more than one reading, and the user has to choose."""


class LimitError(InputError):
    """The input is past a stated limit of size or count."""


class NotFoundError(ForedoseError):
    """What was asked for isn't there."""


class ConflictError(ForedoseError):
    """The request doesn't fit what is stored now."""


class SignInError(ForedoseError):
    """The caller isn't signed in."""


class ForbiddenError(ForedoseError):
    """The caller may not do this."""


class RateLimitError(ForedoseError):
    """Too many attempts in a short time."""


class UnavailableError(ForedoseError):
    """The database or the disk can't be used just now."""
