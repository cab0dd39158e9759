"""A plan as this tool reads it: its regimen, the organ's DVH and the targets' coverage."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from app.dosimetry.dvh import Dvh, compute_dvh
from app.dosimetry.metrics import MetricUnavailable, evaluate
from app.errors import AmbiguousError, InputError
from app.formats.cases.case import Case
from app.formats.cases.plan_dvhs import PlanDvhs, dvh_choices, plan_dvhs
from app.formats.names import candidates, standard_name
from app.toolkit.contract.mapping import named
from app.toolkit.contract.regimen import Regimen, plan_regimen, settle_regimen
from app.toolkit.dose_prediction.curves import OUTPUTS
from app.tools.liver.method.structures import Contoured
from app.tools.liver.schemas import CheckInputs, required_prescription

COVERED_PCT = 95  # of the prescription: the least D95% of a target that is covered
# Of the target's near-maximum over the prescription. Stereotactic plans prescribe down to the 50% isodose.
_PLAUSIBLE_PEAK = (0.7, 2.2)
_SAME_VOLUME_SHARE, _SAME_VOLUME_CC = 0.05, 2.0
_SAME_MEAN_SHARE, _SAME_MEAN_GY = 0.01, 0.1
_NEGLIGIBLE_SHARE = 0.002


@dataclass(frozen=True)
class Planned:
    """One plan's doses, whether from its RTDOSE or from a DVH export."""

    dvhs: PlanDvhs
    found: Contoured
    dvh: Dvh  # the organ's
    regimen: Regimen  # as typed, or else as the files state it
    stated_gy: float | None  # the files' own prescription
    is_physical: bool  # an effective dose is judged only on the user's word

    @property
    def prescription_gy(self) -> float:
        return required_prescription(self.regimen.prescription_gy)

    def doses_gy(self) -> tuple[dict[str, float | None], MetricUnavailable | None]:
        """The organ's outputs, and why the last of those that are missing is not evaluable."""
        doses: dict[str, float | None] = dict.fromkeys(OUTPUTS)
        if not self.is_physical:
            cause = "An effective dose is not compared with limits or predictions of physical dose."
            remedy = "Export the physical dose, or say that it is RBE-weighted only."
            return doses, MetricUnavailable(cause, remedy)
        withheld = None
        for metric in OUTPUTS:
            try:
                doses[metric] = evaluate(self.dvh, metric)
            except MetricUnavailable as error:
                withheld = error
        return doses, withheld

    @cached_property
    def targets_gy(self) -> dict[str, tuple[float, float] | None]:
        """The D2% and D95% of each target that gets the prescription, or None where they are unknown."""
        used = self.found.definition
        doses: dict[str, tuple[float, float] | None] = dict.fromkeys(named(used.high_target) or used.target)
        for name in doses.keys() & self.dvhs.names if self.is_physical else ():
            dvh = self.dvhs.dvh(name)
            if dvh.covered_fraction > 0.9:
                doses[name] = tuple(dvh.dose_at(dvh.covered_fraction * np.array([0.02, 0.95])).tolist())
        return doses

    @property
    def target_cover_gy(self) -> float | None:
        """The D95% of the worst-covered target."""
        return min((doses[1] for doses in self.targets_gy.values() if doses), default=None)


def read_planned(case: Case, found: Contoured, inputs: CheckInputs) -> Planned:
    """The chosen plan, provided that its dose bears out the regimen and the targets."""
    exports = case.export_options()
    implied = exports[0].key if inputs.dvh_structure and len(exports) == 1 else None
    choice = inputs.dvh_plan or inputs.plan or implied
    dvhs = plan_dvhs(case, found.structure_set, choice)
    if dvhs.grid and inputs.dvh_structure:
        raise InputError("The chosen plan is not a DVH export.", "Name no curve.", field="dvh_structure")
    organ, grid = found.anatomy.organ, dvhs.grid
    dvh = compute_dvh(organ, grid) if grid else _curve(dvhs, found, inputs.dvh_structure)
    if grid and not choice:
        _require_no_replan(case, found, dvh)
    stated = plan_regimen(dvhs.plan, highest_level=bool(found.definition.high_target))
    if inputs.fractions and not stated.admits(inputs.fractions):
        cause = f"The plan has {stated._replace(prescription_gy=None)}, not {inputs.fractions}."
        raise InputError(cause, "Check the number, and that this is the right plan.", field="fractions")
    stated_gy = stated.prescription_gy or dvhs.exported_gy
    typed = Regimen(inputs.prescription_gy or stated_gy, inputs.fractions or stated.fractions)
    regimen = settle_regimen(dvhs.plan, typed, exported_gy=dvhs.exported_gy)
    planned = Planned(dvhs, found, dvh, regimen, stated_gy, not dvh.effective or inputs.rbe_weighted)
    if planned.is_physical:
        _require_fitting_prescription(planned)
        _require_every_target(planned)
    return planned


