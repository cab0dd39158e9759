"""`foredose spacer`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from app.toolkit.commands.running import (
    Json,
    Model,
    ModelName,
    ModelOut,
    Paths,
    PlanChoice,
    StructureSetChoice,
    options_for,
)
from app.toolkit.contract.inputs import validate

app = typer.Typer(help="Decide whether a rectal spacer is worth implanting.")

_FILES, _TYPED, _TREATMENT = "With files", "Without files", "Treatment"


def _option(help: str, panel: str | None = None) -> Any:
    return typer.Option(help=help, rich_help_panel=panel, show_default=False)


Rectum = Annotated[str | None, _option("The rectum's name.", _FILES)]
Ctv = Annotated[str | None, _option("The CTV's name.", _FILES)]
Ptv = Annotated[str | None, _option("The PTV's name, or '(none)' to build one from the CTV.", _FILES)]
Prescription = Annotated[float | None, _option("The prescribed dose.", _TREATMENT)]
Fractions = Annotated[int | None, _option("The number of fractions.", _TREATMENT)]
Margin = Annotated[float | None, _option("The margin from CTV to PTV, except posteriorly.", _TREATMENT)]
PosteriorMargin = Annotated[float | None, _option("The posterior margin.", _TREATMENT)]
Omega1 = Annotated[float | None, _option("The least Pre-RV55 for a spacer; the paper's is 3.")]
Omega2 = Annotated[float | None, _option("The least ΔRV55 for a spacer; the paper's is 3.5.")]


@app.command()
def assess(
    paths: Paths = None,
    rectum: Rectum = None,
    ctv: Ctv = None,
    ptv: Ptv = None,
    structure_set: StructureSetChoice = None,
    plan: PlanChoice = None,
    rectum_cc: Annotated[float | None, _option("The rectum's volume.", _TYPED)] = None,
    ctv_cc: Annotated[float | None, _option("The CTV's volume.", _TYPED)] = None,
    overlap_cc: Annotated[float | None, _option("The volume of rectum inside the PTV.", _TYPED)] = None,
    distance_cm: Annotated[
        float | None, _option("Mean distance from wall to CTV, for Model 1. With files, it is measured.")
    ] = None,
    wall_cc: Annotated[
        float | None, _option("The rectal wall's volume, if the model uses it.", _TYPED)
    ] = None,
    variant: Annotated[
        int | None, _option("2 (the default) uses volumes alone; 1 adds the distance.")
    ] = None,
    prescription_gy: Prescription = None,
    fractions: Fractions = None,
    margin_mm: Margin = None,
    posterior_margin_mm: PosteriorMargin = None,
    spacer_present: Annotated[
        bool | None, _option("Whether a spacer is already in place.", _TREATMENT)
    ] = None,
    omega1_pct: Omega1 = None,
    omega2_pct: Omega2 = None,
    model: Model = None,
    as_json: Json = False,
) -> None:
    """Advise on a spacer, from each patient's structure set or from three typed volumes."""
    options = dict(locals())
    from app.toolkit.commands.running import model_from, run_analysis
    from app.toolkit.contract.analysis import Context
    from app.tools.spacer.assessment import ASSESSMENT
    from app.tools.spacer.model import KIND
    from app.tools.spacer.schemas import Limits

    context = Context(model_from(KIND, model), validate(Limits, options_for(Limits, options)))
    run_analysis(
        ASSESSMENT,
        validate(ASSESSMENT.inputs, options_for(ASSESSMENT.inputs, options)),
        context,
        paths,
        as_json,
    )


@app.command()
def train(
    paths: Annotated[
        list[Path], typer.Argument(help="A CSV or XLSX table, or DICOM cases.", metavar="TABLE")
    ],
    out: ModelOut,
    method: Annotated[
        str | None,
        _option("refit, update (of the published model), or auto, which updates for few patients."),
    ] = None,
    name: ModelName = None,
    prescription_gy: Prescription = None,
    fractions: Fractions = None,
    margin_mm: Margin = None,
    posterior_margin_mm: PosteriorMargin = None,
    omega1_pct: Omega1 = None,
    omega2_pct: Omega2 = None,
    rectum: Rectum = None,
    ctv: Ctv = None,
    ptv: Ptv = None,
    as_json: Json = False,
) -> None:
    """Fit a model to your own patients.

    The table has the columns rectum_cc, ctv_cc, overlap_cc, pre_rv55_pct and post_rv55_pct, and may have
    patient_id, wall_cc and distance_cm. The treatment defaults to the paper's: 60 Gy in 20, 7 and 5 mm.
    """
    options = dict(locals())
    from app.toolkit.models.training import train_command
    from app.tools.spacer.tool import TOOL
    from app.tools.spacer.training.rows import ExtractionOptions, TrainingOptions

    extraction = validate(ExtractionOptions, options_for(ExtractionOptions, options))
    train_command(
        TOOL,
        paths,
        out,
        validate(TrainingOptions, options_for(TrainingOptions, options)),
        extraction,
        as_json,
    )
