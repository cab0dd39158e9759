"""One piece of work for each of many patients, on every core, and the options of a command that does so."""

import multiprocessing
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from app.errors import ForedoseError
from app.formats.cases.case import Case
from app.formats.cases.intake import find_cases
from app.toolkit.commands.terminal import progress_bar, say

T = TypeVar("T")

Paths = Annotated[
    list[Path] | None,
    typer.Argument(metavar="PATH", help="Patients' files: any mix of files, folders and zips."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, one object per line.")]
_SAME_PATIENT = "Confirm that a DVH export with no patient name or ID is this patient's."
SamePatient = Annotated[bool, typer.Option("--same-patient", help=_SAME_PATIENT)]


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def attempt(work: Callable[[Case], T], case: Case) -> T | ForedoseError:
    """The work's result, or its error: one patient must not stop the rest, even by finding a bug."""
    try:
        return work(case)
    except ForedoseError as error:
        return error
    except Exception as error:
        cause = f"Foredose failed on this patient's files ({type(error).__name__})."
        return ForedoseError(cause, "Please report it; running this patient alone shows the details.")


def map_cases(work: Callable[[Case], T], cases: list[Case]) -> Iterator[tuple[Case, T | ForedoseError]]:
    """Each case with its result, in order. `work` must pickle. This forks, so it is for commands only.

    Only the workers read the files, and few results wait at a time, so memory doesn't grow with the batch.
    """
    if len(cases) == 1:
        try:
            yield cases[0], work(cases[0])
        except ForedoseError as error:
            yield cases[0], error
        return

    workers = max(1, min(core_count(), len(cases)))
    # Forked workers start with NumPy and pydicom already imported.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    with ProcessPoolExecutor(workers, context) as pool:
        waiting: deque[tuple[Case, Future[T | ForedoseError]]] = deque()
        for case in cases:
            waiting.append((case, pool.submit(attempt, work, case)))
            if len(waiting) > 4 * workers:
                first, future = waiting.popleft()
                yield first, future.result()
        for case, future in waiting:
            yield case, future.result()


def for_each_case(
    paths: Sequence[Path],
    work: Callable[[Case], T],
    done: Callable[[T], None] = print,
    same_patient: bool = False,
    refused: Callable[[Case, ForedoseError], None] = lambda *_: None,
) -> None:
    """Do `work`, which must pickle, for each patient. Exits non-zero at the end if any of them failed."""
    intake = find_cases(paths, same_patient)
    for error in intake.errors:
        say(f"Error: {error}")
    failed, total = bool(intake.errors), len(intake.cases)
    with progress_bar() if total > 1 else nullcontext(lambda *_: None) as progress:
        for number, (case, outcome) in enumerate(map_cases(work, intake.cases), 1):
            if isinstance(outcome, ForedoseError):
                # In a batch the file says whose error it is, since errors never name a patient.
                whose = f" in the case of {case.sources[0].name}" if total > 1 and case.sources else ""
                say(f"Error{whose}: {outcome}")
                refused(case, outcome)
                failed = True
            else:
                done(outcome)
            progress(number / total, f"{number} of {total} patients")
    if failed:
        raise typer.Exit(1)
