import pytest

from app.tools.compare.simulate import followed
from tests.support.outcome_files import write_dvh_exports


@pytest.fixture(scope="session")
def cohort_files(tmp_path_factory):
    """A folder of simulated DVH exports, a table of their outcomes, and the same patients as rows."""
    folder, patients = tmp_path_factory.mktemp("dvhs"), list(followed(34, seed=2))
    write_dvh_exports(folder, patients, "RECTUM")
    lines = "".join(
        f"{each['patient']},{'yes' if each['event'] else 'no'},{each['fractions']}\n" for each in patients
    )
    return folder, f"Patient ID,Outcome,Fractions\n{lines}", patients
