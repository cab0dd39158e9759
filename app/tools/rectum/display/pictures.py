"""The estimate on axial and sagittal views, its coverage map, and its DVH."""

import numpy as np
import shapely

from app.dosimetry.geometry.sections import VIEW_AXES, isodose_levels, section
from app.dosimetry.geometry.structure import Structure
from app.toolkit.display.charts import Axis, Chart, Series, Stroke
from app.toolkit.display.drawings import Drawing
from app.toolkit.display.looks import isodose_look, look_of
from app.toolkit.display.numbers import fixed
from app.toolkit.display.presentation import Section
from app.toolkit.display.slices import Layer, View, slice_drawing
from app.tools.rectum.method.forecast import Forecast, to_structure
from app.tools.rectum.method.surface import bounds_mm
from app.tools.rectum.paper import Floats
from app.tools.rectum.schemas import BAND, DvhBand

_LEVELS: dict[int, Stroke] = {10: "dotted", 50: "dashed", 90: "solid"}
_ISODOSE_SHARES = (0.95, 0.5)
_MOST_REPEATS_DRAWN = 5


def slice_sections(worked: Forecast) -> list[Section]:
    """The contours and the coverage on the main planes, and the contours on four more slices."""
    views = _Views(worked)
    planes = views.main_planes_mm().items()
    main = [draw(view, at_mm) for draw in (views.contours, views.coverage) for view, at_mm in planes]
    more = [views.contours("axial", views.axial_mm(share)) for share in (0.85, 0.6, 0.35, 0.1)]
    return [
        Section(title="Shape", blocks=tuple(main)),
        Section(title="More slices", blocks=tuple(more), folded=True),
    ]


class _Views:
    """Draws a forecast's slices. Those of one direction share a window, to be compared by eye."""

    def __init__(self, worked: Forecast) -> None:
        self.worked = worked
        self.planning = worked.series.planning.rectum
        repeats = worked.series.scans[1:][-_MOST_REPEATS_DRAWN:]
        self.repeats = [to_structure("", scan.shape, worked.series) for scan in repeats]
        reached = worked.coverage.lattice.points_mm(np.flatnonzero(worked.coverage.probability >= 0.1))
        self.window_mm = bounds_mm(np.vstack([reached, self.planning.bounds_mm, worked.mean.bounds_mm]))

    def axial_mm(self, share: float) -> float:
        return float(self.planning.z_mm[round(share * (len(self.planning.z_mm) - 1))])

    def main_planes_mm(self) -> dict[View, float]:
        """The planes through the middle of the rectum and, if there is a dose, its hottest slice."""
        z_mm, dose = self.axial_mm(0.4), self.worked.treatment.dose
        if dose is not None:
            contours = self.planning.contours()
            heat = [np.nan_to_num(dose.at(each)).mean() for each in contours]
            z_mm = float(contours[int(np.argmax(heat))][0, 2]) if max(heat) > 0 else z_mm
        return {"sagittal": float(self.worked.series.anchor_mm[0]), "axial": z_mm}

    def contours(self, view: View, position_mm: float) -> Drawing:
        earlier = [outline for each in self.repeats for outline in _outlines(each, view, position_mm)]
        is_all = len(self.repeats) == len(self.worked.series.scans) - 1
        label = "Repeat scans" if is_all else "Latest repeat scans"
        layers = [
            *self._isodoses(view, position_mm),
            Layer(label, earlier, "grey", fill=0, width=0.7),
            self._planned(view, position_mm),
            Layer("Estimated mean", _outlines(self.worked.mean, view, position_mm), "black", width=2.2),
        ]
        return self._drawing("Contours", layers, view, position_mm)

    def coverage(self, view: View, position_mm: float) -> Drawing:
        layers = []
        for level, stroke in _LEVELS.items():
            outlines = self.worked.coverage.outlines(view, position_mm, level / 100)
            layers.append(Layer(f"{level}% of fractions", outlines, "grey", stroke, fill=0.18, width=1.2))
        layers.append(self._planned(view, position_mm))
        return self._drawing("Coverage probability", layers, view, position_mm)

    def _planned(self, view: View, position_mm: float) -> Layer:
        ink, _ = look_of(self.planning.name)
        return Layer("Planning", _outlines(self.planning, view, position_mm), ink, "dashed", fill=0)

    def _isodoses(self, view: View, position_mm: float) -> list[Layer]:
        dose = self.worked.treatment.dose
        if dose is None:
            return []
        full_gy = self.worked.treatment.prescription_gy or dose.max_gy
        levels_gy = [round(share * full_gy, 1) for share in _ISODOSE_SHARES]
        traced = isodose_levels(dose, view, position_mm, levels_gy)
        low, high = self._window(view) + np.array([[-8], [8]])
        return [
            Layer(f"{level_gy:g} Gy", _within(lines, low, high), *isodose_look(rank), width=1.2, closed=False)
            for rank, (level_gy, lines) in enumerate(zip(levels_gy, traced, strict=True))
        ]

    def _window(self, view: View) -> Floats:
        return self.window_mm[:, VIEW_AXES[view][:2]]

    def _drawing(self, what: str, layers: list[Layer], view: View, position_mm: float) -> Drawing:
        title = f"{what}, {view} at {'z' if view == 'axial' else 'x'} = {fixed(position_mm)} mm"
        drawn = [layer for layer in layers if layer.outlines_mm]
        return slice_drawing(title, drawn, view, window_mm=self._window(view), half_width=True)


def _outlines(structure: Structure, view: View, position_mm: float) -> list[Floats]:
    outlines = section(structure, view, position_mm)
    if view == "axial":
        return outlines
    # The steps between slices would hide differences of a millimetre, so only their risers' middles are kept.
    smoothed = []
    for outline in outlines:
        following = np.roll(outline, -1, axis=0)
        rises = outline[:, 1] != following[:, 1]
        at_an_end = np.isin(outline[:, 1], (outline[:, 1].min(), outline[:, 1].max()))
        both = np.stack([outline, (outline + following) / 2], axis=1)
        smoothed.append(both[np.column_stack([at_an_end, rises])])
    return smoothed


def _within(lines: list[Floats], low: Floats, high: Floats) -> list[Floats]:
    joined = shapely.MultiLineString([each for each in lines if len(each) > 1])
    parts = shapely.get_parts(shapely.clip_by_rect(joined, *low, *high))
    return [shapely.get_coordinates(part) for part in parts]


def dvh_chart(band: DvhBand, rectum: str, daily: bool) -> Chart:
    """The planned DVH against the estimated one, with its band over the course or from day to day."""
    middle, low, high = (
        (band.daily_mean_pct, band.daily_low_pct, band.daily_high_pct)
        if daily
        else (band.estimated_pct, band.low_pct, band.high_pct)
    )
    label = "Average fraction" if daily else "Estimated mean shape"
    spread = f"{BAND:.0%} of fractions" if daily else f"{BAND:.0%} interval"
    return Chart(
        title="DVH of a single fraction" if daily else "DVH for the whole course",
        description=f"The planned cumulative DVH, against the {label.lower()} with its {spread}.",
        x=Axis(label="One fraction's dose, scaled to the whole course (Gy)" if daily else "Dose (Gy)", low=0),
        y=Axis(label="Volume (%)", low=0, high=100),
        series=(
            Series(
                label=label, x=band.dose_gy, y=middle, low=low, high=high, spread_label=spread, ink="black"
            ),
            Series(
                label="Planned", x=band.dose_gy, y=band.planned_pct, ink=look_of(rectum)[0], stroke="dashed"
            ),
        ),
    )