def _require_no_replan(case: Case, found: Contoured, dvh: Dvh) -> None:
    """Ask which is meant if an export of the same name gives the organ another mean dose than the RTDOSE."""
    for option in case.export_options():
        curves = {curve.structure: curve.dvh.covered_mean_gy for curve in option.value.curves}
        for name in _own_curves(list(curves), found):
            if not np.isclose(curves[name], dvh.covered_mean_gy, _SAME_MEAN_SHARE, _SAME_MEAN_GY):
                cause = f"The RTDOSE and the DVH export give “{name}” different doses, as a replan would."
                choices = ", ".join(f"“{label}”" for label in dvh_choices(case, found.structure_set).values())
                raise AmbiguousError(cause, f"Choose one of: {choices}.", field="plan")


def _require_fitting_prescription(planned: Planned) -> None:
    gy, stated_gy, (least, most) = planned.prescription_gy, planned.stated_gy or 0, _PLAUSIBLE_PEAK
    peak_gy = max((doses[0] for doses in planned.targets_gy.values() if doses), default=None)
    if peak_gy is None:
        peak_gy = float(planned.dvh.dose_gy[-1])
        overlaps = (planned.found.anatomy.rings.inside_target_fraction or 0) > _NEGLIGIBLE_SHARE
        least = 0.5 if overlaps and planned.dvh.covered_fraction == 1 else 0
    if not least <= peak_gy / gy <= most:
        raise InputError(
            f"The plan's dose peaks at {peak_gy:.1f} Gy, which doesn't fit a prescription of {gy:g} Gy.",
            "Check the prescription and the targets, and that the dose is the whole course's.",
            field="prescription_gy",
        )
    # A prediction for the lower dose would promise a saving that no plan at the real one can make.
    if gy < stated_gy * COVERED_PCT / 100 <= (planned.target_cover_gy or 0):
        cause = f"The plan prescribes {stated_gy:g} Gy, not {gy:g} Gy, and its targets receive that."
        raise InputError(cause, "Leave the prescription empty.", field="prescription_gy")


def _require_every_target(planned: Planned) -> None:
    """Refuse a plan that treats a lesion whose PTV wasn't chosen: its dose would look like poor sparing."""
    for name in set(planned.found.untargeted) & set(planned.dvhs.names):
        if (mean_gy := planned.dvhs.dvh(name).covered_mean_gy) > _PLAUSIBLE_PEAK[0] * planned.prescription_gy:
            cause = f"“{name}” receives {mean_gy:.0f} Gy, but lies outside the chosen targets."
            raise InputError(cause, "Add its PTV to the targets.", field="target")


def _has_lost_volume(found: Contoured) -> bool:
    return found.anatomy.organ.volume_cc < (1 - _NEGLIGIBLE_SHARE) * found.whole_organ.volume_cc


def _own_curves(names: list[str], found: Contoured) -> list[str]:
    """Those of an export's structures that are named for the organ, as it is defined."""
    used = found.definition
    if _has_lost_volume(found):
        return candidates(names, used.standard(found.organ))
    return [used.organ] if used.organ in names else candidates(names, standard_name(used.organ) or used.organ)


def _curve(dvhs: PlanDvhs, found: Contoured, wanted: str | None) -> Dvh:
    """The organ's curve in an export. One of another structure, or of older contours, is refused."""
    used, names, organ_cc = found.definition, dvhs.names, found.anatomy.organ.volume_cc
    fitting = _own_curves(names, found)
    if wanted:
        fitting = [n for n in names if n == wanted] or [n for n in names if n.casefold() == wanted.casefold()]
    if len(fitting) != 1:
        how_many = "several curves" if fitting else "no curve"
        raise InputError(
            f"The DVHs have {how_many} for “{wanted or used.organ_words}”.",
            f"Export its DVH, or name its curve. There are: {', '.join(fitting or names)}.",
            field="dvh_structure",
        )
    name, dvh = fitting[0], dvhs.dvh(fitting[0])
    remedy = f"Export the DVH of {used.organ_words} on these contours, or use the RTDOSE."
    if _has_lost_volume(found) and (name == used.organ or candidates([name], found.organ)):
        raise InputError(f"The curve “{name}” includes the tumour.", remedy, field="dvh_structure")
    if dvh.volume_cc and not np.isclose(dvh.volume_cc, organ_cc, _SAME_VOLUME_SHARE, _SAME_VOLUME_CC):
        cause = (
            f"The curve “{name}” is of {dvh.volume_cc:.0f} cc, but {used.organ_words} is {organ_cc:.0f} cc."
        )
        raise InputError(cause, remedy, field="dvh_structure")
    return replace(dvh, volume_cc=dvh.volume_cc or organ_cc)
