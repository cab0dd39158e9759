"""Which of a plan's structures each of a protocol's structures is, or how it is derived from them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from app.dosimetry.geometry.booleans import union
from app.dosimetry.geometry.structure import Structure
from app.dosimetry.metrics import MetricUnavailable
from app.dosimetry.protocols.derived import applied, operands, steps_of
from app.errors import AmbiguousError, InputError
from app.formats.dicom.structure_set import StructureSet, is_one_piece
from app.formats.names import candidates, standard_name
from app.formats.vocabulary import TARGET_CLASSES
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.contract.mapping import NO_STRUCTURE

# Where a structure is absent and one of these is drawn, only the user can say whether it stands for it.
_RELATIVES = {
    "SpinalCanal": ("SpinalCord", "SpinalCord_PRV", "ThecalSac"),
    "SpinalCord": ("SpinalCanal", "ThecalSac"),
    "Bowel": ("Bag_Bowel", "Bowel_Small", "Bowel_Large", "Colon", "Colon_Sigmoid", "Spc_Bowel"),
    "Bowel_Small": ("Bowel", "Bag_Bowel", "Spc_Bowel", "Jejunum", "Ileum"),
    "Bowel_Large": ("Colon", "Bowel", "Bag_Bowel", "Spc_Bowel"),
    "Chestwall": ("Chestwall_L", "Chestwall_R"),
    "Femur_Head_L": ("Femur_L", "Femur_Heads"),
    "Femur_Head_R": ("Femur_R", "Femur_Heads"),
}


class StructureChoices(Inputs):
    """The user's word on which structure is which."""

    structure: tuple[Annotated[str, Field(max_length=450)], ...] = entry(
        "The protocol's structures",
        (),
        hint="Where names don't settle it, each like Duodenum=OAR_duo: the protocol's name, then the plan's.",
        lines=2,
        max_length=500,
    )


class StructureAbsent(MetricUnavailable):
    """The plan has no such structure, or it is empty."""


def is_class(wanted: str) -> bool:
    """Whether it stands for any target of a class, as PTV does."""
    return wanted.upper() in TARGET_CLASSES


def parse_choices(lines: Iterable[str], names: Sequence[str]) -> dict[str, list[str]]:
    """The structures chosen in lines such as `Duodenum=OAR_duo`, by the protocol's name in lower case."""
    chosen: dict[str, list[str]] = {}
    for line in lines:
        wanted, _, name = (part.strip() for part in line.partition("="))
        if not wanted or not name:
            cause = f"“{line[:60]}” doesn't say which structure is which."
            raise InputError(cause, "Write it like Duodenum=OAR_duo.", field="structure")
        found = chosen.setdefault(wanted.casefold(), [])
        if name != NO_STRUCTURE:
            found += [each for each in [exact_name(name, names, "structure")] if each not in found]
    return chosen


def exact_name(typed: str, names: Sequence[str], field: str) -> str:
    found = _same_name(typed, names)
    if len(found) != 1:
        raise InputError(
            f"There is no structure “{typed}”.", f"Name one of: {', '.join(names)}.", field=field
        )
    return found[0]


def _same_name(typed: str, names: Sequence[str]) -> list[str]:
    return [typed] if typed in names else [name for name in names if name.casefold() == typed.casefold()]


