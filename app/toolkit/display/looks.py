"""The colour and line style of each of a case's structures, the same in every picture, and of isodoses."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

from app.formats.cases.case import Case
from app.formats.dicom.structure_set import StructureSet
from app.toolkit.display.charts import STROKES, Ink, Stroke

Look = tuple[Ink, Stroke]

_STRUCTURE_INKS: tuple[Ink, ...] = ("red", "blue", "brown", "green", "purple", "orange", "teal", "pink")
# For isodoses and for regions that a tool derives. No structure has one of these, or black or grey.
OVERLAY_INKS: tuple[Ink, ...] = ("magenta", "gold", "lime", "sky", "navy")
_TARGET = re.compile(r"(?<![a-z])[gcip]tv|^target", re.IGNORECASE)
_SURROUNDINGS = re.compile(r"^(body|ext|skin|patient|outer)|couch|table|shell", re.IGNORECASE)
FIRST_TARGETS = 3


def role_of(name: str, structure_set: StructureSet | None) -> Literal["target", "organ", "other"]:
    """What a structure is, by its name and its ROI type. The body and the couch are "other"."""
    kind = structure_set.roi_type(name) if structure_set else ""
    if kind in ("EXTERNAL", "SUPPORT") or _SURROUNDINGS.search(name):
        return "other"
    return "target" if kind in ("PTV", "CTV", "GTV") or _TARGET.search(name) else "organ"


class Palette:
    """A look for each structure name in a case. It depends on no dose, choice or tool.

    Targets and organs come first, so that they are the last to share a colour. Those that do differ in style.
    """

    def __init__(self, case: Case | None) -> None:
        self._ranks: dict[str, int] = {}
        for scan in case.structure_sets if case else ():
            self._add((name for name in scan.names if not scan.is_empty(name)), scan)
        for export in case.dvh_exports if case else ():
            self._add((curve.structure for curve in export.curves), None)

    def _add(self, names: Iterable[str], scan: StructureSet | None) -> None:
        roles = {name: role_of(name, scan) for name in sorted(names)}
        targets, organs, others = (
            [name for name in roles if roles[name] == role] for role in ("target", "organ", "other")
        )
        for name in *targets[:FIRST_TARGETS], *organs, *targets[FIRST_TARGETS:], *others:
            self.look(name)

    def look(self, name: str) -> Look:
        """A structure's look. One that is derived from others takes the next that is free."""
        lap, place = divmod(self._ranks.setdefault(name, len(self._ranks)), len(_STRUCTURE_INKS))
        return _STRUCTURE_INKS[place], STROKES[(place + lap) % len(STROKES)]


_palette: ContextVar[Palette | None] = ContextVar("palette", default=None)


@contextmanager
def drawing_case(case: Case | None) -> Iterator[None]:
    """Have `look_of` answer for this case inside the block, as it does while any result is presented."""
    token = _palette.set(Palette(case))
    try:
        yield
    finally:
        _palette.reset(token)


def look_of(name: str) -> Look:
    """The look of a structure of the case that is being drawn."""
    return (_palette.get() or Palette(None)).look(name)


def isodose_look(rank: int) -> Look:
    """The look of an isodose line, counting from the highest level."""
    lap, place = divmod(rank, len(OVERLAY_INKS))
    return OVERLAY_INKS[place], STROKES[lap % len(STROKES)]
