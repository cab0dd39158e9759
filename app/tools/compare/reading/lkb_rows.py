"""From patients' plans and a table of outcomes to the rows of a dose-response fit."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.dosimetry.dvh import Dvh
from app.dosimetry.radiobiology import declared, require_convertible
from app.errors import AmbiguousError, InputError
from app.formats.cases.case import Case
from app.formats.cases.plan_dvhs import plans_of
from app.formats.patient import patient_key
from app.formats.sources import Source
from app.formats.tables.roles import is_summary
from app.formats.tables.table import read_table
from app.toolkit.contract.inputs import validate
from app.toolkit.contract.study import (
    Gathered,
    LeftOut,
    Origin,
    Provenance,
    as_number,
    respellings,
    shortened,
)
from app.toolkit.display.numbers import counted
from app.tools.compare.lkb_schemas import Endpoint, Followed, LkbRequest, LkbStudy, Outcome
from app.tools.compare.reading.picking import find_structure, listed, pick
from app.tools.compare.reading.table_columns import named_like, patient_like
from app.tools.compare.reading.table_rows import SUMMARY_ROW, is_simulated
from app.tools.compare.schemas import LONGEST_NAME

_BINS = 200
_COVERED = 0.999  # at a small n, any part outside the grid could hold the dose that decides
_YES, _NO = re.compile(r"1([.,]0+)?|y(es)?|true"), re.compile(r"0([.,]0+)?|no?|false")
# The headings under which 1 is the endpoint's event. For a tumour, "event" could mean either.
_HEADINGS: dict[Endpoint, str] = {
    "complication": "outcome|event|toxicity|complication",
    "control": "outcome|(local|tumou?r)?control(led)?",
}
_FAILURE = "(local|tumou?r)?(failure|recurrence|relapse|progression)"  # under these, 0 is control
_COLUMNS: dict[Endpoint, str] = {
    "complication": "Give it the columns “patient” and “outcome” (1 or 0). For TCP, change the endpoint.",
    "control": "Give it the columns “patient” and either “control” or “recurrence” (1 or 0).",
}


@dataclass(frozen=True)
class Outcomes:
    """A table of outcomes by row number, with an index of the rows under each ID read as a number."""

    rows: dict[int, Outcome]
    index: dict[str, dict[str, int]]
    provenance: Provenance

    def row_of(self, patient_id: str) -> int | None:
        alike = self.index.get(as_number(patient_id), {})
        return alike.get(respellings([patient_id], alike).get(patient_id, ""))


def read_outcomes(source: Source, endpoint: Endpoint) -> Outcomes:
    table = read_table(source, ["patient", "outcome", "fractions"])
    failures = named_like(table, _FAILURE) if endpoint == "control" else []
    patients, events = patient_like(table), named_like(table, _HEADINGS[endpoint]) + failures
    if not patients or len(events) != 1:
        cause = "The table needs one column of patients and one of outcomes."
        raise InputError(cause, _COLUMNS[endpoint], file=source.name)
    counts = named_like(table, "(numberof)?fractions")
    fractions = table.numbers(counts[0]) if counts else [None] * len(table.rows)
    rows: dict[int, Outcome] = {}
    index: dict[str, dict[str, int]] = {}
    left_out = []
    for row, cells, count in zip(table.row_numbers, table.rows, fractions, strict=True):
        who, answer = shortened(cells[patients[0]], LONGEST_NAME), cells[events[0]].strip().casefold()
        if is_summary(who) or not (who and answer):
            why = SUMMARY_ROW if is_summary(who) else "It lacks the patient or the outcome."
            left_out.append(LeftOut(where=f"Row {row}", why=why, patient=who))
            continue
        # Leaving out the rows with a grade of 2 or 3 would drop the very events that matter.
        is_yes = bool(_YES.fullmatch(answer))
        if not (is_yes or _NO.fullmatch(answer)):
            remedy = (
                "Write 1 or yes for the event and 0 or no for none, not a grade. Leave it empty if unknown."
            )
            raise InputError(f"Row {row}: the outcome is neither yes nor no.", remedy, file=source.name)
        if count is not None and not (isinstance(count, float) and count in range(1, 101)):
            raise InputError(
                f"Row {row}: the fractions aren't a whole number to 100.", "Correct it.", file=source.name
            )
        if (first := index.setdefault(as_number(who), {}).setdefault(patient_key(who), row)) != row:
            cause = f"Rows {first} and {row} are the same patient."
            raise InputError(cause, "Keep one row for each patient.", file=source.name)
        given = int(count) if isinstance(count, float) else None
        rows[row] = Outcome(patient=who, event=is_yes != bool(failures), fractions=given)
    read = Provenance(left_out=tuple(left_out), origins=(Origin.of(source),), simulated=is_simulated(table))
    return Outcomes(rows, index, read)


def patient_dvh(options: LkbRequest, outcomes: Outcomes, case: Case, aliases: Mapping[str, str]) -> Followed:
    """One patient's outcome, with the structure's DVH in their treated plan."""
    if (row := outcomes.row_of(case.patient.id)) is None:
        raise InputError("No outcome is given for this patient's ID.", "Add a row to the table of outcomes.")
    outcome = outcomes.rows[row]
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
    if plan.fractions not in (None, fractions):
        cause = f"The table gives {counted(fractions, 'fraction')}, but the dose's plan has {plan.fractions}."
        raise InputError(cause, "Correct the table, or give the dose that was delivered.")
    dvh = declared(plan.dvh(find_structure(plan, options.structure, aliases)), options.rbe_weighted)
    require_convertible(dvh)
    if dvh.covered_fraction < _COVERED:
        raise InputError(
            "Part of the structure is outside the dose grid.", "Calculate the dose over all of it."
        )
    if dvh.dose_gy[-1] > 1000:
        raise InputError(
            "The structure's dose exceeds 1,000 Gy.", "The fit is for external-beam plans: check the files."
        )
    return Followed(patient=case.patient.id, event=outcome.event, fractions=fractions, **binned(dvh))


def binned(dvh: Dvh) -> dict[str, Any]:
    """A differential DVH in 200 bins. Each stands at the mean dose of what it holds, so gEUD barely moves."""
    dose_gy, fraction = dvh.differential()
    dose_gy = np.maximum(dose_gy, 0)
    bins = (dose_gy * (_BINS / max(dose_gy.max(), 1e-9))).astype(int)
    volumes = np.bincount(bins, fraction)
    means_gy = np.bincount(bins, fraction * dose_gy)[volumes > 0] / volumes[volumes > 0]
    shares = [float(f"{share:.5g}") for share in volumes[volumes > 0] / volumes.sum()]
    return {"dose_gy": means_gy.round(3).tolist(), "volume_fraction": shares}


def lkb_study(options: LkbRequest, outcomes: Outcomes, cases: Gathered[Followed]) -> LkbStudy:
    """The inputs of a fit. Outcomes with no DVH are listed as left out, and kept to update a saved fit."""
    used = {outcomes.row_of(each.patient) for each in cases.values}
    if len(used) < len(cases.values):
        cause = "Two cases match one row of outcomes: their IDs differ at most by leading zeros."
        raise AmbiguousError(cause, "Give each patient once, with their ID in full.")
    others = {f"Row {row}": each for row, each in outcomes.rows.items() if row not in used}
    values = cases.provenance(outcomes.provenance)
    why = "There is no usable DVH for this patient."
    values["left_out"] += tuple(LeftOut(where=row, why=why, patient=others[row].patient) for row in others)
    values |= {"patients": cases.values, "other_outcomes": [*others.values()]}
    return validate(LkbStudy, options.settings() | values)
