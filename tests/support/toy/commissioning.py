from app.toolkit.commissioning.checks import Trial, near, result_of
from app.toolkit.contract.analysis import Context

from .tool import ANALYSIS, published


def _line():
    yield near("Dose", 4, result_of(ANALYSIS, {"volume_cc": 40}, Context(published())).dose_pct, 1e-9)


PART = "Toy"
TRIALS = [Trial("The line", "A tenth of the volume.", _line)]
