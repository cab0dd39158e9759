"""A presentation as a PDF. Its text goes to the template as JSON, so it is never read as markup."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

import typst
from matplotlib.ft2font import FT2Font

from app.bundled import FONTS, TEMPLATES
from app.clinic.turns import take_turn
from app.formats.patient import patient_key, without_direction_marks
from app.notices import Notice
from app.toolkit.contract.frozen import Frozen
from app.toolkit.display.charts import INKS, Chart
from app.toolkit.display.drawings import Drawing
from app.toolkit.display.presentation import Block, Presentation, Section
from app.ui.rendering.chart_drawing import chart_svg
from app.ui.rendering.drawing_svg import drawing_svg


class Report(Frozen):
    """A presentation with all that surrounds it in a PDF."""

    title: str
    clinic: str
    identity: tuple[tuple[str, str], ...]  # at the top of every page
    banner: str = ""  # on every page too: why this is not for the chart
    footer: str
    presentation: Presentation
    beneath_headline: tuple[tuple[str, str], ...] = ()  # each (label, text)
    warnings: tuple[Notice, ...] = ()
    first: tuple[Section, ...] = ()  # straight after the answer
    last: tuple[Section, ...] = ()
    ledger: bool = False  # many tables of checks, which line up and stay whole
    signer: str = ""  # who signs it, if anyone may


@cache
def _fonts() -> typst.Fonts:
    # The system's fonts supply the scripts that Inter lacks, for patients' names.
    return typst.Fonts(font_paths=[FONTS])


@cache
def _characters(path: str, index: int) -> frozenset[int]:
    return frozenset(FT2Font(path, face_index=index).get_charmap())


def _unprintable(text: str) -> list[str]:
    """The visible characters of a text that no font has."""
    wanted = {ord(each) for each in set(text) if not each.isascii() and patient_key(each)}
    for font in sorted(_fonts().fonts(), key=lambda font: font.family != "Inter"):
        if wanted and font.path:
            wanted -= _characters(font.path, font.index)
    return list(map(chr, sorted(wanted)))


def pdf_of(report: Report) -> bytes:
    take_turn()
    shown = report.presentation
    printed = [each for each in shown.sections if not each.folded]
    if report.first and printed and not printed[0].title:  # or it would read as part of the section above
        printed[0] = printed[0].model_copy(update={"title": "Results"})
    data: dict[str, Any] = report.model_dump(exclude={"presentation", "first", "last"}) | {
        **shown.model_dump(exclude={"sections"}),
        "first": _sections(report.first),
        "sections": _sections([*printed, *report.last]),
        "appendix": _sections([each for each in shown.sections if each.folded and not shown.one_page]),
    }
    if missing := _unprintable(json.dumps(data, ensure_ascii=False)):
        codes = ", ".join(f"U+{ord(each):04X}" for each in missing[:3]) + ", …" * (len(missing) > 3)
        data["banner"] += (
            f" Some characters print as boxes, since the server has no font for them ({codes}). "
            "Check the name on screen, and ask IT to install the Noto fonts."
        )
    given = {"report": without_direction_marks(json.dumps(data, ensure_ascii=False))}
    return typst.compile(TEMPLATES / "report.typ", font_paths=_fonts(), sys_inputs=given)


def _sections(sections: Sequence[Section]) -> list[dict[str, Any]]:
    return [{"title": section.title, "rows": _rows(section.blocks)} for section in sections]


def _rows(blocks: Sequence[Block]) -> list[list[dict[str, Any]]]:
    """A section's blocks by row. Two pictures of half width share one."""
    rows: list[list[dict[str, Any]]] = []
    for block in map(_block, blocks):
        if block.get("half") and rows and len(rows[-1]) == 1 and rows[-1][0].get("half"):
            rows[-1].append(block)
        else:
            rows.append([block])
    return rows


def _block(block: Block) -> dict[str, Any]:
    if not isinstance(block, Chart | Drawing):
        return block.model_dump()
    key = block.key if isinstance(block, Drawing) else []
    return {
        "type": "picture",
        "title": block.title,
        "description": block.description,
        "half": block.half_width,
        "svg": drawing_svg(block) if isinstance(block, Drawing) else chart_svg(block).decode(),
        "key": [each.model_dump(exclude={"paths"}) | {"ink": INKS[each.ink]} for each in key],
    }
