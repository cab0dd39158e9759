"""Which strength a clinic uses for which volume, as its past implants show."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic import ValidationError

from app.errors import InputError
from app.tools.seeds.paper import PUBLISHED, Floats
from app.tools.seeds.schemas import Abacus, AbacusRow
from app.tools.seeds.training.curve import KNOT_SPACING_CC, fit_curve

_MOST_BANDS = 8
_MOST_STEPS = 4
_FEWEST_IN_A_BAND = 2
_FEWEST_TO_SEE_STEPS = 100
_FEWEST_BESIDE_A_STEP = 10
_LEAST_STEP = 0.05  # in the logarithm of the count


@dataclass(frozen=True)
class Bands:
    """The seed strength that is used in each range of prostate volumes."""

    edges_cc: tuple[float, ...]  # each is the first volume of the next band
    strengths_u: tuple[float, ...]
    relative: bool = False  # no strength is known, and these are multiples of the first band's

    def at(self, volumes_cc: Floats) -> Floats:
        return np.array(self.strengths_u)[np.searchsorted(self.edges_cc, volumes_cc, side="right")]

    def row_volumes_cc(self, knots_cc: Floats) -> Floats:
        """The volumes of a nomogram's rows: the knots, and wherever the strength changes between them."""
        edges_cc = [edge for edge in self.edges_cc if knots_cc[0] < edge < knots_cc[-1]]
        # With no strengths in the table, it takes a row on each side to make a step.
        below_cc = [round(edge - 0.01, 2) for edge in edges_cc if self.relative]
        return np.union1d(knots_cc, edges_cc + below_cc)

    def abacus(self, volumes_cc: Floats, seeds: Floats, sds_seeds: Floats, **fields: Any) -> Abacus:
        """The nomogram with these strengths, and with these expected seeds and SDs at each volume."""
        strengths = [None] * len(seeds) if self.relative else self.at(volumes_cc).tolist()
        columns = zip(volumes_cc.tolist(), seeds.tolist(), strengths, sds_seeds.tolist(), strict=True)
        try:
            rows = tuple(
                AbacusRow(volume_cc=v, seeds=n, strength_u=u, sd_seeds=sd) for v, n, u, sd in columns
            )
            return Abacus(rows=rows, largest_cc=volumes_cc[-1], **fields)
        except ValidationError:
            remedy = "Check the table's columns and units."
            raise InputError("The seed counts don't follow the volumes.", remedy) from None


ONE_STRENGTH = Bands((), (1,), relative=True)
_STEPS = [after for before, after in pairwise(PUBLISHED.rows) if after.strength_u != before.strength_u]
PAPER_BANDS = Bands(
    tuple(row.volume_cc for row in _STEPS), tuple(row.strength_u or 1 for row in (PUBLISHED.rows[0], *_STEPS))
)


def find_bands(volumes_cc: Floats, strengths_u: Floats) -> Bands:
    """Split where the strength changes most, for as long as the information criterion improves."""
    order = np.argsort(volumes_cc, kind="stable")
    volumes_cc, strengths_u, count = volumes_cc[order], strengths_u[order], len(order)
    cuts = [0, count]
    while len(cuts) <= _MOST_BANDS:
        # Differences of 0.001 U are only rounding.
        squares = sum(np.var(strengths_u[a:b]) * (b - a) for a, b in pairwise(cuts)) + count * 1e-6
        gain, cut = max(_best_cut(volumes_cc, strengths_u, a, b) for a, b in pairwise(cuts))
        if count * math.log(squares / (squares - gain)) <= 3 * math.log(count):
            break
        cuts = sorted([*cuts, cut])
    return Bands(
        tuple(_roundest(volumes_cc[cut - 1], volumes_cc[cut]) for cut in cuts[1:-1]),
        tuple(round(float(np.median(strengths_u[a:b])), 3) for a, b in pairwise(cuts)),
    )


def _best_cut(volumes_cc: Floats, strengths_u: Floats, start: int, stop: int) -> tuple[float, int]:
    """How much of the sum of squares the best split of these implants removes, and where it is."""
    size, left = stop - start, np.arange(1, stop - start)
    sums = np.cumsum(strengths_u[start:stop] - strengths_u[start:stop].mean())[:-1]
    allowed = (np.diff(volumes_cc[start:stop]) > 0) & (np.minimum(left, size - left) >= _FEWEST_IN_A_BAND)
    gains = np.where(allowed, sums**2 * size / (left * (size - left)), 0)
    return (float(gains.max()), start + 1 + int(gains.argmax())) if gains.size else (0, start)


def _roundest(above_cc: float, up_to_cc: float) -> float:
    """A clinic's rule says "below 40 cc", not "below 39.7"."""
    for step in (5, 1, 0.5):
        if (edge := math.floor(up_to_cc / step) * step) > above_cc:
            return float(edge)
    return float(up_to_cc)


def bands_from_counts(knots_cc: Floats, volumes_cc: Floats, seeds: Floats) -> Bands:
    """With no strength recorded, a clear drop in the counts shows where the seeds get stronger."""

    def criterion(bands: Bands) -> float:
        strengths = bands.at(volumes_cc)
        curve = fit_curve(knots_cc, volumes_cc, seeds * strengths, strengths)
        scores = np.clip(curve.scores(volumes_cc, seeds * strengths, strengths), -4, 4)
        deviance = np.sum(scores**2 + 2 * np.log(curve.sd_seeds(volumes_cc)))
        # 6 is a likelihood ratio of 20. A step of the cohort's own also pays for its place and its size.
        price = 6 if bands is PAPER_BANDS else 2 * math.log(len(seeds)) * len(bands.edges_cc)
        return float(deviance + 2 * curve.degrees_of_freedom + price)

    if len(seeds) < _FEWEST_TO_SEE_STEPS:
        return ONE_STRENGTH
    return min([ONE_STRENGTH, PAPER_BANDS, *_drops(volumes_cc, seeds)], key=criterion)


def _drops(volumes_cc: Floats, seeds: Floats) -> Iterator[Bands]:
    """Bands with one more step each time: the whole volume at which a drop best improves a smooth curve."""
    smooth, log_seeds = np.vander(np.log(volumes_cc / np.median(volumes_cc)), 3), np.log(seeds)
    ascending_cc = np.sort(volumes_cc)
    first_cc, last_cc = ascending_cc[_FEWEST_BESIDE_A_STEP - 1], ascending_cc[-_FEWEST_BESIDE_A_STEP]
    places_cc = range(math.floor(first_cc) + 1, math.floor(last_cc) + 1)

    def fit(edges_cc: list[int]) -> tuple[float, list[int], Floats]:
        design = np.column_stack([smooth, volumes_cc[:, None] >= edges_cc])
        solved = np.linalg.lstsq(design, log_seeds, rcond=None)[0]
        return float(np.sum((log_seeds - design @ solved) ** 2)), edges_cc, -solved[3:]

    edges_cc: list[int] = []
    for _ in range(_MOST_STEPS):
        free_cc = [v for v in places_cc if all(abs(v - edge) >= KNOT_SPACING_CC for edge in edges_cc)]
        fits = [fit(sorted([*edges_cc, volume_cc])) for volume_cc in free_cc]
        if not (falling := [each for each in fits if each[2].min() > _LEAST_STEP]):
            return
        _, edges_cc, drops = min(falling, key=lambda each: each[0])
        yield Bands(tuple(map(float, edges_cc)), (1, *np.exp(np.cumsum(drops)).tolist()), relative=True)
