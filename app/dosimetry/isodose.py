"""The volume inside an isodose surface, and the conformity and gradient indices that rest on it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from app.dosimetry.dose import DoseGrid
from app.dosimetry.dvh import MetricUnavailable
from app.dosimetry.geometry.structure import Structure

_CORNERS = np.array(list(product((0, 1), repeat=3)))
# The weight of each of a cell's corners at 64 points, which fill it evenly and share no coordinate.
_POINTS = ((np.arange(64)[:, None] * (1, 11, 27)) % 64 + 0.5) / 64
_WEIGHTS = np.where(_CORNERS[:, None], _POINTS, 1 - _POINTS).prod(axis=2).astype(np.float32)
_CELLS_AT_A_TIME, _TESTED_VOXELS = 20_000, 3000
_MOST_OUTSIDE_BODY = 0.02
# A last contour with this share of the body's usual section is where contouring stopped, not the skin.
_CUT_END = 0.1
# A separate piece of the prescription isodose is another lesion's at this distance and share of the whole.
_APART_MM, _SEPARATE_SHARE = 10.0, 0.05


def isodose_index(
    kind: str, isodose_cc: Callable[[float], float], prescription_gy: float, target_cc: float, covered: float
) -> float:
    """An index, where `covered` is the share of the target that receives the prescription.

    CI_RTOG: Shaw et al. 1993. CI_Paddick: Paddick 2000. GI: Paddick and Lippitz 2006. R50%: RTOG 0813.
    """
    if kind == "R50%":
        return isodose_cc(prescription_gy / 2) / target_cc
    prescribed_cc = isodose_cc(prescription_gy)
    if kind == "CI_RTOG":
        return prescribed_cc / target_cc
    if kind == "CI_Paddick":
        return covered * min(covered * target_cc / prescribed_cc, 1) if prescribed_cc else 0.0
    if not prescribed_cc:
        raise MetricUnavailable(
            "GI is undefined: no point receives the prescription.", "Check the prescription."
        )
    return isodose_cc(prescription_gy / 2) / prescribed_cc


@dataclass(frozen=True, eq=False)
class Surroundings:
    """A dose grid with the patient's outline, if that is contoured."""

    dose: DoseGrid
    body: Structure | None

    def in_body(self, points_mm: np.ndarray) -> np.ndarray:
        return self.body.contains(points_mm) if self.body else np.ones(len(points_mm), bool)

    def require_whole(self, level_gy: float) -> None:
        """Refuse an isodose that reaches the edge of the grid, or the end of the body's contours."""
        for points_mm, edge, remedy in (
            (self._on_grid_faces(level_gy), "the edge of the dose grid", "Calculate on a larger grid."),
            (
                self._on_body_ends(level_gy),
                "the last slice of the body's contours",
                "Contour more of the body.",
            ),
        ):
            if self.in_body(points_mm).any():
                raise MetricUnavailable(f"The {level_gy:.4g} Gy isodose is cut off by {edge}.", remedy)

    def isodose_cc(self, level_gy: float) -> float:
        """The volume of the body that receives at least a dose."""
        self.require_whole(level_gy)
        is_hot = self._receives(level_gy)
        if not len(hot := np.flatnonzero(is_hot)):
            return 0.0
        tested = hot[np.linspace(0, len(hot) - 1, min(len(hot), _TESTED_VOXELS)).astype(np.intp)]
        inside = self.in_body(self.dose.centres_mm(tested)).mean()
        if 1 - inside > _MOST_OUTSIDE_BODY:
            raise MetricUnavailable(
                f"The {level_gy:.4g} Gy isodose is cut off by the body: {1 - inside:.0%} of it is outside.",
                "Check the body's contours.",
            )
        return float(inside) * _enclosed_cc(self.dose, is_hot, level_gy * (1 - 2e-7))

    def has_separate_piece(self, target: Structure, level_gy: float) -> bool:
        """Whether much of an isodose lies away from the target, beyond a plane of the grid that it misses."""
        hot = np.flatnonzero(self._receives(level_gy))
        corners_mm = np.array(list(product(*target.bounds_mm.T)))
        extent_mm = (corners_mm - self.dose.origin_mm) @ self.dose.axes.T
        indices = np.unravel_index(hot, self.dose.values_gy.shape)[::-1]
        for offsets_mm, index, along_mm in zip(self.dose.offsets_mm, indices, extent_mm.T, strict=True):
            counts = np.bincount(index, minlength=len(offsets_mm))
            piece = (counts == 0).cumsum()
            is_near = (offsets_mm > along_mm.min() - _APART_MM) & (offsets_mm < along_mm.max() + _APART_MM)
            if counts[~np.isin(piece, piece[is_near & (counts > 0)])].sum() > _SEPARATE_SHARE * len(hot):
                return True
        return False

    def _receives(self, level_gy: float) -> np.ndarray:
        return self.dose.values_gy >= level_gy * (1 - 2e-7)  # as Dvh.fraction_at

    def _on_grid_faces(self, level_gy: float) -> np.ndarray:
        is_hot = self._receives(level_gy)
        is_hot[1:-1, 1:-1, 1:-1] = False
        return self.dose.centres_mm(np.flatnonzero(is_hot))

    def _on_body_ends(self, level_gy: float) -> np.ndarray:
        points_mm, dose_gy = self._body_ends
        return points_mm[dose_gy >= level_gy]

    @cached_property
    def _body_ends(self) -> tuple[np.ndarray, np.ndarray]:
        """Points across the body's cut ends, and their doses. Planning systems give no dose beyond these."""
        if self.body is None:
            return np.empty((0, 3)), np.empty(0)
        areas_mm2, (low_mm, high_mm) = self.body.outlines.areas_mm2, self.body.bounds_mm
        heights_mm = self.body.z_mm[[0, -1]][areas_mm2[[0, -1]] > _CUT_END * np.median(areas_mm2)]
        x_mm, y_mm = np.linspace(low_mm[:2], high_mm[:2], 80).T
        points_mm = np.stack(np.meshgrid(x_mm, y_mm, heights_mm), axis=-1).reshape(-1, 3)
        return points_mm, self.dose.at(points_mm)


def _enclosed_cc(dose: DoseGrid, is_hot: np.ndarray, level_gy: float) -> float:
    """The volume where the interpolated dose reaches a level. Only the cells that it crosses are sampled."""
    used = (np.flatnonzero(is_hot.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1)))
    box = tuple(slice(max(planes[0] - 1, 0), planes[-1] + 2) for planes in used)
    values_gy, count = dose.values_gy[box], is_hot[box].astype(np.uint8)
    count = count[1:] + count[:-1]
    count = count[:, 1:] + count[:, :-1]
    count = count[:, :, 1:] + count[:, :, :-1]
    share, crossed = (count == 8).astype(np.float32), np.argwhere((count > 0) & (count < 8))
    for start in range(0, len(crossed), _CELLS_AT_A_TIME):
        cells = crossed[start : start + _CELLS_AT_A_TIME]
        corners_gy = values_gy[tuple((cells + _CORNERS[:, None]).T)]
        share[tuple(cells.T)] = ((corners_gy - np.float32(level_gy)) @ _WEIGHTS >= 0).mean(axis=1)
    z_mm, y_mm, x_mm = (
        np.diff(offsets[part]) for offsets, part in zip(dose.offsets_mm[::-1], box, strict=True)
    )
    return float(share @ x_mm @ y_mm @ z_mm) / 1000
