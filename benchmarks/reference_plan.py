"""The reference plan's CPU time and memory. Name `reference_plan_peer`'s file to add pyRadPlan's time."""

import sys
import time
import tracemalloc

import contourpy
import numpy as np

from app.dosimetry.dvh import compute_dvh
from app.dosimetry.geometry.structure import Structure
from app.dosimetry.reference_plan.intent import NINE_FIELDS_DEG, Organ, Target, Technique
from app.dosimetry.reference_plan.optimiser import Optimiser
from benchmarks import harness
from tests.support.reference_plans import CLINICAL, ball, only_case


def row(size, targets, organs, technique, body, **peer):
    """From contours to every organ's DVH. It goes past `Planner`, which would keep the plan."""

    def cpu_seconds():
        start = time.process_time()
        dose = Optimiser(targets, organs, technique, body).optimum(organs).dose
        for organ in organs:
            compute_dvh(organ.structure, dose)
        return time.process_time() - start

    seconds = min(cpu_seconds() for _ in range(3))
    tracemalloc.start()
    cpu_seconds()
    peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return harness.Row("Reference plan", "function", size, seconds, note=f"{peak_mb:.0f} MB", **peer)


def traced(name, mask, spacing_mm):
    contours = [
        np.insert(line, 2, plane, axis=1) * spacing_mm
        for plane, values in enumerate(mask)
        for line in contourpy.contour_generator(z=np.pad(values, 1), line_type="Separate").lines(0.5)
    ]
    return Structure.from_contours(name, contours)


def measure():
    for volume_cc in 10, 100, 1000, 4000:
        organ = Organ(ball(volume_cc, (12 * volume_cc ** (1 / 3), 0, 0), "Organ"))
        yield row(f"Arc, ball of {volume_cc} cc", [Target(ball(volume_cc), 60)], [organ], Technique(), None)
    for name, public_plan in CLINICAL.items():
        planner, _ = public_plan.read(only_case(harness.SHARED_DATA / "dicom" / name))
        yield row(name, planner.targets, planner.organs, planner.technique, planner.body)
    for file in sys.argv[1:]:
        saved = np.load(file)
        target, core, body = (
            traced(n, saved[n], saved["spacing_mm"]) for n in ("OuterTarget", "Core", "BODY")
        )
        peer = {"peer": "pyRadPlan", "peer_seconds": saved["seconds"].sum()}
        yield row(
            "TG-119, nine fields",
            [Target(target, 50)],
            [Organ(core)],
            Technique(NINE_FIELDS_DEG),
            body,
            **peer,
        )


if __name__ == "__main__":
    harness.main(measure)
