"""One patient's two plans: which is A and which B, and what of them can be compared."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from app.dosimetry.dose import DoseGrid
from app.errors import AmbiguousError, InputError
from app.formats.cases.plan_dvhs import CasePlan
from app.formats.cases.summation import same_frame
from app.formats.dicom.arcs import turning_beams
from app.toolkit.display.numbers import counted
from app.toolkit.display.presentation import Table
from app.tools.compare.reading.beams import BeamPair, pair_beams
from app.tools.compare.reading.picking import listed, pick

_METERSET_UNITS = {"MU": "MU", "MINUTE": "min", "NP": "particles"}
# Two plans for one target: half of where either has 70% of its maximum gets 35% of the other's.
_HOT, _WARM, _SHARED = 0.7, 0.35, 0.5
_NEAR_MM = 20.0


@dataclass(frozen=True)
class Pairing:
    a: CasePlan
    b: CasePlan
    beams: list[BeamPair]
    meterset_unit: str  # empty where metersets can't be compared
    cautions: tuple[str, ...]

    @property
    def compared(self) -> str:
        parts = []
        if self.meterset_unit:
            parts.append(f"total {self.meterset_unit}")
        if self.beams:
            parts.append(f"{self.meterset_unit} of {counted(len(self.beams), 'beam')}")
        if self.a.structures and self.b.structures:
            parts.append("DVH metrics")
        apart = " The beams don't correspond." if self.meterset_unit and not self.beams else ""
        return f"Compared: {', '.join(parts)}.{apart}"

    def beam_table(self) -> Table | None:
        rows = tuple(
            (
                f"{pair.a[0].gantry} / {pair.a[0].couch_deg or 0:g}°",
                *pair.names,
                *(f"{meterset:.1f}" for meterset in pair.metersets),
            )
            for pair in self.beams
        )
        unit = self.meterset_unit
        columns = ("Gantry / couch", "Beam in A", "Beam in B", f"A ({unit})", f"B ({unit})")
        return Table(title="Beams", columns=columns, rows=rows) if rows else None


def choose(plans: list[CasePlan], a: str | None, b: str | None) -> tuple[CasePlan, CasePlan]:
    """Plans A and B. Where there are just two, unnamed ones go by label, with a “new” or “copy” as B."""
    if len(plans) < 2:
        cause = "There is only one plan for this patient." if plans else "There is no plan for this patient."
        raise InputError(cause, "Add both plans, with the same patient ID.")
    first, second = (pick(plans, text) if text else None for text in (a, b))
    if first is not None and first is second:
        raise InputError(f"A and B are both the plan “{first.label}”.", "Choose two different plans.")
    rest = [plan for plan in plans if plan is not first and plan is not second]
    rest.sort(key=lambda plan: bool(re.search(r"(?<![a-z])(new|copy|recalc)", plan.label.casefold())))
    wanted = (first is None) + (second is None)
    if wanted and len(rest) > wanted:
        raise AmbiguousError(f"There are {len(plans)} plans.", f"Choose A and B from: {listed(plans)}.")
    return first or rest[0], second or rest[-1]


def pair(a: CasePlan, b: CasePlan, same_target: bool = False) -> Pairing:
    """What can be compared of two plans. `same_target` is the user's word that they treat one lesion."""
    same_scan = same_frame({a.frame_of_reference}, b.frame_of_reference)
    if same_scan and not same_target and (why := _different_targets(a, b)):
        cause = (
            f"The plans “{a.label}” and “{b.label}” seem to treat different lesions, so they are "
            f"not paired: {why}."
        )
        remedy = "If they do treat the same target, say so under More options, or with --same-target."
        raise InputError(cause, remedy)
    unit, why_not = _meterset_unit(a, b)
    if not unit and not (a.structures and b.structures):
        cause = (
            f"“{a.label}” and “{b.label}” have neither monitor units nor DVHs in common. {why_not}".strip()
        )
        raise InputError(
            cause, "Give both RTPLANs, both doses with their structure set, or both DVH exports."
        )
    beams = []
    if unit and a.plan and b.plan:
        beams = pair_beams(turning_beams(a.plan), turning_beams(b.plan), same_scan)
    return Pairing(a, b, beams, unit, tuple(filter(None, [why_not, *_cautions(a, b, same_scan)])))


