"""Rings beside a distance transform, training, and prediction through the command, the API and the page."""

import resource
import tempfile
from pathlib import Path

import numpy as np
import shapely
from scipy.ndimage import distance_transform_edt

from app.clinic.accounts.roles import SYSTEM
from app.clinic.models import registry
from app.dosimetry.geometry.structure import Structure
from app.formats.cases.intake import find_cases
from app.toolkit.commands.running import model_from
from app.tools.liver.method.rings import Anatomy
from app.tools.liver.model import KIND
from app.tools.liver.paper import PAPER_PATIENTS, RING_COUNT, count_rings
from app.tools.liver.simulate import write_samples
from app.tools.liver.training.rows import DOSE_FIELDS
from benchmarks.harness import FOREDOSE, SHARED_DATA, Row, best_of, command_seconds, main, median_of
from benchmarks.server import foredose_server

PEER = "1 mm raster and SciPy's distance transform"


def rasterised_rings(organ, target):
    low = np.minimum(organ.bounds_mm[0], target.bounds_mm[0])
    high = np.maximum(organ.bounds_mm[1], target.bounds_mm[1])
    x, y, z = (np.arange(a + 0.5, b) for a, b in zip(low, high, strict=True))

    def mask(structure):
        planes = np.zeros((len(structure.z_mm) + 1, len(y), len(x)), bool)
        for plane, polygon in zip(planes, structure.polygons, strict=False):
            left, front, right, back = polygon.bounds
            columns, rows = (
                slice(*np.searchsorted(x, [left, right])),
                slice(*np.searchsorted(y, [front, back])),
            )
            plane[rows, columns] = shapely.contains_xy(polygon, x[columns], y[rows, None])
        return planes[structure.slab_at(z)]

    distance_mm = distance_transform_edt(~mask(target))[mask(organ)] - 0.5
    return count_rings(distance_mm, np.full(len(distance_mm), 0.001))


def ring_rows():
    structure_set = find_cases([SHARED_DATA / "dicom/liver_and_ptv"]).cases[0].structure_set()
    for size, scale in ("938 cc liver", 1), ("ten times the volume", 10 ** (1 / 3)):

        def fresh(scale=scale):
            return [
                Structure.from_contours(name, [scale * each for each in structure_set.contours(name)])
                for name in ("LIVER", "PTV4140")
            ]

        seconds = best_of(lambda: Anatomy(*fresh()).rings)
        peer_seconds = best_of(lambda: rasterised_rings(*fresh()), 3 if scale == 1 else 1)
        yield Row("Liver rings", "function", size, seconds, PEER, peer_seconds)


def blended_table(model_path, count):
    """Blends of a model's training plans. Simulating this many as DICOM would take minutes."""
    cases, random = model_from(KIND, model_path).parameters.cases, np.random.default_rng(0)
    shares = random.dirichlet(np.full(len(cases.numbers), 0.02), count)
    doses_gy = 45 * shares @ cases.doses.values() * random.normal(1, 0.05, (count, 1))
    header = ["prescription_gy", *(f"ring_{i + 1}" for i in range(RING_COUNT)), *DOSE_FIELDS]
    rows = np.column_stack([np.full(count, 45), shares @ cases.rings.values(), doses_gy])
    path = model_path.with_name("plans.csv")
    np.savetxt(path, rows, "%.5f", ",", header=",".join(header), comments="")
    return path


def served_rows(model_path, folder):
    with foredose_server() as client:
        with client.clinic.transaction() as session:
            version = registry.add_version(client.clinic, session, SYSTEM, model_from(KIND, model_path))
            registry.set_active(session, SYSTEM, version, "Benchmark")
        typed = {"organ_cc": 1250, "ring_volumes_cc": [55] * 20, "prescription_gy": 45, "child_pugh": "A"}
        seconds = median_of(lambda: client.post("/api/v1/liver/predictions", typed), 30)
        yield Row("Liver prediction", "API", "typed rings, saved", seconds)
        case = {"case_id": client.upload("/api/v1/cases", sorted(folder.iterdir()))["cases"][0]["id"]}
        values = case | {"child_pugh": "A", "confirmed": "true"}
        for feature, path in ("Liver prediction", "/liver"), ("Liver plan check", "/liver/check"):
            seconds = median_of(lambda path=path: client.submit(path, values, live=True), 10)
            yield Row(feature, "page", "one case, while typing", seconds)


def measure():
    rows = []
    with tempfile.TemporaryDirectory() as name:
        patients, model = write_samples(Path(name), PAPER_PATIENTS), Path(name) / "model.json"
        seconds = command_seconds(FOREDOSE, "liver", "train", *patients, "--out", model, runs=1)
        peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        size, note = f"{PAPER_PATIENTS} patients, from DICOM", f"{peak_mb:.0f} MB in the largest process"
        rows.append(Row("Liver training", "command", size, seconds, note=note))
        table, out = blended_table(model, 10 * PAPER_PATIENTS), model.with_name("large.json")
        seconds = command_seconds(FOREDOSE, "liver", "train", table, "--out", out, runs=1)
        rows.append(
            Row("Liver training", "command", f"{10 * PAPER_PATIENTS:,} patients, from a table", seconds)
        )
        for count in 1, 10:
            seconds = command_seconds(FOREDOSE, "liver", "check", *patients[:count], "--model", model)
            rows.append(Row("Liver plan check", "command", f"{count} patient{'s' * (count > 1)}", seconds))
        rows += served_rows(model, patients[0])
    return [*ring_rows(), *rows]


if __name__ == "__main__":
    main(measure)
