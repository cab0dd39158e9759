"""Reading one patient's files into a cohort's row, with a survey of the structures and plan that it used."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Literal

from app.errors import ForedoseError, InputError
from app.formats.cases.case import Case
from app.formats.cases.choices import Option, matching
from app.formats.cases.plan_dvhs import dvh_choices
from app.formats.dicom.structure_set import StructureSet
from app.formats.names import standard_name
from app.notices import Notice, collecting
from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.mapping import CaseInputs, StructureNeed, choice_of, proposal
from app.toolkit.models.trainer import Extraction, Row

# What a user chose for one patient: the names for each part, and the label of the structure set or plan.
Corrections = Mapping[str, Sequence[str]]

SCAN, PLAN = "structure_set", "plan"
SCAN_AND_PLAN = (StructureNeed(SCAN, "Structure set", None), StructureNeed(PLAN, "Plan", None))


class Cell(Frozen):
    """One part of one patient: a structure that the tool needs, the structure set, or the plan."""

    field: str
    label: str = ""  # of a part that has volumes
    status: Literal["matched", "chosen", "ambiguous", "missing", "none"]
    names: tuple[str, ...] = ()
    volumes_cc: tuple[float | None, ...] = ()  # of each name; None where it can't be measured
    candidates: tuple[str, ...] = ()  # those that fit, where several do or for a structure set or plan


class Survey(Frozen):
    """What a patient's files offer, and what was taken from them."""

    cells: tuple[Cell, ...] = ()
    structures: tuple[str, ...] = ()  # of the structure set that is used
    on_other_scans: tuple[str, ...] = ()
    notices: tuple[Notice, ...] = ()

    def cell(self, field: str) -> Cell | None:
        return next((cell for cell in self.cells if cell.field == field), None)

    def choices(self, field: str) -> tuple[str, ...]:
        """The names that could be chosen for a part."""
        cell = self.cell(field)
        if cell is None:
            return ()
        return cell.candidates if field in (SCAN, PLAN) else self.structures


def scans_by_label(case: Case) -> dict[str, StructureSet]:
    """The structure sets. Those that share a label are told apart by their file."""
    counts = Counter(scan.label for scan in case.structure_sets)
    return {
        scan.label if counts[scan.label] == 1 else f"{scan.label} ({scan.source.name})": scan
        for scan in case.structure_sets
    }


def plans_by_label(case: Case, scan: StructureSet) -> dict[str, str]:
    """The key of each plan that has a dose on this structure set."""
    return {label: key for key, label in dvh_choices(case, scan).items()}


def read_patient(
    extraction: Extraction,
    options: CaseInputs,
    aliases: Mapping[str, str],
    corrections: Corrections,
    case: Case,
) -> tuple[Row | ForedoseError, Survey]:
    """A patient's row, or why there is none. Either way, the survey goes as far as the files can be read."""
    needs = extraction.needs(options)
    # A name that was chosen for a part means the same on the patient's other scans.
    aliases = dict(aliases) | {
        name: need.standard
        for need in needs
        for name in corrections.get(need.field, ())
        if need.standard and not standard_name(name)
    }
    survey, cells = Survey(), list[Cell]()
    # What stops these two steps stops the extraction below too, which reports it.
    with suppress(ForedoseError), collecting():
        options = _with_corrections(extraction, options, corrections, case)
    with suppress(ForedoseError), collecting():
        scans = scans_by_label(case)
        cells = [_one_of(SCAN, list(scans), None, corrections)]
        scan = extraction.structure_set(case, options)
        label = next(label for label, each in scans.items() if each is scan)
        cells = [_one_of(SCAN, list(scans), label, corrections)]
        others = {name: None for each in scans.values() for name in each.names if name not in scan.names}
        survey = Survey(structures=tuple(scan.names), on_other_scans=tuple(others))
        cells += _structure_cells(scan, needs, options, aliases)
        cells.append(_plan_cell(case, scan, options, corrections))
    with collecting() as notices:
        try:
            row = extraction.extract(case, options, aliases)
            # Whose row it is, and whether it is simulated, come from the files.
            marks = {"patient_id": case.patient.id or None, "simulated": row.simulated or case.simulated}
            outcome: Row | ForedoseError = row.model_copy(update=marks)
        except ForedoseError as error:
            outcome = error
    return outcome, survey.model_copy(update={"cells": tuple(cells), "notices": tuple(notices)})


def _with_corrections(
    extraction: Extraction, options: CaseInputs, corrections: Corrections, case: Case
) -> CaseInputs:
    """The cohort's options for one patient. A choice lapses once the file that it names is gone."""
    options = options.choosing(corrections)
    for label in corrections.get(SCAN, ()):
        if scan := scans_by_label(case).get(label):
            options = options.model_copy(update={SCAN: choice_of(case, scan)})
    for label in corrections.get(PLAN, ()):
        if key := plans_by_label(case, extraction.structure_set(case, options)).get(label):
            options = options.model_copy(update={PLAN: key})
    return options


def _one_of(field: str, labels: Sequence[str], taken: str | None, corrections: Corrections) -> Cell:
    if taken is None:
        return Cell(field=field, status="ambiguous" if labels else "none", candidates=tuple(labels))
    is_chosen = taken in corrections.get(field, ())
    return Cell(
        field=field, status="chosen" if is_chosen else "matched", names=(taken,), candidates=tuple(labels)
    )


def _plan_cell(case: Case, scan: StructureSet, options: CaseInputs, corrections: Corrections) -> Cell:
    plans = plans_by_label(case, scan)
    fitting = list(plans)
    if options.plan:
        offered: list[Option[object]] = [*case.dose_options(scan), *case.export_options()]
        keys = {option.key for option in matching(offered, options.plan)}
        fitting = [label for label, key in plans.items() if key in keys]
    return _one_of(PLAN, list(plans), fitting[0] if len(fitting) == 1 else None, corrections)


def _structure_cells(
    scan: StructureSet, needs: Sequence[StructureNeed], options: CaseInputs, aliases: Mapping[str, str]
) -> Iterator[Cell]:
    for need in needs:
        names, source = proposal(options, scan, need, aliases)
        if source == "matched" and len(names) > 1 and not need.all_matches:
            yield Cell(field=need.field, status="ambiguous", candidates=tuple(names))
            continue
        try:
            exact = tuple(map(scan.exact_name, names))
        except InputError:
            yield Cell(field=need.field, status="missing")
            continue
        if exact or source == "chosen":
            yield Cell(
                field=need.field,
                label=need.label,
                status="chosen" if source == "chosen" else "matched",
                names=exact,
                volumes_cc=tuple(_volume_cc(scan, name) for name in exact),
            )
        else:
            yield Cell(field=need.field, status="none" if need.without else "missing")


def _volume_cc(scan: StructureSet, name: str) -> float | None:
    try:
        return scan.reading(name).structure.volume_cc
    except InputError:
        return None
