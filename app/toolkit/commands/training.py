"""What the `train` commands do: read a cohort, train on it, write the model and print its validation."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

from app.errors import ForedoseError, InputError
from app.formats.cases.intake import find_cases
from app.formats.sources import Source
from app.formats.whole_files import replacing
from app.toolkit.commands.batch import map_cases
from app.toolkit.commands.options import given_aliases
from app.toolkit.commands.terminal import json_line, progress_bar, readable, say
from app.toolkit.contract.inputs import Inputs
from app.toolkit.contract.mapping import CaseInputs
from app.toolkit.contract.results import SIMULATED_MODEL
from app.toolkit.contract.tool import Tool
from app.toolkit.display.numbers import counted
from app.toolkit.display.presentation import Presentation, Section, Table, Text
from app.toolkit.models import cohort_rows
from app.toolkit.models.cohort_rows import Entry
from app.toolkit.models.extraction import Survey, read_patient
from app.toolkit.models.model_file import ModelFile
from app.toolkit.models.screening import regimen_labels
from app.toolkit.models.trainer import Progress, Trainer, regimen_in
from app.toolkit.models.training import train, trainer_of

_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods"}


def train_command(
    tool: Tool,
    paths: Sequence[Path] | None,
    out: Path,
    options: Inputs,
    extraction: CaseInputs | None = None,
    as_json: bool = False,
) -> None:
    """Train on tables or on patients' DICOM files, write the model to `out`, and print its validation."""
    trainer = trainer_of(tool)
    if not paths:
        raise InputError("No cohort was given.", "Give the path of its table or files.")
    if out.exists() and any(path.exists() and out.samefile(path) for path in paths):
        raise InputError("--out is one of the cohort's own files.", "Give the model another name.")
    with _model_out(out) as file, progress_bar() as progress:
        reading, notes = 0.0, list[str]()  # the share of the work that reading takes
        if _are_tables(trainer, paths):
            entries, notes = _read_tables(trainer, paths, dict(extraction or ()) | dict(options))
        else:
            reading = 0.5
            entries = _read_cases(trainer, paths, extraction, lambda f, doing: progress(reading * f, doing))
        entries = _of_one_regimen(cohort_rows.without_duplicates(entries), options)
        rows = cohort_rows.used(entries)
        try:
            model = train(tool, rows, options, lambda f, doing: progress(reading + (1 - reading) * f, doing))
        except InputError:
            _say_left_out(entries)
            raise
        file.write(model.to_bytes())
    # A model file knows its cases only by number, so only here can the user learn whose they are.
    for index, remark in trainer.remarks(model):
        if patient_id := rows[index].patient_id:
            say(f"Case {index + 1} is patient {patient_id}: {remark}")
    _report(model, out, entries, notes, as_json)


@contextmanager
def _model_out(out: Path) -> Iterator[IO[bytes]]:
    """Opened before training starts, so that a wrong --out costs no waiting."""
    target = out.resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"--out is not a file: {out}.", "Give a file's name, such as model.json.")
    with ExitStack() as stack:
        try:
            file = stack.enter_context(replacing(target))
        except OSError as error:
            cause = f"The model can't be written to {out} ({error.strerror})."
            raise InputError(cause, "Give --out in a folder that exists and that you may write to.") from None
        yield file


def _are_tables(trainer: Trainer, paths: Sequence[Path]) -> bool:
    tables = [path.suffix.lower() in _TABLE_SUFFIXES and not path.is_dir() for path in paths]
    if trainer.extraction is None or all(tables):
        return True
    if any(tables) and trainer.table_row is not None:
        raise InputError("Both tables and DICOM files were given.", "Train on one or the other.")
    return False


def _read_tables(
    trainer: Trainer, paths: Sequence[Path], given: Mapping[str, Any]
) -> tuple[list[Entry], list[str]]:
    entries: list[Entry] = []
    notes: list[str] = []
    for path in dict.fromkeys(path.resolve() for path in paths):
        table = cohort_rows.open_table(trainer, Source.from_path(path))
        found, remarks = cohort_rows.table_entries(trainer, table, for_every_row=given)
        entries += [replace(e, place=f"{path.name}, {e.place}") for e in found] if len(paths) > 1 else found
        notes += remarks
    return entries, notes


def _read_cases(
    trainer: Trainer, paths: Sequence[Path], options: CaseInputs | None, progress: Progress
) -> list[Entry]:
    assert trainer.extraction and options
    progress(0, "Finding the patients")
    intake = find_cases(paths)
    cohort_rows.COHORT_ROWS.check(len(intake.cases), None)
    entries = [cohort_rows.error_entry(error) for error in intake.errors]
    work = partial(read_patient, trainer.extraction, options, given_aliases(), {})
    for number, (case, outcome) in enumerate(map_cases(work, intake.cases), 1):
        row, survey = (outcome, Survey()) if isinstance(outcome, ForedoseError) else outcome
        entries.append(cohort_rows.case_entry(case, row, survey.notices))
        progress(number / len(intake.cases), f"Read {number} of {counted(len(intake.cases), 'patient')}")
    return entries


def _of_one_regimen(entries: Sequence[Entry], options: Inputs) -> list[Entry]:
    """Where a cohort has several regimens, leave out those that are not the one in the options."""
    wanted = regimen_in(options)
    if len(set(regimen_labels([row.traits() for row in cohort_rows.used(entries)]))) < 2:
        return list(entries)
    return [
        replace(entry, row=None, reason=f"It has {own}, not {wanted}.")
        if entry.row and (own := entry.row.traits().regimen).differs_from(wanted)
        else entry
        for entry in entries
    ]


def _say_left_out(entries: Sequence[Entry]) -> None:
    for entry in entries:
        if entry.row is None:
            say(f"Left out: {entry.place}. {entry.reason}" if entry.place else entry.reason)


def _report(
    model: ModelFile[Any], out: Path, entries: Sequence[Entry], notes: Sequence[str], as_json: bool
) -> None:
    warnings = [SIMULATED_MODEL] if model.origin == "simulated" else []
    excluded = [entry for entry in entries if entry.row is None]
    # What was noticed in the files of the patients who are used, but for each plan's own regimen.
    noticed = [
        (entry, notice)
        for entry in entries
        for notice in entry.notices
        if entry.row and notice.code != "regimen_from_plan"
    ]
    if as_json:
        own = {"patients": model.patients, "origin": model.origin, "file": str(out), "import_notes": notes}
        left_out = [{"place": entry.place, "reason": entry.reason} for entry in excluded]
        notices = [{"place": entry.place} | notice.model_dump() for entry, notice in noticed]
        print(json_line(model.validation | own | {"excluded": left_out, "file_notices": notices}))
        _say_left_out(excluded)
        return
    blocks: list[Text | Table] = [Text(title="Notes", paragraphs=tuple(notes))] if notes else []
    if excluded:
        rows = tuple((entry.place, entry.reason) for entry in excluded)
        blocks.append(Table(title=f"Left out: {len(rows)}", columns=("Where", "Why"), rows=rows))
    if noticed:
        said = tuple(f"{e.place}. {notice.severity.capitalize()}: {notice.message}" for e, notice in noticed)
        blocks.append(Text(title="About the patients' files", paragraphs=said))
    headline = f"Trained “{model.name}” on {counted(model.patients or 0, 'patient')}, and wrote it to {out}."
    shown = Presentation(headline=headline, sections=(*model.report, Section(blocks=tuple(blocks))))
    print(readable(shown, warnings))
