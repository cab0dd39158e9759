"""Two versions of one DICOM object: whether the second only repeats the first, and what it changes."""

import io
import warnings
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from pydicom import Dataset, dcmread

from app.errors import InputError
from app.formats.dicom.dose import DoseFile
from app.formats.dicom.elements import EXPORT_AGAIN
from app.formats.dicom.files import Kind
from app.formats.dicom.plan import Plan, read_plan
from app.formats.dicom.structure_set import StructureSet
from app.formats.sources import Source

# What a planning system writes anew at each export. The study's date is the scan's, and so isn't here.
_STAMPS = {
    *(f"{of}{part}" for of in ("InstanceCreation", "Content", "Series") for part in ("Date", "Time")),
    *(f"{of}{part}" for of in ("StructureSet", "RTPlan") for part in ("Date", "Time")),
    "InstanceCreatorUID",
    "InstanceCoercionDateTime",
}
_NAMED_WITH_VALUES = ("StructureSetLabel", "RTPlanLabel", "ApprovalStatus", "DoseType", "DoseSummationType")
_MOST_CHANGES = 12


def is_repeat(earlier: Source, later: Source) -> bool:
    """Whether two files hold one object, ignoring creation times, transfer syntax and private elements."""
    try:
        return earlier.sha256 == later.sha256 or _content(earlier) == _content(later)
    except InputError:
        return False


@lru_cache(64)  # the inbox asks each time that it is opened
def changes(kind: Kind, earlier: Source, later: Source) -> Sequence[str]:
    """What differs, in sentences: first what would change a result, then the other attributes by name."""
    old, new = _content(earlier), _content(later)
    try:
        found = list(_DESCRIBERS[kind](earlier, later)) if kind in _DESCRIBERS else []
    except InputError as error:
        found = [f"Its values can't be compared. {error.cause}"]
    explained = _EXPLAINED.get(kind, ()) if found else ()
    others = []
    for tag in sorted({*old.keys(), *new.keys()}):
        before, after = old.get(tag), new.get(tag)
        element = new[tag] if tag in new else old[tag]
        if before == after or element.keyword in explained:
            continue
        if element.keyword in _NAMED_WITH_VALUES:
            found += _changed(element.name, *(each.value if each else "" for each in (before, after)))
        else:
            others.append(element.name)
    if len(found) > _MOST_CHANGES:
        found[_MOST_CHANGES:] = [f"And {len(found) - _MOST_CHANGES} more."]
    return found + ([f"Changed DICOM attributes: {', '.join(others)}."] if others else [])


def _content(source: Source) -> Dataset:
    """A file's public attributes, without those that each export writes anew."""
    data, content = source.read(), Dataset()
    try:
        with warnings.catch_warnings(action="ignore"):  # they quote values, which may name the patient
            for element in dcmread(io.BytesIO(data), force=True):
                is_group_length = element.tag.element == 0
                if not (element.keyword in _STAMPS or is_group_length):
                    content.add(element)
            content.remove_private_tags()
    except Exception:  # pydicom raises many kinds, for attributes that no result needs
        cause = "One of its attributes can't be read, so it can't be compared with its other version."
        raise InputError(cause, EXPORT_AGAIN, file=source.name) from None
    return content


def _changed(what: str, before: object, after: object) -> Iterator[str]:
    if before != after:
        yield f"{what}: from {before or 'none'} to {after or 'none'}."


def _structure_changes(earlier: Source, later: Source) -> Iterator[str]:
    old, new = StructureSet(earlier), StructureSet(later)
    yield from (f"“{name}” is removed." for name in old.names if name not in new.names)
    for name in new.names:
        if name not in old.names:
            yield f"“{name}” is added."
            continue
        before, after = old.contours(name), new.contours(name)
        if len(before) != len(after) or not all(map(np.array_equal, before, after)):
            old_cc, new_cc = (each.reading(name).structure.volume_cc for each in (old, new))
            yield f"“{name}” is recontoured: from {old_cc:.1f} cc to {new_cc:.1f} cc."


def _plan_changes(earlier: Source, later: Source) -> Iterator[str]:
    old, new = _plan_facts(read_plan(earlier)), _plan_facts(read_plan(later))
    for what in old:
        yield from _changed(what, old[what], new[what])


def _plan_facts(plan: Plan) -> dict[str, object]:
    meterset = sum(beam.meterset or 0 for beam in plan.beams)
    return {
        "Prescription": ", ".join(f"{dose_gy:g} Gy" for dose_gy in plan.prescriptions_gy),
        "Fractions": " + ".join(map(str, plan.fraction_counts)),
        "Treatment beams": len(plan.beams),
        "Total meterset": f"{meterset:.1f} {plan.beams[0].meterset_unit}".strip() if meterset else "",
    }


def _dose_changes(earlier: Source, later: Source) -> Iterator[str]:
    old, new = DoseFile(earlier), DoseFile(later)
    if not (old.has_grid and new.has_grid):
        return
    old_gy, new_gy = old.values_gy(1), new.values_gy(1)
    yield from _changed("Maximum dose", f"{old_gy.max():.2f} Gy", f"{new_gy.max():.2f} Gy")
    if old.shape != new.shape or old.placing != new.placing:
        yield "The dose grid has another size or position."
    elif largest_gy := np.abs(new_gy - old_gy).max():
        yield f"The dose in a voxel differs by up to {largest_gy:.3g} Gy."


_DESCRIBERS = {Kind.STRUCTURE_SET: _structure_changes, Kind.PLAN: _plan_changes, Kind.DOSE: _dose_changes}
_EXPLAINED = {
    Kind.STRUCTURE_SET: ("StructureSetROISequence", "ROIContourSequence", "RTROIObservationsSequence"),
    Kind.PLAN: ("DoseReferenceSequence", "FractionGroupSequence"),
    Kind.DOSE: ("PixelData", "DoseGridScaling"),
}
