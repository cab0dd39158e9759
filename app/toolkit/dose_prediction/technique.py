"""The reference plan's technique: as chosen, or else from the RTPLAN, the regimen and the targets' size."""

import numpy as np

from app.dosimetry.reference_plan.intent import (
    FEWEST_IN_ARC,
    FULL_ARC_DEG,
    NINE_FIELDS_DEG,
    Technique,
)
from app.formats.cases.case import Case
from app.formats.dicom.arcs import TurningBeam, turning_beams
from app.formats.dicom.plan import Plan
from app.formats.dicom.structure_set import StructureSet
from app.notices import Notice, report
from app.toolkit.contract.regimen import Regimen
from app.toolkit.dose_prediction.schemas import TechniqueChoice

_STEREOTACTIC_FRACTION_GY, _LIVER_FRACTION_GY, _MOST_FRACTIONS = 5.0, 4.5, 10
_LARGEST_STEREOTACTIC_CC = 300  # larger targets get 5 Gy a fraction too, as the rectum does, but evenly
_SMALL_CC, _MOST_STEREOTACTIC_GY = 60, 60
_COPLANAR_DEG, _SAME_FIELD_DEG, _LEAST_ARC_DEG, _FULL_ARC_DEG = 15, 4, 20, 300


def is_stereotactic(regimen: Regimen, target_cc: float, in_liver: bool) -> bool:
    """Whether such a course is usually planned with a hot target and a steep fall-off."""
    gy, fractions = regimen.prescription_gy or 0, regimen.fractions or sum(regimen.fraction_groups)
    if not fractions:
        return gy <= _MOST_STEREOTACTIC_GY and (in_liver or target_cc <= _SMALL_CC)
    least_gy = _LIVER_FRACTION_GY if in_liver else _STEREOTACTIC_FRACTION_GY
    is_ablative = fractions <= _MOST_FRACTIONS and gy / fractions >= 0.99 * least_gy
    return is_ablative and (in_liver or target_cc <= _LARGEST_STEREOTACTIC_CC)


def intended_plan(case: Case, scan: StructureSet, choice: str | None) -> Plan | None:
    """The chosen RTPLAN, or the only one of these contours. A prediction needs none."""
    return case.plan(scan, choice) if choice or len(case.plans_for(scan)) == 1 else None


def usual_technique(stereotactic: bool) -> Technique:
    return Technique(FULL_ARC_DEG if stereotactic else NINE_FIELDS_DEG, stereotactic)


def choose_technique(choice: TechniqueChoice, plan: Plan | None, stereotactic: bool) -> tuple[Technique, str]:
    """The technique, and its description with where each part came from."""
    if choice.target_dose:
        stereotactic = choice.target_dose == "stereotactic"
    if plan and (plan.is_brachy or plan.radiation_types - {"PHOTON"}):
        message = f"The plan “{plan.label}” is not all photon beams, but the reference plan is."
        report(Notice(code="other_modality", message=f"{message} Its doses don't hold for that modality."))
        plan = None
    angles, source = usual_technique(stereotactic).gantry_deg, "the default"
    if choice.beams:
        angles, source = FULL_ARC_DEG if choice.beams == "arc" else NINE_FIELDS_DEG, "as chosen"
    elif plan and any(beam.gantry_deg is not None for beam in plan.beams):
        angles, source = _planned_angles(plan)
    technique = Technique(angles, stereotactic)
    style = f"{'stereotactic' if stereotactic else 'homogeneous'} dose in the target"
    why = "as chosen" if choice.target_dose else "by the regimen and the target's size"
    return technique, f"{_beam_words(technique)} ({source}); {style} ({why})"


def _beam_words(technique: Technique) -> str:
    if technique.is_arc:
        return "A full arc" if technique.gantry_deg == FULL_ARC_DEG else "Partial arcs"
    if technique.gantry_deg == NINE_FIELDS_DEG:
        return "Nine equally spaced fields"
    return f"Fields at {', '.join(f'{angle:.0f}°' for angle in technique.gantry_deg)}"


def _planned_angles(plan: Plan) -> tuple[tuple[float, ...], str]:
    """The directions of a plan's beams. A full arc stands for those that can't be modelled."""
    beams = [beam for beam in turning_beams(plan) if beam.gantry_deg is not None]
    if any(abs(((beam.couch_deg or 0) + 180) % 360 - 180) > _COPLANAR_DEG for beam in beams):
        return FULL_ARC_DEG, "for the RTPLAN's non-coplanar beams"
    swept = np.unique(np.concatenate([_swept_deg(beam) for beam in beams]))
    if any(beam.clockwise_deg + beam.anticlockwise_deg >= _LEAST_ARC_DEG for beam in beams):
        places = (np.arange(FEWEST_IN_ARC) + 0.5) * len(swept) / FEWEST_IN_ARC
        angles = FULL_ARC_DEG if len(swept) >= _FULL_ARC_DEG else tuple(swept[places.astype(int)].tolist())
    else:
        fields = swept[np.diff(swept, prepend=-360) > _SAME_FIELD_DEG]
        angles = FULL_ARC_DEG if len(fields) >= FEWEST_IN_ARC else tuple(fields.tolist())
    if angles != FULL_ARC_DEG:
        # The engine's angles are those of a patient who lies head first and supine.
        position = plan.patient_position or "HFS"
        if position not in ("HFS", "HFP", "FFS", "FFP"):
            return FULL_ARC_DEG, "as the patient lies on the side"
        sign, turn = -1 if position.startswith("FF") else 1, 180 * position.endswith("P")
        angles = tuple(sorted((sign * angle + turn) % 360 for angle in angles))
    return angles, "as in the RTPLAN"


def _swept_deg(beam: TurningBeam) -> np.ndarray:
    """The whole degrees that a beam's gantry passes."""
    forward, back = beam.clockwise_deg, beam.anticlockwise_deg
    steps = np.arange(int(min(max(forward, back), 360)) + 1) * (1 if forward >= back else -1)
    return (np.rint(beam.gantry_deg or 0) + steps) % 360
