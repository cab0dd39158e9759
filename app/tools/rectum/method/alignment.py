"""Bringing a repeat scan into the planning scan's frame. The rectum itself is never what is aligned."""

from collections.abc import Mapping

import numpy as np

from app.errors import AmbiguousError, InputError
from app.formats.cases.case import Case, StructureSet
from app.formats.names import candidates
from app.toolkit.contract.mapping import named
from app.tools.rectum.paper import Floats
from app.tools.rectum.schemas import Alignment, ScanInputs


def align(
    case: Case, repeat: StructureSet, planning: StructureSet, inputs: ScanInputs, aliases: Mapping[str, str]
) -> tuple[Alignment, Floats]:
    """How the scan is aligned, and the rigid 4 × 4 matrix that does it."""
    if inputs.align == "auto":
        if repeat.frames & planning.frames:
            return "frame_of_reference", np.eye(4)
        matrix = case.transform(repeat.frame_of_reference, planning.frame_of_reference)
        if matrix is not None:
            return "registration", matrix
    there, here = _prostates(repeat, planning, named(inputs.prostate), aliases)
    if not there or not here:
        why = "" if inputs.align == "prostate" else "no frame of reference or registration joins them, and "
        raise InputError(
            f"It can't be aligned with the planning scan: {why}"
            f"no prostate was found in {'it' if here else 'the planning scan'}.",
            "Add the registration (REG), name a prostate that both scans have, or leave the scan out.",
        )
    matrix = np.eye(4)
    matrix[:3, 3] = planning.structure(here).centroid_mm - repeat.structure(there).centroid_mm
    return "prostate_centroid", matrix


def _prostates(
    repeat: StructureSet, planning: StructureSet, given: list[str], aliases: Mapping[str, str]
) -> tuple[str | None, str | None]:
    """The name in each scan of one organ to align on: the prostate in both, or else the CTV in both."""
    if given:
        return same_name(repeat, given[0]), given[0]
    in_planning = None
    for standard in ("Prostate", "CTV"):
        there, here = (drawn(each, standard, aliases) for each in (repeat, planning))
        in_planning = in_planning or next(iter(here), None)
        in_both = [(other, name) for name in here if (other := same_name(repeat, name))]
        if len(in_both) == 1:
            return in_both[0]
        if len(there) == len(here) == 1:
            return there[0], here[0]
        if there and here:
            cause = f"It must be aligned on the prostate, which could be any of: {', '.join(here)}."
            raise AmbiguousError(cause, "Name the one that you mean.", field="prostate")
    return None, in_planning


def drawn(structure_set: StructureSet, standard: str, aliases: Mapping[str, str]) -> list[str]:
    """The structures with contours whose names mean this TG-263 name."""
    names = candidates(structure_set.names, standard, aliases)
    return [name for name in names if not structure_set.is_empty(name)]


def same_name(structure_set: StructureSet, name: str) -> str | None:
    """The structure of this name, in any letter case, if it has contours."""
    alike = (each for each in structure_set.names if each.casefold() == name.casefold())
    return next((each for each in alike if not structure_set.is_empty(each)), None)
