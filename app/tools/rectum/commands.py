"""`foredose rectum`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.errors import InputError
from app.toolkit.commands.running import (
    Json,
    Model,
    ModelName,
    ModelOut,
    Paths,
    PlanChoice,
    for_each_case,
    model_from,
    printable,
)
from app.toolkit.commands.terminal import say
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.inputs import validate
from app.tools.rectum.schemas import EstimateInputs, ScanInputs, TrainingOptions
from app.tools.rectum.tool import ESTIMATE, KIND, TOOL

if TYPE_CHECKING:
    from app.formats.cases.case import Case

app = typer.Typer(help="The rectum's shape during treatment, and the dose that it will get.")

Planning = Annotated[
    str | None,
    typer.Option(
        "--planning", "--structure-set", help="The planning scan's label or UID. Default: the earliest."
    ),
]
Rectum = Annotated[str | None, typer.Option(help="The rectum's name.")]
Prostate = Annotated[str | None, typer.Option(help="The prostate's name, to align repeat scans on.")]
Align = Annotated[
    str | None, typer.Option(help="auto, or prostate to align every repeat scan on the prostate.")
]


@app.command()
def estimate(
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write the new structure set.")],
    paths: Paths = None,
    model: Model = None,
    planning: Planning = None,
    rectum: Rectum = None,
    prostate: Prostate = None,
    align: Align = None,
    leave_out: Annotated[
        list[str] | None, typer.Option(help="A structure set not to use. Repeatable.")
    ] = None,
    method: Annotated[str | None, typer.Option(help="auto, shrinkage, niw or variational.")] = None,
    plan: PlanChoice = None,
    fractions: Annotated[int | None, typer.Option(help="For NTCP. Default: the plan's.")] = None,
    coverage_pct: Annotated[
        int | None, typer.Option(help="The coverage volume's least share of days. Default: 10.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Estimate each patient's mean rectum from their scans, and write it as a new RTSTRUCT."""
    scans = {"structure_set": planning, "rectum": rectum, "prostate": prostate, "align": align, "plan": plan}
    choices = {"leave_out": leave_out, "method": method, "fractions": fractions, "coverage_pct": coverage_pct}
    inputs = validate(EstimateInputs, scans | choices)
    if not paths:
        raise InputError(
            "No files were given.", "Give the patient's structure sets, and the dose if there is one."
        )
    if out.exists() and not out.is_dir():
        raise InputError(f"--out is not a folder: {out}.", "Give a folder, which need not exist yet.")
    printed = 0

    def show(text: str) -> None:
        nonlocal printed
        print(text)
        if (printed := printed + 1) == 2:
            say("Note: the files are of different patients. Each is estimated from their own scans alone.")

    for_each_case(paths, partial(_estimate, inputs, Context(model_from(KIND, model)), out, as_json), show)


def _estimate(inputs: EstimateInputs, context: Context, out: Path, as_json: bool, case: "Case") -> str:
    answer = ESTIMATE.evaluate(inputs, replace(context, case=case))[1]
    ((name, data),) = answer.files().items()
    file = out / name
    try:
        out.mkdir(parents=True, exist_ok=True)
        unfinished = file.with_suffix(".part")
        unfinished.write_bytes(data)
        unfinished.replace(file)
    except OSError as error:
        cause = f"The structure set can't be written to {out} ({error.strerror})."
        raise InputError(cause, "Give --out a folder that you may write to.") from None
    text = printable(answer, as_json, case, file=str(file))
    return text if as_json else f"{text}\nWrote {file}\n"


@app.command()
def train(
    out: ModelOut,
    paths: Paths = None,
    planning: Planning = None,
    rectum: Rectum = None,
    prostate: Prostate = None,
    align: Align = None,
    plan: PlanChoice = None,
    name: ModelName = None,
    shrinkage: Annotated[float | None, typer.Option(help="λ. Default: chosen by cross-validation.")] = None,
    kappa: Annotated[float | None, typer.Option(help="κ. Default: 0.25.")] = None,
    nu: Annotated[float | None, typer.Option(help="ν. Default: 6.")] = None,
    as_json: Json = False,
) -> None:
    """Train a population model on patients with repeat structure sets, and evaluate it."""
    from app.toolkit.models.training import train_command

    scans = {"structure_set": planning, "rectum": rectum, "prostate": prostate, "align": align, "plan": plan}
    train_command(
        TOOL,
        paths,
        out,
        validate(TrainingOptions, {"name": name, "shrinkage": shrinkage, "kappa": kappa, "nu": nu}),
        validate(ScanInputs, scans),
        as_json,
    )
