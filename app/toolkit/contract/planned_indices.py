"""A target's conformity and dose fall-off, given only where the dose round it is whole and its own."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from app.dosimetry.dvh import Dvh, MetricUnavailable
from app.dosimetry.falloff import highest_beyond_gy
from app.dosimetry.geometry.sampling import sample
from app.dosimetry.geometry.structure import Structure
from app.dosimetry.isodose import Surroundings, isodose_index
from app.dosimetry.metrics import Metric, evaluate, gy_per
from app.errors import InputError
from app.formats.cases.plan_dvhs import PlanDvhs
from app.formats.names import candidates, is_aid, standard_name
from app.formats.vocabulary import TARGET_CLASSES

_SAMPLES = 200
_TREATED_SHARE = 0.9  # of the prescription, in the median dose of a structure that is being treated
_SAME_VOLUME = 0.03
_UNITE = "Ask for it on one structure that holds all the targets."
_USE_DICOM = "Use the plan's RTDOSE and structure set."


class TargetIndices:
    """The metrics of one plan that depend on the dose outside the target. Each isodose is measured once."""

    def __init__(self, dvhs: PlanDvhs) -> None:
        self._dvhs = dvhs
        self._isodoses_cc: dict[float, float] = {}

    def value(
        self, target: str | Structure, dvh: Dvh, metric: Metric, prescription_gy: float | None
    ) -> float:
        name = target if isinstance(target, str) else target.name
        gy_per("%" if metric.needs_prescription else "Gy", prescription_gy, metric)
        median_gy = float(dvh.dose_at(0.5))
        if not self._is_target(name, median_gy >= _TREATED_SHARE * (prescription_gy or 0)):
            raise MetricUnavailable("Conformity and dose fall-off are for targets.", "Choose a target.")
        full_gy = prescription_gy or median_gy
        level_gy = full_gy if metric.kind.startswith("CI") else full_gy / 2

        def index(isodose_cc: Callable[[float], float]) -> float:
            covered = dvh.settled(str(metric), lambda whole: float(whole.fraction_at(full_gy)), 0)
            return isodose_index(metric.kind, isodose_cc, full_gy, evaluate(dvh, "Volume"), covered)

        def in_grid(_: Structure) -> float:
            check = partial(self._require_only_lesion, level_gy=level_gy, prescription_gy=full_gy)
            self._dvhs.kept(("only lesion", level_gy, full_gy), target, check)
            if metric.kind != "D2cm":
                return index(self._grid_isodose_cc)
            highest_gy = self._dvhs.kept("D2cm", target, partial(highest_beyond_gy, around=self._around))
            return highest_gy / gy_per(metric.unit, prescription_gy, metric)

        if self._dvhs.grid:
            return self._dvhs.kept((metric, prescription_gy), target, in_grid)
        if metric.kind == "D2cm":
            raise MetricUnavailable("D2cm needs the dose grid, which DVHs don't hold.", _USE_DICOM)
        self._require_only_curve(name, dvh, level_gy)
        return index(lambda gy: self._curve_isodose_cc(gy, dvh, full_gy))

    @cached_property
    def _target_names(self) -> list[str]:
        """The structures that are targets by their names or their types."""
        scan = self._dvhs.structure_set if self._dvhs.grid else None
        return [
            name
            for name in self._dvhs.names
            if _target_class(name) or (scan and scan.roi_type(name) in TARGET_CLASSES and not is_aid(name))
        ]

    def _is_target(self, name: str, is_treated: bool) -> bool:
        """Whether a structure can be a target. An organ can, if it is treated and no target is named."""
        if name in self._target_names or _target_class(name):
            return True
        if standard_name(name):
            return is_treated and not self._target_names
        return is_treated or not self._target_names

    @cached_property
    def _around(self) -> Surroundings:
        scan, grid = self._dvhs.structure_set, self._dvhs.grid
        assert scan and grid, "only a plan with a grid is asked"
        names = self._dvhs.names
        outlines = [name for name in names if scan.roi_type(name) == "EXTERNAL"] or candidates(names, "Body")
        try:
            bodies = [body for name in outlines if not (body := scan.reading(name).structure).is_empty]
        except InputError as error:
            raise MetricUnavailable(error.cause, error.remedy) from None
        return Surroundings(grid, max(bodies, key=lambda body: body.volume_cc, default=None))

    def _grid_isodose_cc(self, level_gy: float) -> float:
        if level_gy not in self._isodoses_cc:
            self._isodoses_cc[level_gy] = self._around.isodose_cc(level_gy)
        return self._isodoses_cc[level_gy]

    @cached_property
    def _targets(self) -> list[tuple[Structure, np.ndarray, float]]:
        """Every contoured target, with points in it and its median dose."""
        scan, found = self._dvhs.structure_set, []
        assert scan, "only a plan with a grid is asked"
        for name in self._target_names:
            try:
                structure = scan.reading(name).structure
            except InputError:
                continue  # The prescription isodose still shows it, if it is treated.
            if not structure.is_empty:
                points_mm = sample(structure, _SAMPLES).points_mm
                doses_gy, _ = self._around.dose.nearest(points_mm)
                found.append((structure, points_mm, float(np.median(doses_gy))))
        return found

    def _require_only_lesion(self, target: Structure, level_gy: float, prescription_gy: float) -> None:
        """Refuse an isodose that holds another target: one that neither lies in this one nor encloses it."""
        others = [each for each in self._targets if each[0] is not target and each[2] >= level_gy]
        own_mm = sample(target, _SAMPLES).points_mm if others else np.empty((0, 3))
        for other, points_mm, _ in others:
            if target.contains(points_mm).mean() < 0.5 and other.contains(own_mm).mean() < 0.5:
                raise _shared(level_gy, f"also holds “{other.name}”")
        if self._around.has_separate_piece(target, prescription_gy):
            raise _shared(prescription_gy, "has a separate piece away from this target")

    def _require_only_curve(self, name: str, dvh: Dvh, level_gy: float) -> None:
        """Refuse DVHs with several treated targets, unless this one is their union. DVHs show no places."""
        curves = self._dvhs.curves
        for kind in reversed(TARGET_CLASSES):
            treated = [n for n in curves if _target_class(n) == kind and curves[n].dose_at(0.5) >= level_gy]
            others = [each for each in treated if each != name]
            others_cc = sum(curves[each].volume_cc or 0 for each in others)
            is_union = len(others) > 1 and np.isclose(others_cc, dvh.volume_cc or 0, _SAME_VOLUME)
            if len(treated) > 1 and not is_union:
                raise _shared(level_gy, f"holds several targets ({', '.join(treated)})")
            if treated:
                return

    def _curve_isodose_cc(self, level_gy: float, target: Dvh, prescription_gy: float) -> float:
        """The isodose volume from the body's DVH."""
        bodies = [self._dvhs.curves[name] for name in candidates(self._dvhs.curves, "Body")]
        body = max(bodies, key=lambda each: each.volume_cc or 0, default=None)
        if body is None or not body.volume_cc:
            cause = "The isodose volumes need the body's DVH with its volume, which is not among the DVHs."
            raise MetricUnavailable(cause, "Export the body's DVH too, or use the RTDOSE.")
        label = f"The volume of the {level_gy:.4g} Gy isodose in the body's DVH"
        isodose_cc = body.volume_cc * body.settled(label, lambda whole: float(whole.fraction_at(level_gy)), 0)
        steps = -np.diff(body.volume_fraction)
        if steps[steps > 0].min(initial=1) * body.volume_cc > _SAME_VOLUME * max(
            isodose_cc, target.volume_cc or 0
        ):
            cause = "The body's DVH has too few digits to give an isodose volume of this size."
            raise MetricUnavailable(cause, "Export the DVHs with absolute volumes.")
        body_cc, target_cc = (evaluate(each, f"V{prescription_gy:.4f}Gy[cc]") for each in (body, target))
        if body_cc < 0.9 * target_cc:
            raise MetricUnavailable("The body's DVH leaves out the target.", _USE_DICOM)
        return isodose_cc


def _target_class(name: str) -> str | None:
    return next(
        (kind for kind in TARGET_CLASSES if kind.lower() in name.lower() and candidates([name], kind)), None
    )


def _shared(level_gy: float, how: str) -> MetricUnavailable:
    return MetricUnavailable(
        f"The {level_gy:.4g} Gy isodose {how}, so it is not this target's alone.", _UNITE
    )