@dataclass(frozen=True, eq=False)
class Matcher:
    """A plan's structures, looked up by a protocol's names for them.

    A structure that is drawn under the protocol's name is used as it is. Only otherwise is it derived.
    """

    names: Sequence[str]  # those that aren't empty
    structure_set: StructureSet | None = None
    aliases: Mapping[str, str] = field(default_factory=dict)
    chosen: Mapping[str, Sequence[str]] = field(default_factory=dict)  # as `parse_choices` gives them
    _found: dict[str, list[str]] = field(default_factory=dict)
    _derived: dict[str, Structure] = field(default_factory=dict)

    def find(self, wanted: str) -> list[str]:
        """The structures that were chosen for it or, failing a choice, those whose names fit."""
        if wanted.casefold() in self.chosen:
            return list(self.chosen[wanted.casefold()])
        return self.fitting(wanted)

    def fitting(self, wanted: str) -> list[str]:
        if wanted not in self._found:
            self._found[wanted] = self._fitting(wanted)
        return self._found[wanted]

    def _fitting(self, wanted: str) -> list[str]:
        if is_class(wanted):
            return candidates(self.names, wanted, self.aliases)
        if same := _same_name(wanted, self.names):
            # A repeated name has its ROI number added on reading, and is as good a candidate.
            return same + [name for name in self.names if name.startswith(f"{same[0]} (ROI ")]
        if repeated := [name for name in self.names if name.startswith(f"{wanted} (ROI ")]:
            return repeated
        steps, standard = steps_of(wanted), standard_name(wanted)
        if standard in TARGET_CLASSES:  # PTV_3000 is not every PTV, and PTV2 is no copy of PTV.
            key = _letters(wanted)
            return [
                n for n in self.names if not steps and key in (_letters(n), _letters(self.aliases.get(n, "")))
            ]
        # "Cord" is the spinal cord by any name.
        return candidates(self.names, wanted, self.aliases) or (
            candidates(self.names, standard, self.aliases) if standard else []
        )

    def relatives(self, wanted: str) -> list[str]:
        """The structures that may have been drawn in its place, such as the cord for the spinal canal."""
        return [
            name
            for each in _RELATIVES.get(standard_name(wanted) or wanted, ())
            for name in self.fitting(each)
        ]

    def is_derived(self, wanted: str) -> bool:
        return not self.find(wanted) and wanted.casefold() not in self.chosen and bool(steps_of(wanted))

    def parts(self, wanted: str) -> Iterator[str]:
        """The protocol's names that have to be matched: its own, or those that it is derived from."""
        if not self.is_derived(wanted):
            yield wanted
            return
        for operand in operands(wanted):
            yield from self.parts(operand)

    def require_clear(self, wanted: str, one_target: bool = False) -> None:
        """Ask which is meant where several structures fit. With `one_target`, that holds for a class too."""
        for part in self.parts(wanted):
            found = self.find(part)
            may_be_several = is_class(part) and (part != wanted or not one_target)
            if len(found) > 1 and part.casefold() not in self.chosen and not may_be_several:
                cause = f"{part}: several structures could be it ({', '.join(found)})."
                remedy = f"Choose the one that you mean: --structure '{part}={found[0]}'."
                raise AmbiguousError(cause, remedy, field="structure")

    def absence(self, wanted: str) -> MetricUnavailable | None:
        """Why a structure can't be had, if it can't. One that is partly there doesn't count as absent."""
        parts = list(self.parts(wanted))
        missing = [part for part in parts if not self.find(part)]
        added = [part for operand in operands(wanted, "+") for part in self.parts(operand)]
        if all(part in missing for part in (added if self.is_derived(wanted) else parts)):
            if wanted.casefold() not in self.chosen and (relatives := self.relatives(wanted)):
                cause = f"{wanted} wasn't found. Choose whether “{relatives[0]}” stands for it."
                return MetricUnavailable(cause, "Choose it among the structures.")
            cause = f"{wanted} is absent, empty or not exported."
            return StructureAbsent(cause, "Contour it, or choose it among the structures.")
        if unsettled := [part for part in missing if part.casefold() not in self.chosen]:
            cause = f"{wanted} can't be derived, since {' and '.join(unsettled)} wasn't found."
            return MetricUnavailable(cause, f"Choose it, or choose {NO_STRUCTURE} if there is none.")
        return None

    def contours(self, wanted: str) -> Structure:
        """The structure as it is drawn or derived. Several that fit are merged."""
        if wanted not in self._derived:
            if error := self.absence(wanted):
                raise error
            built = self._built(wanted).renamed(wanted)
            if built.is_empty:
                raise MetricUnavailable(f"Nothing is left of {wanted}.", "Check its contours.")
            self._derived[wanted] = built
        return self._derived[wanted]

    def _built(self, wanted: str) -> Structure:
        if not self.is_derived(wanted):
            return union(*(self.drawn(name) for name in self.find(wanted)))
        first, *rest = steps_of(wanted)
        built = self._built(str(first.operand))
        for step in rest:
            operand = self._built(step.operand) if isinstance(step.operand, str) else step.operand
            built = applied(built, step.sign, operand)
        return built

    def drawn(self, name: str) -> Structure:
        """One of the plan's own structures, unless it is an organ with a long stretch undrawn."""
        if self.structure_set is None or name not in self.structure_set.names:
            raise MetricUnavailable(f"There are no contours of “{name}”.", "Add the RTSTRUCT.")
        if is_one_piece(standard_name(name)):
            self.structure_set.reading(name).require_one_piece()
        return self.structure_set.structure(name)

    def derivation(self, wanted: str) -> str:
        """The plan's own structures that it is made of, in words."""
        if not self.is_derived(wanted):
            return ", ".join(self.find(wanted))
        signs, words = {"+": "plus", "-": "minus", "&": "within"}, []
        for step in steps_of(wanted):
            text = self.derivation(step.operand) if isinstance(step.operand, str) else f"{step.operand:g} mm"
            if text:
                words.append(f"{signs[step.sign]} {text}")
        return " ".join(words).removeprefix("plus ")


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name)).casefold()
