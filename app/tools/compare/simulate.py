"""Simulated patients planned by two methods, and simulated outcomes for a dose-response fit."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from app.dosimetry.dose import DoseGrid
from app.dosimetry.dvh import Dvh
from app.dosimetry.geometry.structure import Structure
from app.dosimetry.radiobiology import RECTUM_LKB, Lkb, ntcp
from app.formats.dicom import writing
from app.formats.dicom.plan import Beam
from app.formats.patient import Patient
from app.formats.tables.csv_export import write_csv
from app.toolkit.contract.demo_kit import DemoKit, Example, write_zip
from app.tools.compare.reading.lkb_rows import binned

# Each site's true mean change in monitor units, and the SD of one beam's, in percent.
SITES = {"Lung": (4.0, 2.0), "Head and neck": (1.2, 2.2), "Brain": (0.0, 0.6)}
FRACTIONS = 39
PAPER_PATIENTS = 6  # at each site
_BEAMS = 6


def correlated_beams(
    rng: np.random.Generator, patients: int, beams: int, correlation: float = 0.5, skewed: bool = False
) -> np.ndarray:
    """Differences as (patient, beam), with mean 0 and SD 1. Skewed ones are sums of exponentials."""
    shared, own = (
        rng.standard_exponential(shape) - 1 if skewed else rng.standard_normal(shape)
        for shape in ((patients, 1), (patients, beams))
    )
    return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own


def monitor_units(patients: int, seed: int) -> list[dict[str, Any]]:
    """Pairs as the API takes them, for `patients` at each site."""
    rng, pairs = np.random.default_rng(seed), []
    for order, (site, (mean_pct, sd_pct)) in enumerate(SITES.items()):
        new = rng.uniform(60, 180, (patients, _BEAMS))
        old = new * (1 - (mean_pct + sd_pct * correlated_beams(rng, patients, _BEAMS)) / 100)
        for (patient, beam), b in np.ndenumerate(new):
            patient_id = f"SIM-MU-{order * patients + patient + 1:02d}"
            values = {"a": round(float(old[patient, beam]), 1), "b": round(float(b), 1), "unit": "MU"}
            pairs.append({"patient": patient_id, "group": [site], "item": str(beam + 1), **values})
    return pairs


def table(patients: int, seed: int) -> bytes:
    rows = (
        [p["patient"], *p["group"], p["item"], p["a"], p["b"], "yes"] for p in monitor_units(patients, seed)
    )
    return write_csv(["Patient", "Site", "Beam", "Old (MU)", "New (MU)", "Simulated"], rows)


def _ball(name: str, centre_x_mm: float, radius_mm: float) -> Structure:
    turn = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    contours = []
    for z_mm in np.arange(-24.0, 25, 3):
        if abs(z_mm) < radius_mm:
            across_mm = np.sqrt(radius_mm**2 - z_mm**2)
            x_mm, y_mm = centre_x_mm + across_mm * np.cos(turn), across_mm * np.sin(turn)
            contours.append(np.stack([x_mm, y_mm, np.full(32, z_mm)], 1))
    return Structure.from_contours(name, contours)


def plan_pair(number: int, seed: int) -> dict[str, bytes]:
    """One patient's files, by name. “New” has about 3% more monitor units, and its beams reordered."""
    rng = np.random.default_rng([seed, number])
    patient = Patient(f"SIM-PAIR-{number:02d}", f"Simulated, Pair {number:02d}")
    frame = writing.new_uid("pair", seed, number)
    marks = dict[str, Any](simulated=True, seed=seed, date="2024-01-15")
    radius_mm = rng.uniform(14, 20)
    structures = [_ball("PTV", 0, radius_mm), _ball("Rectum", radius_mm + 8, 12)]
    files = {"RS.dcm": writing.structure_set_file(patient, structures, frame, **marks)}
    old = []
    for index in range(6):
        meterset = round(rng.uniform(60, 120), 1)
        old.append(Beam(index + 1, f"G{60 * index}", 60.0 * index, 0, 0, meterset, isocentre_mm=(0, 0, 0)))
    factors = 1.03 + 0.01 * correlated_beams(rng, 1, 6)[0]
    new = [
        replace(old[index], number=place, meterset=round((old[index].meterset or 0) * factors[index], 1))
        for place, index in enumerate(rng.permutation(6), 1)
    ]
    axis_mm = np.arange(-48.0, 49, 4)
    distance_mm = np.linalg.norm(np.meshgrid(axis_mm, axis_mm, axis_mm), axis=0)
    for label, beams, falloff_mm in ("Old", old, 4.0), ("New", new, rng.normal(4.4, 0.2)):
        values_gy = rng.normal(62, 0.2) / (1 + np.exp((distance_mm - radius_mm - 11) / falloff_mm))
        plan = writing.plan_file(
            patient,
            frame,
            structure_set=files["RS.dcm"],
            prescription_gy=60,
            fractions=20,
            beams=beams,
            label=label,
            **marks,
        )
        dose = DoseGrid.regular(values_gy, [-48] * 3, [4] * 3)
        files[f"RP-{label}.dcm"] = plan
        files[f"RD-{label}.dcm"] = writing.dose_file(patient, dose, frame, plan=plan, **marks)
    return files


