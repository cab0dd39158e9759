"""Public plans set up as reference plans, and balls, for the tests and the benchmarks."""

from dataclasses import dataclass

import numpy as np

from app.dosimetry.dvh import compute_dvh
from app.dosimetry.geometry.structure import Structure
from app.dosimetry.reference_plan.intent import FULL_ARC_DEG, NINE_FIELDS_DEG, Organ, Target, Technique
from app.dosimetry.reference_plan.planner import Planner
from app.formats.cases.intake import find_cases

# RTOG 0813 and 0915: the PTV's volume in cc, and the R50% of an acceptable variation.
R50_VARIATION = {7.4: 6.0, 13.2: 5.8, 22: 5.5, 34: 5.3, 50: 5.0, 70: 4.8, 95: 4.4, 126: 4.0, 163: 3.7}


@dataclass(frozen=True)
class PublicPlan:
    targets_gy: dict[str, float]
    organs: dict[str, str]  # the file's name, and TG-263's
    technique: Technique
    body: str | None = None

    def read(self, case):
        """The case's planner, and the real DVH of each organ. Structures that it lacks are left out."""
        contours = case.structure_set()
        drawn = {name for name in contours.names if not contours.is_empty(name)}
        targets = [Target(contours.structure(n), gy) for n, gy in self.targets_gy.items() if n in drawn]
        organs = [Organ.usual(contours.structure(n), tg263) for n, tg263 in self.organs.items() if n in drawn]
        body = contours.structure(self.body) if self.body else None
        dose = case.dose(contours, next(iter(case.dose_choices(contours))))
        real = {organ.structure: compute_dvh(organ.structure, dose) for organ in organs}
        return Planner(targets, organs, self.technique, body), real


OPENKBP = PublicPlan(
    {"PTV_7000": 70, "PTV_6300": 63, "PTV_5600": 56},
    {name: name for name in ("Parotid_L", "Parotid_R", "Bone_Mandible", "Brainstem")},
    Technique(NINE_FIELDS_DEG),
)
CLINICAL = {
    "head_neck_pinnacle": PublicPlan(
        {"PTV1_50Gy": 50, "PTV2_14 G": 64, "PTV3_6 Gy": 70},
        {
            "BrainStem": "Brainstem",
            "BrachialPlexus_R": "BrachialPlex_R",
            "Brachial Plexus_L": "BrachialPlex_L",
            "Esophagus_cervico thoracic": "Esophagus",
            "Esophagus_post cricoid": "Esophagus",
            "OralCavity": "Cavity_Oral",
            **{name: name for name in ("Cochlea_R", "Cochlea_L", "Parotid_R", "Parotid_L")},
            **{name: name for name in ("Lips", "SpinalCord", "Brain")},
        },
        Technique(FULL_ARC_DEG),
        "ext",
    ),
    "brain_pinnacle": PublicPlan(
        {"PTV 1mm (off brainstem)": 25},
        {
            "Brainstem": "Brainstem",
            "Medulla": "Brainstem",
            "Chiasm": "OpticChiasm",
            "Optic Nerve R": "OpticNrv_R",
            "Optic nerve L": "OpticNrv_L",
            "Brain": "Brain",
        },
        Technique(FULL_ARC_DEG, stereotactic=True),
        "External",
    ),
    # Its files state no prescriptions, so each lesion's is its D95% in the arc plan.
    "brain_two_plans_raystation": PublicPlan(
        {"PTV_1": 42.2, "PTV_2": 37.9, "PTV_3": 43.2, "PTV_4": 35.5, "PTV_5": 36.4},
        {"BRAIN - PTV": "Brain-PTV", "OPTIC STRUCTURES": "OpticNrv", "BRAIN STEM": "Brainstem"},
        Technique(FULL_ARC_DEG, stereotactic=True),
        "BODY",
    ),
    "breast": PublicPlan(
        {"Tumor Bed Block": 14},
        {"Heart": "Heart", "Lt Lung": "Lung_L", "Breast": "Breast_L"},
        Technique((327, 0, 56, 150)),
        "BODY",
    ),
}


def only_case(path):
    (case,) = find_cases([path]).cases
    return case


def mean_dose_errors(public_plan, case):
    """The reference plan's mean dose less the real one for each organ, over the top prescription."""
    planner, real = public_plan.read(case)
    plan = planner.plan()
    return (
        np.array([plan.dvh(organ).mean_gy - dvh.covered_mean_gy for organ, dvh in real.items()]) / plan.top_gy
    )


def ball(volume_cc, centre_mm=(0, 0, 0), name="Ball"):
    radius_mm = (750 * volume_cc / np.pi) ** (1 / 3)
    turn = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    circle = np.column_stack([np.cos(turn), np.sin(turn), 0 * turn])
    heights_mm = radius_mm * np.linspace(-1, 1, 61)[1::2]
    return Structure.from_contours(
        name, [circle * np.sqrt(radius_mm**2 - z**2) + (0, 0, z) + centre_mm for z in heights_mm]
    )


def ball_in_liver(liver, volume_cc, gantry_deg):
    """The mean liver dose over the prescription, and R50%, of a stereotactic plan for a central ball."""
    target = Target(ball(volume_cc, liver.centroid_mm), 50)
    plan = Planner([target], [Organ(liver)], Technique(gantry_deg, stereotactic=True)).plan()
    half_cc = (
        np.einsum("kji,i,j,k", plan.dose.values_gy >= 25, *map(np.gradient, plan.dose.offsets_mm)) / 1000
    )
    return plan.dvh(liver).mean_gy / 50, half_cc / volume_cc
