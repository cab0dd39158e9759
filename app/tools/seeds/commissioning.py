"""The published nomogram, and the orders that follow from it."""

import math
from collections.abc import Iterator
from typing import Any

from app.dosimetry.phantoms import Ellipsoid
from app.formats.cases.case import Case
from app.toolkit.commissioning.checks import Check, Trial, near, result_of, same, same_volume
from app.toolkit.commissioning.phantom_cases import contoured, through_dicom
from app.toolkit.contract.analysis import Context
from app.tools.seeds.method.order import decay_factor
from app.tools.seeds.model import published
from app.tools.seeds.tool import ORDER

_SEEDS = {20: 53, 25: 53, 30: 55, 35: 60, 40: 61, 45: 68, 50: 68, 55: 69, 60: 74}
_STRENGTHS_U = {24.9: 0.506, 25: 0.584, 40: 0.633, 50: 0.690, 60: 0.743}
# By volume: the expected seeds, the published order and its risk, and the recommended order.
_WORKED = {24: (59.5, 62, 28, 68), 42: (63.8, 70, 9, 72), 50: (68, 69, 38, 76), 65: (78.7, 85, 9, 87)}


def _order(case: Case | None = None, **values: Any) -> Any:
    return result_of(ORDER, values, Context(published(), case=case))


def _abacus() -> Iterator[Check]:
    for cc, seeds in _SEEDS.items():
        yield near(f"{cc} cc: expected", seeds, _order(volume_cc=cc).expected_seeds, 0.05, "seeds")
    for volume_cc, strength_u in _STRENGTHS_U.items():
        yield near(
            f"{volume_cc} cc: strength", strength_u, _order(volume_cc=volume_cc).strength_u, 0.001, "U"
        )


def _orders() -> Iterator[Check]:
    for cc, (expected, order, risk_pct, recommended) in _WORKED.items():
        result = _order(volume_cc=cc)
        yield near(f"{cc} cc: expected", expected, result.expected_seeds, 0.05, "seeds")
        yield near(f"{cc} cc: order by Boussion 2021", order, result.published_order, 0, "seeds")
        yield near(
            f"{cc} cc: its risk of running short", risk_pct, result.orders["published"].risk_pct, 0.5, "%"
        )
        yield near(f"{cc} cc: recommended order", recommended, result.recommended_order, 0, "seeds")
    yield same(
        "66 cc, past the paper's range", "no order", _order(volume_cc=66).recommended_order or "no order"
    )
    yield near("0.633 U", 0.633 / 1.27, _order(volume_cc=45).strength_mci, 0.001, "mCi")
    yield near("Strength after 59.4 days", 50, 100 * decay_factor(59.4), 0.01, "%")


def _from_contours() -> Iterator[Check]:
    prostate = contoured({"Prostate": Ellipsoid((25, 20, 20))}, 2)
    result = _order(through_dicom(prostate, regimen=(160, 1)))
    volume_cc = math.pi / 6 * 5 * 4 * 4
    yield same_volume("Prostate", volume_cc, result.volume_cc)
    yield near("Expected", 61 + 7 * (volume_cc - 40) / 5, result.expected_seeds, 0.3, "seeds")


PART = "Seed ordering"
TRIALS = (
    Trial("The paper's nomogram", "Boussion et al. 2021, as printed.", _abacus),
    Trial(
        "Orders",
        "Expected: total strength interpolated between the paper's rows, with its 10% added to the volume "
        "for its own order, and an SD of 5 seeds for the risk and the recommended order.",
        _orders,
    ),
    Trial(
        "From contours",
        "An ellipsoid of 5 × 4 × 4 cm on 2 mm slices. Expected: the closed form.",
        _from_contours,
    ),
)
