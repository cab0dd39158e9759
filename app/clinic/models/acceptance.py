"""The clinic's acceptance criteria, as they stand for one version under review."""

import operator
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from sqlalchemy.orm import Session

from app.clinic import policies
from app.clinic.clinic import Clinic
from app.clinic.models import registry, review
from app.clinic.models.orm import ModelVersion
from app.errors import InputError
from app.formats.numbers import parse_number

_LIMIT = re.compile(r"(.+?)\s*(<=|>=|≤|≥|<|>)\s*([-−]?\d+(?:[.,]\d+)?)\s*%?")
_HOLDS = {"<": operator.lt, ">": operator.gt}
_HOLDS |= {"<=": operator.le, "≤": operator.le, ">=": operator.ge, "≥": operator.ge}


@dataclass(frozen=True)
class Criterion:
    """One criterion. It is "to_confirm" where no figure decides it, so that the approver has to."""

    text: str
    status: Literal["met", "not_met", "to_confirm"]
    value: float | None = None


def criteria(clinic: Clinic, session: Session, version: ModelVersion) -> list[Criterion]:
    """Those that apply to the version's tool, judged by its patients and its latest comparison."""
    figures: dict[str, float | None] = {}
    job = review.latest(session, version.id)
    if job and job.state == "done" and (scores := review.Comparison.model_validate(job.result).this):
        figures |= scores.figures
    figures["Patients"] = registry.load(clinic, session, version.id).file.patients
    return [judge(text, figures) for text in dict.fromkeys(_stated(clinic, session, version.tool))]


def _stated(clinic: Clinic, session: Session, tool: str) -> Iterator[str]:
    """The lines that begin with this tool's name, or with none."""
    tools = {
        label.casefold(): each.name for each in clinic.tools.values() for label in (each.name, each.title)
    }
    for line in policies.in_force(clinic, session, policies.CLINIC).values.acceptance_criteria:
        prefix, _, rest = line.partition(":")
        named = tools.get(prefix.strip().casefold())
        if named in (None, tool) and (text := rest.strip() if named else line):
            yield text


def judge(text: str, figures: Mapping[str, float | None]) -> Criterion:
    """A criterion against the one figure whose name it gives, or begins to give."""
    if limit := _LIMIT.fullmatch(text):
        name, sign, number = limit.groups()
        by_name = {label.casefold(): value for label, value in figures.items()}
        begun = [value for label, value in by_name.items() if label.startswith(name.casefold())]
        value = by_name.get(name.casefold(), begun[0] if len(begun) == 1 else None)
        if value is not None:
            with suppress(InputError):  # "1,000" has two readings, so the approver judges it
                met = _HOLDS[sign](value, parse_number(number))
                return Criterion(text, "met" if met else "not_met", value)
    return Criterion(text, "to_confirm")
