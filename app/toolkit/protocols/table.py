"""A protocol as a spreadsheet: a row for each goal, or for each line of a goal's table of limits."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from app.dosimetry.protocols.goals import Goal
from app.errors import InputError, LimitError
from app.formats import limits
from app.formats.numbers import parse_number
from app.formats.sources import Source
from app.formats.tables.csv_export import write_csv
from app.formats.tables.table import Table, read_table
from app.formats.text import decode
from app.toolkit.commands.terminal import say
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.inputs import validate
from app.toolkit.protocols.goal_text import goal_line, parse_goal
from app.toolkit.protocols.protocol import Protocol, ProtocolChoice
from app.toolkit.protocols.questions import doubtful_limits

P = TypeVar("P", bound=ProtocolChoice)
Row = Mapping[str, str]

MOST_ROWS = 500
COLUMNS = {
    "structure": "Structure",
    "metric": "Metric",
    "sign": "Sign",
    "limit": "Limit",
    "variation": "Variation",
    "at": "At",
    "only_for": "Only for",
    "optional": "Optional",
    "note": "Note",
}
# An export repeats these on each row, so that it stays one plain table.
_ABOUT = {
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
_LISTS = ("fractions", "liver_function", "targets")
# Other headings that people use, in lower case and without spaces.
_HEADINGS = {
    "structure": "structurename organ oar roi roiname name",
    "metric": "dvhmetric dvhobjective objective parameter endpoint",
    "sign": "operator comparison comparator",
    "limit": "goal constraint evaluator value optimal ideal perprotocol",
    "variation": "acceptablevariation variationacceptable acceptable mandatory tolerance",
    "unit": "units",
    "count": "fractions fx numberoffractions",
    "grade": "childpugh liverfunction",
    "note": "notes source comment comments reference",
}
_YES, _NO = ("yes", "y", "true", "x", "1", "optional"), ("", "no", "n", "false", "0", "required")
_SIGN = re.compile(r"[<>≤≥]|=(?![^\[(]*[\])])")


def rows_of(goals: Iterable[Goal]) -> list[dict[str, str]]:
    return [
        {
            "structure": goal.structure,
            "metric": str(goal.metric),
            "sign": goal.sign,
            "limit": f"{limit.value:.7g}",
            "variation": "" if limit.variation is None else f"{limit.variation:.7g}",
            "at": f"{limit.at:.7g} {goal.depends_on}" if goal.depends_on else "",
            "only_for": goal.whom,
            "optional": "yes" if goal.optional else "",
            "note": goal.source,
        }
        for goal in goals
        for limit in goal.limits
    ]


def lines_of(rows: Iterable[tuple[int, Row]]) -> tuple[str, ...]:
    """The goals in numbered rows, as text. Rows that differ only in their limit and `at` are one goal."""
    goals: dict[object, Goal] = {}
    for number, row in rows:
        if not any(text.strip() for key, text in row.items() if key in COLUMNS and key != "sign"):
            continue
        if number > MOST_ROWS:
            raise LimitError(
                f"The table has more than {MOST_ROWS} rows.", "Split the protocol.", field="goals"
            )
        try:
            goal = parse_goal(" ".join(_line(row).split()))
            key = replace(goal, limits=(), source="") if goal.depends_on else number
            if earlier := goals.get(key):
                goal = parse_goal(goal_line(replace(earlier, limits=earlier.limits + goal.limits)))
        except InputError as error:
            raise InputError(f"Row {number}: {error.cause}", error.remedy, field="goals") from None
        goals[key] = goal
    return tuple(map(goal_line, goals.values()))


def _line(row: Row) -> str:
    def cell(key: str) -> str:
        return row.get(key, "").strip()

    if not cell("structure"):
        raise InputError("The structure is missing.", "Enter it on each row.")
    optional = cell("optional").casefold()
    if optional not in _YES + _NO:
        raise InputError(f"“{optional[:20]}” doesn't say whether it is optional.", "Enter yes or no.")
    grade = f"Child-Pugh {cell('grade')}" if len(cell("grade")) == 1 else cell("grade")
    conditions = [cell("only_for"), cell("count") and f"{cell('count')} fractions", grade]
    whom = ", ".join(filter(None, (cell("structure"), *conditions, "optional" * (optional in _YES))))
    goal = f"{cell('metric')} {cell('sign')} {cell('limit')}"
    if not _SIGN.search(goal):
        raise InputError("The sign is missing.", "Say whether the limit is an upper (≤) or a lower (≥) one.")
    variation = cell("variation").lstrip("<>≤≥= ").strip("-–")
    limits = " ".join(filter(None, (variation and f"/ {variation}", cell("at") and f"at {cell('at')}")))
    unit = cell("unit") if goal[-1:].isdigit() else ""
    line = f"{whom}: {goal} {unit} {limits} # {cell('note')}"
    if any(conditions) and parse_goal(" ".join(line.split())).structure != cell("structure"):
        cause = f"“{', '.join(filter(None, conditions))[:60]}” doesn't say whom the goal is for."
        raise InputError(cause, "Write it like “5 fractions, Child-Pugh A or B”, or “no cirrhosis”.")
    return line


def protocol_csv(protocol: Protocol) -> bytes:
    about = [_about_cell(getattr(protocol, key)) for key in _ABOUT]
    rows = ([*row.values(), *about] for row in rows_of(protocol.parsed_goals))
    return write_csv([*COLUMNS.values(), *_ABOUT.values()], rows)


def _about_cell(value: object) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return " | ".join(map(str, value)) if isinstance(value, tuple) else value


def read_protocol(source: Source | str) -> dict[str, Any]:
    """The fields of a protocol in a spreadsheet or in pasted text, which may also be one goal a line."""
    text = source if isinstance(source, str) else _plain_text(source)
    lines = [" ".join(line.split()) for line in text.splitlines() if line.strip()]
    if lines and re.match(r"#|[^\t]*:[^\t]*[<>≤≥]", text.strip().splitlines()[0]):
        return {"goals": tuple(lines)}
    first = text.strip("\r\n").partition("\n")[0].split("\t")
    if len(first) > 3 and _SIGN.match(first[2].strip()):  # cells in the editor's order, without its header
        source = "\t".join(COLUMNS.values()) + "\n" + text
    table = read_table(source, [COLUMNS["structure"], COLUMNS["metric"], COLUMNS["limit"]])
    rows = list(_keyed_rows(table))
    about = {key: {row[key] for _, row in rows if row.get(key)} for key in _ABOUT}
    if mixed := [_ABOUT[key] for key, texts in about.items() if len(texts) > 1]:
        cause = f"The column “{mixed[0]}” differs between rows, as if there were several protocols."
        raise InputError(cause, "Give one protocol at a time.", file=table.name)
    fields = {key: _about_value(key, texts.pop()) for key, texts in about.items() if texts}
    return fields | {"goals": lines_of(rows)}


def _plain_text(source: Source) -> str:
    return decode(source.read(limits.TABLE_BYTES)) if source.name.lower().endswith(".txt") else ""


def _about_value(key: str, text: str) -> object:
    if key in _LISTS:
        return tuple(part.strip() for part in re.split(r"\|" if key == "targets" else r"[|,; ]+", text))
    if key.endswith("_gy"):
        return parse_number(text)
    return text.casefold() in _YES if key == "confirmed" else text


def _keyed_rows(table: Table) -> Iterator[tuple[int, Row]]:
    keys = [_key_of(heading) for heading in table.columns]
    if "structure" not in keys or not {"metric", "limit"} & set(keys):
        cause = "It needs a header row with the columns Structure, Metric, Sign and Limit."
        raise InputError(cause, "Add it, or export a protocol to see the layout.", file=table.name)
    if twice := [key for key in keys if key and keys.count(key) > 1]:
        headings = " and ".join(
            f"“{h}”" for h, key in zip(table.columns, keys, strict=True) if key == twice[0]
        )
        raise InputError(f"{headings} mean the same.", "Rename or remove one.", file=table.name)
    unit = table.unit(keys.index("limit")) if "limit" in keys else None
    above = ""
    for number, cells in zip(table.row_numbers, table.rows, strict=True):
        row = {key: cell.removeprefix("'") for key, cell in zip(keys, cells, strict=True) if key}
        # A structure's name often stands once, beside the first of its goals.
        above = row["structure"] = row["structure"] or above
        yield number, ({"unit": unit} if unit else {}) | row


def _key_of(heading: str) -> str | None:
    word = re.sub(r"\(.*\)|\[.*\]|[\W_]", "", heading.casefold())
    for key, title in (COLUMNS | _ABOUT).items():
        if word == title.casefold().replace(" ", ""):
            return key
    return next((key for key, words in _HEADINGS.items() if word in (key, *words.split())), None)


def with_protocol_file(inputs: P, context: Context) -> tuple[P, Context]:
    """For a command: where the protocol's name is a file's, the inputs and context that use that file."""
    path = Path(inputs.protocol or "")
    if path.suffix.lower() not in (".csv", ".tsv", ".txt", ".xlsx") and not path.is_file():
        return inputs, context
    fields = read_protocol(Source.from_path(path, path.name))
    protocol = validate(Protocol, {"name": path.stem[:100], **fields})
    if not protocol.parsed_goals:
        raise InputError("The protocol has no goals.", "Add a row for each.", file=path.name)
    for question in doubtful_limits(protocol.parsed_goals):
        say(f"Caution: {path.name}: {question}")
    return inputs.model_copy(update={"protocol": protocol.name}), replace(context, protocols=[protocol])
