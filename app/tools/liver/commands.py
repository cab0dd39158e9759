"""`foredose liver`."""

from typing import Annotated

import typer

from app.toolkit.commands.batch import Json, Paths, SamePatient
from app.toolkit.commands.options import Options, with_options
from app.toolkit.commands.running import FilesOut, Model, ModelOut, model_from, run_analysis
from app.toolkit.commands.training import train_command
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.inputs import validate
from app.toolkit.protocols.table import with_protocol_file
from app.tools.liver.method.structures import Structures
from app.tools.liver.model import KIND
from app.tools.liver.schemas import TYPED_RING_FIELDS, CheckInputs, Policy, PredictionInputs
from app.tools.liver.tool import CHECK, PREDICTION, RINGS, TOOL
from app.tools.liver.training.rows import ExtractionOptions, TrainingOptions

app = typer.Typer(help="Predict an organ's achievable DVH from contours, check a plan, or train a model.")

_GOAL_HELP = "In place of the protocol: 'Liver, 5 fractions, Child-Pugh A: Mean <= 13 / 15'. Repeat for more."
Goals = Annotated[list[str] | None, typer.Option("--goal", metavar="TEXT", help=_GOAL_HELP)]
FromContours = Annotated[PredictionInputs, Options(without=TYPED_RING_FIELDS)]


def _policy(goals: list[str] | None) -> Policy:
    return validate(Policy, {"goals": "\n".join(goals or ()) or None})


@app.command()
@with_options
def rings(
    paths: Paths, inputs: Annotated[Structures, Options(without=["plan"])], as_json: Json = False
) -> None:
    """The organ's share in each of twenty 5 mm rings around the targets."""
    run_analysis(RINGS, inputs, Context(), paths, as_json)


@app.command()
@with_options
def predict(
    paths: Paths,
    inputs: FromContours,
    model: Model = None,
    goals: Goals = None,
    out: FilesOut = None,
    as_json: Json = False,
) -> None:
    """The DVH that a good plan should reach: from --model, or else from the reference plan."""
    context = Context(model_from(KIND, model) if model else None, _policy(goals))
    run_analysis(PREDICTION, *with_protocol_file(inputs, context), paths, as_json, out=out)


@app.command()
@with_options
def check(
    paths: Paths,
    inputs: CheckInputs,
    model: Model = None,
    goals: Goals = None,
    same_patient: SamePatient = False,
    as_json: Json = False,
) -> None:
    """A plan's DVH against the goals and the prediction. Without a model, only the goals decide."""
    context = Context(model_from(KIND, model) if model else None, _policy(goals))
    run_analysis(CHECK, *with_protocol_file(inputs, context), paths, as_json, same_patient=same_patient)


@app.command()
@with_options
def train(
    paths: Paths,
    out: ModelOut,
    extraction: ExtractionOptions,
    options: TrainingOptions,
    as_json: Json = False,
) -> None:
    """Train and validate a model on past plans: their DICOM files, or a table of rings and doses."""
    train_command(TOOL, paths, out, options, extraction, as_json)
