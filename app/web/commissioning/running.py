"""Running every trial, and noting what they ran on."""

import hashlib
import platform
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import shapely

import app
from app.toolkit.commissioning import dosimetry, plan_metrics
from app.toolkit.commissioning.checks import Check, Run, Trial, TrialResult, same
from app.tools import TOOL_NAMES, tool_module

_TOOL_CHECKS = [tool_module(name, "commissioning") for name in TOOL_NAMES]
PARTS = {"Dosimetry": (*dosimetry.TRIALS, *plan_metrics.TRIALS)} | {
    checks.PART: checks.TRIALS for checks in _TOOL_CHECKS
}
# Those that a number passes through.
_LIBRARIES = ("numpy", "scipy", "shapely", "pydicom", "statsmodels", "scikit-learn", "pydantic")


def commission() -> Run:
    installation = {
        "Foredose": app.__version__,
        "Code fingerprint": _fingerprint(),
        "Computer": platform.node(),
        "System": platform.platform(),
        "Python": platform.python_version(),
    }
    return Run(
        at=datetime.now(UTC),
        installation=installation,
        libraries={name: version(name) for name in _LIBRARIES} | {"GEOS": shapely.geos_version_string},
        trials=tuple(
            TrialResult(part=part, title=trial.title, basis=trial.basis, checks=tuple(_checks(trial)))
            for part, trials in PARTS.items()
            for trial in trials
        ),
    )


def _checks(trial: Trial) -> Iterator[Check]:
    """A trial that breaks is a miss, and the others still run. Its error can name only a phantom."""
    try:
        yield from trial.checks()
    except Exception as error:
        yield same("Runs to its end", "yes", f"{type(error).__name__}: {error}"[:300])


def _fingerprint() -> str:
    """Tells an edited copy from the release whose version it bears."""
    root, digest = Path(app.__file__).parent, hashlib.sha256()
    for path in sorted(root.rglob("*.py")):
        if "_bundled" not in path.relative_to(root).parts:
            digest.update(path.relative_to(root).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()[:16]
