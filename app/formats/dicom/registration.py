"""Spatial registrations: rigid matrices between frames of reference."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.errors import AmbiguousError, InputError
from app.formats.dicom.files import read_dataset
from app.formats.sources import Source

Matrix = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Registration:
    """`matrices[frame]` takes the column (x, y, z, 1) from that frame into `frame_of_reference`."""

    source: Source
    uid: str
    frame_of_reference: str
    matrices: dict[str, Matrix]


def read_registration(source: Source) -> Registration:
    top = read_dataset(source)
    if "RegistrationSequence" not in top:
        raise top.stream.damaged("The registration has no matrices, or is cut short.")
    matrices = {}
    for item in top.items("RegistrationSequence"):
        steps = [
            np.reshape(step.numbers("FrameOfReferenceTransformationMatrix", 16), (4, 4))
            for step in item.first("MatrixRegistrationSequence").items("MatrixSequence")
        ]
        if steps and (frame := item.text("FrameOfReferenceUID")):
            matrices[frame] = np.linalg.multi_dot([np.eye(4), *reversed(steps)])
    return Registration(source, top.text("SOPInstanceUID"), top.text("FrameOfReferenceUID"), matrices)


def find_transform(registrations: Iterable[Registration], from_frame: str, to_frame: str) -> Matrix | None:
    """By the fewest registrations. Two equally short ways that disagree are refused."""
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
