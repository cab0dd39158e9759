"""Spacer cohorts as columns, and a refit beside what spacer_recipe.R prints."""

import csv
from pathlib import Path

from app.tools.spacer.schemas import Measurements
from app.tools.spacer.training.rows import CohortRow

RECIPE = Path(__file__).with_name("spacer_recipe.R")
NEW_PATIENT = Measurements(rectum_cc=80, ctv_cc=40, overlap_cc=2.4, wall_cc=35, distance_cm=2.2)


def read_columns(path):
    rows = list(csv.DictReader(path.read_text().splitlines()))
    return {name: [float(row[name]) for row in rows] for name in rows[0]}


def cohort_rows(columns):
    rows = zip(*columns.values(), strict=True)
    return [CohortRow(**dict(zip(columns, map(float, row), strict=True))) for row in rows]


def read_figures(text):
    """By cohort, each figure under (variant, outcome, name)."""
    cohorts = {}
    for row in csv.DictReader(text.splitlines()):
        key = int(row["variant"]), row["outcome"], row["figure"]
        cohorts.setdefault(row["cohort"], {})[key] = float(row["value"])
    return cohorts


def figures_like_r(model):
    flat = {}
    for number, variant in model.parameters.variants.items():
        for outcome, equation in variant.equations.items():
            prediction = equation.predict(NEW_PATIENT.predictors)
            new = {"mean": prediction.mean, "half_width": prediction.half_width}
            figures = model.validation[f"model_{number}"][outcome] | {"new": new}
            flat |= {(number, outcome, name): value for name, value in _numbers(figures)}
    return flat


def _numbers(figures, prefix=""):
    for name, value in figures.items():
        if isinstance(value, dict):
            yield from _numbers(value, f"{prefix}{name}.")
        elif isinstance(value, float):
            yield prefix + name, value
