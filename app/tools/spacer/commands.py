"""`foredose spacer`."""

from pathlib import Path
from typing import Annotated

import typer

from app.toolkit.commands.options import with_options
from app.toolkit.commands.running import Json, Model, ModelOut, Paths, model_from, run_analysis
from app.toolkit.contract.analysis import Context
from app.toolkit.models.training import train_command
from app.tools.spacer.model import KIND
from app.tools.spacer.schemas import AssessmentInputs, Limits
from app.tools.spacer.tool import ASSESSMENT, TOOL
from app.tools.spacer.training.rows import ExtractionOptions, TrainingOptions

app = typer.Typer(help="Decide whether a rectal spacer is worth implanting.")

Cohort = Annotated[list[Path], typer.Argument(metavar="TABLE", help="A CSV or XLSX table, or DICOM cases.")]


@app.command()
@with_options
def assess(
    inputs: AssessmentInputs, limits: Limits, paths: Paths = None, model: Model = None, as_json: Json = False
) -> None:
    """Advise on a spacer, from each patient's structure set or from three typed volumes."""
    run_analysis(ASSESSMENT, inputs, Context(model_from(KIND, model), limits), paths, as_json)


@app.command()
@with_options
def train(
    paths: Cohort, out: ModelOut, options: TrainingOptions, files: ExtractionOptions, as_json: Json = False
) -> None:
    """Fit a model to your own patients.

    The table has the columns rectum_cc, ctv_cc, overlap_cc, pre_rv55_pct and post_rv55_pct. State the regimen
    and the margins in it or as options, or the paper's are assumed: 60 Gy in 20, and 7 and 5 mm.
    """
    train_command(TOOL, paths, out, options, files, as_json)
