"""RTSTRUCT. Names are read at once, and a structure's points only when it is asked for."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray
from shapely.errors import GEOSException

from app.dosimetry.geometry.drawn import Reading, read_contours, stack_of
from app.dosimetry.geometry.gaps import Kind
from app.dosimetry.geometry.oblique import in_axes
from app.dosimetry.geometry.outlines import FARTHEST_MM
from app.dosimetry.geometry.slices import Stack, largest_first
from app.dosimetry.geometry.structure import Structure
from app.errors import AmbiguousError, InputError
from app.formats import limits
from app.formats.dicom.decimals import parse_decimals
from app.formats.dicom.elements import Item
from app.formats.dicom.files import iso_date, read_dataset
from app.formats.names import standard_name
from app.formats.sources import Source
from app.formats.vocabulary import TARGET_CLASSES
from app.notices import Notice, report

_XOR = b"CLOSEDPLANAR_XOR"
# Writers that leave the type out mean a closed contour.
_CLOSED = (b"CLOSED_PLANAR", _XOR, b"CLOSEDPLANAR", b"INTERPOLATED_PLANAR", b"")
_DATES = ("StructureSetDate", "StudyDate", "SeriesDate", "ContentDate", "InstanceCreationDate")
_TIMES = ("StructureSetTime", "SeriesTime", "InstanceCreationTime")
_LESIONS = re.compile(r"lesion|tumou?r|metas|node|nodul|(?<![a-z])(mets?|ln)(?![a-z])", re.IGNORECASE)
_OFTEN_IN_PIECES = ("Body", "Bowel_Large", "Bowel_Small", "Chestwall", "Colon", "Lips", "SeminalVes", "Skin")
_POINTS_FOR_SIZE = 16
_SAME_PLANE_MM = 0.011
_FARTHEST_MM = 100_000.0


@dataclass
class _Roi:
    number: int
    given_name: str
    frame: str
    type: str = ""
    # For each closed contour: where its data starts and stops, and how many points it declares.
    contours: list[tuple[int, int, int | None]] = field(default_factory=list)
    is_xor: bool = False
    open_contours: int = 0


class StructureSet:
    """An RTSTRUCT file: its structures by name, and the scan that they were drawn on."""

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
        self.times = (self.study_date or self.date, self.date, *times)
        self.order = (*self.times, self.label, self.uid)
        self._data = top.stream.data
        self._damaged = top.stream.damaged
        self._rois = _with_unique_names(_read_rois(top))
        self._readings: dict[str, Reading] = {}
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
        """The structure. Every call reports what was noticed in its contours to the result being computed."""
        reading = self.reading(name)
        report(*reading.notices)
        return reading.structure

    def reading(self, name: str) -> Reading:
        """The structure with its notices and open gaps. Nothing is reported."""
        name = self.exact_name(name)
        if name not in self._readings:
            roi, others = self._rois[name], partial(self._other_stacks, name)
            try:
                reading = read_contours(name, self.contours(name), others, self._kind, roi.is_xor)
            except InputError as error:
                error.file = self.source.name
                raise
            except GEOSException:
                cause = f"The outlines of “{name}” are too tangled to be measured."
                raise InputError(
                    cause, "Smooth or redraw it, and export again.", file=self.source.name
                ) from None
            if roi.open_contours and roi.contours:
                message = (
                    f"“{name}” has open contours ({roi.open_contours}), which are left out. "
                    "If they are meant as outlines, close them and export again."
                )
                reading.notices.append(Notice(code="open_contours", message=message))
            self._readings[name] = reading
        return self._readings[name]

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

    @property
    def slices_mm(self) -> NDArray[np.float64]:
        """The scan's axial slices, ascending, as the largest structure shows them."""
        return next((stack.slices_mm for stack in largest_first(self._other_stacks("", None))), np.empty(0))

    def _kind(self, name: str) -> Kind:
        """What a structure's name and type say about whether it is one piece."""
        standard = standard_name(name)
        if standard in ("GTV", "ITV") or self.roi_type(name) == "GTV" or _LESIONS.search(name):
            return "lesions"
        if standard == "CTV":
            return "CTV"
        return "organ" if is_one_piece(standard) else "unknown"

    def _other_stacks(self, name: str, axes: NDArray[np.float64] | None) -> list[Stack]:
        """The planes of the other structures that are level in these axes, or axial for None."""
        if axes is None:
            return [stack for other, stack in self._axial_stacks.items() if stack and other != name]
        stacks = []
        for other in (other for other, stack in self._axial_stacks.items() if not stack and other != name):
            with suppress(InputError):
                if level := in_axes(self.contours(other), axes):
                    stacks.append(stack_of(level))
        return stacks

    @cached_property
    def _axial_stacks(self) -> dict[str, Stack | None]:
        """The planes of each structure in this frame of reference, or None where they aren't axial."""
        stacks = {}
        for name, roi in self._rois.items():
            if roi.contours and (not roi.frame or roi.frame in self.frames):
                # A damaged contour is reported when its own structure is asked for.
                with suppress(ValueError):
                    stacks[name] = _axial_stack(self._data, roi)
        return stacks


def _axial_stack(data: bytes, roi: _Roi) -> Stack | None:
    """A structure's planes if they are axial, from one number of each contour and a few points of two."""
    longest = max(roi.contours, key=lambda contour: contour[1] - contour[0])
    section_mm2 = 0.0
    for start, stop, _ in (longest, roi.contours[len(roi.contours) // 2]):
        texts = data[start:stop].split(b"\\")
        stride = 3 * (1 + len(texts) // (3 * _POINTS_FOR_SIZE))
        x_mm, y_mm, z_mm = ([float(text) for text in texts[axis::stride]] for axis in range(3))
        if max(z_mm) - min(z_mm) > _SAME_PLANE_MM:
            return None
        section_mm2 = max(section_mm2, (max(x_mm) - min(x_mm)) * (max(y_mm) - min(y_mm)))
    heights_mm = np.array([float(data[data.rfind(b"\\", a, b) + 1 : b]) for a, b, _ in roi.contours])
    return Stack(heights_mm, section_mm2) if np.abs(heights_mm).max() < FARTHEST_MM else None


def is_one_piece(standard: str | None) -> bool:
    """Whether a TG-263 name is that of an organ that is contoured as one piece."""
    return standard is not None and standard not in (*TARGET_CLASSES, *_OFTEN_IN_PIECES)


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
            geometry = contour.raw("ContourGeometricType").upper()
            span = _outline_span(contour)
            if span and geometry in _CLOSED:
                roi.contours.append(span)
                roi.is_xor |= geometry == _XOR
            elif span and geometry != b"POINT":
                roi.open_contours += 1
    return list(rois.values())


def _outline_span(contour: Item) -> tuple[int, int, int | None] | None:
    """Where a contour's data starts and stops, and how many points it declares; None if under three."""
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
