"""A spreadsheet of goals as people and planning systems lay it out, as rows of the editor's table.

A column that could change what a goal means is never passed over. Other columns and rows are, with a notice.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from app.errors import AmbiguousError, InputError
from app.formats.numbers import Exact, ambiguous_number
from app.formats.tables.headings import heading_key, known_unit, split_unit
from app.formats.tables.table import Table
from app.notices import Notice, report
from app.toolkit.protocols.goal_text import SIGN
from app.toolkit.protocols.rows import COLUMNS, Row

# An export repeats these on each row, so that it stays one plain table.
ABOUT = {
    "name": "Protocol",
    "site": "Site",
    "fractions": "Protocol fractions",
    "lowest_gy": "Lowest prescription",
    "highest_gy": "Highest prescription",
    "lowest_fraction_gy": "Lowest dose per fraction",
    "highest_fraction_gy": "Highest dose per fraction",
    "liver_function": "Protocol liver function",
    "targets": "Targets",
    "source": "Protocol source",
    "version": "Version",
    "confirmed": "Confirmed",
}
# Other headings in use, in lower case and without spaces. A "goal" is a limit, or else it has the metric.
_HEADINGS = {
    "structure": "structures structurename structureid structureids organ organs organatrisk oar oars "
    "roi roiname roipoi",
    "metric": "dvhmetric dosemetric dosimetricparameter",
    "goal": "goal goals clinicalgoal constraint constraints doseconstraint objective dvhobjective criterion",
    "sign": "operator comparison comparator",
    "limit": "limits doselimit evaluator optimal ideal perprotocol",
    "variation": "acceptablevariation variationacceptable acceptable mandatory tolerance minordeviation",
    "only_for": "appliesto",
    "unit": "unit units",
    "count": "fractions fx numberoffractions fractionation",
    "grade": "childpugh liverfunction",
    "note": "notes source comment comments reference",
}
_KEYS = {heading_key(title): key for key, title in (COLUMNS | ABOUT).items()}
_KEYS |= {word: key for key, words in _HEADINGS.items() for word in words.split()}
# These have other meanings too, such as a plan's own value, so they count only for want of another column.
_LAST_RESORTS = {"name": "structure", "parameter": "metric", "endpoint": "metric", "value": "limit"}
EXPECTED = [word for word, key in _KEYS.items() if key in ("structure", "metric", "goal", "sign", "limit")]

_QUALIFYING = re.compile(
    r"fraction|\bfx|\d ?fx|α|alpha|\ba/?b\b|eqd2|\bbed|limit|vari|devia|dose|volume", re.I
)
_SWITCHES = ("enabled", "active", "use", "used", "include")
_EMPTY = ("", "-", "–", "—", "n/a", "na", "none", '"', "〃")
_GOAL = ("metric", "limit", "variation")
_CONDITION = re.compile(r"\d ?(fraction|fx|#)|pugh|cirrhosis", re.IGNORECASE)
_GROUPED = re.compile(r"(?<![\d.,])[1-9]\d{0,2}\.\d{3}(?![\d.,eE])")


def keyed_rows(table: Table) -> Iterator[tuple[int, Row]]:
    """Each goal's row with its number, under the keys of `COLUMNS` and `ABOUT`."""
    columns = _columns(table)
    headings = {key: table.columns[index] for key, index in columns.items()}
    _require_one_reading(table, columns)
    for number, why in table.skipped:
        note(f"Row {number} was skipped. {why}")
    structure = ""
    for number, cells in zip(table.row_numbers, table.rows, strict=True):
        row = {key: cells[index].removeprefix("'") for key, index in columns.items()}
        own, metric, limit, variation = (_filled(row, key) for key in ("structure", *_GOAL))
        # A structure's name often stands once, beside or above the first of its goals.
        structure = own or structure
        if metric + limit + variation and limit.casefold() != "report":
            yield number, row | {"structure": structure, "only_for": _only_for(row)} | _goal(row, headings)
        elif not limit and (SIGN.search(own) or _CONDITION.search(own)):
            cause = f"Row {number} has only “{own[:60]}”, which may be a goal or apply to the rows below it."
            raise AmbiguousError(cause, "Put it in the goals' own rows, in a column such as Only for.")
        else:
            note(f"Row {number} was skipped. It has no limit.")


def _columns(table: Table) -> dict[str, int]:
    """The index of the column for each key."""
    cells = [[row[index] for row in table.rows if row[index]] for index in range(len(table.columns))]
    words = [heading_key(re.sub(r"[(\[].*", "", heading)) for heading in table.columns]
    keys = [_KEYS.get(word) for word in words]
    found: dict[str, int] = {}
    for index, key in enumerate(keys):
        if key == "goal":
            key = "metric" if "metric" not in keys and "".join(cells[index])[:1].isalpha() else "limit"
        if key and found.setdefault(key, index) != index:
            both = f"“{table.columns[found[key]]}” and “{table.columns[index]}”"
            raise AmbiguousError(f"The columns {both} mean the same.", "Keep one, or rename it.")
    has_whole_goals = "metric" in found and any(map(SIGN.search, cells[found["metric"]]))
    for index, key in enumerate(map(_LAST_RESORTS.get, words)):
        if key and not (key == "limit" and has_whole_goals):
            found.setdefault(key, index)
    if "structure" not in found or not found.keys() & {"metric", "limit"}:
        named = f" Its columns are: {', '.join(table.columns)[:200]}." if table.has_header else ""
        cause = f"It needs a header row with the columns Structure, Metric, Sign and Limit.{named}"
        raise InputError(cause, "Add or rename them, or export a protocol to see the layout.")
    unused = [index for index in range(len(cells)) if cells[index] and index not in found.values()]
    for index in unused:
        _require_harmless(table.columns[index], cells[index])
    if unused:
        note(f"Columns that were not used: {', '.join(table.columns[index] for index in unused)[:200]}.")
    return found


