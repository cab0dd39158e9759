"""A check of 40 goals beside `dvh` on the same structures, and how a batch grows."""

import tempfile
from pathlib import Path

from app.tools.plan.simulate import write_samples
from benchmarks.harness import FOREDOSE, Row, command_seconds, main

_STRUCTURES = ("PTV_6000", "Rectum", "Bladder", "Femur_Head_L", "Femur_Head_R")
_METRICS = ("Mean", "Max", "D95%", "D50%", "D0.03cc", "D2cc", "V30Gy", "V50Gy[cc]")


def _one_plan(folder):
    names = [word for name in _STRUCTURES for word in ("--structure", name)]
    goals = [
        word for name in _STRUCTURES for metric in _METRICS for word in ("--goal", f"{name}: {metric} <= 40")
    ]
    bare = command_seconds(FOREDOSE, "dvh", folder, *names, "--json", runs=5)
    seconds = command_seconds(FOREDOSE, "plan", "check", folder, *goals, "--json", runs=5)
    return Row("Plan check", "command", "40 goals", seconds, "`dvh`", bare, note="Goal: within 1.5×")


def _batch(folders, out):
    few, many = (
        command_seconds(FOREDOSE, "plan", "check", *folders[:count], "--out", out, runs=1)
        for count in (24, 240)
    )
    return Row("Plan check", "command", "240 plans", many, "24 plans", few, note="Goal: within 11×")


def measure():
    with tempfile.TemporaryDirectory() as name:
        folders = write_samples(Path(name), 240)
        return [_one_plan(folders[0]), _batch(folders, Path(name) / "checks.csv")]


if __name__ == "__main__":
    main(measure)
