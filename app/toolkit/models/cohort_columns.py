"""Which column of a table fills each field of a cohort's row, and in what unit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from app.errors import AmbiguousError, ForedoseError, InputError
from app.formats.tables.headings import known_unit, matching, split_unit
from app.toolkit.contract.inputs import InvalidFields, detail
from app.toolkit.models.trainer import Row
from app.toolkit.models.units import alternatives, factor

NO_COLUMN = "(none)"  # the user's word that an optional field has no column

_OTHER_NAMES = {"patient_id": ("MRN", "patient number", "patient no", "ID", "case ID", "patient", "case")}


@dataclass(frozen=True)
class Match:
    index: int
    unit: str = ""  # as the header or the user states it
    factor: float = 1


def title_of(schema: type[Row], field: str) -> str:
    return schema.model_fields[field].title or field


def fields_of(schema: type[Row]) -> list[str]:
    """In the order of a template: the patient, what is required, and the rest."""
    fields = schema.model_fields
    return sorted(fields, key=lambda f: (f != "patient_id", not fields[f].is_required(), f == "simulated"))


def propose(schema: type[Row], field: str, columns: Sequence[str]) -> list[int]:
    """The columns that are named for the field, or else for its title, or else so but in another unit."""
    usual = _OTHER_NAMES | getattr(schema, "other_names", {})  # a row can list its own, by field
    names = [field, title_of(schema, field), *usual.get(field, ())]
    if detail(schema, field, "unit") and "_" in field:
        names.append(field.rpartition("_")[0])
    bare = [split_unit(header)[0] for header in columns]
    return next((found for name in names if (found := matching(columns, name) or matching(bare, name))), [])


def match_columns(
    schema: type[Row], columns: Sequence[str], chosen: Mapping[str, str], units: Mapping[str, str]
) -> dict[str, Match]:
    """`chosen` gives a field's header, or NO_COLUMN, and `units` its unit, in place of those proposed."""
    for field in {*chosen, *units} - set(schema.model_fields):
        remedy = f"Use one of: {', '.join(fields_of(schema))}."
        raise InputError(f"“{field[:40]}” is not a field of this cohort.", remedy, field="columns")
    matches: dict[str, Match] = {}
    problems: list[ForedoseError] = []
    for field in fields_of(schema):
        try:
            # The mark of simulated data can't be switched off.
            index = _index(schema, field, columns, None if field == "simulated" else chosen.get(field))
            if index is None:
                continue
            for other in (other for other, match in matches.items() if match.index == index):
                both = f"{title_of(schema, other)} and {title_of(schema, field)}"
                raise InputError(f"One column is given for both {both}.", "Give each its own column.")
            matches[field] = _with_unit(schema, field, index, columns[index], units.get(field))
        except InputError as error:
            error.field = field
            problems.append(error)
    if problems:
        raise InvalidFields(problems)
    return matches


def _index(schema: type[Row], field: str, columns: Sequence[str], choice: str | None) -> int | None:
    title = title_of(schema, field)
    if not choice:
        found = propose(schema, field, columns)
    else:
        found = [index for index, header in enumerate(columns) if header.split() == choice.split()]
    if len(found) > 1:
        named = " and ".join(f"column {index + 1} (“{columns[index][:40]}”)" for index in found)
        raise AmbiguousError(f"{title} could be {named}.", "Choose one, or rename the other.")
    if not found and (schema.model_fields[field].is_required() or choice not in (None, "", NO_COLUMN)):
        raise InputError(f"No column was found for {title}.", f"Choose its column, or head it “{field}”.")
    return found[0] if found else None


def _with_unit(schema: type[Row], field: str, index: int, header: str, unit: str | None) -> Match:
    wanted = detail(schema, field, "unit")
    given = unit or ("" if header == title_of(schema, field) else split_unit(header)[1])
    # Brackets after a count or a name hold a remark, such as “(n)”.
    if not given or (not wanted and known_unit(given) in (None, "fraction", split_unit(field)[1])):
        return Match(index)
    scale = factor(given, wanted or "fraction")
    if scale is None:
        remedy = f"Give it in {' or '.join(alternatives(wanted))}." if wanted else "Give it without a unit."
        title = title_of(schema, field)
        raise InputError(f"In “{header[:60]}”, “{given[:20]}” is not a unit of {title}.", remedy)
    return Match(index, given, scale)
