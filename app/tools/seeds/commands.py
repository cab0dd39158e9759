"""`foredose seeds`."""

from pathlib import Path
from typing import Annotated

import typer

from app.toolkit.commands.running import (
    Json,
    Model,
    ModelName,
    ModelOut,
    Paths,
    PlanChoice,
    StructureSetChoice,
    model_from,
    options_for,
    run_analysis,
)
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.inputs import validate
from app.tools.seeds.analysis import ORDER
from app.tools.seeds.model import KIND
from app.tools.seeds.schemas import OrderInputs, SeedPolicy

app = typer.Typer(help="Order I-125 seeds for a prostate implant.")


@app.command()
def order(
    paths: Paths = None,
    volume_cc: Annotated[float | None, typer.Option(help="The pre-implant volume, with no margin.")] = None,
    length_cm: Annotated[float | None, typer.Option(help="With width and height, for an ellipsoid.")] = None,
    width_cm: float | None = None,
    height_cm: float | None = None,
    prostate: Annotated[str | None, typer.Option(help="The prostate's name in the files.")] = None,
    isotope: Annotated[str, typer.Option(help="I-125, Pd-103 or Cs-131.")] = "I-125",
    prescription_gy: Annotated[float | None, typer.Option(help="By default, the model's.")] = None,
    strength_u: Annotated[float | None, typer.Option(help="Another strength, on the implant date.")] = None,
    reference_strength_u: Annotated[float | None, typer.Option(help="Or on the reference date.")] = None,
    reference_date: Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="The supplier's.")] = None,
    implant_date: Annotated[str | None, typer.Option(metavar="YYYY-MM-DD")] = None,
    cartridge_size: Annotated[int | None, typer.Option(help="Round up to whole cartridges.")] = None,
    assay_seeds: Annotated[int | None, typer.Option(help="Add loose seeds for the assay.")] = None,
    own_order: Annotated[int | None, typer.Option(help="Also show this many seeds' risk.")] = None,
    accepted_risk_pct: Annotated[float, typer.Option(help="The accepted risk of running short.")] = 5,
    structure_set: StructureSetChoice = None,
    plan: PlanChoice = None,
    model: Model = None,
    as_json: Json = False,
) -> None:
    """How many seeds to order, from a volume, three axes or a contour."""
    values = options_for(OrderInputs, locals())
    policy = validate(SeedPolicy, {"accepted_risk_pct": accepted_risk_pct})
    run_analysis(ORDER, values, Context(model_from(KIND, model), policy), paths, as_json)


@app.command()
def train(
    tables: Annotated[
        list[Path], typer.Argument(metavar="TABLE", help="Columns volume_cc and implanted_seeds, at least.")
    ],
    out: ModelOut,
    name: ModelName = None,
    method: Annotated[str, typer.Option(help="quantile, or paper for the paper's recipe.")] = "quantile",
    compare_algorithms: Annotated[bool, typer.Option(help="Also run the paper's nine algorithms.")] = True,
    prescription_gy: Annotated[float | None, typer.Option(help="By default the table's, or 160.")] = None,
    strength_u: Annotated[float | None, typer.Option(help="For implants with no strength_u.")] = None,
    accepted_risk_pct: Annotated[float, typer.Option(help="The risk to compare the rules at.")] = 5,
    as_json: Json = False,
) -> None:
    """Fit a model to your own implants, and compare it with the other ways of ordering."""
    given = dict(locals())
    from app.toolkit.models.training import train_command
    from app.tools.seeds.tool import TOOL
    from app.tools.seeds.training.rows import TrainingOptions

    train_command(TOOL, tables, out, options_for(TrainingOptions, given), None, as_json)
