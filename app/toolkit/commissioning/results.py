"""A commissioning run, as it is printed and stored."""

from collections.abc import Iterator
from datetime import datetime

from app.toolkit.commissioning.checks import Check
from app.toolkit.contract.frozen import Frozen


class TrialResult(Frozen):
    part: str  # "Dosimetry", or a tool
    title: str
    basis: str
    checks: tuple[Check, ...]


class Run(Frozen):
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
