"""A protocol as a file or as pasted text: a spreadsheet, or one goal a line."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from app.errors import InputError
from app.formats import limits
from app.formats.numbers import parse_number
from app.formats.sources import Source
from app.formats.tables.csv_export import write_csv
from app.formats.tables.table import read_table
from app.formats.text import decode
from app.notices import collecting
from app.toolkit.commands.terminal import say
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.inputs import validate
from app.toolkit.protocols.columns import ABOUT, EXPECTED, keyed_rows, note
from app.toolkit.protocols.goal_text import SIGN, goal_line, parse_goals
from app.toolkit.protocols.protocol import Protocol, ProtocolChoice
from app.toolkit.protocols.questions import doubtful_limits
from app.toolkit.protocols.rows import COLUMNS, YES, lines_of, rows_of

P = TypeVar("P", bound=ProtocolChoice)

_LISTS = ("fractions", "liver_function", "targets")
# A name, a colon, a metric and a sign, with no break between cells among them.
_GOAL_LINE = re.compile(rf"(?i)[^\t<>≤≥:]+:(?:[^\t,;(]|,\d|\([^\t)]*\))*?(?:{SIGN.pattern}|\?)")
_BULLET = re.compile(r"^(?:[-•*–]|\d+[.)])\s+")


def protocol_csv(protocol: Protocol) -> bytes:
    about = [_about_cell(getattr(protocol, key)) for key in ABOUT]
    rows = ([*row.values(), *about] for row in rows_of(protocol.parsed_goals))
    return write_csv([*COLUMNS.values(), *ABOUT.values()], rows)


def _about_cell(value: object) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return " | ".join(map(str, value)) if isinstance(value, tuple) else value


def read_protocol(source: Source | str) -> dict[str, Any]:
    """The fields of the protocol in a file or in pasted text. What is passed over is reported as a notice."""
    text = source if isinstance(source, str) else decode(source.read(limits.TABLE_BYTES))
    lines = text.splitlines()
    sample = [line[:300] for line in lines[:100] if line.strip(" \t,;") and not line.startswith("#")]
    try:
        if re.match(r"\s*(<[?A-Za-z]|\[?\s*\{)", text):
            cause = (
                "It is XML or JSON, such as a planning system's own template, which Foredose doesn't read."
            )
            raise InputError(
                cause, "Copy the table of goals into a spreadsheet, and give that as CSV or XLSX."
            )
        if 0 < len(sample) <= 2 * sum(bool(_GOAL_LINE.match(line)) for line in sample):
            return {"goals": _from_lines(lines)}
        first = text.strip("\r\n").partition("\n")[0].split("\t")
        if len(first) > 3 and SIGN.match(first[2].strip()):  # the editor's columns, without their header
            source = "\t".join(COLUMNS.values()) + "\n" + text
        return _from_table(source)
    except InputError as error:
        error.file = None if isinstance(source, str) else source.name
        raise


def _from_lines(lines: list[str]) -> tuple[str, ...]:
    """The goals of a list, without its title, its bullets, or the quotes that a spreadsheet adds."""
    lines = [_BULLET.sub("", line.strip(' \t,;"')) for line in lines]
    for index, line in enumerate(lines):
        if SIGN.search(line) or re.search(r":.*\d", line):
            break
        if line and not line.startswith("#"):
            lines[index] = ""
            note(f"Line {index + 1} was skipped. It is above the first goal.")
    return tuple(map(goal_line, parse_goals(lines)))


def _from_table(source: Source | str) -> dict[str, Any]:
    rows = list(keyed_rows(read_table(source, EXPECTED)))
    about = {key: {row[key] for _, row in rows if row.get(key)} for key in ABOUT}
    if mixed := [ABOUT[key] for key, texts in about.items() if len(texts) > 1]:
        cause = f"The column “{mixed[0]}” differs between rows, as if there were several protocols."
        raise InputError(cause, "Give one protocol at a time.")
    fields = {key: _about_value(key, texts.pop()) for key, texts in about.items() if texts}
    return fields | {"goals": lines_of(rows)}


def _about_value(key: str, text: str) -> object:
    if key in _LISTS:
        return tuple(part.strip() for part in re.split(r"\|" if key == "targets" else r"[|,; ]+", text))
    if key.endswith("_gy"):
        return parse_number(text.removesuffix("Gy"))
    if key == "version":  # only an export's own is a whole number
        return int(float(text)) if re.fullmatch(r"[0-9]{1,6}(\.0+)?", text) else 0
    return text.casefold() in YES if key == "confirmed" else text


def with_protocol_file(inputs: P, context: Context) -> tuple[P, Context]:
    """For a command: where the protocol's name is a file's, the inputs and context that use that file."""
    path = Path(inputs.protocol or "")
    if path.suffix.lower() not in (".csv", ".tsv", ".txt", ".xlsx") and not path.is_file():
        return inputs, context
    with collecting() as notices:
        fields = read_protocol(Source.from_path(path, path.name))
    protocol = validate(Protocol, {"name": path.stem[:100], **fields})
    if not protocol.parsed_goals:
        raise InputError("The protocol has no goals.", "Add a row for each.", file=path.name)
    for notice in notices:
        say(f"Note: {path.name}: {notice.message}")
    for question in doubtful_limits(protocol.parsed_goals):
        say(f"Caution: {path.name}: {question}")
    return inputs.model_copy(update={"protocol": protocol.name}), replace(context, protocols=[protocol])
