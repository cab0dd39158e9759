"""A clinic's structure aliases as a table: each name, and the standard (TG-263) name that it stands for."""

from collections.abc import Mapping

from app.errors import InputError
from app.formats.limits import Limit
from app.formats.names import candidates, standard_name
from app.formats.sources import Source
from app.formats.tables.csv_export import write_csv
from app.formats.tables.headings import heading_key
from app.formats.tables.table import read_table
from app.formats.vocabulary import TARGET_CLASSES

ALIASES = Limit(5_000, "aliases", "Keep those that are in use.")
HEADER = ("Name", "Standard name")
LONGEST_NAME = 200

_NAME_HEADINGS = ("name", "alias", "localname", "structure", "structurename")
_STANDARD_HEADINGS = ("standardname", "standard", "tg263", "tg263name")
_LAYOUT = "Give two columns, headed “Name” and “Standard name”, as in: Zielvolumen, PTV."


def checked_standard(name: str, standard: str) -> str:
    """The standard name in its usual spelling, or an error if `name` is plainly another structure's."""
    meant = standard_name(standard)
    if meant and meant not in TARGET_CLASSES:
        standard = meant
    elif standard.upper() in TARGET_CLASSES:
        standard = standard.upper()
    own = standard_name(name)
    if own and own != standard_name(standard) and not candidates([name], standard):
        cause = f"“{name}” already means {own}, so it can't be an alias of {standard}."
        raise InputError(cause, "Choose it for each patient who needs it.", field="name")
    return standard


def read_aliases(source: Source) -> dict[str, str]:
    """The standard name of each alias. One faulty row refuses the file."""
    table = read_table(source, HEADER)
    rows = [list(table.columns), *map(list, table.rows)] if table.has_header else list(map(list, table.rows))
    if not rows or len(rows[0]) != 2:
        raise InputError("It is not a table of aliases.", _LAYOUT, file=source.name)
    first, second = map(heading_key, rows[0])
    if first in _STANDARD_HEADINGS and second in _NAME_HEADINGS:
        rows = [row[::-1] for row in rows[1:]]
    elif first in _NAME_HEADINGS or second in _STANDARD_HEADINGS:
        rows = rows[1:]
    ALIASES.check(len(rows), source.name)
    found: dict[str, tuple[str, str]] = {}
    for cells in rows:
        name, standard = (cell.strip() for cell in cells)
        if not name or not standard or max(len(name), len(standard)) > LONGEST_NAME:
            cause = (
                f"The row of “{(name or standard)[:40]}” needs two names, of up to {LONGEST_NAME} letters."
            )
            raise InputError(cause, _LAYOUT, file=source.name)
        standard = checked_standard(name, standard)
        if (earlier := found.setdefault(name.casefold(), (name, standard))[1]) != standard:
            cause = f"“{name}” is given as both {earlier} and {standard}."
            raise InputError(cause, "Keep one of them.", file=source.name)
    return dict(found.values())


def write_aliases(aliases: Mapping[str, str]) -> bytes:
    return write_csv(HEADER, aliases.items())
