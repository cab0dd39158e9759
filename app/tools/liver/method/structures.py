"""From a case's structures to the organ and its targets, with what a planner should know about them."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Annotated, Any, Self

from cachetools import LRUCache, cached
from pydantic import Field

from app.dosimetry.geometry.booleans import difference, union
from app.dosimetry.geometry.structure import Structure
from app.dosimetry.reference_plan.planner import share_inside
from app.errors import InputError
from app.formats.cases.case import Case
from app.formats.dicom.structure_set import StructureSet
from app.formats.names import candidates, standard_name
from app.notices import Notice
from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.inputs import entry
from app.toolkit.contract.mapping import CaseInputs, StructureNeed, named
from app.toolkit.models.model_file import ModelFile
from app.tools.liver.method.rings import Anatomy

Name = Annotated[str, Field(min_length=1, max_length=200)]
StructureName = Annotated[str, Field(max_length=200)]
_OUTSIDE, _MOSTLY_INSIDE = 0.05, 0.8  # shares of a GTV that lie in the organ or the target
_SUBTRACT_TUMOURS = (
    "Check the contours, and subtract only the tumours in this organ. "
    "If its contour already leaves them out, subtract nothing."
)


class Structures(CaseInputs):
    """The structures that a user names."""

    organ: str | None = entry(
        "Organ", None, hint="If only this is named, nothing is subtracted from it.", max_length=200
    )
    minus: tuple[StructureName, ...] | None = entry("Subtracted from the organ", None, max_length=50)
    target: tuple[StructureName, ...] | None = entry("Targets", None, hint="They are merged.", max_length=50)
    high_target: str | None = entry(
        "High-dose target", None, hint="The top dose level, where there are several.", max_length=200
    )


def organ_of(name: str) -> str:
    """The organ that a structure's name stands for: "Liver" for LIVER, Leber and Liver-GTV alike."""
    standard = standard_name(name)
    return standard.partition("-")[0] if standard else name


class Definition(Frozen):
    """The structures that a model is about. GTV and PTV stand for any structure of that class."""

    organ: Name = "Liver"
    minus: tuple[Name, ...] = ("GTV",)
    target: tuple[Name, ...] = Field(("PTV",), min_length=1)
    all_targets: bool = False  # every PTV is merged
    high_target: Name | None = None

    @classmethod
    def of_table(cls, organ: str | None) -> Self:
        """The definition of a model without contours: the uninvolved liver, or another organ whole."""
        return cls(organ=organ, minus=()) if organ and standard_name(organ) != "Liver" else cls()

    @property
    def leaves_out(self) -> str:
        """The class of target that the organ is without, whether it is subtracted here or was drawn so."""
        if self.minus:
            return ", ".join(sorted({standard_name(name) or "GTV" for name in self.minus}))
        return (standard_name(self.organ) or "").partition("-")[2]

    def standard(self, organ: str) -> str:
        """The TG-263 name of an organ that is defined so, such as Liver-GTV."""
        return f"{organ}-{self.leaves_out}".removesuffix("-")

    @property
    def organ_words(self) -> str:
        return f"{self.organ} minus {', '.join(self.minus)}" if self.minus else self.organ


def needs(model: ModelFile[Any] | None) -> list[StructureNeed]:
    """The structures to find in a case: the model's own, or else the liver, its GTVs and a PTV."""
    if model is None:
        return needs_of(Definition())
    definition = model.parameters.definition
    return [need for need in needs_of(definition) if need.field != "high_target" or definition.high_target]


def needs_of(definition: Definition) -> list[StructureNeed]:
    minus = _standard(definition.minus, "GTV") if definition.minus else None
    high = definition.high_target
    return [
        StructureNeed("organ", definition.organ, definition.organ),
        StructureNeed(
            "minus",
            f"{minus}s to subtract" if minus in ("GTV", "ITV", "CTV", "PTV") else "Structures to subtract",
            minus,
            without="no structure is subtracted from the organ.",
            several=True,
            all_matches=True,
            unless_named="organ",
            names=definition.minus,
        ),
        StructureNeed(
            "target",
            "PTVs",
            _standard(definition.target, "PTV"),
            several=True,
            all_matches=definition.all_targets or len(definition.target) > 1,
            names=definition.target,
        ),
        StructureNeed(
            "high_target",
            f"High-dose target ({high})" if high else "High-dose target",
            high,
            None if high else "one dose level",
        ),
    ]


def _standard(names: Sequence[str], otherwise: str) -> str:
    return names[0] if len(names) == 1 else standard_name(names[0]) or otherwise


@dataclass(frozen=True)
class Contoured:
    """One patient's organ and targets, as they were confirmed."""

    structure_set: StructureSet
    whole_organ: Structure
    lesions: Structure | None
    anatomy: Anatomy
    definition: Definition  # with this patient's own structure names
    organ: str  # which organ it is
    untargeted: Sequence[str]  # the tumours that lie outside the targets
    notices: Sequence[Notice]
    faults: Sequence[InputError]  # they leave the rings true, but would make any dose misleading

    def require_sound(self) -> None:
        if self.faults:
            raise self.faults[0]


