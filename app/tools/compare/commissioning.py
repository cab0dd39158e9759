"""The comparison's statistics against R, and pairs of plans and the NTCP fit against closed forms."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from app.dosimetry.phantoms import Cylinder, LinearDose
from app.formats.dicom.plan import Beam
from app.formats.patient import Patient
from app.toolkit.commissioning.checks import Check, Trial, near, result_of, same
from app.toolkit.commissioning.phantom_cases import case_of, contoured, course_files
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.study import Gathered, read_case
from app.tools.compare import paper
from app.tools.compare.lkb_service import LKB
from app.tools.compare.reading.plan_rows import PatientRows, combine, patient_rows
from app.tools.compare.schemas import PlanOptions
from app.tools.compare.service import COMPARISON

# Monitor units of six made-up patients, two beams each.
A = (101, 143, 96, 122, 88, 135, 110, 128, 151, 92, 117, 104)
B = (104.1, 145.2, 100.9, 121.3, 91.6, 141.5, 111.4, 133.8, 153.7, 90.9, 121.2, 111.3)


def _study(a: Sequence[float], b: Sequence[float]) -> Any:
    pairs = [{"a": x, "b": y, "patient": str(n // 2)} for n, (x, y) in enumerate(zip(a, b, strict=True))]
    return result_of(COMPARISON, {"pairs": pairs}, Context()).groups[0]


def _against_r() -> Iterator[Check]:
    found = _study(A, B)
    yield near("Mean difference", 2.788195, found.difference_pct.value, 1e-5, "%")
    yield near("Its 95% t interval over patients, low", 1.022368, found.t_interval.low, 1e-5, "%")
    yield near("Its 95% t interval over patients, high", 4.554023, found.t_interval.high, 1e-5, "%")
    yield near("Student's t over patients, p", 0.009740, found.p, 1e-5)
    yield near("Wilcoxon p, exact", 0.002441, found.wilcoxon_p, 1e-5)
    yield near("Wilcoxon p, with ties (B rounded)", 0.006653, _study(A, [*map(round, B)]).wilcoxon_p, 1e-5)
    yield near("Shapiro-Wilk p", 0.872921, found.shapiro_p, 1e-5)
    yield near("Spearman's r", 0.993007, found.spearman_r, 1e-5)
    yield near("Upper limit of agreement", 7.299943, found.agreement_pct.high, 1e-5, "%")
    yield same("Verdict", "differs", found.verdict)
    yield same("Verdict on the first two patients", "too few", _study(A[:4], B[:4]).verdict.replace("_", " "))


def _bootstrap() -> Iterator[Check]:
    values = np.arange(1.0, 37)
    low, high = paper.interval_of_mean(values, seed=1)
    reach = 1.96 * values.std() / 6
    yield near("95% interval of the mean, low", 18.5 - reach, low, 0.5)
    yield near("95% interval of the mean, high", 18.5 + reach, high, 0.5)


def _plan_pairs() -> Iterator[Check]:
    rod, options = Cylinder(10, 40), PlanOptions(a="Old", b="New", metrics=("D95%[Gy]",))
    drawn, dose, cases = contoured({"PTV": rod}, 2), LinearDose(60, 0.1, 2).grid(rod), Gathered[PatientRows]()
    factors = np.array([1.01, 1.02, 1.03])
    for number, rise in enumerate(factors):
        patient = Patient(f"SIM-PAIR-{number}", "Simulated, Pair")
        files: dict[str, bytes] = {}
        for label, factor in ("Old", 1), ("New", rise):
            beams = [Beam(n, f"G{90 * n}", 90 * n, 0, 0, 100 * n * factor**2) for n in (1, 2)]
            files |= course_files(drawn, dose.scaled(factor), (60, 20), label, patient=patient, beams=beams)
        case = case_of(files)
        cases.add(case, read_case(partial(patient_rows, options), {}, case))
    beam, total, d95 = result_of(COMPARISON, dict(combine(options, cases)), Context()).groups
    yield near(
        "MU per beam: mean difference", 100 * np.mean(1 - factors**-2), beam.difference_pct.value, 0.001, "%"
    )
    yield near("Total MU: mean difference", 300 * np.mean(factors**2 - 1), total.difference.value, 0.01, "MU")
    yield near("D95%: mean difference", 100 * np.mean(1 - 1 / factors), d95.difference_pct.value, 0.02, "%")
    yield near("D95%: mean difference", 0.02 * 58.2, d95.difference.value, 0.02, "Gy")


def _ntcp_fit() -> Iterator[Check]:
    patients = [
        {"event": number < events, "fractions": gy // 2, "dose_gy": [gy], "volume_fraction": [1]}
        for gy, events in ((60, 5), (80, 20))
        for number in range(25)
    ]
    found = result_of(LKB, {"structure": "Rectum", "fixed_n": 1, "patients": patients}, Context())
    yield near("TD50", 70, found.td50_gy.value, 0.05, "Gy")
    yield near("m", 10 / (70 * ndtri(0.8)), found.m.value, 0.001)


PART = "Comparing plans"
TRIALS = (
    Trial(
        "Six patients, two beams each",
        "The steps of Chaikh et al. 2017, on made-up monitor units. Expected: t.test, wilcox.test, "
        f"shapiro.test and cor in R 4.2.2. A: {', '.join(map(str, A))}. B: {', '.join(map(str, B))}.",
        _against_r,
    ),
    Trial(
        "Bootstrap",
        "1,000 resamples of the numbers 1 to 36. Expected: the normal limit, within about three times the "
        "resampling's own error.",
        _bootstrap,
    ),
    Trial(
        "Pairs of plans",
        "Three cylinders with a D95% of 58.2 Gy, from beams of 100 and 200 MU. Their second plans have 1.01, "
        "1.02 and 1.03 times the dose, and the square of that times the MU. Expected: the closed form, with "
        "percentages of the second plan, as in the paper.",
        _plan_pairs,
    ),
    Trial(
        "Fitting NTCP",
        "Complications in 5 of 25 patients at a uniform 60 Gy, and 20 of 25 at 80 Gy, in 2 Gy fractions. "
        "Expected: the probit curve through both.",
        _ntcp_fit,
    ),
)
