"""The estimate as a new structure set. It holds no clinical contour, so importing it replaces none."""

import hashlib
from typing import Any

from app.dosimetry.geometry.structure import Structure
from app.errors import InputError
from app.formats.cases.case import Case
from app.formats.dicom.writing import structure_set_file
from app.toolkit.models.model_file import ModelFile
from app.tools.rectum.method.forecast import Forecast


def export(
    case: Case, worked: Forecast, covered: Structure, model: ModelFile[Any] | None
) -> dict[str, bytes]:
    """The RTSTRUCT of the mean shape and the coverage volume, by its file name."""
    planning = worked.series.planning.structure_set
    if not planning.frame_of_reference:
        raise InputError(
            "The structure set names no frame of reference, so an export couldn't be placed on its scan.",
            "Export it again from the planning system.",
            file=planning.source.name,
        )
    structures = [worked.mean, covered]
    label = "Rectum own mean"
    if model:
        label = "SIMULATED model" if model.origin == "simulated" else "Rectum estimate"
    data = structure_set_file(
        case.patient,
        structures,
        planning.frame_of_reference,
        label=label,
        simulated=case.simulated,
        like=planning,
        # A planning system treats CONTROL as a helper for optimisation, and not as an organ.
        roi_types=dict.fromkeys((each.name for each in structures), "CONTROL"),
        seed=planning.uid,
    )
    # Named by its content, so that it can't overwrite another patient's or another estimate's.
    return {f"RS.rectum-estimate.{hashlib.sha256(data).hexdigest()[:12]}.dcm": data}
