"""Which of a structure set's structures plays each part that a tool needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeVar

from pydantic import PrivateAttr

from app.dosimetry.geometry.booleans import union
from app.dosimetry.geometry.drawn import Reading
from app.dosimetry.geometry.structure import Structure
from app.errors import AmbiguousError, ForedoseError, InputError
from app.formats.cases.case import Case
from app.formats.dicom.structure_set import StructureSet, is_one_piece
from app.formats.names import candidates
from app.notices import report
from app.toolkit.contract.inputs import Inputs, InvalidFields, entry

NO_STRUCTURE = "(none)"  # the user's word that an optional part has no structure; None leaves it open


class CaseInputs(Inputs):
    """The inputs of a tool that reads a case.

    A subclass has a field for each part: `str | None`, or `tuple[str, ...] | None` for several.
    """

    structure_set: str | None = entry(
        "Structure set", None, hint="Its label or UID, where the case has several.", max_length=200
    )
    plan: str | None = entry("Plan", None, hint="Its label or UID, where there are several.", max_length=200)

    _chosen: Mapping[str, Sequence[str]] | None = PrivateAttr(None)

    def choosing(self, chosen: Mapping[str, Sequence[str]]) -> Self:
        """A copy in which these structures play each part, wherever a structure set has them.

        Naming a field says what a whole cohort is about. This only says what one patient's are called.
        """
        copy = self.model_copy()
        copy._chosen = chosen
        return copy


C = TypeVar("C", bound=CaseInputs)


@dataclass(frozen=True)
class StructureNeed:
    """A part that a tool needs a structure for, such as the rectum or the target."""

    field: str
    label: str
    standard: str | None  # its TG-263 name or target class; None is never proposed
    without: str | None = None  # what happens when there is none; None makes it required
    several: bool = False
    all_matches: bool = False  # several matches are all meant (every GTV), and so aren't ambiguous
    unless_named: str | None = None  # not proposed once the user has named this other field
    names: tuple[str, ...] = ()  # a model's own structures or classes, each matched in place of `standard`


def matches(structure_set: StructureSet, need: StructureNeed, aliases: Mapping[str, str]) -> list[str]:
    """The structures that could play the part, by name. An empty one can't stand for an optional part."""
    fitting = {
        name
        for wanted in need.names or named(need.standard)
        for name in candidates(structure_set.names, wanted, {**aliases, wanted: wanted})
    }
    found = [name for name in structure_set.names if name in fitting]
    return found if need.without is None else [name for name in found if not structure_set.is_empty(name)]


def has_parts(
    structure_set: StructureSet, needs: Sequence[StructureNeed], aliases: Mapping[str, str]
) -> bool:
    """Whether a structure is named for each part that is required."""
    return all(matches(structure_set, need, aliases) for need in needs if need.without is None)


def named(value: str | Sequence[str] | None) -> list[str]:
    """The structure names in a field of `CaseInputs`."""
    names = [value] if isinstance(value, str) else list(value or ())
    return [name for name in names if name != NO_STRUCTURE]


def choice_of(case: Case, structure_set: StructureSet) -> str:
    """A lasting reference to a structure set: its UID or, if an edited copy shares that, its file name."""
    sharing = sum(other.uid == structure_set.uid for other in case.structure_sets)
    return structure_set.uid if structure_set.uid and sharing == 1 else structure_set.source.name


def map_structures(inputs: C, case: Case, needs: Sequence[StructureNeed], aliases: Mapping[str, str]) -> C:
    """`inputs` with the structure set and every part settled, or an error that lists the candidates."""
    structure_set = case.structure_set(inputs.structure_set)
    settled: dict[str, Any] = {"structure_set": choice_of(case, structure_set)}
    problems: list[ForedoseError] = []
    for need in needs:
        try:
            names = _settle(inputs, structure_set, need, aliases)
        except InputError as error:
            error.field = need.field
            problems.append(error)
        else:
            settled[need.field] = tuple(names) if need.several else names[0] if names else NO_STRUCTURE
    if problems:
        raise problems[0] if len(problems) == 1 else InvalidFields(problems)
    return inputs.model_copy(update=settled)


def proposal(
    inputs: CaseInputs, structure_set: StructureSet, need: StructureNeed, aliases: Mapping[str, str]
) -> tuple[list[str], Literal["chosen", "named", "matched"]]:
    """The structures for a part, and where they come from. Those that are matched may be too many."""
    chosen = (inputs._chosen or {}).get(need.field)
    if chosen is not None and set(chosen) <= set(structure_set.names):
        return list(chosen), "chosen"
    given = getattr(inputs, need.field)
    if given is not None or (need.unless_named and getattr(inputs, need.unless_named) is not None):
        return named(given), "named"
    return matches(structure_set, need, aliases), "matched"


def _settle(
    inputs: CaseInputs, structure_set: StructureSet, need: StructureNeed, aliases: Mapping[str, str]
) -> list[str]:
    names, source = proposal(inputs, structure_set, need, aliases)
    if source == "matched" and len(names) > 1 and not need.all_matches:
        cause = f"{need.label}: several structures could be it ({', '.join(names)})."
        raise AmbiguousError(cause, f"Name {'all' if need.several else 'the one'} that you mean.")
    if not names and need.without is None:
        remedy = f"Name one of: {', '.join(structure_set.names)}."
        raise InputError(f"{need.label}: no structure was found for it.", remedy)
    for name in names:
        report(*usable_reading(structure_set, name, need).notices)
    return names


def usable_reading(structure_set: StructureSet, name: str, need: StructureNeed) -> Reading:
    """A structure with its notices, or an error if it is empty or partly undrawn."""
    reading = structure_set.reading(name)
    if reading.structure.is_empty:
        cause = f"{need.label}: the structure “{name}” is empty."
        raise InputError(cause, "Contour it and export again, or name another structure.")
    if is_one_piece(need.standard):
        reading.require_one_piece()
    return reading


def merged(structure_set: StructureSet, value: str | Sequence[str] | None) -> Structure | None:
    """The union of the structures that a settled field names."""
    structures = [structure_set.structure(name) for name in named(value)]
    if len(structures) < 2:
        return structures[0] if structures else None
    return union(*structures)
