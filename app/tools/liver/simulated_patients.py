"""Simulated liver patients: a wedge-shaped liver with one to three lesions, and a plan of 7 or 9 beams.

Their dose comes from the reference plan's engine, so they are no evidence for it or for a model of it.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import contourpy
import numpy as np

from app.dosimetry.dose import DoseGrid
from app.dosimetry.dvh import compute_dvh
from app.dosimetry.geometry.margins import Margins, expand
from app.dosimetry.geometry.structure import Structure
from app.dosimetry.reference_plan.intent import Organ, Target, Technique
from app.dosimetry.reference_plan.planner import Planner
from app.tools.liver.paper import Floats

SLICE_MM, GRID_MM = 2.5, 3.0
PRESCRIPTIONS_GY = (25, 30, 35, 40, 45, 50)
_CIRCLE = np.linspace(0, 2 * np.pi, 48, endpoint=False)


@dataclass(frozen=True)
class Ellipsoid:
    centre_mm: Floats
    radii_mm: Floats

    def grown(self, margin_mm: float) -> "Ellipsoid":
        return replace(self, radii_mm=self.radii_mm + margin_mm)

    def depth(self, x: Floats, y: Floats, z: Floats) -> Floats:
        """Positive inside."""
        (cx, cy, cz), (rx, ry, rz) = self.centre_mm, self.radii_mm
        return 1 - np.sqrt(((x - cx) / rx) ** 2 + ((y - cy) / ry) ** 2 + ((z - cz) / rz) ** 2)


@dataclass(frozen=True)
class Liver:
    """A large right lobe and a flat left one, blended, with a hollow underside. The patient's right is -x."""

    right: Ellipsoid
    left: Ellipsoid
    hollow: Ellipsoid

    def depth(self, x: Floats, y: Floats, z: Floats) -> Floats:
        lobes = np.logaddexp(7 * self.right.depth(x, y, z), 7 * self.left.depth(x, y, z))
        return -np.logaddexp(-lobes, 7 * self.hollow.depth(x, y, z)) / 7


@dataclass(frozen=True)
class LiverPatient:
    body_radii_mm: tuple[float, float]
    liver: Liver
    lesions: tuple[Ellipsoid, ...]
    margin_mm: float
    prescription_gy: float
    technique: Technique
    liver_weight: float  # how hard the planner spares the liver
    field_margin_mm: float = 3  # by which the plan treats more than the PTV

    def ptv_depth(self, x: Floats, y: Floats, z: Floats) -> Floats:
        return np.max([lesion.grown(self.margin_mm).depth(x, y, z) for lesion in self.lesions], axis=0)

    def axes_mm(self, steps_mm: tuple[float, float, float], border_mm: float) -> list[Floats]:
        """Positions along x, y and z that take in the liver and the PTV."""
        parts = [self.liver.right, self.liver.left, *(each.grown(self.margin_mm) for each in self.lesions)]
        return _axes(parts, steps_mm, border_mm)

    @cached_property
    def structures(self) -> list[Structure]:
        """The body, the liver, each GTV and the PTV."""
        x, y, z = self.axes_mm((GRID_MM, GRID_MM, SLICE_MM), 12)
        outline = np.column_stack([np.cos(_CIRCLE), np.sin(_CIRCLE)]) * self.body_radii_mm
        found = [
            Structure.from_contours("Body", [_at_height(outline, height) for height in z], z),
            _traced("Liver", self.liver.depth(*_mesh(x, y, z)), x, y, z),
        ]
        fine = _axes([each.grown(self.margin_mm) for each in self.lesions], (1.5, 1.5, SLICE_MM), 3)
        for number, lesion in enumerate(self.lesions, 1):
            name = f"GTV{number}" if len(self.lesions) > 1 else "GTV"
            found.append(_traced(name, lesion.depth(*_mesh(*fine)), *fine))
        return [*found, _traced("PTV", self.ptv_depth(*_mesh(*fine)), *fine)]

    def dose(self) -> DoseGrid:
        """The reference plan's dose, scaled until it covers the PTV as the starter protocols ask."""
        body, liver, *_, ptv = self.structures
        aimed_at = expand(ptv, Margins.uniform(self.field_margin_mm))
        organs = [Organ(liver, weight=self.liver_weight)]
        plan = Planner([Target(aimed_at, self.prescription_gy)], organs, self.technique, body).plan()
        x, y, z = self.axes_mm((GRID_MM,) * 3, 15)
        points_mm = np.stack(np.broadcast_arrays(*_mesh(x, y, z)), axis=-1)
        values_gy = plan.dose.nearest(points_mm.reshape(-1, 3))[0].reshape(points_mm.shape[:3])
        corner_mm = x[0], y[0], z[0]
        dvh = compute_dvh(ptv, DoseGrid.regular(values_gy, corner_mm, GRID_MM))
        cover_gy = min(dvh.dose_at(0.955), dvh.dose_at(1.0) / 0.91)
        return DoseGrid.regular(values_gy * self.prescription_gy / cover_gy, corner_mm, GRID_MM)

    def poorly_planned(self) -> "LiverPatient":
        """The same patient, with a wide margin and no thought for the liver."""
        return replace(self, field_margin_mm=9, liver_weight=0)


