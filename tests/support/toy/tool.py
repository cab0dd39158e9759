"""The toy's declaration, with its method and its trainer."""

import os
import signal
import time
from pathlib import Path
from typing import Literal

from app.errors import InputError
from app.toolkit.contract.analysis import Analysis, Answer, Finding, Observation, Outcome
from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.contract.mapping import CaseInputs
from app.toolkit.contract.results import Result
from app.toolkit.contract.tool import Tool
from app.toolkit.display.presentation import Presentation, Section, Text
from app.toolkit.models.model_file import ManualEntry, ModelKind
from app.toolkit.models.trainer import Extraction, Row, Trainer


class Line(Frozen):
    slope: float


class Volume(Inputs):
    volume_cc: float = entry("Gland volume", unit="cc", gt=0, le=500)


class Dose(Inputs):
    dose_pct: float = entry("Dose", unit="%", ge=0, le=100)


class Point(Row, Dose, Volume):
    grade: Literal["A", "B"] | None = entry("Grade", None, labels={"A": "Mild", "B": "Severe"})


class Options(Inputs):
    hold_while: str | None = entry("Hold while this file exists", None)
    fault: Literal["refuse", "bug", "crash"] | None = entry("Fault", None)


class Slope(Inputs):
    slope: float = entry("Slope")


class Organ(CaseInputs):
    organ: str = entry("Organ", "Rectum")


def predict(line, inputs):
    return {"dose_pct": line.slope * inputs["volume_cc"]}


def describe(model):
    return [Section(title="Equation", blocks=(Text(paragraphs=(f"Slope {model.parameters.slope:g}",)),))]


def line_model(slope, **fields):
    return KIND.build(Line(slope=slope), [{"volume_cc": 10}], name=f"Line {slope:g}", **fields)


def published():
    return line_model(0.1, origin="published")


def typed(inputs):
    return line_model(inputs.slope)


def fit(rows, options, progress):
    if options.fault == "refuse":
        raise InputError("The cohort is too small.", "Add patients.")
    if options.fault == "bug":
        raise ValueError(rows[0].patient_id)
    if options.fault == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if options.hold_while:
        with Path(f"{options.hold_while}.started").open("a") as started:
            print(os.getpid(), file=started)
        while Path(options.hold_while).exists():
            time.sleep(0.05)
    progress(0.5, "Fitting")
    slope = sum(row.dose_pct for row in rows) / sum(row.volume_cc for row in rows)
    return line_model(slope, validation={"slope": slope})


def score(model, rows):
    errors = [abs(row.dose_pct - model.parameters.slope * row.volume_cc) for row in rows]
    return {"Mean error": sum(errors) / len(rows)}


def extract(case, options, aliases):
    return Point(volume_cc=case.structure_set(None).structure(options.organ).volume_cc, dose_pct=5)


class Predicted(Result):
    dose_pct: float


def run(inputs, context):
    dose_pct = context.model.parameters.slope * inputs.volume_cc
    return Answer(
        Predicted(dose_pct=dose_pct),
        lambda: Presentation(headline=f"The dose is {dose_pct:g}%."),
        choices={"treat": "Treat", "wait": "Wait"},
        advice="treat" if dose_pct > 5 else "wait",
    )


def review(inputs, outputs, outcome):
    middle = outputs["dose_pct"]
    band = {"low": middle - 2, "high": middle + 2, "level": 0.9}
    return Finding(
        observations=(
            Observation(quantity="Dose", unit="%", predicted=middle, observed=outcome.dose_pct, **band),
        ),
        tallies={"Dose": outcome.dose_pct},
        row={"volume_cc": inputs["volume_cc"], "dose_pct": outcome.dose_pct},
    )


KIND = ModelKind("toy", Line, predict, describe, published, manual_entry=ManualEntry("A slope", Slope, typed))
ANALYSIS = Analysis("toy.dose", "Dose", "/toy", Volume, Predicted, run, outcome=Outcome("Dose", Dose, review))
TRAINER = Trainer(Point, Options, fit, score, table_row=Point, extraction=Extraction(Organ, extract))
TOOL = Tool("toy", "Toy", "What dose?", "A line.", (ANALYSIS,), KIND, TRAINER)


def load_tools():
    return {"toy": TOOL}
