"""Whose files these are."""

from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Patient:
    """`name` is for display and `birth_date` is ISO text. What a file doesn't state is empty."""

    id: str = ""
    name: str = ""
    birth_date: str = ""

    def __repr__(self) -> str:
        # A repr reaches logs and tracebacks, where no identifier belongs.
        return "Patient(...)"
