"""A patient's rectums, as corresponding points in the planning scan's frame."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from app.dosimetry.geometry.structure import Structure
from app.errors import AmbiguousError, InputError, LimitError
from app.notices import Notice
from app.tools.rectum.method.alignment import align, drawn, same_name
from app.tools.rectum.method.correspondence import GOOD_DICE, Tube, to_tube
from app.tools.rectum.method.planning_scan import is_export, label_of, planning_notices
from app.tools.rectum.method.surface import Floats, length_mm, median_mm
from app.tools.rectum.schemas import ALIGNMENT_NAMES, MAX_SCANS, Alignment, ScanInputs

if TYPE_CHECKING:
    from app.formats.cases.case import Case, StructureSet

_MAX_OFFSET_MM = 30
_MAX_TILT_DEG = 20
_COPY_MM = 0.05
_COPIED_SHARE = 0.8
_RESLICED_COPY_MM = 0.3
_FILLED_SHARE = 0.02
_OTHER_LENGTH = 1.35


@dataclass(frozen=True)
class Scan:
    structure_set: "StructureSet"
    label: str
    rectum: Structure
    tube: Tube  # on the scan's own slices
    alignment: Alignment
    shape: Floats  # in the planning frame


@dataclass(frozen=True)
class Series:
    scans: list[Scan]  # the planning scan first
    notices: list[Notice]

    @property
    def planning(self) -> Scan:
        return self.scans[0]

    @property
    def anchor_mm(self) -> Floats:
        return self.planning.tube.anchor_mm

    def vectors(self) -> Floats:
        """One scan a row. They all move together, so the motion between them is kept."""
        return np.array([(scan.shape - self.anchor_mm).ravel() for scan in self.scans])


def read_series(
    case: "Case", inputs: ScanInputs, aliases: Mapping[str, str], repeats: Sequence["StructureSet"]
) -> Series:
    """`inputs` has its structures settled. The planning scan may be among `repeats`."""
    planning = case.structure_set(inputs.structure_set)
    repeats = [each for each in repeats if each is not planning and not is_export(each)]
    if len(repeats) >= MAX_SCANS:
        raise LimitError(f"There are more than {MAX_SCANS} structure sets.", "Leave some of them out.")
    rectum = planning.structure(str(inputs.rectum))
    try:
        tube = to_tube(rectum)
    except InputError as error:
        error.file = planning.source.name
        raise
    first = Scan(planning, label_of(case, planning), rectum, tube, "planning", tube.shape)
    series = Series([first], list(planning_notices(case, planning)))
    for repeat in repeats:
        with about_repeat(repeat):
            _add(series, case, repeat, inputs, aliases)
    series.notices.extend(_contour_notices(series.scans))
    return series


@contextmanager
def about_repeat(structure_set: "StructureSet") -> Iterator[None]:
    """Names the scan as the page lists it, and points to where it can be left out."""
    try:
        yield
    except InputError as error:
        raise type(error)(
            f"Repeat scan “{structure_set.label}”: {error.cause}",
            error.remedy,
            field=error.field or "leave_out",
            file=error.file or structure_set.source.name,
        ) from None


def _add(
    series: Series, case: "Case", repeat: "StructureSet", inputs: ScanInputs, aliases: Mapping[str, str]
) -> None:
    planning, label = series.planning, label_of(case, repeat)
    name = same_name(repeat, planning.rectum.name)
    names = [name] if name else drawn(repeat, "Rectum", aliases)
    if len(names) > 1:
        cause = f"Several structures could be the rectum ({', '.join(names)})."
        raise AmbiguousError(cause, f"Name it “{planning.rectum.name}”, as on the planning scan.")
    if not names:
        series.notices.append(Notice(code="no_rectum", message=f"“{label}” has no rectum, and is left out."))
        return
    rectum = repeat.structure(names[0])
    alignment, matrix = align(case, repeat, planning.structure_set, inputs, aliases)
    turned, tilt = _turned_in_plane(rectum, matrix[:3, :3])
    tube, shift_mm = to_tube(turned), matrix[:3, 3]
    for scan in series.scans:
        # A copy, even one with a few slices redrawn, would count as a day on which nothing moved.
        if np.mean(np.linalg.norm(scan.tube.shape - tube.shape, axis=2) < _COPY_MM) > _COPIED_SHARE:
            message = f"“{label}” has the same rectum as “{scan.label}”, and is left out."
            series.notices.append(Notice(code="copied_scan", message=message, severity="note"))
            return

    how = f"Aligned with the planning scan ({ALIGNMENT_NAMES[alignment]}),"
    remedy = "Check that both scans are of one patient; then align on the prostate, or leave the scan out."
    if (angle := np.degrees(np.arccos(np.clip(tilt[2, 2], -1, 1)))) > _MAX_TILT_DEG:
        raise InputError(f"{how} it is tilted by {angle:.0f}°, which is more than set-up explains.", remedy)
    if (offset := np.linalg.norm(tilt @ tube.anchor_mm + shift_mm - series.anchor_mm)) > _MAX_OFFSET_MM:
        raise InputError(
            f"{how} its rectum is {offset:.0f} mm away, which is more than motion explains.", remedy
        )
    series.scans.append(Scan(repeat, label, rectum, tube, alignment, tube.shape @ tilt.T + shift_mm))


def _turned_in_plane(rectum: Structure, rotation: Floats) -> tuple[Structure, Floats]:
    """The contours after the rotation's part about z, and the tilt that is left.

    Each ring starts at the scan's front. Turned only afterwards, its points would pair with the wrong ones.
    """
    angle = np.arctan2(rotation[1, 0] - rotation[0, 1], rotation[0, 0] + rotation[1, 1])
    if not angle:
        return rectum, rotation
    roll = np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])
    contours = [each @ roll.T for each in rectum.contours()]
    return Structure.from_contours(rectum.name, contours, rectum.slices_mm), rotation @ roll.T


def _same_day(one: "StructureSet", other: "StructureSet") -> bool:
    dated_alike = bool(one.study_date) and one.study_date == other.study_date
    return one is not other and dated_alike and bool(one.frames & other.frames)


def _contour_notices(scans: list[Scan]) -> Iterator[Notice]:
    planned_mm = length_mm(scans[0].shape)
    checks = {
        "turns_back": (
            lambda scan: scan.tube.turns,
            "turns back through slices that it has passed. The estimate is least certain beyond that turn.",
        ),
        "branches": (
            lambda scan: scan.tube.branches,
            "has a pouch or a separate piece beside it. The estimate is least certain on those slices.",
        ),
        "holes_filled": (
            lambda scan: scan.tube.filled_cc > _FILLED_SHARE * scan.rectum.volume_cc,
            "has holes, which were filled: the estimate is of the solid organ, with its contents.",
        ),
        "poor_fit": (
            lambda scan: scan.tube.dice < GOOD_DICE,
            f"is followed only roughly by its surface points (Dice below {GOOD_DICE}).",
        ),
        "same_day": (
            lambda scan: any(_same_day(scan.structure_set, other.structure_set) for other in scans),
            "has the date and frame of another. If they were drawn on one scan, keep only one of them.",
        ),
        "propagated": (
            lambda scan: scan is not scans[0] and median_mm(scan.shape - scans[0].shape) < _RESLICED_COPY_MM,
            "is mostly the planning one. If it was copied and not drawn on that scan, leave the scan out.",
        ),
        "other_length": (
            lambda scan: not 1 / _OTHER_LENGTH < length_mm(scan.shape) / planned_mm < _OTHER_LENGTH,
            "differs much in length from the planning one. If the scan cuts it off, leave the scan out.",
        ),
    }
    for code, (applies, text) in checks.items():
        if labels := [f"“{scan.label}”" for scan in scans if applies(scan)]:
            yield Notice(code=code, message=f"The rectum on {', '.join(labels)} {text}")
