"""`foredose seeds`."""

from pathlib import Path
from typing import Annotated

import typer

from app.toolkit.commands.batch import Json, Paths
from app.toolkit.commands.options import Options, with_options
from app.toolkit.commands.running import Model, ModelOut, model_from, run_analysis
from app.toolkit.commands.training import train_command
from app.toolkit.contract.analysis import Context
from app.tools.seeds.model import KIND
from app.tools.seeds.schemas import OrderInputs, SeedPolicy
from app.tools.seeds.tool import ORDER, TOOL
from app.tools.seeds.training.rows import TrainingOptions

app = typer.Typer(help="Order I-125 seeds for a prostate implant.")

Tables = Annotated[
    list[Path], typer.Argument(metavar="TABLE", help="Columns volume_cc and implanted_seeds, at least.")
]
Policy = Annotated[SeedPolicy, Options(without=("default_prescription_gy",))]


@app.command()
@with_options
def order(
    inputs: OrderInputs, policy: Policy, paths: Paths = None, model: Model = None, as_json: Json = False
) -> None:
    """How many seeds to order, from a volume, three axes or a contour.

    The published model is for 160 Gy.
    At another prescription it is scaled, as an extrapolation.
    """
    run_analysis(ORDER, inputs, Context(model_from(KIND, model), policy), paths, as_json)


@app.command()
@with_options
def train(tables: Tables, out: ModelOut, options: TrainingOptions, as_json: Json = False) -> None:
    """Fit a model to 5 or more of your own implants of one prescription."""
    train_command(TOOL, tables, out, options, None, as_json)
