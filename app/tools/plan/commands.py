"""`foredose plan`."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from app.errors import AmbiguousError, ForedoseError, InputError
from app.formats.cases.case import Case
from app.formats.whole_files import replacing
from app.toolkit.commands.batch import Json, Paths, SamePatient, for_each_case
from app.toolkit.commands.options import given_aliases, with_options
from app.toolkit.commands.running import FilesOut, ModelOut, run_analysis
from app.toolkit.commands.terminal import json_line, readable, say
from app.toolkit.commands.training import train_command
from app.toolkit.contract.analysis import Context
from app.toolkit.display.numbers import counted
from app.toolkit.display.presentation import Presentation, Section, Table
from app.toolkit.models.model_file import MAX_MODEL_BYTES, load_model
from app.toolkit.protocols.choosing import by_name, library
from app.toolkit.protocols.prescriptions import is_target
from app.toolkit.protocols.protocol import ProtocolChoice
from app.toolkit.protocols.starters import starters
from app.toolkit.protocols.table import protocol_csv, with_protocol_file
from app.tools import load_tools
from app.tools.plan.display.exports import batch_csv
from app.tools.plan.method.reading import every_plan
from app.tools.plan.schemas import CheckInputs, PlanCheck, PlanningInputs, PredictionInputs
from app.tools.plan.tool import CHECK, PREDICTION, TOOL
from app.tools.plan.training.rows import TrainingOptions

app = typer.Typer(help="Predict every organ's dose, and check plans against a protocol, for any site.")

Out = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write one CSV table, with a row for each plan.")
]
Models = Annotated[
    list[Path] | None,
    typer.Option("--model", metavar="FILE", help="A model file to use. Repeat it for more."),
]


@app.command()
@with_options
def check(
    paths: Paths,
    inputs: CheckInputs,
    out: Out = None,
    same_patient: SamePatient = False,
    as_json: Json = False,
) -> None:
    """Check plans against a protocol's goals.

    --protocol takes a starter's name, or an exported protocol's file.
    """
    inputs, context = with_protocol_file(inputs, Context(aliases=given_aliases()))
    if out is None:
        run_analysis(CHECK, inputs, context, paths, as_json, same_patient=same_patient)
        return
    if not out.parent.is_dir() or out.is_dir():
        raise InputError(
            "The table can't be written there.", "Name a file in an existing folder.", file=str(out)
        )
    rows: list[tuple[str, PlanCheck | str]] = []

    def done(outcome: list[tuple[str, PlanCheck]]) -> None:
        rows.extend(outcome)
        for patient_id, result in outcome if as_json else ():
            print(json_line({"patient_id": patient_id} | result.model_dump(mode="json")))

    def failed(case: Case, error: ForedoseError) -> None:
        rows.append((case.patient.id, str(error)))

    try:
        for_each_case(paths or (), partial(_checked, inputs, context), done, same_patient, failed)
    except typer.Exit:
        _write(out, rows)
        raise
    _write(out, rows)


def _checked(inputs: CheckInputs, context: Context, case: Case) -> list[tuple[str, PlanCheck]]:
    """The patient's ID with the result: one for each plan, where there are several and none is named."""

    def result(plan: str | None) -> tuple[str, Any]:
        answer = CHECK.evaluate(inputs.model_copy(update={"plan": plan}), replace(context, case=case))[1]
        return case.patient.id, answer.result

    try:
        return [result(inputs.plan)]
    except AmbiguousError:
        plans = every_plan(case)
        if len(plans) < 2 or inputs.plan or inputs.add_plan or inputs.compare_plan:
            raise
    return [result(plan) for plan in plans]


def _write(out: Path, rows: list[tuple[str, PlanCheck | str]]) -> None:
    if rows:
        with replacing(out) as file:
            file.write(batch_csv(rows))
        missing = sum(isinstance(each, PlanCheck) and each.verdict == "goals_not_met" for _, each in rows)
        say(f"Wrote {counted(len(rows), 'row')} to {out}. Plans that miss a goal: {missing}.")


@app.command()
@with_options
def predict(
    paths: Paths, inputs: PredictionInputs, models: Models = None, out: FilesOut = None, as_json: Json = False
) -> None:
    """Every organ's achievable DVH: from a --model that covers it, or else from the reference plan."""
    context = Context(aliases=given_aliases(), organ_models=tuple(map(_organ_model, models or ())))
    run_analysis(PREDICTION, *with_protocol_file(inputs, context), paths, as_json, out=out)


@app.command()
@with_options
def train(
    paths: Paths, out: ModelOut, extraction: PlanningInputs, options: TrainingOptions, as_json: Json = False
) -> None:
    """Calibrate the reference plan to five or more past plans: for all organs, or those of a --protocol."""
    if options.protocol:
        choice, context = with_protocol_file(ProtocolChoice(protocol=options.protocol), Context())
        protocol = by_name(library(context.protocols), str(choice.protocol))
        organs = [goal.structure for goal in protocol.parsed_goals if not is_target(goal.structure)]
        extraction = extraction.model_copy(
            update={"organ": tuple(dict.fromkeys([*extraction.organ, *organs]))}
        )
        options = options.model_copy(update={"protocol": protocol.name})
    train_command(TOOL, paths, out, options, extraction, as_json)


def _organ_model(path: Path) -> Any:
    """A model file of any tool that predicts organs' DVHs."""
    kinds = {name: tool.model for name, tool in load_tools().items() if tool.model and tool.model.for_organs}
    with path.open("rb") as file:
        model = load_model(file.read(MAX_MODEL_BYTES + 1), kinds.values(), path.name)
    for_organs = kinds[model.kind].for_organs
    assert for_organs
    return for_organs(model)


@app.command()
def protocols(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Print this one as CSV, to edit for --protocol.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the starter protocols."""
    found = [by_name(starters(), name)] if name else starters()
    if as_json:
        print("\n".join(json_line(each.model_dump(mode="json")) for each in found))
    elif name:
        sys.stdout.write(protocol_csv(found[0]).decode())
    else:
        rows = tuple((each.name, each.whom, each.source) for each in found)
        table = Table(title="", columns=("Protocol", "Covers", "Source"), rows=rows)
        headline = "The starters are unconfirmed: check one against its source before relying on it."
        print(readable(Presentation(headline=headline, sections=(Section(blocks=(table,)),))))
