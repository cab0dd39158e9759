"""The DVH with its band, and the rings as a chart and on a slice."""

from collections.abc import Sequence

import contourpy
import numpy as np
import shapely

from app.dosimetry.dose import DoseGrid
from app.dosimetry.geometry.distances import signed_distance_mm
from app.dosimetry.geometry.sections import isodose_levels
from app.toolkit.display.charts import Axis, Chart, Series
from app.toolkit.display.drawings import Drawing
from app.toolkit.display.looks import OVERLAY_INKS, isodose_look, look_of
from app.toolkit.display.slices import Layer, slice_drawing
from app.toolkit.dose_prediction import display
from app.toolkit.protocols.display import goal_marks
from app.toolkit.protocols.judging import GoalResult
from app.tools.liver.display.tables import organ_words
from app.tools.liver.method.planned import Planned
from app.tools.liver.method.prediction import Predicted
from app.tools.liver.method.rings import Anatomy
from app.tools.liver.method.structures import Contoured
from app.tools.liver.paper import EDGES_MM, RING_COUNT, RING_WIDTH_MM, Floats
from app.tools.liver.schemas import RingsResult

_ISODOSE_SHARES = (1.0, 0.5, 0.3)
_PIXELS_ACROSS = 70


def _rounded(values: Floats) -> tuple[float, ...]:
    return tuple(np.round(values, 3).tolist())


def dvh_chart(predicted: Predicted, goals: Sequence[GoalResult], planned: Planned | None = None) -> Chart:
    """The organ's DVH, with the limits of those `goals` that are its own, which come first."""
    result, outlook, series = predicted.result, predicted.forecast, []
    gy = result.prescription_gy
    assert gy
    if outlook:
        label = "Predicted" if outlook.band else "Reference plan"
        series.append(display.predicted_series(label, outlook, gy, "black"))
    if planned:
        ink, _ = look_of(planned.found.whole_organ.name)
        series.append(display.planned_series("Planned", planned.dvh, ink, "dashed"))
    marks = list(goal_marks(goals[: len(predicted.goals.own)], result.organ_cc, "red"))
    return display.dvh_chart(f"DVH of the {organ_words(result)}", series, marks, gy)


def ring_chart(result: RingsResult, half_width: bool) -> Chart:
    middles_mm, shares_pct = EDGES_MM[1:] - RING_WIDTH_MM / 2, 100 * np.array(result.ring_fractions)
    return Chart(
        title="Share of the organ in each ring",
        description="The organ's volume in each 5 mm ring around the targets.",
        x=Axis(label="Distance from the targets (mm)", low=0, high=EDGES_MM[-1]),
        y=Axis(label="Volume (%)", low=0),
        series=(Series(label="Ring", x=_rounded(middles_mm), y=_rounded(shares_pct), mark="bars"),),
        half_width=half_width,
    )


def _slice_mm(anatomy: Anatomy) -> float:
    """The z of the slice to show: where the target is widest, or else where the organ is nearest to it."""
    organ, target = anatomy.organ, anatomy.target
    target_mm2 = np.append(target.outlines.areas_mm2, 0)[target.slab_at(organ.z_mm)]
    area = target_mm2 * np.sqrt(organ.outlines.areas_mm2)
    if area.any():
        return float(organ.z_mm[np.argmax(area)])
    return float(anatomy.points_mm[len(anatomy.points_mm) // 20, 2])


def _outlines(found: Contoured, z_mm: float) -> list[Layer]:
    organ, anatomy, used = found.whole_organ, found.anatomy, found.definition
    layers = [Layer(used.organ, organ.outlines_at(z_mm), *look_of(organ.name), fill=0.04)]
    for label, structure, fill in (
        (", ".join(used.target), anatomy.target, 0),
        (used.high_target or "", anatomy.high_target, 0),
        (", ".join(used.minus), found.lesions, 0.2),
    ):
        if structure:
            layers.append(Layer(label, structure.outlines_at(z_mm), *look_of(structure.name), fill=fill))
    return [layer for layer in layers if layer.outlines_mm]


def ring_slice(found: Contoured) -> Drawing:
    """The rings on one axial slice, as in the paper's Figure 1."""
    anatomy = found.anatomy
    z_mm = _slice_mm(anatomy)
    organ = anatomy.organ.polygon(int(anatomy.organ.slab_at(z_mm)))
    left, front, right, back = organ.bounds
    x_mm, y_mm = np.linspace((left - 1, front - 1), (right + 1, back + 1), _PIXELS_ACROSS).T
    points_mm = np.stack(np.broadcast_arrays(x_mm, y_mm[:, None], z_mm), axis=-1)
    distance_mm = signed_distance_mm(points_mm, anatomy.target).reshape(points_mm.shape[:2])
    tracer = contourpy.contour_generator(x_mm, y_mm, distance_mm, fill_type="OuterOffset")

    def ring(index: int) -> list[np.ndarray]:
        traced = zip(*tracer.filled(EDGES_MM[index], EDGES_MM[index + 1]), strict=True)
        parts = [np.split(points, offsets[1:-1]) for points, offsets in traced]
        pieces = shapely.intersection(
            [shapely.Polygon(outer, holes).buffer(0) for outer, *holes in parts], organ
        )
        return [shapely.get_coordinates(each) for each in shapely.get_rings(shapely.get_parts(pieces))]

    layers = [
        Layer(f"Ring {i + 1}", ring(i), ink, fill=0.45, width=0.3) for i, ink in enumerate(OVERLAY_INKS)
    ]
    later = [outline for i in range(len(OVERLAY_INKS), RING_COUNT, 2) for outline in ring(i)]
    layers.append(Layer("Rings 6 to 20, in stripes", later, "grey", fill=0.16, width=0.3))
    drawn = [layer for layer in layers if layer.outlines_mm]
    return slice_drawing(f"Rings at z = {z_mm:.1f} mm", [*drawn, *_outlines(found, z_mm)], half_width=True)


def dose_slice(found: Contoured, dose: DoseGrid, prescription_gy: float) -> Drawing:
    z_mm = _slice_mm(found.anatomy)
    levels_gy, layers = [share * prescription_gy for share in _ISODOSE_SHARES], _outlines(found, z_mm)
    for rank, lines in enumerate(isodose_levels(dose, "axial", z_mm, levels_gy)):
        label = f"{levels_gy[rank]:.3g} Gy ({_ISODOSE_SHARES[rank]:.0%})"
        layers.append(Layer(label, lines, *isodose_look(rank), width=1.3, closed=False))
    return slice_drawing(f"Planned dose at z = {z_mm:.1f} mm", layers, half_width=True)
