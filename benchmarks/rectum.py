"""The rectum tool's speed. With no peer program to run, it stands beside the plain ways to do the work."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pydicom

from app.clinic.accounts.roles import SYSTEM
from app.clinic.models import registry
from app.formats.cases.intake import find_cases
from app.toolkit.commands.running import model_from
from app.toolkit.contract.analysis import Context
from app.tools.rectum.method.estimation import estimate, population_of
from app.tools.rectum.method.forecast import DAYS_SAMPLED
from app.tools.rectum.model import KIND
from app.tools.rectum.schemas import EstimateInputs
from app.tools.rectum.simulate import write_samples
from app.tools.rectum.tool import ESTIMATE
from benchmarks.harness import FOREDOSE, Row, best_of, command_seconds, main
from benchmarks.server import foredose_server


def read_with_pydicom(folder):
    """Only reads every contour, which any program must do before it trains."""
    for path in folder.rglob("RS*.dcm"):
        for roi in pydicom.dcmread(path).ROIContourSequence:
            for contour in roi.ContourSequence:
                np.array(contour.ContourData)


def training(folder, patients, scans=None, with_baseline=False):
    cohort, file = folder / f"cohort-{patients}", folder / f"model-{patients}.json"
    write_samples(cohort, patients, scans=scans)
    seconds = command_seconds(FOREDOSE, "rectum", "train", cohort, "--out", file, runs=1)
    peer = ("pydicom, reading alone", best_of(partial(read_with_pydicom, cohort), 1)) if with_baseline else ()
    size = f"{patients} patients, {scans or '8 to 11'} scans each"
    return Row("Rectum training and evaluation", "command", size, seconds, *peer), file


def sampling(model):
    population, settings = population_of(model.parameters), model.parameters.settings
    scans = population.mean + population.within[:3]

    def dense():
        m = scans.mean(axis=0)
        offset = m - population.mean
        psi = 6 * population.within.T @ population.within + (scans - m).T @ (scans - m)
        psi += 0.75 / 3.25 * np.outer(offset, offset) + 1e-6 * np.eye(len(m))
        np.random.default_rng(0).multivariate_normal(m, psi / 9, DAYS_SAMPLED, method="cholesky")

    seconds = best_of(lambda: estimate("niw", scans, population, settings).sample(DAYS_SAMPLED))
    return Row("Rectum shapes sampled", "function", "3 scans", seconds, "NumPy, dense", best_of(dense, 1))


def estimates(folder, file, client, scans):
    (patient,) = write_samples(folder / f"scans-{scans}", 1, seed=scans, scans=scans)
    context = partial(Context, model_from(KIND, file))
    case_id = client.upload("/api/v1/cases", sorted(patient.iterdir()))["cases"][0]["id"]
    command = FOREDOSE, "rectum", "estimate", patient, "--model", file, "--out", folder / "out"
    ways = {
        "function": lambda: ESTIMATE.evaluate(EstimateInputs(), context(case=find_cases([patient]).cases[0])),
        "API, second look": lambda: client.post("/api/v1/rectum/estimates", {"case_id": case_id}),
        "page, second look": lambda: client.submit("/rectum", {"case_id": case_id, "action": "calculate"}),
    }
    seconds = {"command": command_seconds(*command)} | {way: best_of(work) for way, work in ways.items()}
    size = f"{scans} scan{'s' * (scans > 1)}"
    return [Row("Rectum estimate with its DVH band", way, size, each) for way, each in seconds.items()]


def measure():
    with tempfile.TemporaryDirectory() as name, foredose_server() as client:
        folder = Path(name)
        usual, file = training(folder, 37, with_baseline=True)
        model = model_from(KIND, file)
        with client.clinic.transaction() as session:
            version = registry.add_version(client.clinic, session, SYSTEM, model)
            registry.set_active(session, SYSTEM, version, "Benchmark")
        rows = [row for scans in (1, 10) for row in estimates(folder, file, client, scans)]
        # Ten times the patients. With all their scans, this row alone would take three minutes.
        return [*rows, sampling(model), usual, training(folder, 370, scans=3)[0]]


if __name__ == "__main__":
    main(measure)
