"""Goals, their statuses, derived structures and tables of limits, on phantoms with closed forms."""

from collections.abc import Iterator

from app.dosimetry.phantoms import LinearDose, Sphere
from app.toolkit.commissioning.checks import Check, Trial, near, result_of, same, same_volume
from app.toolkit.commissioning.phantom_cases import contoured, through_dicom
from app.toolkit.contract.analysis import Context
from app.toolkit.protocols.judging import GoalResult
from app.tools.plan.tool import CHECK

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


_PHANTOM = "Closed forms for spheres on 1 mm slices, in 20 Gy at the origin and 0.4 Gy/mm, prescribed 28 Gy."
PART = "Plan"
TRIALS = (
    Trial(
        "Goals and statuses",
        f"{_PHANTOM} The liver has a radius of 40 mm.",
        _statuses,
    ),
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
)
