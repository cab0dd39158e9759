"""One piece of work for each of many patients, on every core."""

import multiprocessing
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from typing import TypeVar

from app.errors import ForedoseError
from app.formats.cases.case import Case

T = TypeVar("T")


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
