"""A patient's rectums, as corresponding points in the planning scan's frame."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from app.dosimetry.geometry.structure import Structure
from app.errors import AmbiguousError, InputError, LimitError
from app.formats.cases.case import Case, StructureSet
from app.notices import Notice, collecting, report
from app.tools.rectum.method.alignment import align, drawn, same_name
from app.tools.rectum.method.correspondence import GOOD_DICE, Tube, to_tube
from app.tools.rectum.method.estimation import CAUDAL_ANCHOR
from app.tools.rectum.method.planning_scan import label_of, of_one_course, planning_notices, repeat_scans
from app.tools.rectum.method.route import filled
from app.tools.rectum.method.surface import length_mm, median_mm
from app.tools.rectum.paper import Floats
from app.tools.rectum.schemas import ALIGNMENT_NAMES, MAX_SCANS, Alignment, ScanInputs

_MAX_OFFSET_MM = 30
_MAX_TILT_DEG = 20
_COPY_MM = 0.3  # reslicing a copy moves its points by less
_COPIED_SHARE = 0.8
_FILLED_SHARE = 0.02
_OTHER_LENGTH = 1.35


@dataclass(frozen=True)
class Scan:
    structure_set: StructureSet
    label: str
    rectum: Structure  # with any holes filled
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
        """The shapes as rows, all centred by one shift, which keeps the motion between them."""
        return np.array([(scan.shape - self.anchor_mm).ravel() for scan in self.scans])


def read_series(
    case: Case, inputs: ScanInputs, aliases: Mapping[str, str], left_out: Collection[StructureSet] = ()
) -> Series:
    """The planning scan and each usable repeat scan. `inputs` has its structures settled."""
    planning = case.structure_set(inputs.structure_set)
    if len(case.structure_sets) - len(left_out) > MAX_SCANS:
        raise LimitError(f"There are more than {MAX_SCANS} structure sets.", "Leave some of them out.")
    with collecting() as notices:
        report(*planning_notices(case, planning))
        try:
            rectum = _solid(planning, str(inputs.rectum))
            tube = to_tube(rectum)
        except InputError as error:
            error.file = planning.source.name
            raise
        scans = [Scan(planning, label_of(case, planning), rectum, tube, "planning", tube.shape)]
        for repeat in repeat_scans(case, planning, left_out, inputs.every_set):
            with about_repeat(repeat):
                scan = _read_repeat(case, repeat, scans[0], inputs, aliases)
                if scan and _counts(scan, scans):
                    scans.append(scan)
        report(*_contour_notices(scans))
    report(*notices)
    return Series(scans, notices)


@contextmanager
def about_repeat(structure_set: StructureSet) -> Iterator[None]:
    """Name the repeat scan in any error or notice of the block. An error points to "Scans to leave out"."""
    prefix = f"Repeat scan “{structure_set.label}”: "
    try:
        with collecting() as notices:
            yield
    except InputError as error:
        raise type(error)(
            prefix + error.cause,
            error.remedy,
            field=error.field or "leave_out",
            file=error.file or structure_set.source.name,
        ) from None
    report(*(each.model_copy(update={"message": prefix + each.message}) for each in notices))


def _solid(structure_set: StructureSet, name: str) -> Structure:
    """The rectum without holes, so that the planned figures are of the same organ as the estimate."""
    rectum = structure_set.structure(name)
    if rectum.is_empty or (solid := filled(rectum)).volume_cc <= (1 + _FILLED_SHARE) * rectum.volume_cc:
        return rectum
    message = f"“{name}” has holes, which were filled: every figure is of the solid organ, with its contents."
    report(Notice(code="holes_filled", message=message))
    return solid


def _read_repeat(
    case: Case, repeat: StructureSet, planning: Scan, inputs: ScanInputs, aliases: Mapping[str, str]
) -> Scan | None:
    """A repeat scan's rectum in the planning frame, or None if it has none."""
    name = same_name(repeat, planning.rectum.name)
    names = [name] if name else drawn(repeat, "Rectum", aliases)
    if len(names) > 1:
        cause = f"Several structures could be the rectum ({', '.join(names)})."
        raise AmbiguousError(cause, f"Name it “{planning.rectum.name}”, as on the planning scan.")
    if not names:
        report(Notice(code="no_rectum", message="It has no rectum, and is left out."))
        return None
    rectum = _solid(repeat, names[0])
    alignment, matrix = align(case, repeat, planning.structure_set, inputs, aliases)
    turned, tilt = _turned_in_plane(rectum, matrix[:3, :3])
    tube, shift_mm = to_tube(turned), matrix[:3, 3]
    if (angle := np.degrees(np.arccos(np.clip(tilt[2, 2], -1, 1)))) > _MAX_TILT_DEG:
        raise _misaligned(alignment, f"it is tilted by {angle:.0f}°, which is more than set-up explains")
    return Scan(repeat, label_of(case, repeat), rectum, tube, alignment, tube.shape @ tilt.T + shift_mm)


