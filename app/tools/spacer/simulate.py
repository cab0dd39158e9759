"""Simulated prostate patients: structure sets to assess, and cohorts to refit the spacer model on."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from app.dosimetry.geometry.structure import Structure
from app.formats.dicom.writing import new_uid, plan_file, structure_set_file
from app.formats.patient import Patient
from app.formats.tables.csv_export import write_csv
from app.toolkit.contract.demo_kit import DemoKit, Example, write_zip
from app.tools.spacer.method.equations import PUBLISHED
from app.tools.spacer.paper import PATIENTS, Floats, build_ptv

PAPER_PATIENTS = PATIENTS
_SLICES_MM = np.arange(-60, 80.1, 2.0)
_ANGLES = np.linspace(0, 2 * np.pi, 72, endpoint=False)
_SCAN_DATE = "2026-03-02"


@dataclass(frozen=True)
class Pelvis:
    gap_mm: float = 0.5  # between the prostate and the rectum, at mid-gland
    prostate_scale: float = 1  # of a gland of 40 cc
    rectum_radius_mm: float = 14.5


def _stack(name: str, y_mm: Floats, across_mm: Floats, deep_mm: Floats, flat: float = 0) -> Structure:
    """An oval on each slice where `across_mm` is positive. `flat` squares off its posterior side."""
    cos, sin = np.cos(_ANGLES), np.sin(_ANGLES)
    contours = [
        np.column_stack([a * cos * (1 + flat * sin), y + b * sin, np.full(len(cos), z)])
        for z, y, a, b in zip(_SLICES_MM, y_mm, across_mm, deep_mm, strict=True)
        if a > 0
    ]
    return Structure.from_contours(name, contours, _SLICES_MM)


def _dome(centre_mm: float, half_length_mm: float) -> Floats:
    return np.sqrt(np.clip(1 - ((_SLICES_MM - centre_mm) / half_length_mm) ** 2, 0, None))


def structures(pelvis: Pelvis, with_ptv: bool = True) -> list[Structure]:
    z_mm, size = _SLICES_MM, pelvis.prostate_scale ** (1 / 3)
    gland = _dome(0, 21.5 * size) * size
    ctv = _stack("CTV_Prostate", 0.1 * z_mm, 24 * gland * (1 + 0.008 * z_mm), 18.5 * gland, flat=0.18)
    # The rectum swells to its ampulla behind the gland, and bends back along the sacrum above it.
    radius_mm = pelvis.rectum_radius_mm * (0.72 + 0.42 * np.exp(-(((z_mm - 12) / 32) ** 2)))
    radius_mm = radius_mm * ((z_mm >= -46) & (z_mm <= 62))
    front_mm = 18.5 * size + pelvis.gap_mm + 0.1 * z_mm + 0.002 * z_mm**2
    rectum = _stack("Rectum", front_mm + radius_mm, 1.15 * radius_mm, radius_mm, flat=-0.15)
    bulb = _dome(21.5 * size + 26, 27)
    bladder = _stack("Bladder", np.full(len(z_mm), -14.0), 38 * bulb, 33 * bulb)
    ptv = [build_ptv(ctv, PUBLISHED.treatment.margins_mm).renamed("PTV_Prostate")] if with_ptv else []
    return [ctv, *ptv, rectum, bladder]


def patient(number: int) -> Patient:
    return Patient(
        f"SIM-PROSTATE-{number:02d}", f"Simulated, Prostate {number:02d}", f"{1948 + number}-01-01"
    )


def case_files(
    number: int, pelvis: Pelvis, *, with_ptv: bool = True, regimen: tuple[float, int] | None = (60, 20)
) -> dict[str, bytes]:
    """A structure set and, given a regimen in Gy and fractions, a plan that refers to it."""
    who, frame = patient(number), new_uid("prostate", number)
    drawn = structures(pelvis, with_ptv)
    files = {
        "RS.dcm": structure_set_file(
            who, drawn, frame, label="Planning CT", date=_SCAN_DATE, simulated=True, seed=0
        )
    }
    if regimen:
        files["RP.dcm"] = plan_file(
            who,
            frame,
            structure_set=files["RS.dcm"],
            prescription_gy=regimen[0],
            fractions=regimen[1],
            label="Prostate VMAT",
            date=_SCAN_DATE,
            simulated=True,
            seed=0,
        )
    return files


@dataclass(frozen=True)
class Practice:
    """How a simulated clinic's V55Gy follows from anatomy. The defaults are near the published Model 2."""

    per_overlap_pct: float = 1.37
    per_ctv_pct: float = 0.009
    per_distance_cm: float = 0
    spared: float = 0.78  # the share of V55Gy that a spacer takes away
    sd_pct: float = 1.2


