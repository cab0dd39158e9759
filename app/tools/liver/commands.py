"""`foredose liver`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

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
from app.toolkit.contract.inputs import validate

if TYPE_CHECKING:
    from app.toolkit.contract.analysis import Analysis

app = typer.Typer(help="Predict an organ's achievable DVH from contours, check a plan, or train a model.")

Organ = Annotated[str | None, typer.Option(metavar="N", help="The organ. Named alone, it is taken as it is.")]
Minus = Annotated[
    list[str] | None, typer.Option(metavar="N", help="Taken away from the organ; the GTVs by default.")
]
Target = Annotated[list[str] | None, typer.Option(metavar="N", help="A target. Several are merged.")]
HighTarget = Annotated[
    str | None, typer.Option(metavar="N", help="The top dose level, where there are several.")
]
Prescription = Annotated[float | None, typer.Option(metavar="G", help="In Gy. By default, the RTPLAN's.")]
Fractions = Annotated[int | None, typer.Option(metavar="F", help="The number of fractions.")]
ChildPugh = Annotated[str | None, typer.Option(metavar="A|B|C", help="Liver function, which the goals need.")]
Goals = Annotated[
    list[str] | None,
    typer.Option(
        "--goal", help="In place of the default goals: 'Liver, 5 fractions, Child-Pugh A: Mean[Gy] <= 15'."
    ),
]


def _run(analysis: "Analysis", given: dict[str, Any]) -> None:
    """`given` is a command's own arguments."""
    from app.toolkit.contract.analysis import Context
    from app.tools.liver.display.card import KIND
    from app.tools.liver.schemas import Policy

    values = options_for(analysis.inputs, given)
    model = (
        model_from(KIND, given["model"])
        if given.get("model") or analysis.kind == "liver.prediction"
        else None
    )
    aliases = {}
    if model:
        # A single name is found by matching. Several can only be taken as they are.
        wanted = model.parameters.definition
        aliases = {
            name: name for name in (wanted.organ, *wanted.minus, *wanted.target, wanted.high_target) if name
        }
        if len(wanted.target) > 1:
            values["target"] = values["target"] or wanted.target
        if len(wanted.minus) > 1 and not values["organ"]:
            values["minus"] = values["minus"] or wanted.minus
    policy = validate(Policy, {"goals": "\n".join(given.get("goals") or ()) or None})
    run_analysis(
        analysis,
        validate(analysis.inputs, values),
        Context(model, policy, aliases=aliases),
        given["paths"],
        given["as_json"],
    )


@app.command()
def rings(
    paths: Paths,
    organ: Organ = None,
    minus: Minus = None,
    target: Target = None,
    high_target: HighTarget = None,
    structure_set: StructureSetChoice = None,
    as_json: Json = False,
) -> None:
    """The organ's share in each of twenty 5 mm rings around the targets."""
    from app.tools.liver.tool import RINGS

    _run(RINGS, locals())


@app.command()
def predict(
    paths: Paths,
    model: Model = None,
    prescription_gy: Prescription = None,
    fractions: Fractions = None,
    child_pugh: ChildPugh = None,
    organ: Organ = None,
    minus: Minus = None,
    target: Target = None,
    high_target: HighTarget = None,
    structure_set: StructureSetChoice = None,
    plan: PlanChoice = None,
    goals: Goals = None,
    as_json: Json = False,
) -> None:
    """The DVH that a good plan should reach, with its 90% band. The model names the default structures."""
    from app.tools.liver.tool import PREDICTION

    _run(PREDICTION, locals())


@app.command()
def check(
    paths: Paths,
    model: Model = None,
    prescription_gy: Prescription = None,
    fractions: Fractions = None,
    child_pugh: ChildPugh = None,
    organ: Organ = None,
    minus: Minus = None,
    target: Target = None,
    high_target: HighTarget = None,
    structure_set: StructureSetChoice = None,
    plan: PlanChoice = None,
    dvh_structure: Annotated[str | None, typer.Option(metavar="N", help="The curve in a DVH export.")] = None,
    dvh_plan: Annotated[str | None, typer.Option(metavar="N", help="The plan in a DVH export.")] = None,
    threshold_gy: Annotated[
        float | None, typer.Option(help="The least difference to flag; 1 by default.")
    ] = None,
    goals: Goals = None,
    as_json: Json = False,
) -> None:
    """A plan's DVH against the prediction and the goals. Without a model, against the goals alone."""
    from app.tools.liver.tool import CHECK

    _run(CHECK, locals())


@app.command()
def train(
    paths: Paths,
    out: ModelOut,
    prescription_gy: Prescription = None,
    fractions: Fractions = None,
    organ: Organ = None,
    minus: Minus = None,
    target: Target = None,
    high_target: HighTarget = None,
    all_targets: Annotated[bool, typer.Option("--all-targets", help="Merge every PTV of a patient.")] = False,
    structure_set: StructureSetChoice = None,
    plan: PlanChoice = None,
    name: ModelName = None,
    protocol: Annotated[
        str | None, typer.Option(help="Such as VMAT, where an organ has several models.")
    ] = None,
    starts: Annotated[
        int | None, typer.Option(help="Starts of each network: 100, and fewer past 200 patients.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="For the folds and the starts.")] = None,
    as_json: Json = False,
) -> None:
    """Train and validate a model on past plans: their DICOM files, or a table of rings and doses."""
    given = dict(locals())
    from app.toolkit.commands.terminal import say
    from app.toolkit.models.training import train_command, trainer_of
    from app.tools.liver.tool import TOOL
    from app.tools.liver.training.rows import ExtractionOptions, TrainingOptions, table_row_at

    trainer = trainer_of(TOOL)

    def fit_and_name(rows: Sequence[Any], *rest: Any) -> Any:
        # A model file knows its cases only by number, so only here can the user learn whose they are.
        model: Any = trainer.fit(rows, *rest)
        for plan in (*model.validation["outliers"], *model.validation["left_out"]):
            if patient_id := rows[plan["case"] - 1].patient_id:
                say(f"Case {plan['case']} is patient {patient_id}: {plan['reason']}")
        return model

    options, extraction = (validate(s, options_for(s, given)) for s in (TrainingOptions, ExtractionOptions))
    own_trainer = replace(trainer, fit=fit_and_name, table_row=table_row_at(prescription_gy))
    train_command(replace(TOOL, trainer=own_trainer), paths, out, options, extraction, as_json)
