"""RTDOSE. What it belongs to is read at once, and its voxels only when they are asked for."""

import io
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from app.dosimetry.dose import DoseGrid
from app.dosimetry.dvh import Dvh
from app.errors import AmbiguousError, InputError
from app.formats import limits
from app.formats.dicom.decimals import parse_decimals
from app.formats.dicom.elements import Item
from app.formats.dicom.files import iso_date, read_dataset
from app.formats.dicom.plan import referenced_parts
from app.formats.dicom.tags import TAGS
from app.formats.sources import Source

EXPORT_PLAN_DOSE = "Export the plan's total dose as a 3D grid, in Gy."
_GY_PER_UNIT = {"GY": 1.0, "CGY": 0.01}
_HIGHEST_GY = 1e9
_NOISIER, _FEWEST_LEVELS = 4, 30


class Placing(NamedTuple):
    """Image Position (Patient), Image Orientation (Patient) and Pixel Spacing."""

    origin_mm: list[float]
    orientation: list[float]
    spacing_mm: list[float]

    @property
    def height_mm(self) -> float:
        """The first frame's position along its normal."""
        return float(np.cross(self.orientation[:3], self.orientation[3:]) @ self.origin_mm)

    @property
    def footprint(self) -> tuple[float, ...]:
        """What parallel planes of one grid have in common."""
        in_plane_mm = np.reshape(self.orientation, (2, 3)) @ self.origin_mm
        return (*in_plane_mm.round(1), *np.round([*self.orientation, *self.spacing_mm], 3))