def contoured(case: Case, inputs: Structures, wanted: Definition, aliases: Mapping[str, str]) -> Contoured:
    """The patient's organ and targets, measured and checked. `inputs` have their structures settled."""
    structure_set = case.structure_set(inputs.structure_set)
    (name,), minus, targets, high = (
        [structure_set.exact_name(each) for each in named(value)]
        for value in (inputs.organ, inputs.minus, inputs.target, inputs.high_target)
    )
    if name in (*targets, *high):
        cause = f"“{name}” is named as both the organ and a target."
        raise InputError(cause, "Choose another.", field="target")
    whole = structure_set.structure(name)
    groups = ([structure_set.structure(each) for each in names] for names in (minus, targets, high))
    lesions, anatomy = _measured([whole], *groups)
    target = anatomy.target
    used = Definition(
        organ=name, minus=tuple(minus), target=tuple(targets), high_target=high[0] if high else None
    )
    faults, untargeted, notices = [], [], list(_definition_notices(structure_set, used, wanted))
    # Only a tumour belongs inside its organ: a parotid minus its PTVs is another matter.
    for tumour in (each for each in minus if standard_name(each) in ("GTV", "ITV", None)):
        in_organ, in_target = (share_inside(structure_set.structure(tumour), s) for s in (whole, target))
        notices += _lesion_notices(tumour, name, in_organ, in_target)
        if in_target < _OUTSIDE:
            untargeted.append(tumour)
        if in_organ < _OUTSIDE:
            faults.append(InputError(f"“{tumour}” lies outside “{name}”.", _SUBTRACT_TUMOURS, field="minus"))
    if anatomy.high_target and share_inside(anatomy.high_target, target) < _OUTSIDE:
        cause = f"The high-dose target “{used.high_target}” lies outside the targets."
        faults.append(InputError(cause, "Name it among the targets too.", field="high_target"))
    notices[:0] = [Notice(code=f"{fault.field}_outside", message=str(fault)) for fault in faults]
    # A name that means nothing is what the user said it is: the organ that was asked for.
    known = standard_name(name) and not candidates([name], wanted.organ, aliases)
    which = organ_of(name if known else wanted.organ)
    return Contoured(structure_set, whole, lesions, anatomy, used, which, untargeted, notices, faults)


def _shapes(*groups: Sequence[Structure]) -> Hashable:
    return tuple(tuple((each.name, each.fingerprint) for each in group) for group in groups)


# While a prescription is typed, the same structures are asked about again and again.
@cached(LRUCache(1), key=_shapes, lock=Lock())
def _measured(*groups: Sequence[Structure]) -> tuple[Structure | None, Anatomy]:
    """The merged tumours and the anatomy, from the organ, its tumours, the targets and any high-dose one."""
    whole, lesions, target, high = (union(*each) if each[1:] else next(iter(each), None) for each in groups)
    assert whole and target
    organ = difference(whole, lesions) if lesions else whole
    if organ.volume_cc < 0.001 * whole.volume_cc:
        raise InputError(f"Nothing is left of “{whole.name}”.", "Subtract only the tumours.", field="minus")
    return lesions, Anatomy(organ, target, high)


def _lesion_notices(name: str, organ: str, in_organ: float, in_target: float) -> Iterator[Notice]:
    """Cautions for a tumour that lies partly outside the organ or the targets, by its share inside each."""
    if _OUTSIDE <= in_organ < _MOSTLY_INSIDE:
        message = f"{1 - in_organ:.0%} of “{name}” lies outside “{organ}”. Check both contours."
        yield Notice(code="gtv_partly_outside", message=message)
    if in_organ >= _OUTSIDE and in_target < _MOSTLY_INSIDE:
        message = f"{1 - in_target:.0%} of “{name}” lies outside the targets. If it is treated, add its PTV."
        yield Notice(code="gtv_outside_target", message=message)


def _definition_notices(
    structure_set: StructureSet, used: Definition, wanted: Definition
) -> Iterator[Notice]:
    if not wanted.minus:
        return
    standard = _standard(wanted.minus, "GTV")
    for name in filter(structure_set.is_empty, candidates(structure_set.names, standard)):
        yield Notice(code="empty_gtv", message=f"“{name}” is empty, so nothing was subtracted for it.")
    if not used.leaves_out and organ_of(used.organ) == organ_of(wanted.organ):
        message = f"No {standard} was subtracted: “{used.organ}” is taken as it is."
        yield Notice(code="whole_organ", message=message, severity="note")


def generalised(used: Definition, organ: str) -> Definition:
    """One patient's definition with classes for its names, so that it fits other patients too."""
    return Definition(
        organ=standard_name(used.organ) or organ,
        minus=tuple(sorted({standard_name(name) or "GTV" for name in used.minus})),
        high_target=used.high_target,
    )
