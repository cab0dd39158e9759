"""What the benchmarks share: timing, and the table that they print."""

import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SHARED_DATA = Path(os.environ.get("FOREDOSE_TEST_DATA", ROOT.parent / "shared" / "data"))
FOREDOSE = str(Path(sys.executable).with_name("foredose"))


@dataclass
class Row:
    feature: str
    interface: str  # function, command, API or page
    size: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    note: str = ""


def _timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def best_of(work, runs=3):
    return min(_timed(work) for _ in range(runs))


def median_of(work, runs=200):
    work()
    return statistics.median(_timed(work) for _ in range(runs))


def command_seconds(*words, runs=3):
    """The time of a whole process, start-up included."""
    return best_of(
        lambda: subprocess.run([str(word) for word in words], check=True, capture_output=True), runs
    )


def _duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def table(rows):
    lines = ["| Feature | Through | Input | Time | Beside | Its time | Ratio | Note |", "|---" * 8 + "|"]
    for row in rows:
        beside = ["", ""]
        if row.peer_seconds:
            ratio = row.peer_seconds / row.seconds
            words = f"{ratio:.1f}× as fast" if ratio >= 1 else f"{1 / ratio:.1f}× as long"
            beside = [_duration(row.peer_seconds), words]
        cells = [row.feature, row.interface, row.size, _duration(row.seconds), row.peer, *beside, row.note]
        lines.append("| " + " | ".join(cells) + " |")
    return "\n".join(lines)


def main(measure):
    print(table(measure()))