def _require_harmless(heading: str, cells: Sequence[str]) -> None:
    """Refuse an unknown column that holds limits, or that says what the limits are of."""
    has_limits = any(re.match(r"[<>≤≥]=? ?\d", cell) for cell in cells)
    qualifies = _QUALIFYING.search(heading) and any(cell[0].isdigit() for cell in cells)
    if has_limits or qualifies or (heading_key(heading) in _SWITCHES and len(set(cells)) > 1):
        raise AmbiguousError(
            f"The column “{heading}” may change what the goals mean, and it is not one that Foredose reads.",
            f"Remove it, or put what it says in the columns {', '.join(COLUMNS.values())}. "
            "An α/β goes in the metric, as in Mean(α/β=3)[EQD2Gy].",
        )


def _require_one_reading(table: Table, columns: Mapping[str, int]) -> None:
    """Refuse a variation that may be relative, a blank that may be a merged cell, and 2.250 for 2250."""
    units = {key: _unit(table.columns[index]) for key, index in columns.items()}
    if units.get("variation") == "%" != units.get("limit", "%"):
        cause = f"“{table.columns[columns['variation']]}” may be a share of the limit, or a limit itself."
        raise AmbiguousError(cause, "Enter each acceptable value itself, in the limit's unit.")
    for index in (columns[key] for key in ("count", "grade") if key in columns):
        filled = [bool(cells[index]) for cells in table.rows]
        if index < columns["structure"] and any(filled) and not all(filled):
            cause = f"“{table.columns[index]}” is blank on some rows, as if its cells were merged."
            raise AmbiguousError(cause, "Fill it in on every row, with “all” for a goal for any patient.")
    goals = [[cells[columns[key]] for key in _GOAL if key in columns] for cells in table.rows]
    has_commas = table.delimiter == ";" or any(re.search(r"\d,\d", cell) for cells in goals for cell in cells)
    for number, cells in zip(table.row_numbers, goals, strict=True):
        grouped = _GROUPED.search(" ".join(cell for cell in cells if not isinstance(cell, Exact)))
        if grouped and (has_commas or "cGy" in " ".join([*cells, *units.values()])):
            error = ambiguous_number(grouped[0])
            raise AmbiguousError(f"Row {number}: {error.cause}", error.remedy)


def _unit(heading: str) -> str:
    """The unit in a heading. A list, as in “Limit (Gy or %)”, settles nothing."""
    unit = split_unit(heading)[1] or ""
    listed = [known_unit(each) for each in re.split(r",|/| or ", unit)]
    return "" if len(listed) > 1 and set(listed) <= {"Gy", "%", "cc"} else unit


def _filled(row: Row, key: str) -> str:
    return "" if row.get(key, "").casefold() in _EMPTY else row[key]


def _goal(row: Row, headings: Mapping[str, str]) -> dict[str, str]:
    """The metric, the limit and the variation, where each bare number has the unit stated for it."""

    def with_unit(key: str) -> str:
        own, of_limit, of_metric = (_unit(headings.get(each, "")) for each in (key, "limit", "metric"))
        text, unit = _filled(row, key), _filled(row, "unit") or own or of_limit or known_unit(of_metric)
        is_bare = text[-1:].isdigit() and not text.casefold().endswith("cm3")
        return f"{text} {unit}" if unit and is_bare else text

    metric, limit, variation = map(with_unit, _GOAL)
    if not SIGN.search(metric):
        metric = _filled(row, "metric")
        if not limit and re.match(r"(?i)mandatory|tolerance", headings.get("variation", "")):
            limit, variation = variation, ""
    return {"metric": metric, "limit": limit, "variation": variation}


def _only_for(row: Row) -> str:
    """The patients whom a row covers, from its columns of fractions and of liver function too."""
    count, grade = row.get("count", ""), row.get("grade", "")
    if number := re.fullmatch(r"(?i)(\d+)(?:[.,]0+)? ?(?:fx|fractions?|#)?", count):
        count = f"{number[1]} fractions"
    if re.match(r"(?i)[abc]\b", grade):
        grade = f"Child-Pugh {grade}"
    parts = row.get("only_for", ""), count, "no cirrhosis" if grade.casefold() == "none" else grade
    return ", ".join(part for part in parts if part.casefold() not in (*_EMPTY, "all", "any"))


def note(message: str) -> None:
    """Tell the user of something that an import passed over."""
    report(Notice(code="protocol_import", message=message, severity="note"))
