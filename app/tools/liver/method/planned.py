"""A plan's regimen and its DVH of the organ, from an RTDOSE or a planning system's text export."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from app.dosimetry.dose import DoseGrid
from app.dosimetry.dvh import Dvh, compute_dvh
from app.dosimetry.geometry.sampling import sample
from app.dosimetry.metrics import MetricUnavailable, evaluate
from app.errors import AmbiguousError, InputError
from app.formats.names import candidates, standard_name
from app.tools.liver.method.curves import OUTPUTS
from app.tools.liver.method.structures import Contoured
from app.tools.liver.schemas import plausible_prescription

if TYPE_CHECKING:
    from app.formats.cases.case import Case
    from app.formats.dvh_exports.curves import Curve
    from app.formats.dvh_exports.reading import DvhExport

# Of the target's near-maximum over the prescription. Stereotactic plans prescribe down to the 50% isodose.
_PLAUSIBLE_PEAK = (0.7, 2.2)
_SAME_VOLUME_SHARE, _SAME_VOLUME_CC = 0.05, 2.0
_NEGLIGIBLE_SHARE = 0.002


@dataclass(frozen=True)
class Planned:
    dvh: Dvh
    source: str  # in words
    stated_gy: float | None  # the files' prescription
    stated_fractions: int | None
    dose: DoseGrid | None = None
    target_peak_gy: float | None = None  # D2%
    target_cover_gy: float | None = None  # D95%
    notes: tuple[str, ...] = ()

    def doses_gy(self) -> tuple[dict[str, float | None], MetricUnavailable | None]:
        """Every output, and why the mean, or else the first that is missing, is withheld."""
        doses: dict[str, float | None] = {}
        withheld = None
        for metric in OUTPUTS[::-1]:
            try:
                doses[metric] = evaluate(self.dvh, metric)
            except MetricUnavailable as error:
                doses[metric], withheld = None, withheld or error
        return {metric: doses[metric] for metric in OUTPUTS}, withheld

    def require_prescription(self, given_gy: float | None, found: Contoured) -> float:
        """The given prescription or else the stated one, provided that the dose bears it out."""
        gy = required_prescription(given_gy, self.stated_gy)
        peak_gy, (least, most) = self.target_peak_gy, _PLAUSIBLE_PEAK
        if peak_gy is None:
            peak_gy = float(self.dvh.dose_gy[-1])
            overlaps = (found.anatomy.rings.inside_target_fraction or 0) > _NEGLIGIBLE_SHARE
            least = 0.5 if overlaps and self.dvh.covered_fraction == 1 else 0
        if not least <= peak_gy / gy <= most:
            raise InputError(
                f"The plan's dose peaks at {peak_gy:.1f} Gy, which doesn't fit a prescription of {gy:g} Gy.",
                "Check the prescription and the targets, and that the dose is the whole course's.",
                field="prescription_gy",
            )
        return gy


def required_prescription(given_gy: float | None, stated_gy: float | None) -> float:
    gy = given_gy or plausible_prescription(stated_gy)
    if gy is None:
        cause = "The prescription is missing, and no RTPLAN states a single one."
        raise InputError(cause, "Enter the dose of the whole course, in Gy.", field="prescription_gy")
    return gy


def differs(given_gy: float | None, stated_gy: float | None) -> bool:
    return bool(given_gy and stated_gy and not math.isclose(given_gy, stated_gy, rel_tol=0.02))


def require_same_fractions(given: int | None, stated: int | None) -> int | None:
    if given and stated and given != stated:
        cause = f"The plan has {stated} fractions, not {given}."
        raise InputError(cause, "Check the number, and that this is the right plan.", field="fractions")
    return given or stated


def read_planned(
    case: "Case", found: Contoured, plan: str | None, curve: str | None = None, curve_plan: str | None = None
) -> Planned:
    """From the dose grid, unless there is none or a curve of the export is named."""
    structure_set = found.structure_set
    if case.dvh_exports and (curve or curve_plan or not case.doses):
        # `plan` may be an RTPLAN's UID, which an export doesn't know.
        label = next((each.label for each in case.plans if each.uid == plan), plan)
        return _from_export(case, found, curve_plan or label, curve)
    chosen = case.plan_dose(structure_set, plan)
    if chosen is None:
        remedy = "Add the plan's RTDOSE, or its DVH as a text export."
        raise InputError("There is no dose among this patient's files.", remedy)
    if curve or curve_plan:
        raise InputError("There is no DVH export among the files.", "Name no curve.", field="dvh_structure")
    stated = (chosen.plan.prescription_gy, chosen.plan.fractions) if chosen.plan else (None, None)
    if not chosen.has_grid and (stored := case.stored_dvhs(structure_set, plan)):
        name = _curve_name(list(stored), found, None)
        return Planned(
            _of_this_organ(stored[name], name, found), f"The DVH of {name} stored in the RTDOSE", *stated
        )

    dose, anatomy = chosen.grid(), found.anatomy
    points_mm, weights_cc = sample(anatomy.high_target or anatomy.target, 3000)
    target = Dvh.from_samples(dose.at(points_mm), weights_cc)
    covered = target.covered_fraction
    return Planned(
        compute_dvh(anatomy.organ, dose),
        f"RTDOSE: {chosen.label}",
        *stated,
        dose,
        float(target.dose_at(0.02 * covered)) if covered > 0.9 else None,
        float(target.dose_at(0.95 * covered)) if covered > 0.9 else None,
    )


def exported_curves(case: "Case") -> "list[tuple[str, DvhExport, Curve]]":
    """Each curve, with the label of its plan. Where there are several exports, the label names the file."""
    several = len(case.dvh_exports) > 1
    return [
        (f"{curve.plan} ({export.source.name})".strip() if several else curve.plan, export, curve)
        for export in case.dvh_exports
        for curve in export.curves
    ]


def _from_export(case: "Case", found: Contoured, plan: str | None, wanted: str | None) -> Planned:
    curves = exported_curves(case)
    name = _curve_name(list(dict.fromkeys(curve.structure for _, _, curve in curves)), found, wanted)
    curves = [each for each in curves if each[2].structure == name]
    chosen = [
        each for each in curves if not plan or plan.casefold() in map(str.casefold, (each[0], each[2].plan))
    ]
    if len(chosen) != 1:
        cause = (
            f"{len(chosen)} plans have a curve for {name}." if chosen else f"The export has no plan “{plan}”."
        )
        raise AmbiguousError(
            cause, f"Choose one of: {', '.join(each[0] for each in curves)}.", field="dvh_plan"
        )
    _, export, curve = chosen[0]
    rtplans = case.plans_for(found.structure_set)
    own = next((each for each in rtplans if each.label == curve.plan), None)
    own = own or (rtplans[0] if len(rtplans) == 1 and not curve.plan else None)
    return Planned(
        _of_this_organ(curve.dvh, name, found),
        f"{export.system} export: {name}" + (f", {curve.plan}" if curve.plan else ""),
        curve.prescription_gy or (own.prescription_gy if own else None),
        own.fractions if own else None,
        notes=tuple(export.notes),
    )


def _has_lost_volume(found: Contoured) -> bool:
    return found.anatomy.organ.volume_cc < (1 - _NEGLIGIBLE_SHARE) * found.whole_organ.volume_cc


def _curve_name(names: list[str], found: Contoured, wanted: str | None) -> str:
    used = found.definition
    if wanted:
        fitting = [n for n in names if n == wanted] or [n for n in names if n.casefold() == wanted.casefold()]
    elif _has_lost_volume(found):
        fitting = candidates(names, f"{found.organ}-{used.leaves_out}")
    else:
        fitting = [n for n in names if n == used.organ] or candidates(
            names, standard_name(used.organ) or used.organ
        )
    if len(fitting) != 1:
        how_many = "several curves" if fitting else "no curve"
        raise InputError(
            f"The DVHs have {how_many} for “{wanted or used.organ_words}”.",
            f"Export its DVH, or name its curve. There are: {', '.join(fitting or names)}.",
            field="dvh_structure",
        )
    return fitting[0]


def _of_this_organ(dvh: Dvh, name: str, found: Contoured) -> Dvh:
    """A curve of another structure, or of older contours, must not be laid over this prediction."""
    organ_cc, words = found.anatomy.organ.volume_cc, found.definition.organ_words
    remedy = f"Export the DVH of {words} on these contours, or use the RTDOSE."
    if _has_lost_volume(found) and (name == found.definition.organ or candidates([name], found.organ)):
        raise InputError(f"The curve “{name}” includes the tumour.", remedy, field="dvh_structure")
    if dvh.volume_cc and not np.isclose(dvh.volume_cc, organ_cc, _SAME_VOLUME_SHARE, _SAME_VOLUME_CC):
        cause = f"The curve “{name}” is of {dvh.volume_cc:.0f} cc, but {words} is {organ_cc:.0f} cc."
        raise InputError(cause, remedy, field="dvh_structure")
    return replace(dvh, volume_cc=dvh.volume_cc or organ_cc)
