"""Column headings: their units, and which one a name means."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

_UNITS = {
    **dict.fromkeys(("cc", "cm3", "cm^3", "ccm", "ml"), "cc"),
    **dict.fromkeys(("%", "pct", "percent"), "%"),
    **{unit.lower(): unit for unit in ("Gy", "cGy", "mm", "cm", "mm3", "MU", "mCi", "fraction")},
}
_BRACKETED = re.compile(r"\s*[(\[]([^()\[\]]*)[)\]]\s*$")
_TRAILING = re.compile(r"(?:[ _,/]+(?:in )?)([^ _,/]+)$")


def known_unit(text: str) -> str | None:
    """The usual spelling of a unit, with or without brackets around it."""
    return _UNITS.get(unicodedata.normalize("NFKC", text).strip(" ()[]").lower().removeprefix("in "))


@lru_cache(maxsize=4096)
def split_unit(heading: str) -> tuple[str, str | None]:
    """("Rectum", "cc") from `Rectum (cm³)` or `Rectum_cc`. Anything in closing brackets counts as a unit."""
    heading = heading.strip()[:200]
    if found := _BRACKETED.search(heading):
        return heading[: found.start()], known_unit(found[1]) or found[1].strip()
    if (found := _TRAILING.search(heading)) and (unit := known_unit(found[1])):
        return heading[: found.start()], unit
    return heading, None


def matching(headings: Sequence[str], name: str) -> list[int]:
    """The columns that `name` fits best: as written, in other case and spacing, or less a unit."""
    stem, unit = split_unit(name)
    parts = [split_unit(heading) for heading in headings]
    alike = [index for index, part in enumerate(parts) if heading_key(part[0]) == heading_key(stem)]
    return (
        [index for index, heading in enumerate(headings) if heading == name]
        or [index for index, heading in enumerate(headings) if heading_key(heading) == heading_key(name)]
        or [index for index in alike if parts[index][1] == unit]
        or [index for index in alike if None in (unit, parts[index][1])]
    )


@lru_cache(maxsize=4096)
def heading_key(text: str) -> str:
    """A heading without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold().replace("%", "pct")) or text
