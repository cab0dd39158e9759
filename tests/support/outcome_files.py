"""Simulated tumour control, and DVH exports of simulated patients, for a dose-response fit."""

import numpy as np
from scipy.special import ndtr

from app.dosimetry.dvh import Dvh
from app.dosimetry.radiobiology import geud
from app.tools.compare.reading.lkb_rows import binned
from app.tools.compare.simulate import FRACTIONS, dvh_exports

TUMOUR = {"eud_a": -10, "m": 0.2, "td50_gy": 52}  # made up, for α/β 10 Gy; γ50 is 2


def controlled(count, seed):
    """Patients whose tumour control is drawn from `TUMOUR`. Cold spots vary apart from the dose."""
    rng, volume = np.random.default_rng(seed), np.linspace(1, 0, 61)
    for number in range(1, count + 1):
        top_gy, depth, cold_share = rng.uniform(55, 90), rng.uniform(0, 0.5), rng.uniform(0.02, 0.4)
        dose_gy = top_gy * (1 - 0.05 * volume) * (1 - depth * np.exp((volume - 1) / cold_share))
        dvh = Dvh.from_cumulative(dose_gy, volume)
        excess = geud(dvh, TUMOUR["eud_a"], FRACTIONS, 10) / TUMOUR["td50_gy"] - 1
        yield {
            "patient": f"SIM-TCP-{number:03d}",
            "event": bool(rng.random() < ndtr(excess / TUMOUR["m"])),
            "fractions": FRACTIONS,
            **binned(dvh),
        }


def write_dvh_exports(folder, patients, structure):
    folder.mkdir(exist_ok=True)
    for name, data in dvh_exports(patients, structure):
        (folder / name).write_bytes(data)
    return folder
