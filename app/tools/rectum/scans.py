"""A patient's rectums, as corresponding points in the planning scan's frame."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from app.errors import AmbiguousError, InputError, LimitError
from app.toolkit.results import Notice
from app.tools.rectum.alignment import align, drawn, same_name
from app.tools.rectum.correspondence import GOOD_DICE, Tube, to_tube
from app.tools.rectum.schemas import ALIGNMENT_NAMES, MAX_SCANS, MEAN_NAME, Alignment, ScanInputs
from app.tools.rectum.surface import Floats, length_mm, median_mm

if TYPE_CHECKING:
    from app.dosimetry.structure import Structure
    from app.formats.case import Case, StructureSet

_MAX_OFFSET_MM = 30
_MAX_TILT_DEG = 20
_COPY_MM = 0.05
_FILLED_SHARE = 0.02
_OTHER_LENGTH = 1.35


@dataclass(frozen=True)
class Scan:
    structure_set: "StructureSet"
    rectum: "Structure"
    tube: Tube  # in the scan's own frame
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
    repeats = [each for each in repeats if each is not planning and not _is_export(each)]
    if len(repeats) >= MAX_SCANS:
        raise LimitError(f"There are more than {MAX_SCANS} structure sets.", "Leave some of them out.")
    rectum = planning.structure(str(inputs.rectum))
    with _about(planning):
        tube = to_tube(rectum)
    series = Series([Scan(planning, rectum, tube, "planning", tube.shape)], _order_notices(case, planning))
    for repeat in repeats:
        with _about(repeat):
            _add(series, case, repeat, inputs, aliases)
    series.notices.extend(_contour_notices(series.scans))
    return series


def _is_export(structure_set: "StructureSet") -> bool:
    """An earlier estimate, saved beside the scans."""
    return MEAN_NAME in structure_set.names and len(structure_set.names) <= 2


@contextmanager
def _about(structure_set: "StructureSet") -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.file = error.file or structure_set.source.name
        raise


def _add(
    series: Series, case: "Case", repeat: "StructureSet", inputs: ScanInputs, aliases: Mapping[str, str]
) -> None:
    planning = series.planning
    name = same_name(repeat, planning.rectum.name)
    names = [name] if name else drawn(repeat, "Rectum", aliases)
    if len(names) > 1:
        cause = f"Several structures could be the rectum ({', '.join(names)})."
        raise AmbiguousError(cause, f"Name it “{planning.rectum.name}”, as on the planning scan.")
    if not names:
        series.notices.append(
            Notice(code="no_rectum", message=f"“{repeat.label}” has no rectum, and is left out.")
        )
        return
    rectum = repeat.structure(names[0])
    tube = to_tube(rectum)
    for scan in series.scans:
        # A copy, even one with a few slices redrawn, would count as a day on which nothing moved.
        if median_mm(scan.tube.shape - tube.shape) < _COPY_MM:
            message = (
                f"“{repeat.label}” has the same rectum as “{scan.structure_set.label}”, and is left out."
            )
            series.notices.append(Notice(code="copied_scan", message=message, severity="note"))
            return

    alignment, matrix = align(case, repeat, planning.structure_set, inputs, aliases)
    rotation, shift_mm = matrix[:3, :3], matrix[:3, 3]
    how = f"Aligned with the planning scan ({ALIGNMENT_NAMES[alignment]}),"
    remedy = "Check that both scans are of one patient; then align on the prostate, or leave the scan out."
    if (angle := np.degrees(np.arccos(np.clip((np.trace(rotation) - 1) / 2, -1, 1)))) > _MAX_TILT_DEG:
        raise InputError(f"{how} it is turned by {angle:.0f}°, which is more than set-up explains.", remedy)
    if (offset := np.linalg.norm(rotation @ tube.anchor_mm + shift_mm - series.anchor_mm)) > _MAX_OFFSET_MM:
        raise InputError(
            f"{how} its rectum is {offset:.0f} mm away, which is more than motion explains.", remedy
        )
    series.scans.append(Scan(repeat, rectum, tube, alignment, tube.shape @ rotation.T + shift_mm))


def _order_notices(case: "Case", planning: "StructureSet") -> list[Notice]:
    others = [each for each in case.structure_sets if each is not planning and not _is_export(each)]
    uids = {uid for plan in case.plans for uid in plan.structure_set_uids} if others else set()
    planned = [each for each in case.structure_sets if each.uid in uids]
    if not others or planning in planned:
        return []
    taken = f"“{planning.label}” is taken as the planning scan"
    if planned:
        message = f"{taken}, but the plan was made on “{planned[0].label}”. Check that this is meant."
        return [Notice(code="planned_elsewhere", message=message)]
    if planning is case.structure_sets[0] and (
        not planning.date or planning.order[:3] == others[0].order[:3]
    ):
        return [
            Notice(
                code="undated_scans", message=f"{taken}, but the dates don't show that it is the earliest."
            )
        ]
    return []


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
        "other_length": (
            lambda scan: not 1 / _OTHER_LENGTH < length_mm(scan.shape) / planned_mm < _OTHER_LENGTH,
            "differs much in length from the planning one. If the scan cuts it off, leave the scan out.",
        ),
    }
    for code, (applies, text) in checks.items():
        if labels := [f"“{scan.structure_set.label}”" for scan in scans if applies(scan)]:
            yield Notice(code=code, message=f"The rectum on {', '.join(labels)} {text}")
