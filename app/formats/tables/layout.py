"""Which row of a table is its header."""

from collections import Counter
from collections.abc import Sequence

from app.formats.numbers import read_with
from app.formats.tables.headings import known_unit, matching

HEADER_WITHIN_ROWS = 50
Record = tuple[int, list[str]]


def header_position(records: list[Record], expected: Sequence[str]) -> tuple[int, bool]:
    """Where the table starts, and whether that row is a header."""
    top = [cells for _, cells in records[:HEADER_WITHIN_ROWS]]
    filled = [sum(map(bool, cells)) for cells in top]
    usual = max(Counter(filled).items(), key=lambda pair: pair[0] * pair[1])[0]
    fits = [(fit(cells, expected), count) for cells, count in zip(top, filled, strict=True)]
    at = fits.index(max(fits))
    # A title such as "Patient: all" can hold an expected word too.
    if fits[at][0] > 1 or (fits[at][0] and filled[at] >= usual):
        return at, True
    first_data = next(
        (i for i, cells in enumerate(top) if has_number(cells) and filled[i] >= usual), len(top)
    )
    headers = [i for i in range(first_data) if not has_number(top[i]) and not is_units(top[i])]
    # A table's first heading is often left blank.
    headers = [i for i in headers if filled[i] >= max(usual - 1, min(usual, 2))]
    # A header that is narrower than its rows is a fault to report, not a title to pass over.
    above = first_data - 1
    if not headers and above >= 0 and filled[above] > 1 and not has_number(top[above]):
        return above, True
    if not headers:
        return next((i for i, count in enumerate(filled) if count >= min(usual, 2)), 0), False
    # Of equally wide rows of text, the first is the header and the others are rows without values.
    return max(headers, key=lambda i: (filled[i], i if usual == 1 else -i)), True


def fit(cells: list[str], expected: Sequence[str]) -> int:
    """How many of the cells are expected headings."""
    if not expected or sum(map(_is_number, cells)) >= 3:
        return 0
    texts = [cell[:200] for cell in cells[:500] if cell]
    return len({index for name in expected for index in matching(texts, name)})


def _is_number(cell: str) -> bool:
    return any(read_with(cell.removesuffix("%"), mark) is not None for mark in ".,")


def has_number(cells: list[str]) -> bool:
    return any(map(_is_number, cells))


def is_units(cells: list[str]) -> bool:
    units = [known_unit(cell) for cell in cells if cell.strip("-–[]()")]
    return bool(units) and all(units)
