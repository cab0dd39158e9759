"""RTSTRUCT. Names are read at once, and a structure's points only when it is asked for."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from app.dosimetry.geometry.structure import Structure
from app.errors import AmbiguousError, InputError
from app.formats import limits
from app.formats.dicom.decimals import parse_decimals
from app.formats.dicom.elements import Item
from app.formats.dicom.files import iso_date, read_dataset
from app.formats.sources import Source

# Writers that leave the type out mean a closed contour.
_CLOSED = (b"CLOSED_PLANAR", b"CLOSEDPLANAR_XOR", b"CLOSEDPLANAR", b"INTERPOLATED_PLANAR", b"")
_DATES = ("StructureSetDate", "StudyDate", "SeriesDate", "ContentDate", "InstanceCreationDate")
_TIMES = ("StructureSetTime", "SeriesTime", "InstanceCreationTime")
_SAME_PLANE_MM = 0.01
_FARTHEST_MM = 100_000.0


@dataclass
class _Roi:
    number: int
    given_name: str
    frame: str
    type: str = ""
    # For each closed contour: where its data starts and stops, and how many points it declares.
    contours: list[tuple[int, int, int | None]] = field(default_factory=list)


class StructureSet:
    def __init__(self, source: Source) -> None:
        top = read_dataset(source)
        if "StructureSetROISequence" not in top or "ROIContourSequence" not in top:
            raise top.stream.damaged("The structure set has no contours, or is cut short.")
        self.source = source
        self.uid = top.text("SOPInstanceUID")
        self.label = top.text("StructureSetLabel") or source.name
        self.date = next(filter(None, (iso_date(top.text(keyword)) for keyword in _DATES)), "")
        self.study_date = iso_date(top.text("StudyDate"))
        times = top.text("StudyTime"), next(filter(None, map(top.text, _TIMES)), "")
        # Repeat scans are often contoured together, long after, so the scan's date comes first.
        self.order = (self.study_date or self.date, self.date, *times, self.label, self.uid)
        self._data = top.stream.data
        self._damaged = top.stream.damaged
        self._rois = _with_unique_names(_read_rois(top))
        self._structures: dict[str, Structure] = {}
        self.names = list(self._rois)
        self.frame_of_reference, self.frames = _frames(top, list(self._rois.values()))

    def roi_type(self, name: str) -> str:
        """The RT ROI Interpreted Type, such as ORGAN or PTV; empty if the file gives none."""
        return self._rois[self.exact_name(name)].type

    def name_of(self, roi_number: int | None) -> str | None:
        return next((name for name, roi in self._rois.items() if roi.number == roi_number), None)

    def is_empty(self, name: str) -> bool:
        """Whether it has no closed contour of three points or more. No point is parsed to find out."""
        return not self._rois[self.exact_name(name)].contours

    def exact_name(self, name: str) -> str:
        """The one of `names` that a typed name means, whatever its case."""
        if name in self._rois:
            return name
        typed = name.strip().casefold()
        alike = [n for n, roi in self._rois.items() if typed in (n.casefold(), roi.given_name.casefold())]
        if len(alike) == 1:
            return alike[0]
        remedy = f"Choose one of: {', '.join(alike or self.names)}."
        if alike:
            raise AmbiguousError(f"Several structures are named “{name}”.", remedy, file=self.source.name)
        raise InputError(f"There is no structure named “{name}”.", remedy, file=self.source.name)

    def structure(self, name: str) -> Structure:
        name = self.exact_name(name)
        if name not in self._structures:
            contours = self.contours(name)
            try:
                self._structures[name] = Structure.from_contours(name, contours, self.slices_mm)
            except InputError as error:
                error.file = self.source.name
                raise
        return self._structures[name]

    def contours(self, name: str) -> list[NDArray[np.float64]]:
        """The closed contours as the file has them, each (n, 3) in mm."""
        roi = self._rois[self.exact_name(name)]
        if not roi.contours:
            return []
        if roi.frame and roi.frame not in self.frames:
            raise InputError(
                f"“{name}” was drawn in another frame of reference than the other structures.",
                "Copy it to the planning scan and export the structure set again.",
                file=self.source.name,
            )
        counts = [self._data.count(b"\\", start, stop) + 1 for start, stop, _ in roi.contours]
        limits.CONTOUR_POINTS.check(sum(counts) // 3, self.source.name)
        values = parse_decimals(b"\\".join(self._data[start:stop] for start, stop, _ in roi.contours))
        if values is None or np.abs(values).max() > _FARTHEST_MM:
            raise self._damaged(f"A contour of “{name}” has a coordinate that isn't a valid number.")
        for count, (_, _, declared) in zip(counts, roi.contours, strict=True):
            # One point more or less is a writer that counts the closing point differently.
            if count % 3 or (declared and count // 3 < declared - 1):
                raise self._damaged(f"A contour of “{name}” is cut short.")
        points, ends = values.reshape(-1, 3), (np.cumsum(counts) // 3).tolist()
        return [points[start:stop] for start, stop in zip([0, *ends], ends, strict=False)]

    @cached_property
    def slices_mm(self) -> NDArray[np.float64]:
        """Where any structure has an axial contour, ascending. Three points of each contour tell."""
        data, found = self._data, set()
        for roi in self._rois.values():
            for start, stop, _ in roi.contours if not roi.frame or roi.frame in self.frames else ():
                first = data[start : min(stop, start + 200)].split(b"\\", 6)
                found.add((*first[2:6:3], data[data.rfind(b"\\", start, stop) + 1 : stop]))
        z_mm = set()
        for texts in found:
            # A damaged contour is reported when its own structure is asked for.
            with suppress(ValueError):
                heights = [float(text) for text in texts]
                if max(heights) - min(heights) <= _SAME_PLANE_MM and abs(heights[0]) <= _FARTHEST_MM:
                    z_mm.add(heights[0])
        return np.array(sorted(z_mm), dtype=np.float64)


def _read_rois(top: Item) -> list[_Roi]:
    stream, rois = top.stream, dict[int | None, _Roi]()
    for item in top.items("StructureSetROISequence"):
        number = item.integer("ROINumber")
        if number is None or number in rois:
            raise stream.damaged("Its ROI numbers are missing or repeated, so contours can't be given names.")
        rois[number] = _Roi(number, item.text("ROIName"), item.text("ReferencedFrameOfReferenceUID"))
        limits.STRUCTURES.check(len(rois), stream.name)
    for item in top.items("RTROIObservationsSequence"):
        if roi := rois.get(item.integer("ReferencedROINumber")):
            roi.type = roi.type or item.text("RTROIInterpretedType").upper()
    count = 0
    for item in top.items("ROIContourSequence"):
        number = item.integer("ReferencedROINumber")
        if number is None and "ContourSequence" in item:
            raise stream.damaged("Some of its contours don't say which structure they belong to.")
        if not (roi := rois.get(number)):
            continue
        for contour in item.items("ContourSequence"):
            count += 1
            if count > limits.CONTOURS.most:
                limits.CONTOURS.check(count, stream.name)
            if closed := _closed_contour(contour):
                roi.contours.append(closed)
    return list(rois.values())


def _closed_contour(contour: Item) -> tuple[int, int, int | None] | None:
    if contour.raw("ContourGeometricType").upper() not in _CLOSED:
        return None
    data, (start, stop) = contour.stream.data, contour.span("ContourData")
    while stop > start and data[stop - 1] in b" \0\\":
        stop -= 1
    text = contour.raw("NumberOfContourPoints")
    declared = int(text) if text.isdigit() and len(text) < 12 else None
    if (declared or 0) < 4 and data.count(b"\\", start, stop) < 6:
        return None
    return start, stop, declared


def _with_unique_names(rois: list[_Roi]) -> dict[str, _Roi]:
    uses = Counter(roi.given_name for roi in rois)
    named: dict[str, _Roi] = {}
    for roi in rois:
        name = roi.given_name
        while not name or name in named or uses[name] > (name == roi.given_name):
            name = f"{name} (ROI {roi.number})" if name else f"ROI {roi.number}"
        named[name] = roi
    return named


def _frames(top: Item, rois: list[_Roi]) -> tuple[str, frozenset[str]]:
    """The frame of reference, and every UID that stands for it: anonymisers often change only some."""
    listed = [item.text("FrameOfReferenceUID") for item in top.items("ReferencedFrameOfReferenceSequence")]
    used = [uid for uid, _ in Counter(roi.frame for roi in rois if roi.frame).most_common(1)]
    if len(listed) > 1 and used:
        return used[0], frozenset(used)
    uids = [uid for uid in (*listed[:1], *used, top.text("FrameOfReferenceUID")) if uid]
    return next(iter(uids), ""), frozenset(uids)
