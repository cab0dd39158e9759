"""Ordering seeds and training a seed model, beside bare start-up, a bare route and plain scikit-learn."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.model_selection import cross_val_predict

from app.toolkit.contract.analysis import Context
from app.tools.seeds.model import published
from app.tools.seeds.simulate import GROWING_SPREAD, implants, prostate_file, write_table
from app.tools.seeds.tool import ORDER
from app.tools.seeds.training import recipe
from app.tools.seeds.training.cohort import gather
from app.tools.seeds.training.quantile import FOLDS, fit_quantile_model
from app.tools.seeds.training.rows import ImplantRow, TrainingOptions
from benchmarks.harness import FOREDOSE, Row, best_of, command_seconds, main, median_of
from benchmarks.server import bare_server, foredose_server


def _ordering(folder):
    inputs, context = ORDER.inputs(volume_cc=42), Context(published())
    yield Row("Seed order", "function", "a volume", median_of(lambda: ORDER.evaluate(inputs, context)))
    bare = command_seconds(sys.executable, "-c", "import numpy, scipy.special, pydantic, typer", runs=7)
    seconds = command_seconds(FOREDOSE, "seeds", "order", "--volume-cc", 42, runs=7)
    yield Row("Seed order", "command", "a volume", seconds, "importing its libraries", bare)
    for slices in (42, 420):
        path = folder / f"{slices}.dcm"
        path.write_bytes(prostate_file((24, 17, 21), slice_mm=42 / slices))
        seconds = command_seconds(FOREDOSE, "seeds", "order", path, "--json")
        yield Row("Seed order", "command", f"a contour of {slices} slices", seconds)


def _serving():
    with bare_server() as bare, foredose_server() as client:
        saved = median_of(lambda: client.post("/api/v1/seeds/orders", {"volume_cc": 42}))
        row = median_of(lambda: bare.post("/rows", {"rectum_cc": 79, "ctv_cc": 40, "overlap_cc": 2}))
        yield Row("Seed order, saved", "API", "a volume", saved, "a bare route's commit", row)
        live = median_of(lambda: client.submit("/seeds", {"volume_cc": 42}, live=True))
        page = median_of(lambda: bare.get("/healthz"))
        yield Row("Seed order, as you type", "page", "a volume", live, "a bare Jinja page", page)


def _boosted_quantile(cohort):
    """The usual way to a cross-conformal bound: a quantile model in each fold, and one on everything."""
    regressor = GradientBoostingRegressor(loss="quantile", alpha=0.95, random_state=0)
    volumes_cc, totals = cohort.volumes_cc[:, None], cohort.seeds * cohort.strengths
    errors = totals - cross_val_predict(regressor, volumes_cc, totals, cv=FOLDS)
    return regressor.fit(volumes_cc, totals), np.quantile(errors, 0.95)


def _training(folder, count):
    rows, size = implants(count, 1, GROWING_SPREAD), f"{count:,} implants"
    cohort = gather([ImplantRow(**row) for row in rows], TrainingOptions())
    ours, peer = best_of(lambda: fit_quantile_model(cohort)), best_of(lambda: _boosted_quantile(cohort), 1)
    yield Row("Seed quantile model", "function", size, ours, "scikit-learn's quantile boosting", peer)
    table = write_table(folder / f"{count}.csv", rows)
    seconds = command_seconds(FOREDOSE, "seeds", "train", table, "--out", folder / "model.json", runs=1)
    note = f"{len(recipe.installed())} algorithms. Goal: under a minute for 409"
    yield Row("Seed training, full comparison", "command", size, seconds, note=note)


def measure():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        return [*_ordering(folder), *_serving(), *_training(folder, 409), *_training(folder, 4090)]


if __name__ == "__main__":
    main(measure)
