"""Simulated seed implants, drawn about the published abacus, whose true risks can be worked out."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from app.dosimetry.phantoms import Ellipsoid
from app.formats.dicom.writing import new_uid, structure_set_file
from app.formats.patient import Patient
from app.formats.tables.csv_export import write_csv
from app.toolkit.contract.demo_kit import DemoKit, Example, write_zip
from app.tools.seeds.paper import IMPLANTS, PUBLISHED, Floats, expected_seeds, seed_strength_u

PAPER_PATIENTS = IMPLANTS
SKEW_SHAPE = 8  # of a gamma distribution, whose skewness is then 0.7


@dataclass(frozen=True)
class Practice:
    """How a simulated clinic's seed counts come about."""

    sd_seeds: tuple[float, float] = (5, 5)  # at 20 and at 65 cc
    scale: float = 1  # its total strength over the paper's
    strength_u: float | None = None  # one for all, in place of the paper's five
    errors: Literal["normal", "skewed"] = "normal"

    def strengths_u(self, volumes_cc: Floats) -> Floats:
        return np.array([self.strength_u or seed_strength_u(PUBLISHED, volume) for volume in volumes_cc])

    def mean_seeds(self, volumes_cc: Floats) -> Floats:
        return self.scale * np.array([expected_seeds(PUBLISHED, v, self.strength_u) for v in volumes_cc])

    def sds_seeds(self, volumes_cc: Floats) -> Floats:
        return np.interp(volumes_cc, (20, 65), self.sd_seeds)

    def draw_errors(self, count: int, rng: np.random.Generator) -> Floats:
        if self.errors == "normal":
            return rng.normal(size=count)
        return (rng.gamma(SKEW_SHAPE, size=count) - SKEW_SHAPE) / np.sqrt(SKEW_SHAPE)


STEADY = Practice()
GROWING_SPREAD = Practice(sd_seeds=(2.5, 8))


def draw_volumes_cc(count: int, rng: np.random.Generator) -> Floats:
    """Volumes as in the paper: 42 ± 10 cc from 20 to 65, and often rounded to 5 cc by whoever measured it."""
    volumes = rng.normal(41.8, 10.8, 2 * count + 50)
    volumes = volumes[(volumes >= 20) & (volumes <= 65)][:count]
    return np.where(rng.random(count) < 0.3, 5 * np.round(volumes / 5), volumes.round(1))


def implants(count: int, seed: int, practice: Practice = STEADY) -> list[dict[str, Any]]:
    """Rows with all 18 of the paper's features, at about the means and SDs of its Table 1."""
    rng = np.random.default_rng(seed)

    def noise(sd: float) -> Floats:
        return rng.normal(0, sd, count)

    volumes_cc = draw_volumes_cc(count, rng)
    errors = practice.draw_errors(count, rng)
    strengths_u = practice.strengths_u(volumes_cc)
    seeds = np.round(practice.mean_seeds(volumes_cc) + practice.sds_seeds(volumes_cc) * errors).clip(10)
    # Most of a count's error is the gland being another size in theatre, which is why R² is high afterwards.
    measured_cc = (volumes_cc + 0.8 + 4.2 * errors + noise(1.6)).clip(10)
    maker_seeds = np.round(47.5 + 0.78 * volumes_cc)
    d90_gy = 179.8 + noise(4.9)
    urethra_gy = 187.3 + 0.6 * (d90_gy - 179.8) + noise(5.7)
    rectum_gy = 110.1 + 0.4 * (measured_cc - 43) + noise(11)
    columns = {
        "volume_cc": volumes_cc,
        "implanted_seeds": seeds.astype(int),
        "strength_u": strengths_u,
        "prescription_gy": np.full(count, 160),
        "maker_seeds": maker_seeds.astype(int),
        "maker_strength_u": strengths_u,
        "delivered_seeds": np.maximum(maker_seeds + rng.integers(0, 5, count), seeds).astype(int),
        "measured_volume_cc": measured_cc.round(1),
        "peripheral_needles": np.round(0.22 * seeds + noise(1.2)).clip(1).astype(int),
        "internal_needles": np.round(0.09 * seeds + noise(1.4)).clip(1).astype(int),
        "prostate_d90_gy": d90_gy.round(1),
        "prostate_v200_cc": (measured_cc * (0.228 + noise(0.03))).round(1),
        "prostate_v150_cc": (measured_cc * (0.505 + 0.005 * (d90_gy - 179.8) + noise(0.03))).round(1),
        "prostate_v100_cc": (measured_cc * np.minimum(0.968 + noise(0.01), 0.985)).round(1),
        "prostate_v90_cc": (measured_cc * np.clip(0.992 + noise(0.004), 0.985, 1)).round(1),
        "urethra_d10_gy": urethra_gy.round(1),
        "urethra_d30_gy": (urethra_gy - np.abs(7.3 + noise(2.5))).round(1),
        "rectum_d2cc_gy": rectum_gy.round(1),
        "rectum_d01cc_gy": (150.5 + 0.8 * (rectum_gy - 110.1) + noise(7)).round(1),
        "rectum_v100_cc": rng.exponential(0.05, count).round(2),
    }
    return [
        {"patient_id": f"SIM-SEEDS-{row + 1:04d}"}
        | {name: values[row].item() for name, values in columns.items()}
        | {"simulated": True}
        for row in range(count)
    ]


def write_table(path: Path, rows: list[dict[str, Any]]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    cells = [["yes" if value is True else value for value in row.values()] for row in rows]
    path.write_bytes(write_csv(list(rows[0]), cells))
    return path


def write_samples(folder: Path, count: int, seed: int) -> list[Path]:
    return [write_table(folder / "simulated-implants.csv", implants(count, seed, GROWING_SPREAD))]


def prostate_file(semi_axes_mm: tuple[float, float, float], slice_mm: float = 1) -> bytes:
    """An RTSTRUCT as from a volume study, with the prostate as an ellipsoid."""
    patient = Patient("SIM-SEEDS-03", "Simulated, Seeds 03", "1958-03-03")
    prostate = Ellipsoid(semi_axes_mm).structure(slice_mm, "Prostate")
    frame = new_uid("seeds", semi_axes_mm)
    return structure_set_file(patient, [prostate], frame, label="Volume study", simulated=True, seed=frame)


def _samples(folder: Path) -> dict[str, str]:
    (table,) = write_samples(folder, 409, seed=1)
    write_zip(folder / "volume-study.zip", [("RS.dcm", prostate_file((24, 17, 21)))])
    return {
        "volume-study.zip": "A prostate of 36 cc, contoured for a seed implant",
        table.name: "409 simulated implants, to import as a cohort and train on",
    }


def _example(number: int, **values: Any) -> Example:
    patient = {"patient_id": f"SIM-SEEDS-{number:02d}", "patient_name": f"Simulated, Seeds {number:02d}"}
    return Example("seeds.order", patient | values)


DEMO = DemoKit(
    tool="seeds",
    samples=_samples,
    examples=(
        _example(1, volume_cc=42),
        _example(2, length_cm=4.6, width_cm=5.2, height_cm=4.0, cartridge_size=10, assay_seeds=5),
    ),
)
