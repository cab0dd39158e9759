"""A cohort of implants as arrays, with its prescription, its strengths and its range settled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from app.errors import InputError
from app.toolkit.display.numbers import counted
from app.tools.seeds.paper import FEATURES, Floats, Indices
from app.tools.seeds.schemas import FEWEST_CASES, Abacus
from app.tools.seeds.training.curve import KNOT_SPACING_CC
from app.tools.seeds.training.rows import ImplantRow, TrainingOptions
from app.tools.seeds.training.strength_bands import PAPER_BANDS, Bands, bands_from_counts, find_bands

_LEAST_SPAN_CC = 10
NO_PRESCRIPTION = (
    "The cohort stated no prescription, and the model holds only if its implants shared one. An admin must "
    "state it before activating the model. The published nomogram, which it is compared with, is for 160 Gy."
)
NO_STRENGTHS = "No strengths were given, so the model gives counts at the strength that the cohort had."


@dataclass(frozen=True)
class Cohort:
    seeds: Floats  # needed
    strengths: Floats  # as implanted, in U unless the bands are relative
    features: Floats  # a column for each of FEATURES, NaN where not given
    knots_cc: Floats
    bands: Bands
    prescription_gy: float | None
    notes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.seeds)

    @property
    def volumes_cc(self) -> Floats:
        return self.column("volume_cc")

    def column(self, name: str) -> Floats:
        return self.features[:, FEATURES.index(name)]

    def take(self, rows: Indices) -> Self:
        return replace(
            self, seeds=self.seeds[rows], strengths=self.strengths[rows], features=self.features[rows]
        )

    @property
    def row_volumes_cc(self) -> Floats:
        return self.bands.row_volumes_cc(self.knots_cc)

    def abacus(self, seeds: Floats, sds_seeds: Floats, **fields: Any) -> Abacus:
        """The nomogram with these expected seeds and SDs at `row_volumes_cc`."""
        fields |= {"prescription_gy": self.prescription_gy, "strengths_assumed": self.bands is PAPER_BANDS}
        return self.bands.abacus(self.row_volumes_cc, seeds, sds_seeds, **fields)


def gather(rows: Sequence[ImplantRow], options: TrainingOptions) -> Cohort:
    if len(rows) < FEWEST_CASES:
        cause = f"The cohort has {counted(len(rows), 'usable implant')}; this method needs {FEWEST_CASES}."
        raise InputError(cause, "Add more implants, or choose the method “scale”.")
    prescription_gy = one_prescription_gy(rows, options)
    notes = [] if prescription_gy else [NO_PRESCRIPTION]
    table = np.array([[*(getattr(row, name) for name in FEATURES), row.needed_seeds] for row in rows], float)
    # In a fixed order, the folds and so the model don't depend on how the table was sorted.
    table = table[np.lexsort(table.T[::-1])]
    knots_cc = _knots_cc(table[:, 0])
    inside = (knots_cc[0] <= table[:, 0]) & (table[:, 0] <= knots_cc[-1])
    if not inside.all():
        stray = ", ".join(f"{volume:g}" for volume in table[~inside, 0])
        notes.append(f"Volumes left out as outliers: {stray} cc.")
    features, seeds = table[inside, :-1], table[inside, -1]
    volumes_cc, strengths = features[:, 0], features[:, FEATURES.index("strength_u")]
    if options.strength_u:
        strengths = np.nan_to_num(strengths, nan=options.strength_u)
    bands = _bands(knots_cc, volumes_cc, seeds, strengths, notes)
    strengths = np.where(np.isnan(strengths), bands.at(volumes_cc), strengths)
    return Cohort(seeds, strengths, features, knots_cc, bands, prescription_gy, tuple(notes))


def strays(rows: Sequence[ImplantRow]) -> dict[int, str]:
    """The implants that `gather` leaves out."""
    low_cc, *_, high_cc = _knots_cc(np.sort([row.volume_cc for row in rows]))
    return {
        index: f"Its volume of {row.volume_cc:g} cc lies far from every other."
        for index, row in enumerate(rows)
        if not low_cc <= row.volume_cc <= high_cc
    }


def one_prescription_gy(rows: Sequence[ImplantRow], options: TrainingOptions) -> float | None:
    """The one prescription of all the implants, or None if it is stated nowhere. It is never assumed."""
    stated = sorted({gy for gy in (options.prescription_gy, *(row.prescription_gy for row in rows)) if gy})
    if len(stated) > 1:
        cause = f"There is more than one prescription: {', '.join(f'{gy:g}' for gy in stated[:6])} Gy."
        raise InputError(cause, "Train on the implants of one prescription.", field="prescription_gy")
    lacking = sum(row.prescription_gy is None for row in rows)
    if stated and lacking and not options.prescription_gy:
        cause = f"{lacking} of {len(rows)} implants have no prescription, and the rest have {stated[0]:g} Gy."
        raise InputError(cause, "Fill in the column, or give it for all.", field="prescription_gy")
    return stated[0] if stated else None


def _knots_cc(ascending_cc: Floats) -> Floats:
    """The cohort's range, widened to multiples of 5 cc. One or two strays don't stretch a large cohort's."""
    if len(ascending_cc) >= 2 * FEWEST_CASES:
        near = (ascending_cc >= ascending_cc[2] - 15) & (ascending_cc <= ascending_cc[-3] + 15)
        ascending_cc = ascending_cc[near]
    if np.ptp(ascending_cc) < _LEAST_SPAN_CC:
        cause = f"The cohort's volumes span only {np.ptp(ascending_cc):.3g} cc."
        raise InputError(cause, f"Check the volume column. A curve needs at least {_LEAST_SPAN_CC} cc.")
    first, last = math.floor(ascending_cc[0] / KNOT_SPACING_CC), math.ceil(ascending_cc[-1] / KNOT_SPACING_CC)
    return KNOT_SPACING_CC * np.arange(first, last + 1, dtype=float)


def _bands(knots_cc: Floats, volumes_cc: Floats, seeds: Floats, strengths: Floats, notes: list[str]) -> Bands:
    known = ~np.isnan(strengths)
    if not known.any():
        bands = bands_from_counts(knots_cc, volumes_cc, seeds)
        if bands is PAPER_BANDS:
            notes.append(
                "No strengths were given. The paper's are assumed, since the counts step where they do."
            )
            return bands
        notes.append(NO_STRENGTHS)
        if bands.edges_cc:
            places = ", ".join(f"{edge:g}" for edge in bands.edges_cc)
            notes.append(f"The counts drop at {places} cc, as they would if the seeds got stronger there.")
        return bands
    if known.mean() < 0.5:
        cause = f"Only {known.sum()} of {len(known)} implants have a seed strength."
        remedy = "Fill in the column, give one strength for the rest, or leave the column out."
        raise InputError(cause, remedy, field="strength_u")
    if not known.all():
        notes.append(f"Implants with no strength, given the usual one for their volume: {np.sum(~known)}.")
    return find_bands(volumes_cc[known], strengths[known])
