"""DVH exports of simulated patients, for a dose-response fit."""

import numpy as np


def write_dvh_exports(folder, patients, structure):
    folder.mkdir(exist_ok=True)
    for each in patients:
        edges_gy = np.arange(0, 106, 0.25)
        shares = [np.sum(each["volume_fraction"], where=np.array(each["dose_gy"]) >= gy) for gy in edges_gy]
        rows = "".join(f"{gy:14.2f}{100 * share:26.4f}\n" for gy, share in zip(edges_gy, shares, strict=True))
        (folder / f"{each['patient'][-3:]}.txt").write_text(
            f"Patient Name         : Simulated\nPatient ID           : {each['patient']}\n"
            "Type                 : Cumulative Dose Volume Histogram\n\n"
            f"Structure: {structure}\nPlan: Treated\nVolume [cm³]: 80.0\n\n"
            f"     Dose [Gy] Ratio of Total Structure Volume [%]\n{rows}"
        )
    return folder