def _counts(scan: Scan, earlier: list[Scan]) -> bool:
    """Whether a repeat scan shows another day's whole rectum. One that is out of place is refused."""
    for other in earlier:
        # A copy, even one with a few slices redrawn, would count as a day on which nothing moved.
        for offsets in (scan.shape - other.shape, scan.tube.shape - other.tube.shape):
            if np.mean(np.linalg.norm(offsets, axis=2) < _COPY_MM) > _COPIED_SHARE:
                message = f"It has the same rectum as “{other.label}”, and is left out."
                report(Notice(code="copied_scan", message=message, severity="note"))
                return False
    own_mm, planned_mm = length_mm(scan.shape), length_mm(earlier[0].shape)
    if not 1 / _OTHER_LENGTH < own_mm / planned_mm < _OTHER_LENGTH:
        message = (
            f"Its rectum is {own_mm:.0f} mm long and the planning one {planned_mm:.0f} mm, so one is cut off "
            "and their points don't correspond. It is left out."
        )
        report(Notice(code="other_length", message=message))
        return False
    offset_mm = np.linalg.norm(CAUDAL_ANCHOR.reads @ (scan.shape - earlier[0].shape).ravel())
    if offset_mm > _MAX_OFFSET_MM:
        fault = f"its rectum is {offset_mm:.0f} mm away, which is more than motion explains"
        raise _misaligned(scan.alignment, fault)
    return True


def _misaligned(alignment: Alignment, fault: str) -> InputError:
    remedy = "Check that both scans are of one patient; then align on the prostate, or leave the scan out."
    return InputError(f"Aligned with the planning scan ({ALIGNMENT_NAMES[alignment]}), {fault}.", remedy)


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


def _same_day(one: StructureSet, other: StructureSet) -> bool:
    dated_alike = bool(one.study_date) and one.study_date == other.study_date
    return one is not other and dated_alike and bool(one.frames & other.frames)


def _contour_notices(scans: list[Scan]) -> Iterator[Notice]:
    checks = {
        "turns_back": (
            lambda scan: scan.tube.turns,
            "bends back caudally, crossing some slices twice. The estimate is least certain beyond the bend.",
        ),
        "branches": (
            lambda scan: scan.tube.branches,
            "has a pouch or a separate piece beside it. The estimate is least certain on those slices.",
        ),
        "poor_fit": (
            lambda scan: scan.tube.dice < GOOD_DICE,
            f"is poorly fitted by the surface model (Dice below {GOOD_DICE}).",
        ),
        "same_day": (
            lambda scan: any(_same_day(scan.structure_set, other.structure_set) for other in scans),
            "has the date and frame of reference of another. If both are of one scan, keep only one.",
        ),
        "propagated": (
            lambda scan: scan is not scans[0] and median_mm(scan.shape - scans[0].shape) < _COPY_MM,
            "is almost identical to the planning contour. If it was copied, not drawn, leave the scan out.",
        ),
        "other_course": (
            lambda scan: not of_one_course(scan.structure_set, scans[0].structure_set),
            "was scanned months from the planning scan. If it is of another course, leave the scan out.",
        ),
    }
    for code, (applies, text) in checks.items():
        if labels := [f"“{scan.label}”" for scan in scans if applies(scan)]:
            yield Notice(code=code, message=f"The rectum on {', '.join(labels)} {text}")