class DoseFile:
    """An RTDOSE. `summation` is its Dose Summation Type: PLAN, FRACTION, BEAM and so on."""

    def __init__(self, source: Source) -> None:
        top = read_dataset(source, until=TAGS["PixelData"], may_end=True)
        self.source, self._top = source, top
        self.series_uid = top.text("SeriesInstanceUID")
        self.uid = top.text("SOPInstanceUID")
        self.frame_of_reference = top.text("FrameOfReferenceUID")
        self.summation = top.text("DoseSummationType").upper() or "PLAN"
        self.dose_type = top.text("DoseType").upper()
        self.effective = self.dose_type == "EFFECTIVE"
        self.plan_uids = top.references("ReferencedRTPlanSequence")
        self.structure_set_uids = top.references("ReferencedStructureSetSequence")
        group = top.first("ReferencedRTPlanSequence").first("ReferencedFractionGroupSequence")
        self.fraction_group = group.integer("ReferencedFractionGroupNumber")
        self.beam_numbers, self.application_setups = referenced_parts(group)
        self.shape = (top.integer("NumberOfFrames") or 1, top.unsigned("Rows"), top.unsigned("Columns"))
        voxels = max(self.shape[0], 0) * self.shape[1] * self.shape[2]
        limits.GRID_VOXELS.check(voxels, source.name)
        self.has_grid = voxels > 0
        self.is_plane = self.has_grid and self.shape[0] == 1
        if not self.has_grid and "DVHSequence" not in top:
            raise InputError(
                "The dose file holds neither a grid nor DVHs, or is cut short.",
                EXPORT_PLAN_DOSE,
                file=source.name,
            )

    @property
    def created(self) -> str:
        """When it was calculated or else exported, as "2027-01-31 14:05". It has what the file states."""
        for of in "Content", "InstanceCreation", "Series":
            if date := iso_date(self._top.text(f"{of}Date")):
                time = self._top.text(f"{of}Time").replace(":", "")[:4]
                return f"{date} {time[:2]}:{time[2:]}" if len(time) == 4 and time.isdigit() else date
        return ""

    @property
    def parts(self) -> "list[DoseFile]":
        """The files that it is stored in: itself, unless it is one plane a file."""
        return [self]

    @cached_property
    def placing(self) -> Placing:
        top = self._top
        return Placing(
            top.numbers("ImagePositionPatient", 3),
            top.numbers("ImageOrientationPatient", 6),
            top.numbers("PixelSpacing", 2),
        )

    def check(self) -> None:
        """Read the file to its end, and raise if it is damaged."""
        self._whole()

    def grid(self, times: float = 1.0) -> DoseGrid | None:
        """The dose, `times` over; None if it is zero everywhere."""
        if not self.has_grid:
            raise self.refusal("The dose file holds only DVHs, and no dose grid.")
        values_gy = self.values_gy(times)
        if not values_gy.any():
            return None
        if self.is_plane:
            raise self.refusal("It holds a single plane of dose, not a volume.")
        offsets_mm = self._top.numbers("GridFrameOffsetVector", len(values_gy))
        # PS3.3 C.8.8.3.2 allows these two readings only, and any other would be a guess at where the dose is.
        if min(abs(offsets_mm[0]), abs(offsets_mm[0] - self.placing.origin_mm[2])) >= 0.01:
            raise self._top.stream.damaged(
                "Its frame offsets start neither at 0 nor at the grid's own position."
            )
        return self.placed(values_gy, offsets_mm)

    def values_gy(self, times: float) -> NDArray[np.float32]:
        """The voxels' doses by frame, row and column, `times` over."""
        top = self._whole()
        values = self._stored_values(top).astype(np.float32)
        highest, lowest = float(values.max()), min(float(values.min()), 0)
        if not highest and not lowest:
            return values
        if self.dose_type == "ERROR" or lowest < -0.001 * highest:
            raise self.refusal("It holds a difference between doses, not a dose.")
        scale_gy = (top.number("DoseGridScaling") or 0.0) * self._gy_per_unit(top) * times
        if not 0 < scale_gy * highest < _HIGHEST_GY:
            raise top.stream.damaged("Its DoseGridScaling is missing or isn't valid.")
        values *= np.float32(scale_gy)
        return values.clip(0) if lowest else values

    def placed(self, values_gy: NDArray[np.float32], offsets_mm: ArrayLike) -> DoseGrid:
        """The grid of these frames, at these offsets from this file's position."""
        try:
            grid = DoseGrid.from_frames(values_gy, *self.placing, offsets_mm)
        except InputError as error:
            error.file = self.source.name
            raise
        return replace(grid, effective=self.effective)

    def stored_dvhs(self) -> Iterator[tuple[int | None, Dvh]]:
        """The planning system's own DVH of each single ROI, by ROI number."""
        for item in self._whole().items("DVHSequence"):
            rois = list(item.items("DVHReferencedROISequence"))
            whole_roi = len(rois) == 1 and rois[0].text("DVHROIContributionType") != "EXCLUDED"
            if whole_roi and item.text("DVHType") != "NATURAL" and (dvh := self._stored_dvh(item)):
                yield (
                    rois[0].integer("ReferencedROINumber"),
                    replace(dvh, effective=self.effective or item.text("DoseType") == "EFFECTIVE"),
                )

    def _stored_dvh(self, item: Item) -> Dvh | None:
        values = parse_decimals(item.raw("DVHData"))
        if values is None or len(values) % 2 or (values[::2] < 0).any():
            raise item.stream.damaged("One of its stored DVHs is damaged.")
        widths_gy = values[::2] * (item.number("DVHDoseScaling") or 1.0) * self._gy_per_unit(item)
        edges_gy, volumes = np.append(0.0, np.cumsum(widths_gy)), values[1::2].clip(0)
        # A cumulative bin holds the volume at its lower edge.
        is_cumulative = item.text("DVHType") == "CUMULATIVE"
        volumes = np.append(volumes if is_cumulative else np.cumsum(volumes[::-1])[::-1], 0.0)
        if volumes[0] <= 0:
            return None
        volume_cc = float(volumes[0]) if item.text("DVHVolumeUnits") == "CM3" else None
        return Dvh.from_cumulative(edges_gy, np.minimum.accumulate(volumes) / volumes[0], volume_cc)

    def _whole(self) -> Item:
        top = read_dataset(self.source)
        if self.has_grid and "PixelData" not in top:
            raise self.refusal("The dose file describes a grid but holds none, so it may be cut short.")
        return top

    def _stored_values(self, top: Item) -> NDArray[np.integer]:
        start, stop, _, fragments = top.fields[TAGS["PixelData"]]
        if fragments is not None:
            return self._decompressed(top)
        bits, count = top.unsigned("BitsAllocated"), int(np.prod(self.shape))
        if bits not in (8, 16, 32) or stop - start not in (count * bits // 8, count * bits // 8 + 1):
            raise top.stream.damaged("Its voxels don't match the size that it gives for its grid.")
        order, kind = "<>"[top.stream.big_endian], "i" if top.unsigned("PixelRepresentation") else "u"
        values = np.frombuffer(top.stream.data, f"{order}{kind}{bits // 8}", count, start).reshape(self.shape)
        return (
            self._in_word_order(values) if top.stream.big_endian and bits != 16 and values.any() else values
        )

    def _in_word_order(self, values: NDArray[np.integer]) -> NDArray[np.integer]:
        """Big-endian voxels of 32 bits, in whichever order of their two 16-bit words is not noise.

        PS3.5 8.2 and DCMTK swap the bytes of each word and keep the low word first. Other writers swap the
        whole voxel, and nothing in the file says which was done.
        """
        if values.itemsize == 4:
            by_words = values.view(">u2").astype("<u2").view(values.dtype.newbyteorder("<"))
            (smooth, dose), (rough, _) = sorted(
                ((_roughness(each), each) for each in (by_words, values)), key=lambda pair: pair[0]
            )
            # Smoothness tells nothing about a few plateaus, or where one word is unused.
            if rough > _NOISIER * smooth and dose.max() >= 1 << 16 and len(np.unique(dose)) >= _FEWEST_LEVELS:
                return dose
        raise InputError(
            "The dose is big-endian, and the byte order of its voxels can't be told.",
            "Export it with a little-endian transfer syntax.",
            file=self.source.name,
        )

    def _decompressed(self, top: Item) -> NDArray[np.integer]:
        from pydicom.pixels import pixel_array

        try:
            return pixel_array(io.BytesIO(top.stream.data)).reshape(self.shape)
        except Exception:  # Each of pydicom's decoders fails in its own way.
            raise InputError(
                "Its voxels are compressed in a way that can't be read.",
                "Export the dose without compression.",
                file=self.source.name,
            ) from None

    def _gy_per_unit(self, item: Item) -> float:
        unit = item.text("DoseUnits").upper()
        if unit not in _GY_PER_UNIT:
            stated = "is in relative units" if unit == "RELATIVE" else "has no known unit"
            raise AmbiguousError(
                f"The dose {stated}, and the file doesn't say how many Gy one unit is.",
                "Set the prescription in the planning system and export absolute dose, in Gy.",
                file=self.source.name,
            )
        return _GY_PER_UNIT[unit]

    def refusal(self, cause: str) -> InputError:
        return InputError(cause, EXPORT_PLAN_DOSE, file=self.source.name)


def _roughness(values: NDArray[np.integer]) -> float:
    """The sum of the steps between neighbouring voxels."""
    grid = values.astype(np.float32)
    return sum(float(np.abs(np.diff(grid, axis=axis)).sum()) for axis in range(3))
