import numpy as np
import pytest

from app.tools.compare.simulate import followed


@pytest.fixture(scope="session")
def cohort_files(tmp_path_factory):
    """A folder of simulated DVH exports, a table of their outcomes, and the same patients as rows."""
    folder, patients = tmp_path_factory.mktemp("dvhs"), list(followed(50, seed=2))
    for each in patients:
        edges_gy = np.arange(0, 106, 0.25)
        shares = [np.sum(each["volume_fraction"], where=np.array(each["dose_gy"]) >= gy) for gy in edges_gy]
        rows = "".join(f"{gy:14.2f}{100 * share:26.4f}\n" for gy, share in zip(edges_gy, shares, strict=True))
        (folder / f"{each['patient'][-3:]}.txt").write_text(
            f"Patient Name         : Simulated\nPatient ID           : {each['patient']}\n"
            "Type                 : Cumulative Dose Volume Histogram\n\n"
            "Structure: RECTUM\nPlan: Treated\nVolume [cm³]: 80.0\n\n"
            f"     Dose [Gy] Ratio of Total Structure Volume [%]\n{rows}"
        )
    lines = "".join(
        f"{each['patient']},{'yes' if each['event'] else 'no'},{each['fractions']}\n" for each in patients
    )
    return folder, f"Patient ID,Outcome,Fractions\n{lines}", patients
