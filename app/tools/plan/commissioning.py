"""The plan check and the prediction of achievable doses, on phantoms."""

from collections.abc import Iterator
from typing import Any

from app.dosimetry.phantoms import Cylinder, LinearDose, RadialDose, Sphere
from app.toolkit.commissioning.checks import Check, Trial, near, result_of, same, same_volume
from app.toolkit.commissioning.phantom_cases import case_of, contoured, through_dicom
from app.toolkit.contract.analysis import Context
from app.toolkit.models.training import train
from app.toolkit.protocols.judging import GoalResult
from app.tools.plan.schemas import PlanningInputs
from app.tools.plan.tool import CHECK, PREDICTION, TOOL
from app.tools.plan.training.rows import TrainingOptions, extract

_LIVER, _GTV, _CORD = Sphere(40), Sphere(15, (20, 0, 0)), Sphere(10, (-20, 0, 0))
_PTV = Sphere(20, (20, 0, 0))
_DOSE = LinearDose(20, 0.4, 0)


def _judged(*goals: str) -> tuple[GoalResult, ...]:
    solids = {"Liver": _LIVER, "GTV": _GTV, "SpinalCord": _CORD, "PTV_2800": _PTV, "PTV_1000": _CORD}
    case = through_dicom(contoured(solids, 1), _DOSE.grid(_LIVER, 2), (28, 5))
    return result_of(CHECK, {"goal": goals}, Context(case=case)).goals


def _statuses() -> Iterator[Check]:
    expected = {
        "Liver: Mean <= 21 / 23": "met",
        "Liver: Mean <= 19 / 21": "variation",
        "Liver: Mean <= 17 / 19": "not_met",
        "Liver: V20Gy >= 55 / 45": "variation",
        "Liver: D500cc <= 30": "not_evaluable",
        "Stomach: Mean <= 30": "not_evaluable",
    }
    goals = _judged(*expected)
    yield near("Mean", 20, goals[0].value, 0.05, "Gy")
    yield near("V20Gy", 50, goals[3].value, 0.3, "%")
    for (text, status), goal in zip(expected.items(), goals, strict=True):
        yield same(text.replace("<=", "≤").replace(">=", "≥"), status, goal.status)


def _derived() -> Iterator[Check]:
    volume, mean, cord = _judged(
        "Liver - GTV: Volume >= 200", "Liver - GTV: Mean <= 20", "SpinalCord + 5 mm: Max <= 20"
    )
    left_cc = _LIVER.volume_cc - _GTV.volume_cc
    yield same_volume("Liver minus GTV", left_cc, volume.value)
    yield near(
        "Its mean dose", (20 * _LIVER.volume_cc - 28 * _GTV.volume_cc) / left_cc, mean.value, 0.05, "Gy"
    )
    yield near("Dmax of the cord plus 5 mm", 18, cord.value, 0.1, "Gy")


def _dependent() -> Iterator[Check]:
    by_dose, by_volume, own = _judged(
        "Liver: Mean <= 22 at 25 Gy; 19 at 30 Gy",
        "PTV_2800: Max <= 30 at 20 cc; 50 at 40 cc",
        "PTV_1000: Mean[%] >= 100",
    )
    yield near("Limit at 28 Gy: the stricter neighbour", 19, by_dose.limit, 0, "Gy")
    yield near("Limit for the PTV's volume: interpolated", 10 + _PTV.volume_cc, by_volume.limit, 0.2, "Gy")
    yield near("Mean of PTV_1000, over its own 10 Gy", 120, own.value, 0.3, "%")


def _starter() -> Iterator[Check]:
    rod = Cylinder(12, 60)
    case = through_dicom(contoured({"Rectum": rod, "Bladder": rod}, 2), LinearDose(30, -0.8, 2).grid(rod))
    found = result_of(CHECK, {}, Context(case=case))
    yield same("Protocol that fits", "Prostate CHHiP", found.protocol.name)
    yield near("Rectum V40.8Gy", 100 * (54 - 40.8) / 48, found.goals[0].value, 0.3, "%")
    yield same("Verdict", "goals_met", found.verdict)


def _export() -> Iterator[Check]:
    rows = "".join(f"{gy},{min(max(100 - 2.5 * (gy - 10), 0), 100)}\n" for gy in range(52))
    case = case_of({"dvh.csv": f"Dose (Gy),Heart (%)\n{rows}".encode()})
    found = result_of(CHECK, {"goal": ("Heart: Mean <= 31", "Heart: V42Gy <= 15")}, Context(case=case))
    yield near("Mean", 30, found.goals[0].value, 0.01, "Gy")
    yield near("V42Gy", 20, found.goals[1].value, 0.01, "%")
    yield same("Verdict, with V42Gy ≤ 15%", "goals_not_met", found.verdict)


