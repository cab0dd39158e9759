"""What the analysis commands share: the model, printing each patient's answer, and running a study."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from app.errors import InputError
from app.formats.cases.case import Case
from app.formats.cases.intake import find_cases
from app.toolkit.commands.batch import for_each_case, map_cases
from app.toolkit.commands.options import given_aliases
from app.toolkit.commands.terminal import json_line, readable, say
from app.toolkit.contract.analysis import Analysis, Answer, Context
from app.toolkit.contract.inputs import Inputs, InvalidFields
from app.toolkit.contract.study import CaseReader, Gathered, LeftOut, Study, read_case
from app.toolkit.models.model_file import MAX_MODEL_BYTES, ModelFile, ModelKind, load_model

T = TypeVar("T")

ModelOut = Annotated[Path, typer.Option(metavar="FILE", help="Where to write the model.")]
Model = Annotated[
    Path | None, typer.Option("--model", metavar="FILE", help="A model file, as `train` writes it.")
]
FilesOut = Annotated[
    Path | None,
    typer.Option("--out", metavar="FOLDER", help="Write one patient's objectives and DVHs there."),
]


def model_from(kind: ModelKind[Any], path: Path | None) -> ModelFile[Any]:
    """The model in the file, or else the published one."""
    if path is not None:
        with path.open("rb") as file:
            return load_model(file.read(MAX_MODEL_BYTES + 1), [kind], path.name)
    if kind.published is None:
        remedy = f"Give --model FILE; `foredose {kind.name} train` makes one."
        raise InputError(f"No {kind.name} model is published.", remedy)
    return kind.published()


def printable(answer: Answer, as_json: bool, case: Case | None = None, **extra: Any) -> str:
    patient_id = case.patient.id if case else ""
    if as_json:
        who = {"patient_id": patient_id} if patient_id else {}
        return json_line(who | answer.result.model_dump(mode="json") | extra)
    return readable(answer.present(), answer.result.warnings, f"Patient {patient_id}" if patient_id else "")


def run_analysis(
    analysis: Analysis,
    inputs: Inputs,
    context: Context,
    paths: Sequence[Path] | None,
    as_json: bool,
    same_patient: bool = False,
    out: Path | None = None,
) -> None:
    """Print the answer for each patient in `paths`, or for the typed `inputs` alone.

    The analysis travels to other processes, so its functions must be defined at a module's top level.
    """
    context = replace(context, aliases=given_aliases())
    if paths and out:
        _answer_with_files(analysis, inputs, context, paths, as_json, out)
    elif paths:
        work = partial(_answer_case, analysis, inputs, context, as_json)
        for_each_case(paths, work, same_patient=same_patient)
    else:
        print(printable(analysis.evaluate(inputs, context)[1], as_json))


def _answer_with_files(
    analysis: Analysis, inputs: Inputs, context: Context, paths: Sequence[Path], as_json: bool, out: Path
) -> None:
    """Print one patient's answer, and write its files into the folder `out`."""
    intake = find_cases(paths)
    if intake.errors:
        raise intake.errors[0]
    if len(intake.cases) != 1:
        raise InputError("--out is for one patient, since the files name none.", "Give one patient's files.")
    answer = analysis.evaluate(inputs, replace(context, case=intake.cases[0]))[1]
    files = answer.files()
    if taken := [name for name in files if (out / name).exists()]:
        cause = f"{out} already has {taken[0]}, which may be another patient's."
        raise InputError(cause, "Give an empty or new folder.")
    out.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (out / name).write_bytes(data)
    print(printable(answer, as_json, intake.cases[0]))
    say(f"Wrote {', '.join(files)} to {out}.")


def _answer_case(analysis: Analysis, inputs: Inputs, context: Context, as_json: bool, case: Case) -> str:
    return printable(analysis.evaluate(inputs, replace(context, case=case))[1], as_json, case)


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
