"""Structure sets drawn in untidy ways, from solids whose volumes are known."""

import numpy as np
from scipy.spatial.transform import Rotation

from app.dosimetry.phantoms import Ellipsoid
from app.notices import collecting
from tests.support.dicom_samples import box, case_of, structure_set

GLAND = Ellipsoid((25, 20, 24))  # 50.3 cc


def scan(slice_mm, reach_mm=60):
    steps = int(reach_mm / slice_mm)
    return slice_mm * np.arange(-steps, steps + 1)


def body(slice_mm):
    return "BODY", box(150, scan(slice_mm))


def drawn(solid, slices_mm, without=()):
    """Its contours, less those at the heights in `without`."""
    return [contour for contour in solid.contours(slices_mm, 24) if contour[0, 2] not in without]


def turned(contours, degrees):
    """Turned about x, y and z in turn, and rounded as an export is."""
    rotation = Rotation.from_euler("xyz", degrees, degrees=True)
    return [rotation.apply(np.array(contour, float)).round(2) for contour in contours]


def read_first(*rois):
    """The first of these (name, contours) as it is read from a file, and the codes of its notices."""
    with collecting() as notices:
        structure = case_of(structure_set(rois)).structure_set().structure(rois[0][0])
    return structure, [notice.code for notice in notices]


# Ways to make tidy contours untidy, and the notice that each should bring.
UNTIDY = {
    "alternate slices": (lambda contours: contours[::2], "interpolated_slices"),
    "undrawn slices": (lambda contours: contours[:4] + contours[6:], "interpolated_slices"),
    "tilted": (lambda contours: turned(contours, (0, 8, 0)), "oblique_contours"),
}
