"""Whose files these are."""

import re
from dataclasses import dataclass

_PLACEHOLDER = re.compile(
    r"anon(ym[a-z]*)?|unknown|none|null|removed|deidentified|patient|name|id|no|0+|x{2,}"
)


@dataclass(frozen=True, repr=False)
class Patient:
    """`name` is for display and `birth_date` is ISO text. What a file doesn't state is empty."""

    id: str = ""
    name: str = ""
    birth_date: str = ""

    def __repr__(self) -> str:
        # A repr reaches logs and tracebacks, where no identifier belongs.
        return "Patient(...)"


def identifying(text: str) -> str:
    """An ID or a name; or empty if it is only what anonymisers give to everyone, such as ANON or 000000."""
    words = re.findall(r"[^\W_]+", text.casefold())
    return "" if all(map(_PLACEHOLDER.fullmatch, words)) else text