AS_PUBLISHED = Practice()
STEEPER_FALL_OFF = Practice(
    per_overlap_pct=1.1, per_ctv_pct=0.02, per_distance_cm=-2.5, spared=0.85, sd_pct=0.8
)


def draw_cohort(count: int, seed: int, practice: Practice = AS_PUBLISHED) -> dict[str, Floats]:
    """Columns of a cohort table, with anatomy spread about as in the paper's Table 3."""
    rng = np.random.default_rng(seed)
    rectum_cc = rng.lognormal(4.3, 0.36, count).clip(30, 170)
    ctv_cc = rng.lognormal(3.62, 0.33, count).clip(20, 100)
    overlap_cc = (rng.gamma(3, 0.8, count) * (ctv_cc / 40) ** 0.3).clip(
        0.1, np.minimum(6.5, 0.11 * rectum_cc)
    )
    wall_cc = 1.9 * rectum_cc ** (2 / 3) * rng.lognormal(0, 0.06, count)
    distance_cm = (
        2.18 + 0.003 * (rectum_cc - 79) - 0.07 * (overlap_cc - 2.4) + rng.normal(0, 0.2, count)
    ).clip(1.5, 3)
    expected_pct = (
        0.67
        + practice.per_overlap_pct * 100 * overlap_cc / rectum_cc
        + practice.per_ctv_pct * 100 * ctv_cc / rectum_cc
        + practice.per_distance_cm * (distance_cm - 2.18)
    )
    pre_pct = (expected_pct + rng.normal(0, practice.sd_pct, count)).clip(0.1)
    post_pct = ((1 - practice.spared) * pre_pct + rng.normal(0, practice.sd_pct / 2, count)).clip(0)
    columns = {
        "rectum_cc": rectum_cc,
        "ctv_cc": ctv_cc,
        "overlap_cc": overlap_cc,
        "wall_cc": wall_cc,
        "distance_cm": distance_cm,
        "pre_rv55_pct": pre_pct,
        "post_rv55_pct": post_pct,
    }
    return {name: column.round(2) for name, column in columns.items()}


def cohort_csv(columns: Mapping[str, Floats]) -> bytes:
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return write_csv(
        ["patient_id", *columns, "prescription_gy", "fractions", "simulated"],
        [[f"SIM-SPACER-{number:03d}", *row, 60, 20, "yes"] for number, row in enumerate(rows, 1)],
    )


def write_samples(folder: Path, count: int, seed: int) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "spacer-cohort.csv"
    path.write_bytes(cohort_csv(draw_cohort(count, seed, STEEPER_FALL_OFF)))
    return [path]


def _demo_samples(folder: Path) -> dict[str, str]:
    (table,) = write_samples(folder, 60, seed=1)
    cases = {
        "prostate-01.zip": (case_files(1, Pelvis(-0.5, 1.15)), "A rectum that presses on the prostate"),
        "prostate-02.zip": (
            case_files(2, Pelvis(2.5, 0.85, 15.5), with_ptv=False, regimen=None),
            "A rectum that lies clear of the prostate, with no PTV or plan",
        ),
        "prostate-03.zip": (case_files(3, Pelvis(), regimen=(36.25, 5)), "SBRT, which has no model"),
    }
    for name, (files, _) in cases.items():
        write_zip(folder / name, files.items())
    described = {name: description for name, (_, description) in cases.items()}
    return described | {table.name: "60 patients with V55Gy before and after a spacer, to refit the model on"}


def _typed(number: int, rectum_cc: float, ctv_cc: float, overlap_cc: float) -> Example:
    who = patient(number)
    volumes = {"rectum_cc": rectum_cc, "ctv_cc": ctv_cc, "overlap_cc": overlap_cc}
    identity = {"patient_id": who.id, "patient_name": who.name, "patient_birth_date": who.birth_date}
    return Example("spacer.assessment", {**volumes, **identity, "prescription_gy": 60, "fractions": 20})


DEMO = DemoKit(
    tool="spacer",
    samples=_demo_samples,
    examples=(
        _typed(4, 100, 40, 2.0),
        _typed(5, 79.2, 39.9, 2.4),
        Example("spacer.assessment", {}, "prostate-01.zip"),
    ),
)
