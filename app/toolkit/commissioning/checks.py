"""Expected values beside what this installation gives: one check, a trial of several, and a whole run."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from app.toolkit.contract.analysis import Analysis, Context
from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.inputs import validate


class Check(Frozen):
    """One expected value, and the value that this installation gives."""

    name: str
    unit: str = ""
    expected: float | str
    obtained: float | str | None  # None where no number came out
    tolerance: float | None = None  # None for words, which must be the same

    @property
    def passed(self) -> bool:
        if isinstance(self.expected, float) and isinstance(self.obtained, float):
            return abs(self.obtained - self.expected) <= (self.tolerance or 0)
        return self.obtained == self.expected


def near(name: str, expected: float, obtained: Any, tolerance: float, unit: str = "") -> Check:
    number = float(obtained) if obtained is not None and math.isfinite(obtained) else None
    return Check(name=name, unit=unit, expected=expected, obtained=number, tolerance=tolerance)


def same_volume(name: str, expected_cc: float, obtained_cc: float | None, share: float = 0.005) -> Check:
    return near(name, expected_cc, obtained_cc, float(f"{share * expected_cc:.2g}"), "cc")


def same(name: str, expected: str, obtained: object) -> Check:
    return Check(name=name, expected=expected, obtained=str(obtained))


@dataclass(frozen=True)
class Trial:
    """Checks that share a phantom or a source of expected values."""

    title: str
    basis: str  # what is given, and where the expected values come from
    checks: Callable[[], Iterable[Check]]


class TrialResult(Frozen):
    part: str  # "Dosimetry", or a tool
    title: str
    basis: str
    checks: tuple[Check, ...]


class Run(Frozen):
    """A commissioning run, as it is printed and stored."""

    at: datetime
    installation: dict[str, str]
    libraries: dict[str, str]
    trials: tuple[TrialResult, ...]

    def checks(self) -> Iterator[tuple[TrialResult, Check]]:
        return ((trial, check) for trial in self.trials for check in trial.checks)

    @property
    def count(self) -> int:
        return sum(len(trial.checks) for trial in self.trials)

    @property
    def misses(self) -> list[tuple[TrialResult, Check]]:
        return [(trial, check) for trial, check in self.checks() if not check.passed]

    def as_json(self) -> dict[str, object]:
        checks = [
            {"part": trial.part, "trial": trial.title, **check.model_dump(), "passed": check.passed}
            for trial, check in self.checks()
        ]
        about = self.model_dump(mode="json", exclude={"trials"})
        return {"passed": not self.misses, "misses": len(self.misses), **about, "checks": checks}


def result_of(analysis: Analysis, values: Mapping[str, Any], context: Context) -> Any:
    """A tool's result for these inputs, by the path that a page, an API route and a command all take."""
    return analysis.evaluate(validate(analysis.inputs, values), context)[1].result