def simulate_patient(random: np.random.Generator, lesion_count: int | None = None) -> LiverPatient:
    size = random.normal(1, 0.06)

    def lobe(centre_mm: tuple[int, ...], radii_mm: tuple[int, ...]) -> Ellipsoid:
        return Ellipsoid(size * random.normal(centre_mm, 3), size * random.normal(1, 0.05, 3) * radii_mm)

    liver = Liver(
        lobe((-66, 0, 0), (62, 74, 76)), lobe((0, -36, 26), (72, 36, 36)), lobe((8, 36, -42), (62, 62, 62))
    )
    count = lesion_count or random.choice([1, 2, 3], p=[0.75, 0.2, 0.05])
    lesions: list[Ellipsoid] = []
    while len(lesions) < count:
        radius_mm = np.clip(random.lognormal(np.log(20 / count**0.3), 0.35), 7, 42)
        lesion = Ellipsoid(
            random.uniform((-130, -70, -70), (60, 70, 70)), radius_mm * random.uniform(0.85, 1.15, 3)
        )
        tips = lesion.centre_mm + 0.9 * np.vstack([np.diag(lesion.radii_mm), -np.diag(lesion.radii_mm)])
        apart = all(
            np.linalg.norm(lesion.centre_mm - e.centre_mm) > radius_mm + e.radii_mm.max() + 6 for e in lesions
        )
        if apart and liver.depth(*tips.T).min() > 0:
            lesions.append(lesion)

    # The beams fan around the side where the lesions are nearest to the skin.
    x_mm, y_mm, _ = np.mean([lesion.centre_mm for lesion in lesions], axis=0)
    middle_deg = np.degrees(np.arctan2(x_mm - 30, -y_mm)) + random.normal(0, 10)
    angles_deg = middle_deg + np.linspace(-0.5, 0.5, random.choice([7, 9])) * random.uniform(170, 230)
    technique = Technique(tuple((angles_deg.round() % 360).tolist()), stereotactic=True)
    liver_weight = random.lognormal(0, 0.6)
    body_radii_mm = (size * random.uniform(170, 195), size * random.uniform(115, 140))
    prescription_gy = float(random.choice(PRESCRIPTIONS_GY))
    return LiverPatient(
        body_radii_mm, liver, tuple(lesions), random.uniform(3, 5), prescription_gy, technique, liver_weight
    )


def _axes(parts: list[Ellipsoid], steps_mm: tuple[float, float, float], border_mm: float) -> list[Floats]:
    low = np.min([part.centre_mm - part.radii_mm for part in parts], axis=0) - border_mm
    high = np.max([part.centre_mm + part.radii_mm for part in parts], axis=0) + border_mm
    return [
        step * np.arange(a // step, b // step + 2) for a, b, step in zip(low, high, steps_mm, strict=True)
    ]


def _mesh(x: Floats, y: Floats, z: Floats) -> tuple[Floats, Floats, Floats]:
    return x[None, None, :], y[None, :, None], z[:, None, None]


def _at_height(outline_mm: Floats, z_mm: float) -> Floats:
    return np.column_stack([outline_mm, np.full(len(outline_mm), z_mm)])


def _traced(name: str, depth: Floats, x: Floats, y: Floats, z: Floats) -> Structure:
    contours = [
        _at_height(np.asarray(line), height)
        for plane, height in zip(depth, z, strict=True)
        if plane.max() > 0
        for line in contourpy.contour_generator(x, y, plane, line_type="Separate").lines(0)
    ]
    return Structure.from_contours(name, contours, z)
