"""What the command of a study does: read many cases, list what was left out, and write an export."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from app.formats.cases.intake import find_cases
from app.toolkit.commands.aliases import given_aliases
from app.toolkit.commands.batch import map_cases
from app.toolkit.commands.terminal import say
from app.toolkit.contract.analysis import Analysis, Answer, Context
from app.toolkit.contract.inputs import InvalidFields
from app.toolkit.contract.study import CaseReader, Gathered, LeftOut, Study, read_case

T = TypeVar("T")


def read_cases(paths: Sequence[Path], reader: CaseReader[T], same_patient: bool = False) -> Gathered[T]:
    """Read each patient in `paths`. The reader travels to other processes, so it must pickle."""
    intake = find_cases(paths, same_patient)
    if not intake.cases:
        raise InvalidFields(intake.errors)
    gathered = Gathered[T](refused=[LeftOut(where="A file", why=str(each)[:2000]) for each in intake.errors])
    for case, outcome in map_cases(partial(read_case, reader, given_aliases()), intake.cases):
        gathered.add(case, outcome)
    return gathered


def run_study(analysis: Analysis, study: Study, csv: Path | None) -> Answer:
    """Answer a study, list what it left out on standard error, and write its first export to a new file."""
    answer = analysis.evaluate(study, Context())[1]
    for each in study.left_out:
        say(f"Left out: {each.where}. {each.why}")
    if csv:
        with csv.open("xb") as file:
            file.write(next(iter(answer.files().values())))
    return answer
