"""`foredose rectum`."""

from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from app.errors import InputError
from app.formats.cases.case import Case
from app.formats.whole_files import replacing
from app.toolkit.commands.batch import Json, Paths, for_each_case
from app.toolkit.commands.options import Options, given_aliases, with_options
from app.toolkit.commands.running import Model, ModelOut, model_from, printable
from app.toolkit.commands.terminal import say
from app.toolkit.commands.training import train_command
from app.toolkit.contract.analysis import Context
from app.tools.rectum.model import KIND
from app.tools.rectum.schemas import EstimateInputs, ScanInputs, TrainingOptions
from app.tools.rectum.tool import ESTIMATE, TOOL

app = typer.Typer(help="Estimate the rectum's shape and dose during treatment.")

_PLANNING = Options(flags={"structure_set": ("--planning", "--structure-set")})


@app.command()
@with_options
def estimate(
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write the new structure set.")],
    inputs: Annotated[EstimateInputs, _PLANNING],
    paths: Paths = None,
    model: Model = None,
    as_json: Json = False,
) -> None:
    """Estimate each patient's mean rectum from their scans, and write it as a new RTSTRUCT.

    Without --model it is the patient's own mean, which needs at least two scans.
    """
    if not paths:
        raise InputError("No files were given.", "Give the patient's structure sets, with any dose.")
    if out.exists() and not out.is_dir():
        raise InputError(f"--out is not a folder: {out}.", "Give a folder, which need not exist yet.")
    patients = count(1)

    def show(text: str) -> None:
        print(text)
        if next(patients) == 2:
            say("Note: the files are of different patients. Each is estimated from their own scans alone.")

    context = Context(model_from(KIND, model) if model else None, aliases=given_aliases())
    for_each_case(paths, partial(_estimate, inputs, context, out, as_json), show)


def _estimate(inputs: EstimateInputs, context: Context, out: Path, as_json: bool, case: Case) -> str:
    answer = ESTIMATE.evaluate(inputs, replace(context, case=case))[1]
    ((name, data),) = answer.files().items()
    try:
        out.mkdir(parents=True, exist_ok=True)
        with replacing(out / name, private=False) as file:
            file.write(data)
    except OSError as error:
        cause = f"The structure set can't be written to {out} ({error.strerror})."
        raise InputError(cause, "Give --out a folder that you may write to.") from None
    text = printable(answer, as_json, case, file=str(out / name))
    return text if as_json else f"{text}\nWrote {out / name}\n"


@app.command()
@with_options
def train(
    out: ModelOut,
    scans: Annotated[ScanInputs, _PLANNING],
    options: TrainingOptions,
    paths: Paths = None,
    as_json: Json = False,
) -> None:
    """Train a population model on patients with repeat structure sets, and evaluate it."""
    train_command(TOOL, paths, out, options, scans, as_json)
