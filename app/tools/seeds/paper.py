"""The abacus of Boussion et al. (J Contemp Brachytherapy 2021;13:541), and how any abacus is read."""

import math
from bisect import bisect_right
from collections.abc import Callable
from itertools import pairwise

from app.tools.seeds.schemas import ASSUMED_SD_SEEDS, Abacus, AbacusRow

# Table 2: pre-implant volume (cc), seed strength (U) and expected seeds.
TABLE_2 = (
    (20, 0.506, 53),
    (25, 0.584, 53),
    (30, 0.584, 55),
    (35, 0.584, 60),
    (40, 0.633, 61),
    (45, 0.633, 68),
    (50, 0.690, 68),
    (55, 0.690, 69),
    (60, 0.743, 74),
)

PUBLISHED = Abacus(
    rows=tuple(
        AbacusRow(volume_cc=volume, strength_u=strength, seeds=seeds, sd_seeds=ASSUMED_SD_SEEDS)
        for volume, strength, seeds in TABLE_2
    ),
    largest_cc=65,
    prescription_gy=160,
    margin_pct=10,
)


def ellipsoid_cc(length_cm: float, width_cm: float, height_cm: float) -> float:
    return math.pi / 6 * length_cm * width_cm * height_cm


def covers(abacus: Abacus, volume_cc: float) -> bool:
    return abacus.rows[0].volume_cc <= volume_cc <= abacus.largest_cc


def span(abacus: Abacus) -> str:
    return f"{abacus.rows[0].volume_cc:g} to {abacus.largest_cc:g} cc"


def seed_strength_u(abacus: Abacus, volume_cc: float) -> float | None:
    """It follows the pre-implant volume, with no margin."""
    return abacus.rows[_row_at(abacus, volume_cc)].strength_u


def steps_cc(abacus: Abacus) -> list[float]:
    """Where stronger seeds take over. With no strengths, that is where the count drops between two rows."""
    return [
        b.volume_cc
        for a, b in pairwise(abacus.rows)
        if a.strength_u != b.strength_u or (a.strength_u is None and b.seeds < a.seeds - 1)
    ]


def total_strength_u(abacus: Abacus, volume_cc: float) -> float:
    """T(v): linear between the rows, and continued past the last at the table's overall slope.

    The count itself can't be interpolated, since it stalls wherever the seeds get stronger.
    With no strengths in the table, T is the count.
    """
    return _between_rows(abacus, volume_cc, lambda row: row.seeds * (row.strength_u or 1))


def expected_seeds(abacus: Abacus, volume_cc: float, strength_u: float | None = None) -> float:
    """At the table's strength, or at another."""
    return total_strength_u(abacus, volume_cc) / _divisor_u(abacus, volume_cc, strength_u)


def implied_strength_u(abacus: Abacus, volume_cc: float) -> float | None:
    """For a model of counts alone: the strength at which its count gives the paper's total strength.

    Dose is proportional to strength, so the total scales with the prescription. Outside the paper's volumes
    it is the nearest one's.
    """
    nearest_cc = min(max(volume_cc, PUBLISHED.rows[0].volume_cc), PUBLISHED.largest_cc)
    if not covers(abacus, nearest_cc):
        return None
    total_u = total_strength_u(PUBLISHED, nearest_cc) * abacus.prescription_gy / PUBLISHED.prescription_gy
    return round(total_u / expected_seeds(abacus, nearest_cc), 2)


def sd_seeds(abacus: Abacus, volume_cc: float, strength_u: float | None = None) -> float:
    """The spread is one of total strength, so it takes more of weaker seeds to span it."""
    within_cc = min(max(volume_cc, abacus.rows[0].volume_cc), abacus.rows[-1].volume_cc)
    spread = _between_rows(abacus, within_cc, lambda row: row.sd_seeds)
    return spread * _divisor_u(abacus, volume_cc, None) / _divisor_u(abacus, volume_cc, strength_u)


def margin_order(abacus: Abacus, volume_cc: float, strength_u: float | None = None) -> int:
    """The paper's order: T(1.1 v) over the strength for v, rounded up."""
    enlarged_cc = volume_cc * (1 + (abacus.margin_pct or 0) / 100)
    seeds = total_strength_u(abacus, enlarged_cc) / _divisor_u(abacus, volume_cc, strength_u)
    # 1.1 × 50 is a hair over 55 in binary, which mustn't cost a seed.
    return math.ceil(round(seeds, 9))


def _divisor_u(abacus: Abacus, volume_cc: float, strength_u: float | None) -> float:
    own_u = seed_strength_u(abacus, volume_cc)
    return 1 if own_u is None else strength_u or own_u


def _row_at(abacus: Abacus, volume_cc: float) -> int:
    return max(bisect_right(abacus.rows, volume_cc, key=lambda row: row.volume_cc) - 1, 0)


def _between_rows(abacus: Abacus, volume_cc: float, value: Callable[[AbacusRow], float]) -> float:
    rows, index = abacus.rows, _row_at(abacus, volume_cc)
    left, right = (rows[index], rows[index + 1]) if index + 1 < len(rows) else (rows[0], rows[-1])
    slope = (value(right) - value(left)) / (right.volume_cc - left.volume_cc)
    return value(rows[index]) + slope * (volume_cc - rows[index].volume_cc)
