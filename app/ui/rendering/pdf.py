"""A presentation as a PDF. Its text goes to the template as JSON, so it is never read as markup."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

import typst

from app.bundled import FONTS, TEMPLATES
from app.clinic.turns import take_turn
from app.notices import Notice
from app.toolkit.contract.frozen import Frozen
from app.toolkit.display.charts import INKS, Chart
from app.toolkit.display.drawings import Drawing
from app.toolkit.display.presentation import Block, Presentation, Section
from app.ui.rendering.chart_drawing import chart_svg
from app.ui.rendering.drawing_svg import drawing_svg


class Report(Frozen):
    title: str
    clinic: str
    identity: tuple[tuple[str, str], ...]  # at the top of every page
    banner: str = ""  # on every page too: why this is not for the chart
    footer: str
    presentation: Presentation
    warnings: tuple[Notice, ...] = ()
    first: tuple[Section, ...] = ()  # straight after the answer
    last: tuple[Section, ...] = ()
    ledger: bool = False  # many tables of checks, which line up and stay whole
    signer: str = ""  # who signs it, if anyone may


@cache
def _fonts() -> typst.Fonts:
    # The system's fonts supply the scripts that Inter lacks, for patients' names.
    return typst.Fonts(font_paths=[FONTS])


def pdf_of(report: Report) -> bytes:
    take_turn()
    shown = report.presentation
    data = report.model_dump(exclude={"presentation", "first", "last"}) | {
        **shown.model_dump(exclude={"sections"}),
        "first": _sections(report.first),
        "sections": _sections([*shown.sections, *report.last]),
    }
    template = TEMPLATES / "report.typ"
    return typst.compile(template, font_paths=_fonts(), sys_inputs={"report": json.dumps(data)})


def _sections(sections: Sequence[Section]) -> list[dict[str, Any]]:
    return [{"title": section.title, "rows": _rows(section.blocks)} for section in sections]


def _rows(blocks: Sequence[Block]) -> list[list[dict[str, Any]]]:
    """Two pictures of half width share a row."""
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
    svg, key = (
        (chart_svg(block).decode(), []) if isinstance(block, Chart) else (drawing_svg(block), block.key)
    )
    return {
        "type": "picture",
        "title": block.title,
        "description": block.description,
        "half": block.half_width,
        "svg": svg,
        "key": [each.model_dump(exclude={"paths"}) | {"ink": INKS[each.ink]} for each in key],
    }