def _meterset_unit(a: CasePlan, b: CasePlan) -> tuple[str, str]:
    """The unit, or else why metersets that are there can't be compared."""
    if not (a.plan and b.plan and a.plan.beams and b.plan.beams):
        return "", ""
    beams = a.plan.beams + b.plan.beams
    units = {beam.meterset_unit for beam in beams}
    if not all(beam.meterset for beam in beams):
        return "", "A plan holds no monitor units."
    if len(units) > 1 or not units <= _METERSET_UNITS.keys():
        return "", "The metersets are in different or unstated units, so they aren't compared."
    schedule_a, schedule_b = (
        [group.fractions for group in plan.fraction_groups] for plan in (a.plan, b.plan)
    )
    if schedule_a != schedule_b:
        return "", "The numbers of fractions differ, so monitor units per fraction aren't compared."
    return _METERSET_UNITS[units.pop()], ""


def _cautions(a: CasePlan, b: CasePlan, same_scan: bool) -> Iterator[str]:
    if not same_scan:
        yield "The plans are on different scans, so anatomy differs as well as method."
    if any(each.plan and len(each.plan.fraction_groups) > 1 and each.plan.beams for each in (a, b)):
        yield "There are several fraction groups. The plan total is for one fraction of each, added up."
    if a.prescription_gy and b.prescription_gy and abs(a.prescription_gy / b.prescription_gy - 1) > 0.005:
        yield f"The prescriptions differ: {a.prescription_gy:g} Gy and {b.prescription_gy:g} Gy."
    if a.structures and b.structures:
        if bool(a.dvhs.curves) != bool(b.dvhs.curves):
            yield (
                "One plan's DVHs are the planning system's and the other's are computed here, which "
                "adds a difference."
            )
        elif a.dvhs.structure_set is not b.dvhs.structure_set:
            yield "The plans have different structure sets, so contours may differ as well as dose."
    elif a.structures or b.structures:
        yield "Only one of the plans has DVHs, so none is compared."


def _different_targets(a: CasePlan, b: CasePlan) -> str:
    """Why the plans seem to treat different lesions, or nothing. Doses decide, or failing them isocentres."""
    if any(each.plan and each.plan.is_brachy for each in (a, b)):
        return ""  # a source's peak says nothing about where the target is
    if a.dose and b.dose and a.dose.has_grid and b.dose.has_grid:
        one, other = a.dose.grid(), b.dose.grid()
        shared = min(_shared(one, other), _shared(other, one))
        return "their high doses are in different places" if shared < _SHARED else ""
    places = [
        np.array(sorted({beam.isocentre_mm for beam in each.plan.beams if beam.isocentre_mm}))
        for each in (a, b)
        if each.plan
    ]
    if len(places) < 2 or not all(map(len, places)):
        return ""
    apart_mm = float(np.linalg.norm(places[0].mean(axis=0) - places[1].mean(axis=0)))
    spread_mm = max(float(np.linalg.norm(each - each.mean(axis=0), axis=1).max()) for each in places)
    return f"their isocentres are {apart_mm:.0f} mm apart" if apart_mm > _NEAR_MM + spread_mm else ""


def _shared(one: DoseGrid, other: DoseGrid) -> float:
    """The share of one dose's hot voxels that are warm in the other."""
    hot_mm = one.voxels_above(_HOT * one.max_gy, one.bounds_mm)[0]
    if not len(hot_mm):
        return 0.0
    return float((other.at(hot_mm[:: max(1, len(hot_mm) // 5000)]) >= _WARM * other.max_gy).mean())
