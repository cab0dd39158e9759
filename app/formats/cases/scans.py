"""Which structure sets were drawn on one scan, such as a set and its corrected version."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from app.formats.dicom.files import read_dataset
from app.formats.dicom.structure_set import StructureSet

_HELPER_NAME = re.compile(r"z[A-Z_]")  # TG-263's prefix for a structure that is no clinical contour


def is_derived(structure_set: StructureSet) -> bool:
    """Whether it holds only helper structures, as an exported estimate does, and so replaces no contour."""
    return bool(structure_set.names) and all(map(_HELPER_NAME.match, structure_set.names))


@dataclass(frozen=True)
class ScanIdentity:
    """What a structure set says about the images that it was drawn on. Any of it may be missing."""

    frames: frozenset[str]
    series_uids: frozenset[str]
    study_uid: str
    date: str
    time: str

    @classmethod
    def of(cls, structure_set: StructureSet) -> Self:
        top = read_dataset(structure_set.source)
        series_uids = {
            series.text("SeriesInstanceUID")
            for frame in top.items("ReferencedFrameOfReferenceSequence")
            for study in frame.items("RTReferencedStudySequence")
            for series in study.items("RTReferencedSeriesSequence")
            if series.text("SeriesInstanceUID")
        }
        study_uid, time = top.text("StudyInstanceUID"), top.text("StudyTime")
        return cls(
            structure_set.frames, frozenset(series_uids), study_uid, structure_set.study_date, time[:4]
        )

    def differs_from(self, other: Self) -> bool:
        """Whether anything that both state shows them to be two scans."""
        sets = (self.frames, other.frames), (self.series_uids, other.series_uids)
        texts = (self.study_uid, other.study_uid), (self.date, other.date), (self.time, other.time)
        return any(a and b and not a & b for a, b in sets) or any(a and b and a != b for a, b in texts)


def group_by_scan(structure_sets: Sequence[StructureSet]) -> list[list[StructureSet]]:
    """The structure sets of each scan, in the order given.

    Two are of one scan if nothing tells them apart, and they share an image series, a study date or a UID.
    A date that three or more all share is an anonymiser's, and shows nothing.
    """
    if len(structure_sets) == 1:
        return [list(structure_sets)]
    dated = len(structure_sets) < 3 or len({each.study_date for each in structure_sets}) > 1
    groups: list[tuple[ScanIdentity, list[StructureSet]]] = []
    for structure_set in structure_sets:
        own = ScanIdentity.of(structure_set)
        for other, members in groups:
            is_edited_copy = structure_set.uid and structure_set.uid == members[0].uid
            alike = own.series_uids & other.series_uids or (dated and own.date and other.date)
            if (is_edited_copy or alike) and not own.differs_from(other):
                members.append(structure_set)
                break
        else:
            groups.append((own, [structure_set]))
    return [members for _, members in groups]
