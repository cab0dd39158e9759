"""`foredose spacer`."""

from pathlib import Path
from typing import Annotated

import typer

from app.toolkit.commands.batch import Json, Paths
from app.toolkit.commands.options import with_options
from app.toolkit.commands.running import Model, ModelOut, model_from, run_analysis
from app.toolkit.commands.training import train_command
from app.toolkit.contract.analysis import Context
from app.tools.spacer.model import KIND
from app.tools.spacer.schemas import AssessmentInputs, Limits
from app.tools.spacer.tool import ASSESSMENT, TOOL
from app.tools.spacer.training.rows import ExtractionOptions, TrainingOptions

app = typer.Typer(help="Decide whether a rectal spacer is worth implanting.")

Cohort = Annotated[
    list[Path],
    typer.Argument(metavar="TABLE", help="A CSV or XLSX table, or DICOM plans from before and after."),
]


@app.command()
@with_options
def assess(
    inputs: AssessmentInputs, limits: Limits, paths: Paths = None, model: Model = None, as_json: Json = False
) -> None:
    """Advise on a spacer, from each patient's structure set or from three typed volumes.

    The published model predicts rectal V55Gy at 60 Gy in 20 fractions.
    At conventional fractionation it gives that as V70Gy, by extrapolation.
    """
    used = model_from(KIND, model)
    if used.parameters.cutoffs_pct:  # a cut-off that is typed overrides the model's own
        limits = used.parameters.limits(limits).model_copy(update=limits.model_dump(exclude_unset=True))
        own = {"cutoffs_pct": limits.pair}
        used = used.model_copy(update={"parameters": used.parameters.model_copy(update=own)})
    run_analysis(ASSESSMENT, inputs, Context(used, limits), paths, as_json)


@app.command()
@with_options
def train(
    paths: Cohort, out: ModelOut, options: TrainingOptions, files: ExtractionOptions, as_json: Json = False
) -> None:
    """Fit a model to your own patients.

    Columns: rectum_cc, ctv_cc, overlap_cc, pre_rv55_pct and post_rv55_pct.
    Unless stated, the regimen is 60 Gy in 20 fractions and the PTV margin 7 mm (5 mm posteriorly).
    For another regimen, give its rectal dose level and its cut-offs too.
    """
    train_command(TOOL, paths, out, options, files, as_json)
