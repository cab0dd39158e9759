"""The paper's decision flowchart (its Figure 5)."""

from typing import Literal

Step = Literal["omega1", "omega2"]


def reaches(value_pct: float, limit_pct: float) -> bool:
    """A value equal to its limit passes, also when binary arithmetic leaves it a hair short."""
    return value_pct >= limit_pct - 1e-9


def stopped_at(
    pre_rv55_pct: float, delta_rv55_pct: float, omega1_pct: float, omega2_pct: float
) -> Step | None:
    """The step that takes the patient out of the implant pool. None means that a spacer is advised."""
    if not reaches(pre_rv55_pct, omega1_pct):
        return "omega1"
    if not reaches(delta_rv55_pct, omega2_pct):
        return "omega2"
    return None


def target_pct(pre_rv55_pct: float, delta_rv55_pct: float) -> float | None:
    """The V55Gy to plan for after the implant. There is none if the reduction exceeds what there is."""
    return max(pre_rv55_pct - delta_rv55_pct, 0.0) if reaches(pre_rv55_pct, delta_rv55_pct) else None
