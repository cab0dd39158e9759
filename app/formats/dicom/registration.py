"""Spatial registrations: rigid matrices between frames of reference."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.errors import AmbiguousError, InputError
from app.formats.dicom.files import read_dataset
from app.formats.dicom.structure_set import StructureSet
from app.formats.sources import Source
from app.notices import Notice, report

Matrix = NDArray[np.float64]
_TO_SERIES = ("ReferencedFrameOfReferenceSequence", "RTReferencedStudySequence", "RTReferencedSeriesSequence")
_UNPLACED = Notice(
    code="registration_unused",
    message="A registration was not used: it names no frame of reference, and its images are not those of "
    "one structure set among the files. Export it again with the structure sets.",
)


@dataclass(frozen=True, eq=False)
class Registration:
    """`matrices[frame]` takes the column (x, y, z, 1) from that frame into `frame_of_reference`.

    `notices` say which of its matrices can't be used.
    """

    source: Source
    uid: str
    frame_of_reference: str
    matrices: dict[str, Matrix]
    notices: tuple[Notice, ...] = ()


def read_registration(source: Source, structure_sets: Sequence[StructureSet] = ()) -> Registration:
    """Read a registration. A matrix that names only images takes the frame of the contours on them."""
    top = read_dataset(source)
    if "RegistrationSequence" not in top:
        raise top.stream.damaged("The registration has no matrices, or is cut short.")
    matrices, notices = {}, []
    for item in top.items("RegistrationSequence"):
        steps = [
            np.reshape(step.numbers("FrameOfReferenceTransformationMatrix", 16), (4, 4))
            for step in item.first("MatrixRegistrationSequence").items("MatrixSequence")
        ]
        if not steps:
            continue
        matrix = np.linalg.multi_dot([np.eye(4), *reversed(steps)])
        images = set(item.references("ReferencedImageSequence"))
        if frame := item.text("FrameOfReferenceUID") or _frame_of(images, structure_sets):
            matrices[frame] = matrix
        # The fixed scan's own item is the identity, and nothing is lost with it.
        elif not np.allclose(matrix, np.eye(4)):
            notices.append(_UNPLACED)
    uid, fixed_frame = top.text("SOPInstanceUID"), top.text("FrameOfReferenceUID")
    return Registration(source, uid, fixed_frame, matrices, tuple(notices))


def _frame_of(images: set[str], structure_sets: Sequence[StructureSet]) -> str:
    frames = {each.frame_of_reference for each in structure_sets if images & _images_under(each.source)}
    return frames.pop() if len(frames) == 1 else ""


def _images_under(structure_set: Source) -> set[str]:
    """The UIDs of the images that a structure set lists, for its series or for a contour."""
    top, listing = read_dataset(structure_set), []
    for path in (_TO_SERIES, ("ROIContourSequence", "ContourSequence")):
        items = [top]
        for keyword in path:
            items = [inner for item in items for inner in item.items(keyword)]
        listing += items
    return {uid for item in listing for uid in item.references("ContourImageSequence")}


def find_transform(registrations: Sequence[Registration], from_frame: str, to_frame: str) -> Matrix | None:
    """The matrix between two frames by the fewest registrations. Equally short ways have to agree."""
    report(*(notice for registration in registrations for notice in registration.notices))
    if not from_frame or not to_frame:
        return None
    links = [
        (frame, registration.frame_of_reference, matrix, registration.source.name)
        for registration in registrations
        for frame, matrix in registration.matrices.items()
        if frame != registration.frame_of_reference
    ]
    # Each frame reached so far, with every equally short way there and the files along it.
    reached: dict[str, list[tuple[Matrix, tuple[str, ...]]]] = {from_frame: [(np.eye(4), ())]}
    while to_frame not in reached:
        step: dict[str, list[tuple[Matrix, tuple[str, ...]]]] = {}
        for moving, fixed, matrix, name in links:
            for near, far in ((moving, fixed), (fixed, moving)):
                if near in reached and far not in reached:
                    move = matrix if near == moving else np.linalg.pinv(matrix)
                    ways = step.setdefault(far, [])
                    for way, names in reached[near]:
                        if len(ways) < 2 and not any(np.allclose(move @ way, w, atol=1e-3) for w, _ in ways):
                            ways.append((move @ way, (*names, name)))
        if not step:
            return None
        reached |= step
    (matrix, names), *others = reached[to_frame]
    if others:
        files = ", ".join(sorted({*names, *others[0][1]}))
        raise AmbiguousError(f"The registrations {files} disagree.", "Keep only the one that was approved.")
    rotation = matrix[:3, :3]
    rigid = np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-3) and np.linalg.det(rotation) > 0
    if not rigid or not np.allclose(matrix[3], [0, 0, 0, 1], atol=1e-6):
        raise InputError("The registration isn't rigid.", "Export a rigid one.", file=", ".join(names))
    return matrix
