"""From DICOM files to every DVH, beside plastimatch and dicompyler-core.

dicompyler-core needs pydicom 2, so it lives in an environment of its own:

    python -m venv peer && peer/bin/pip install dicompyler-core 'pydicom<3'
    FOREDOSE_DICOMPYLER_PYTHON=peer/bin/python python -m benchmarks.dvh
"""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pydicom
from pydicom.uid import generate_uid

from app.dosimetry.dose import DoseGrid
from app.dosimetry.dvh import compute_dvh
from app.dosimetry.geometry.structure import Structure
from app.dosimetry.phantoms import Ellipsoid
from app.formats.cases.intake import find_cases
from app.toolkit.commands.batch import core_count
from app.toolkit.dvh.schemas import DvhRequest
from app.toolkit.dvh.summary import summarise
from benchmarks.harness import FOREDOSE, SHARED_DATA, Row, best_of, command_seconds, main

CASES = [SHARED_DATA / "dicom" / name for name in ("breast", "brain_pinnacle", "head_neck_pinnacle")]

# Each file is parsed once, and the defaults are kept: they are its fastest settings.
DICOMPYLER = """
import sys, time
from dicompylercore import dicomparser, dvhcalc
start = time.perf_counter()
structures, dose = (dicomparser.DicomParser(f"{sys.argv[1]}/{name}.dcm") for name in ("RS", "RD"))
for number in structures.GetStructures():
    dvhcalc.get_dvh(structures.ds, dose.ds, number)
print(time.perf_counter() - start)
"""
PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def printed_number(*words):
    return float(subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True).stdout)


def memory_note(*paths):
    megabytes = printed_number(sys.executable, "-c", PEAK_MEMORY, FOREDOSE, "dvh", "--json", *paths)
    return f"{megabytes:.0f} MB in the largest process"


def all_dvhs(folder):
    return summarise(find_cases([folder]).cases[0], DvhRequest())


def single_cases():
    peer = os.environ.get("FOREDOSE_DICOMPYLER_PYTHON")
    rows = []
    for folder in CASES:
        # In turns, since a shared machine's speed drifts.
        own, theirs = [], []
        for _ in range(3):
            own.append(best_of(partial(all_dvhs, folder), 5))
            theirs += [printed_number(peer, "-c", DICOMPYLER, folder)] if peer else []
        row = Row("All DVHs from files", "function", folder.name, min(own))
        if peer:
            row.peer, row.peer_seconds = "dicompyler-core", min(theirs)
        row.note = memory_note(folder) if peer else "Set FOREDOSE_DICOMPYLER_PYTHON to compare"
        rows.append(row)
    total = Row("All DVHs from files", "function", "the three cases", sum(row.seconds for row in rows))
    if peer:
        total.peer, total.peer_seconds = "dicompyler-core", sum(row.peer_seconds for row in rows)
    return [*rows, total]


def second_looks():
    rows = []
    for folder in CASES:
        (case,) = find_cases([folder]).cases
        summarise(case, DvhRequest())
        seconds = best_of(partial(summarise, case, DvhRequest(metric=("D2%", "V20Gy"))))
        first = best_of(partial(all_dvhs, folder))
        rows.append(
            Row("Other metrics of a loaded case", "function", folder.name, seconds, "the first look", first)
        )
    return rows


def write_batch(into, count):
    """The three cases in turn, each copy a patient of its own."""
    folders = [into / f"{number:03}" for number in range(count)]
    for number, folder in enumerate(folders):
        folder.mkdir()
        datasets = {path.name: pydicom.dcmread(path, force=True) for path in CASES[number % 3].iterdir()}
        study_uid = generate_uid()
        for name, dataset in datasets.items():
            dataset.PatientID, dataset.StudyInstanceUID = f"BATCH{number:03}", study_uid
            dataset.save_as(folder / name)
    return folders


def plastimatch(folder):
    with tempfile.TemporaryDirectory() as scratch:
        for words in (
            ["convert", "--input", folder, "--output-ss-img", "s.nrrd", "--output-ss-list", "s.txt",
             "--output-dose-img", "d.nrrd"],
            ["dvh", "--input-ss-img", "s.nrrd", "--input-ss-list", "s.txt", "--input-dose", "d.nrrd",
             "--output-csv", "dvh.csv"],
        ):  # fmt: skip
            subprocess.run(["plastimatch", *words], cwd=scratch, check=True, capture_output=True)


def plastimatch_batch(folders, at_once):
    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(plastimatch, folders))


def batches():
    with tempfile.TemporaryDirectory() as scratch:
        folders = write_batch(Path(scratch), 240)
        usual = folders[:24]
        seconds, note = command_seconds(FOREDOSE, "dvh", "--json", *usual), memory_note(*usual)
        rows = [Row("Batch of DVHs", "command", "24 plans", seconds, note=note)]
        if shutil.which("plastimatch"):
            rows = [
                Row("Batch of DVHs", "command", "24 plans", seconds, peer, peer_seconds, note)
                for peer, at_once in (
                    ("plastimatch, plan after plan", 1),
                    ("plastimatch on every core", core_count()),
                )
                for peer_seconds in [best_of(partial(plastimatch_batch, usual, at_once), 2)]
            ]
        seconds = command_seconds(FOREDOSE, "dvh", "--json", scratch, runs=1)
        return [*rows, Row("Batch of DVHs", "command", "240 plans", seconds, note=memory_note(scratch))]


def scaling():
    body = Ellipsoid((150, 100, 150))
    slices_mm = body.slices_mm(3)

    def seconds(vertices, voxel_mm):
        contours = body.contours(slices_mm, vertices)
        along = np.arange(-160, 160, voxel_mm, dtype=np.float32)
        values_gy = 70 * np.exp(-(along[:, None, None] ** 2 + along[:, None] ** 2 + along**2) / 60**2)
        size = f"{vertices * len(contours):,} points, {values_gy.size:,} voxels"
        return size, best_of(
            lambda: compute_dvh(
                Structure.from_contours("Body", contours, slices_mm),
                DoseGrid.regular(values_gy, [-160] * 3, voxel_mm),
            )
        )

    runs = [seconds(500, 2.5), seconds(5000, 2.5), seconds(500, 2.5 / 10 ** (1 / 3))]
    return [
        Row("One body's DVH", "function", size, time, note=f"{time / runs[0][1]:.1f}× the usual size's time")
        for size, time in runs
    ]


def measure() -> list[Row]:
    return single_cases() + second_looks() + batches() + scaling()


if __name__ == "__main__":
    main(measure)
