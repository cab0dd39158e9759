"""The spacer tool: an assessment from typed volumes and from files, and a refit."""

import shutil
import sys
import tempfile
from pathlib import Path

from app.formats.cases.intake import find_cases
from app.toolkit.contract.analysis import Context
from app.toolkit.models.training import train
from app.tools.spacer import simulate
from app.tools.spacer.model import published_model
from app.tools.spacer.schemas import AssessmentInputs, Limits
from app.tools.spacer.tool import ASSESSMENT, TOOL
from app.tools.spacer.training.rows import TrainingOptions
from benchmarks.harness import FOREDOSE, SHARED_DATA, Row, best_of, command_seconds, main, median_of
from benchmarks.server import bare_server, foredose_server
from tests.support.spacer_r import RECIPE, cohort_rows

VOLUMES = {"rectum_cc": 79.2, "ctv_cc": 39.9, "overlap_cc": 2.4}
NAMES = {"rectum": "Rectum", "ctv": "CTV4600", "ptv": "PTV4000"}
ECLIPSE = SHARED_DATA / "dicom/prostate_eclipse/RS.dcm"
TYPED, FROM_FILE, REFIT = "Spacer, typed", "Spacer, from an RTSTRUCT", "Spacer refit"


def options(values):
    return [word for name, value in values.items() for word in (f"--{name.replace('_', '-')}", value)]


def answer(values, path=None):
    context = Context(published_model(), Limits(), find_cases([path]).cases[0] if path else None)
    return ASSESSMENT.evaluate(AssessmentInputs(**values), context)[1].present()


def typed_rows(client):
    yield Row(TYPED, "function", "3 volumes", median_of(lambda: answer(VOLUMES)), note="With its pictures")
    seconds = command_seconds(FOREDOSE, "spacer", "assess", *options(VOLUMES), runs=9)
    baseline = command_seconds(sys.executable, "-c", "import numpy, scipy.special, pydantic, typer", runs=9)
    yield Row(TYPED, "command", "3 volumes", seconds, "Importing its libraries", baseline)
    with bare_server() as bare:
        commit = median_of(lambda: bare.post("/rows", VOLUMES))
        orm_commit = median_of(lambda: bare.post("/orm-rows", VOLUMES))
        page = median_of(lambda: bare.get("/healthz"))
    saved = median_of(lambda: client.post("/api/v1/spacer/assessments", VOLUMES))
    yield Row(TYPED, "API", "3 volumes", saved, "Bare FastAPI, one row by sqlite3", commit, "Saved")
    yield Row(TYPED, "API", "3 volumes", saved, "Bare FastAPI, one row by SQLAlchemy", orm_commit, "Saved")
    live = median_of(lambda: client.submit("/spacer", VOLUMES, live=True))
    yield Row(TYPED, "page", "3 volumes", live, "Bare FastAPI page", page, "The result as one types")


def file_rows(client, folder):
    for number in range(1, 11):
        for name, data in simulate.case_files(number, simulate.Pelvis(gap_mm=number / 5 - 1)).items():
            (folder / f"{number}-{name}").write_bytes(data)
    seconds = command_seconds(FOREDOSE, "spacer", "assess", folder, "--json")
    yield Row(FROM_FILE, "command", "10 simulated patients", seconds)
    if not ECLIPSE.exists():
        return
    size = f"Eclipse, {ECLIPSE.stat().st_size / 1e6:.1f} MB"
    for note, values in (
        ("", NAMES),
        ("Building the PTV", NAMES | {"ptv": "(none)"}),
        ("Model 1", NAMES | {"variant": 1}),
    ):
        yield Row(FROM_FILE, "function", size, best_of(lambda v=values: answer(v, ECLIPSE), 5), note=note)
    yield Row(
        FROM_FILE, "command", size, command_seconds(FOREDOSE, "spacer", "assess", ECLIPSE, *options(NAMES))
    )

    # Each upload is another patient's, so that nothing parsed earlier is used again.
    original, patient_id = ECLIPSE.read_bytes(), find_cases([ECLIPSE]).cases[0].patient.id.encode()
    fresh = [[("RS.dcm", original.replace(patient_id, b"%0*d" % (len(patient_id), n)))] for n in range(10)]

    def through_api():
        (case,) = client.upload("/api/v1/cases", fresh.pop())["cases"]
        client.post("/api/v1/spacer/assessments", NAMES | {"case_id": case["id"]})

    def through_pages():
        client.upload("/spacer/upload", fresh.pop())
        case_id = client.location.rpartition("=")[2]
        client.get(client.location)
        client.submit("/spacer", NAMES | {"case_id": case_id, "action": "calculate"})

    yield Row(FROM_FILE, "API", size, best_of(through_api, 5), note="Upload, assess and save")
    yield Row(FROM_FILE, "page", size, best_of(through_pages, 5), note="Upload, mapping page and result")


def refit_rows(folder):
    for count in (21, 210):
        columns = simulate.draw_cohort(count, 1, simulate.STEEPER_FALL_OFF)
        (table,), rows = simulate.write_samples(folder, count, 1), cohort_rows(columns)
        size = f"{count} patients"
        yield Row(REFIT, "function", size, best_of(lambda rows=rows: train(TOOL, rows, TrainingOptions())))
        row = Row(
            REFIT, "command", size, command_seconds(FOREDOSE, "spacer", "train", table, "--out", folder / "m")
        )
        if count == 21 and shutil.which("Rscript"):
            row.peer, row.peer_seconds = (
                "R with MASS and car",
                command_seconds("Rscript", RECIPE, table, runs=1),
            )
            row.note = "Both repeat the selection in every fold"
        yield row


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder, foredose_server() as client:
        return [*typed_rows(client), *file_rows(client, Path(folder)), *refit_rows(Path(folder))]


if __name__ == "__main__":
    main(measure)
