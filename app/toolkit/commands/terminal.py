"""Results and progress as the terminal shows them."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from app.notices import Notice, ranked
from app.toolkit.display.presentation import Block, Facts, Presentation, Table, Text

# Names come from files, and a terminal would obey the control characters in them.
_CONTROLS = dict.fromkeys([*range(10), *range(11, 32), *range(127, 160)], "�")


def say(text: str) -> None:
    """Progress and errors go to standard error."""
    print(text.translate(_CONTROLS), file=sys.stderr)


def json_line(values: Mapping[str, Any]) -> str:
    return json.dumps(values, allow_nan=False)


def readable(presentation: Presentation, warnings: Sequence[Notice] = (), heading: str = "") -> str:
    """Plain text. Pictures and folded detail are left to the page."""
    parts = [f"{heading}\n{presentation.headline}" if heading else presentation.headline]
    if warnings:
        parts.append("\n".join(f"{each.severity.capitalize()}: {each.message}" for each in ranked(warnings)))
    if presentation.numbers:
        rows = [(n.label, f"{n.value} {n.unit}".replace(" %", "%"), n.note) for n in presentation.numbers]
        parts.append(_columns(rows))
    for section in presentation.sections:
        for number, block in enumerate(() if section.folded else section.blocks):
            if body := _body(block):
                title = block.title or (section.title if number == 0 else "")
                parts.append(f"{title}\n{body}" if title else body)
    return "\n\n".join(parts).translate(_CONTROLS) + "\n"


def _body(block: Block) -> str:
    if isinstance(block, Text):
        return "\n".join(f"  {paragraph}" for paragraph in block.paragraphs)
    if isinstance(block, Facts):
        return _columns(block.items)
    if isinstance(block, Table):
        return _columns([block.columns, *block.rows]) + (f"\n  {block.note}" if block.note else "")
    return ""


def _columns(rows: Sequence[Sequence[str]]) -> str:
    # Not Rich's tables, which cut cells to fit a pipe.
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


@contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """A bar on a terminal, and a line at each tenth where standard error goes to a file."""
    if not sys.stderr.isatty():
        shown = -1

        def line(fraction: float, doing: str) -> None:
            nonlocal shown
            if int(fraction * 10) > shown:
                shown = int(fraction * 10)
                say(f"{fraction:4.0%} {doing}")

        yield line
        return

    from rich.console import Console  # slow to load, and only a terminal needs them
    from rich.markup import escape
    from rich.progress import Progress as Bar

    # No refreshing thread, since a batch forks.
    with Bar(
        console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task("", total=1)
        yield lambda fraction, doing: bar.update(
            task, completed=fraction, description=escape(doing), refresh=True
        )
