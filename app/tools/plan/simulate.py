"""Simulated prostate plans as DICOM files, and the Plan tool's part of the demo.

The dose is a formula of the distance from the PTV, and no beam is modelled.
"""

from pathlib import Path

import numpy as np

from app.dosimetry.dose import DoseGrid
from app.dosimetry.phantoms import Cylinder, Ellipsoid, Sphere
from app.formats.dicom import writing
from app.formats.patient import Patient
from app.toolkit.commissioning.phantom_cases import contoured
from app.toolkit.contract.demo_kit import DemoKit, Example, write_files, write_zip

PAPER_PATIENTS = 24  # the tool follows no paper, and this is enough for a distribution
PRESCRIPTION_GY, FRACTIONS = 60, 20
_DATE = "2026-01-12"
_SLICE_MM, _VOXEL_MM, _MARGIN_MM = 3, 3, 6
_REACH_MM = np.array([132, 75, 81])
_DEMO_SEED = 2026


def dicom_files(
    label: str, seed: int, number: int, falloffs_mm: dict[str, float] | None = None
) -> dict[str, bytes]:
    """One patient's files by name. Each plan has a label, and the distance in which its dose falls by 63%."""
    random = np.random.default_rng([seed, number])
    x_mm, y_mm, z_mm = (np.array([23, 18, 21]) * random.uniform(0.85, 1.15)).tolist()
    bladder_mm, gap_mm = random.uniform(26, 33), random.uniform(1, 6)
    ptv = Ellipsoid((x_mm + _MARGIN_MM, y_mm + _MARGIN_MM, z_mm + _MARGIN_MM))
    solids = {
        "Prostate": Ellipsoid((x_mm, y_mm, z_mm)),
        "PTV_6000": ptv,
        "Rectum": Cylinder(14, 78, (0, y_mm + gap_mm + 14, 0)),
        "Bladder": Sphere(bladder_mm, (0, -24, z_mm + bladder_mm - 10)),
        "Femur_Head_L": Sphere(22, (92, 0, 6)),
        "Femur_Head_R": Sphere(22, (-92, 0, 6)),
    }
    patient = Patient(id=f"SIM-PLAN-{label}", name=f"Simulated, Plan {label}")
    frame = writing.new_uid("plan", label, seed)
    contours = writing.structure_set_file(
        patient, contoured(solids, _SLICE_MM), frame, label="Prostate", date=_DATE, simulated=True, seed=seed
    )
    files = {"RS.dcm": contours}
    for index, (name, falloff_mm) in enumerate((falloffs_mm or {"VMAT": random.uniform(12, 30)}).items(), 1):
        files[f"RP{index}.dcm"] = plan = writing.plan_file(
            patient,
            frame,
            structure_set=contours,
            prescription_gy=PRESCRIPTION_GY,
            fractions=FRACTIONS,
            label=name,
            date=_DATE,
            simulated=True,
            seed=seed,
        )
        files[f"RD{index}.dcm"] = writing.dose_file(
            patient, _dose(ptv, falloff_mm), frame, plan=plan, date=_DATE, simulated=True, seed=seed
        )
    return files


def _dose(ptv: Ellipsoid, falloff_mm: float) -> DoseGrid:
    """A dose that peaks mid-PTV, holds the prescription at its surface, and falls off outside."""
    axes = [np.arange(-reach, reach + 1, _VOXEL_MM, dtype=float) for reach in _REACH_MM]
    points_mm = np.stack(np.meshgrid(*axes[::-1], indexing="ij")[::-1], axis=-1)
    scaled = np.linalg.norm(points_mm / ptv.semi_axes_mm, axis=-1)
    outside_mm = np.linalg.norm(points_mm, axis=-1) * (1 - 1 / np.maximum(scaled, 1))
    inside = 1.005 + 0.03 * (1 - np.minimum(scaled, 1) ** 2)
    shares = inside * (0.04 + 0.96 * np.exp(-((outside_mm / falloff_mm) ** 1.5)))
    return DoseGrid.regular(PRESCRIPTION_GY * shares, tuple(-_REACH_MM), _VOXEL_MM)


def write_samples(folder: Path, count: int = PAPER_PATIENTS, seed: int = 0) -> list[Path]:
    """A folder of DICOM files for each patient."""
    folders = []
    for number in range(1, count + 1):
        label = f"{seed}-{number:03}" if seed else f"{number:03}"
        folders.append(write_files(folder / f"plan-{label}", dicom_files(label, seed, number)))
    return folders


def _demo_samples(folder: Path) -> dict[str, str]:
    samples = {
        "plan-prostate.zip": ({"VMAT": 14.0}, "A prostate plan of 60 Gy in 20 fractions"),
        "plan-two-plans.zip": (
            {"Conformal": 45.0, "VMAT": 16.0},
            "Two prostate plans, of which one misses goals",
        ),
    }
    for number, (name, (falloffs_mm, _)) in enumerate(samples.items()):
        write_zip(folder / name, dicom_files("AB"[number], _DEMO_SEED, number, falloffs_mm).items())
    return {name: words for name, (_, words) in samples.items()}


DEMO = DemoKit(
    tool="plan",
    samples=_demo_samples,
    examples=(
        Example("plan.prediction", {}, "plan-prostate.zip"),
        Example("plan.check", {}, "plan-prostate.zip"),
        Example("plan.check", {"plan": "Conformal", "compare_plan": "VMAT"}, "plan-two-plans.zip"),
    ),
)