def followed(count: int, seed: int, truth: Lkb = RECTUM_LKB) -> Iterator[dict[str, Any]]:
    """Patients whose outcomes are drawn from `truth`. Dose and volume vary apart, so that n shows."""
    rng, volume = np.random.default_rng(seed), np.linspace(1, 0, 61)
    for number in range(1, count + 1):
        top_gy, hot_share = rng.uniform(70, 105), np.exp(rng.uniform(np.log(0.02), np.log(0.7)))
        dose_gy = top_gy / (1 + (volume / hot_share) ** 3)
        dvh = Dvh.from_cumulative(dose_gy, volume)
        yield {
            "patient": f"SIM-LKB-{number:03d}",
            "event": bool(rng.random() < ntcp(dvh, truth, FRACTIONS)),
            "fractions": FRACTIONS,
            **binned(dvh),
        }


def dvh_exports(patients: Iterable[Mapping[str, Any]], structure: str) -> Iterator[tuple[str, bytes]]:
    """The name and content of a DVH export for each patient, as `followed` gives them."""
    edges_gy = np.arange(0, 106, 0.5)
    for each in patients:
        shares = (np.array(each["dose_gy"]) >= edges_gy[:, None]) @ each["volume_fraction"]
        rows = "".join(f"{gy:14.2f}{100 * share:26.4f}\n" for gy, share in zip(edges_gy, shares, strict=True))
        text = (
            f"Patient Name         : Simulated\nPatient ID           : {each['patient']}\n"
            "Type                 : Cumulative Dose Volume Histogram\n\n"
            f"Structure: {structure}\nPlan: Treated\nVolume [cm³]: 80.0\n\n"
            f"     Dose [Gy] Ratio of Total Structure Volume [%]\n{rows}"
        )
        yield f"{each['patient'][-3:]}.txt", text.encode()


def write_samples(folder: Path, count: int, seed: int) -> list[Path]:
    """A table of monitor units with `count` patients at each site, and a zip of `count` pairs of plans."""
    folder.mkdir(parents=True, exist_ok=True)
    values, plans = folder / "monitor-units.csv", folder / "pairs-of-plans.zip"
    values.write_bytes(table(count, seed))
    members = (
        (f"pair-{number:02d}/{name}", data)
        for number in range(1, count + 1)
        for name, data in plan_pair(number, seed).items()
    )
    write_zip(plans, members)
    return [values, plans]


def _demo_samples(folder: Path) -> Mapping[str, str]:
    values, plans = write_samples(folder, 6, 1)
    patients = list(followed(80, seed=2))
    write_zip(folder / "rectum-dvhs.zip", dvh_exports(patients, "Rectum"))
    outcomes = ([each["patient"], int(each["event"]), FRACTIONS, "yes"] for each in patients)
    (folder / "outcomes.csv").write_bytes(
        write_csv(["Patient", "Outcome", "Fractions", "Simulated"], outcomes)
    )
    return {
        values.name: "For Paired values: simulated monitor units, at three sites of six patients.",
        plans.name: "For Pairs of plans: six simulated patients with the plans Old and New.",
        "rectum-dvhs.zip": "For the NTCP fit: the rectal DVHs of 80 simulated patients.",
        "outcomes.csv": "For the NTCP fit: which of those patients had the complication.",
    }


DEMO = DemoKit(
    tool="compare",
    samples=_demo_samples,
    examples=(
        Example(
            "compare.study",
            {
                "name": "A new dose algorithm",
                "pairs": monitor_units(6, 1),
                "group_columns": ["Site"],
                "a_label": "Old",
                "b_label": "New",
                "margin_pct": 2,
                "simulated": True,
            },
        ),
    ),
)