def _mean_gy(prediction: Any, organ: str) -> float:
    return prediction.organs[organ]["Mean[Gy]"].value


def _homogeneous_plan() -> Iterator[Check]:
    sides = {f"Femur_Head_{side}": Sphere(12, (x_mm, 0, 0)) for side, x_mm in (("L", 45), ("R", -45))}
    solids = {"PTV": Sphere(20), "Urethra": Cylinder(4, 20), "Bladder": Sphere(10, (0, 0, 70)), **sides}
    context = Context(case=through_dicom(contoured(solids, 2), None, (50, 25)), protocols=())
    found = result_of(PREDICTION, {"beams": "arc"}, context)
    yield near("Mean within the PTV", 1.01 * 50, _mean_gy(found, "Urethra"), 0.06 * 50, "Gy")
    yield near("Mean 40 mm above the PTV", 0, _mean_gy(found, "Bladder"), 0.02 * 50, "Gy")
    left_gy, right_gy = (_mean_gy(found, name) for name in sides)
    yield near("Mean on the left minus that on the right", 0, left_gy - right_gy, 0.01 * 50, "Gy")


def _stereotactic_plan() -> Iterator[Check]:
    target = Sphere(20.1)
    case = through_dicom(contoured({"PTV": target, "Lung_L": Sphere(50)}, 2), None, (50, 5))
    found = result_of(PREDICTION, {"goal": ("Lung_L: V25Gy[cc] <= 500",)}, Context(case=case, protocols=()))
    yield same("Technique", "stereotactic", "stereotactic" if found.reference_plan.stereotactic else "other")
    yield near("R50%", 4.3, found.goals[0].predicted.value / target.volume_cc, 1)


def _learning() -> Iterator[Check]:
    drawn = contoured({"PTV": Sphere(15), "Rectum": Sphere(8, (32, 0, 0))}, 2)
    cases = [
        through_dicom(drawn, RadialDose(gy, 70).grid(44, 4), (50, 25)) for gy in (51, 51.5, 52, 52.5, 53)
    ]
    model = train(TOOL, [extract(case, PlanningInputs(), {}) for case in cases], TrainingOptions())
    before_gy, after_gy = (
        _mean_gy(result_of(PREDICTION, {}, Context(each, case=cases[0], protocols=())), "Rectum")
        for each in (None, model)
    )
    real_gy = 52 * (1 - (32**2 + 3 / 5 * 8**2) / 70**2)
    yield near("Share of the error corrected", 25 / 45, (after_gy - before_gy) / (real_gy - before_gy), 0.05)


_PHANTOM = "Closed forms for spheres on 1 mm slices, in 20 Gy at the origin and 0.4 Gy/mm, prescribed 28 Gy."
PART = "Plan"
TRIALS = (
    Trial("Goals and statuses", f"{_PHANTOM} The liver has a radius of 40 mm.", _statuses),
    Trial(
        "Derived structures",
        f"{_PHANTOM} A GTV of 15 mm lies at x = 20 mm, and a cord of 10 mm at −20 mm.",
        _derived,
    ),
    Trial(
        "Limits that depend on the plan",
        f"{_PHANTOM} PTV_2800 has a radius of 20 mm, and PTV_1000 lies at x = −20 mm.",
        _dependent,
    ),
    Trial(
        "A starter protocol",
        "Cylinders that receive 6 to 54 Gy along their axis, in a plan of 60 Gy in 20 fractions. Expected: "
        "the closed form.",
        _starter,
    ),
    Trial(
        "A DVH export",
        "A table of a DVH that falls evenly from 10 to 50 Gy. Expected: the closed form.",
        _export,
    ),
    Trial(
        "Achievable doses: a homogeneous arc",
        "A PTV of radius 20 mm, prescribed 50 Gy in 25 fractions. Expected: 95 to 107% inside it (ICRU "
        "Report 50), under 2% outside the fields, and the same dose to mirrored organs 45 mm to each side.",
        _homogeneous_plan,
    ),
    Trial(
        "Achievable doses: stereotactic fall-off",
        "A PTV of 34 cc, prescribed 50 Gy in 5 fractions. Expected: RTOG 0813's R50% for that volume, give "
        "or take its acceptable variation.",
        _stereotactic_plan,
    ),
    Trial(
        "Achievable doses: learning from plans",
        "Five plans of one phantom, whose organ's mean dose has a closed form. Expected: a model of n plans "
        "corrects n²/(n² + 20) of the reference plan's error.",
        _learning,
    ),
)
