"""From patients' plans and a table of outcomes to the rows of an LKB fit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from app.dosimetry.dvh import Dvh
from app.errors import AmbiguousError, InputError
from app.formats.sources import Source
from app.formats.tables.table import read_table
from app.tools.compare.display.provenance import origins_of
from app.tools.compare.lkb_schemas import Followed, LkbSource
from app.tools.compare.reading.plans import listed, pick, plans_of
from app.tools.compare.reading.table_columns import named_like, patient_column
from app.tools.compare.reading.table_rows import is_simulated
from app.tools.compare.schemas import LeftOut, Origin

if TYPE_CHECKING:
    from app.formats.cases.case import Case

_BINS = 200
_COVERED = 0.999  # at a small n, any part outside the grid could hold the dose that decides
_ANSWERS = dict.fromkeys(("1", "1.0", "yes", "y", "true"), True) | dict.fromkeys(
    ("0", "0.0", "no", "n", "false"), False
)
_COLUMNS = (
    "Give it the columns “patient” and “outcome” (1 or 0), and “fractions” if the plans don't state them."
)


@dataclass(frozen=True)
class Outcome:
    row: int
    event: bool
    fractions: int | None


@dataclass(frozen=True)
class Outcomes:
    by_patient: dict[str, Outcome]
    left_out: list[LeftOut]
    origins: list[Origin]
    simulated: bool


def read_outcomes(source: Source) -> Outcomes:
    table = read_table(source, ["patient", "outcome", "fractions"])
    patient, events = patient_column(table, None), named_like(table, "outcome|event|toxicity|complication")
    if patient is None or len(events) != 1:
        raise InputError(
            "The table needs one column of patients and one of outcomes.", _COLUMNS, file=source.name
        )
    counts = named_like(table, "(numberof)?fractions")
    fractions = table.numbers(counts[0]) if counts else [None] * len(table.rows)
    by_patient: dict[str, Outcome] = {}
    left_out = []
    for row, cells, count in zip(table.row_numbers, table.rows, fractions, strict=True):
        who, answer = cells[patient].strip().casefold(), cells[events[0]].strip().casefold()
        if not who or not answer:
            left_out.append(LeftOut(where=f"Row {row}", why="It lacks the patient or the outcome."))
            continue
        # Leaving out the rows with a grade of 2 or 3 would drop the very events that matter.
        if answer not in _ANSWERS:
            remedy = (
                "Write 1 or yes for the event and 0 or no for none, not a grade. Leave it empty if unknown."
            )
            raise InputError(f"Row {row}: the outcome is neither yes nor no.", remedy, file=source.name)
        if count is not None and not (isinstance(count, float) and count in range(1, 101)):
            raise InputError(
                f"Row {row}: the fractions aren't a whole number to 100.", "Correct it.", file=source.name
            )
        if who in by_patient:
            cause = f"Rows {by_patient[who].row} and {row} are the same patient."
            raise InputError(cause, "Keep one row for each patient.", file=source.name)
        by_patient[who] = Outcome(row, _ANSWERS[answer], int(count) if isinstance(count, float) else None)
    return Outcomes(by_patient, left_out, origins_of([source]), is_simulated(table))


@dataclass(frozen=True)
class PatientDvh:
    followed: Followed
    origins: list[Origin]
    simulated: bool


def patient_dvh(
    options: LkbSource, outcomes: Outcomes, aliases: Mapping[str, str], case: "Case"
) -> PatientDvh:
    outcome = outcomes.by_patient.get(case.patient.id.casefold())
    if outcome is None:
        raise InputError("No outcome is given for this patient's ID.", "Add a row to the table of outcomes.")
    plans = [plan for plan in plans_of(case) if plan.structures]
    if not plans:
        raise InputError("There is no DVH among the files.", "Add the RTDOSE and RTSTRUCT, or a DVH export.")
    if len(plans) > 1 and not options.plan:
        raise AmbiguousError(
            f"There are {len(plans)} plans.", f"Name the one that was treated: {listed(plans)}."
        )
    plan = pick(plans, options.plan) if options.plan else plans[0]
    fractions = outcome.fractions or plan.fractions or options.fractions
    if fractions is None:
        raise InputError("The number of fractions isn't in the files.", "Enter it, or add it to the table.")
    dvh = plan.dvh(plan.find_structure(options.structure, aliases))
    if dvh.covered_fraction < _COVERED:
        raise InputError("Part of the organ is outside the dose grid.", "Calculate the dose over all of it.")
    if dvh.dose_gy[-1] > 1000:
        raise InputError(
            "The organ's dose passes 1,000 Gy.", "The fit is for external-beam plans: check the files."
        )
    followed = Followed(patient=case.patient.id, event=outcome.event, fractions=fractions, **binned(dvh))
    return PatientDvh(followed, origins_of(case.sources), case.simulated)


def binned(dvh: Dvh) -> dict[str, Any]:
    """For a small record. Each bin stands at the mean dose of what it holds, so gEUD barely moves."""
    dose_gy, fraction = dvh.differential()
    dose_gy = np.maximum(dose_gy, 0)
    bins = (dose_gy * (_BINS / max(dose_gy.max(), 1e-9))).astype(int)
    volumes = np.bincount(bins, fraction)
    means_gy = np.bincount(bins, fraction * dose_gy)[volumes > 0] / volumes[volumes > 0]
    shares = [float(f"{share:.5g}") for share in volumes[volumes > 0] / volumes.sum()]
    return {"dose_gy": means_gy.round(3).tolist(), "volume_fraction": shares}


def lkb_values(
    outcomes: Outcomes, patients: Sequence[PatientDvh], refused: Iterable[LeftOut]
) -> dict[str, Any]:
    """The fields of an LkbStudy that come from the files."""
    used = {each.followed.patient.casefold() for each in patients}
    without = (
        LeftOut(where=f"Row {outcome.row}", why="There is no usable DVH for this patient.")
        for who, outcome in outcomes.by_patient.items()
        if who not in used
    )
    return {
        "patients": [each.followed for each in patients],
        "left_out": [*refused, *outcomes.left_out, *without],
        "origins": [*outcomes.origins, *(origin for each in patients for origin in each.origins)],
        "simulated": outcomes.simulated or any(each.simulated for each in patients),
    }
