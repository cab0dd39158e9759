"""Which column of a table fills each field of a cohort's row, and in what unit."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from app.errors import AmbiguousError, ForedoseError, InputError
from app.formats.tables.headings import known_unit, matching, split_unit
from app.formats.tables.roles import PATIENT_HEADINGS
from app.toolkit.contract.inputs import InvalidFields, detail
from app.toolkit.models.trainer import Row
from app.toolkit.models.units import alternatives, factor

NO_COLUMN = "(none)"  # the user's word that an optional field has no column

_OTHER_NAMES = {
    "patient_id": PATIENT_HEADINGS,
    "prescription_gy": ("Rx", "Rx dose", "prescribed dose", "prescription dose", "dose prescribed"),
}
_DVH_METRIC = re.compile(r"(?i)\d|mean|median|max|min|eud|bed")
_COUNTED = ("n", "no", "no.", "#", "count", "number", "total")
_PRESCRIPTION = re.compile(r"(?i)(?<![a-z])(rx|pr[aeä]+sc|verordn|verschr)|^(total |target )?dos(e|is)$")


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


def _own_names(schema: type[Row], field: str) -> list[str]:
    has_unit = detail(schema, field, "unit") and "_" in field
    return [field, title_of(schema, field), *([field.rpartition("_")[0]] if has_unit else [])]


def _headed(columns: Sequence[str], name: str) -> list[int]:
    return matching(columns, name) or matching([split_unit(header)[0] for header in columns], name)


def is_named_for(schema: type[Row], field: str, header: str) -> bool:
    """Whether a column has the field's own name or title, in any unit, and not just a usual synonym."""
    return any(_headed([header], name) for name in _own_names(schema, field))


def propose(schema: type[Row], field: str, columns: Sequence[str]) -> list[int]:
    """The columns that are headed with the field's name or title, or else with a usual synonym."""
    synonyms = (*getattr(schema, "other_names", {}).get(field, ()), *_OTHER_NAMES.get(field, ()))
    # A remark can turn a synonym into something else, as in “Seeds (ordered)”.
    unqualified = ["" if _has_remark(schema, field, header) else header for header in columns]
    searches = [(columns, name) for name in _own_names(schema, field)]
    searches += [(unqualified, name) for name in synonyms]
    return next((found for search in searches if (found := _headed(*search))), [])


def _has_remark(schema: type[Row], field: str, header: str) -> bool:
    bracket = split_unit(header)[1]
    if not bracket or known_unit(bracket) or detail(schema, field, "unit"):
        return False
    return bracket.casefold() not in _COUNTED


def match_columns(
    schema: type[Row],
    columns: Sequence[str],
    chosen: Mapping[str, str],
    units: Mapping[str, str],
    known: Collection[str] = (),
) -> dict[str, Match]:
    """`chosen` gives a field's header, or NO_COLUMN, and `units` its unit, in place of those proposed.

    The fields in `known` need no column.
    """
    for field in {*chosen, *units} - set(schema.model_fields):
        remedy = f"Use one of: {', '.join(fields_of(schema))}."
        raise InputError(f"“{field[:40]}” is not a field of this cohort.", remedy, field="columns")
    matches: dict[str, Match] = {}
    problems: list[ForedoseError] = []
    for field in fields_of(schema):
        try:
            # The mark of simulated data can't be switched off.
            choice = None if field == "simulated" else chosen.get(field)
            index = _index(schema, field, columns, choice, field in known)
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


def _index(
    schema: type[Row], field: str, columns: Sequence[str], choice: str | None, is_known: bool
) -> int | None:
    title = title_of(schema, field)
    if not choice:
        found = propose(schema, field, columns)
    else:
        found = [index for index, header in enumerate(columns) if header.split() == choice.split()]
    if len(found) > 1:
        named = " and ".join(f"column {index + 1} (“{columns[index][:40]}”)" for index in found)
        raise AmbiguousError(f"{title} could be {named}.", "Choose one, or rename the other.")
    if not found and not choice and (header := in_doubt(field, columns)):
        remedy = f"If so, choose it or head it “{field}”. If not, choose no column for {title}, or remove it."
        raise AmbiguousError(f"The column “{header[:60]}” may be the {title.lower()}.", remedy)
    is_required = schema.model_fields[field].is_required() and not is_known
    if not found and (is_required or choice not in (None, "", NO_COLUMN)):
        raise InputError(f"No column was found for {title}.", f"Choose its column, or head it “{field}”.")
    return found[0] if found else None


def in_doubt(field: str, columns: Sequence[str]) -> str | None:
    """A column that may be the prescription. Passing over it would pool different prescriptions."""
    for header in columns if field == "prescription_gy" else ():
        stem, unit = split_unit(header)
        if _PRESCRIPTION.search(stem.strip()) or (unit in ("Gy", "cGy") and not _DVH_METRIC.search(stem)):
            return header
    return None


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
