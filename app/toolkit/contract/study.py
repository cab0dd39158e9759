"""A study: an analysis of many patients, whose values are read from a table or from their cases.

Its inputs carry their provenance: the files that were read, what was noticed in them, and what was left out.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from pydantic import Field

from app.errors import AmbiguousError, ForedoseError
from app.formats.cases.case import Case
from app.formats.patient import patient_key
from app.formats.sources import Source
from app.notices import Notice, collecting
from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.inputs import Inputs, entry

T = TypeVar("T")
CaseReader = Callable[[Case, Mapping[str, str]], T]  # one patient's values, from their case and the aliases
_MOST_NOTICES = 100


def shortened(text: str, most: int) -> str:
    """A name of at most `most` characters. It is cut in the middle, as names tend to differ at their ends."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


class LeftOut(Frozen):
    """A row, a structure or a patient that was given and not used."""

    where: str = Field(max_length=1000)
    why: str = Field(max_length=2000)
    group: tuple[str, ...] | None = None
    patient: str = Field("", max_length=200)  # their ID, by which erasure finds the study


class Origin(Frozen):
    """A file that values were read from."""

    name: str = Field(max_length=1000)
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    patient: str = Field("", max_length=200)  # whose it is: their ID, or with none the stored case's

    @classmethod
    def of(cls, source: Source, patient: str = "") -> "Origin":
        return cls(name=shortened(source.name, 500), sha256=source.sha256, patient=shortened(patient, 200))


class Provenance(Inputs):
    """How a study's values were reached from files."""

    left_out: tuple[LeftOut, ...] = entry("Left out", (), max_length=100_000)
    notices: tuple[Notice, ...] = entry("Notes from reading", (), max_length=1000)
    origins: tuple[Origin, ...] = entry("Files", (), max_length=20_000)
    simulated: bool = entry("Simulated patients", False)


class Extending(Inputs):
    extends: str | None = entry(
        "Extends", None, hint="The ID of a saved study, to which these patients are added.", max_length=64
    )


class Study(Extending, Provenance):
    """The inputs of a study. A tool adds its rows and settings, and defines `rows` and `title`."""

    @property
    def rows(self) -> Sequence[Any]:
        """The values that are analysed. Each has a `patient`, which is an ID or empty."""
        raise NotImplementedError

    @property
    def title(self) -> str:
        raise NotImplementedError

    def about(self) -> tuple[str, set[str]]:
        """Its title, and the ID of everyone whom it names, used or not."""
        return self.title, {each.patient for each in (*self.rows, *self.left_out, *self.origins)} - {""}

    def warnings(self) -> Iterator[Notice]:
        """What its provenance adds to its result."""
        if self.simulated:
            yield Notice(code="simulated_data", message="These values describe simulated patients.")
        if self.left_out:
            first, more = self.left_out[0], len(self.left_out) - 1
            rest = f" {more:,} more {'was' if more == 1 else 'were'} left out, and all are listed."
            message = f"{first.where} was left out. {first.why}{rest if more else ''}"
            yield Notice(code="left_out", message=message)
        yield from self.notices

    def joined(self, added: "Study", settings: type[Inputs]) -> dict[str, Any]:
        """This study's fields, with the provenance of both and those `settings` that `added` states.

        A patient who was left out of one and has rows in the other is no longer listed as left out.
        """
        stated = added.model_dump(include=added.model_fields_set & settings.model_fields.keys())
        old, new = ({patient_key(row.patient) for row in each.rows} - {""} for each in (self, added))
        only_old, only_new = old - new, new - old
        left_out = (
            *(each for each in self.left_out if patient_key(each.patient) not in only_new),
            *(each for each in added.left_out if patient_key(each.patient) not in only_old or each.group),
        )
        return {
            **dict(self),
            **stated,
            "left_out": tuple(dict.fromkeys(left_out)),
            "notices": tuple(dict.fromkeys(self.notices + added.notices)),
            "origins": tuple(dict.fromkeys(self.origins + added.origins)),
            "simulated": self.simulated or added.simulated,
        }


def as_number(patient_id: str) -> str:
    """A patient's key once a spreadsheet has read their ID as a number: 004101 and 4101.0 become 4101."""
    key = patient_key(patient_id)
    return (key.removesuffix(".0").lstrip("0") or "0") if re.fullmatch(r"\d+(\.0)?", key) else key


def respellings(ids: Iterable[str], known_ids: Iterable[str]) -> dict[str, str]:
    """Those of `ids` that are known patients', each with the known spelling.

    An ID with leading zeros in one file and none in the other is one patient's, unless a file has both forms.
    """
    keys = {each: patient_key(each) for each in set(ids) if each}
    known = {patient_key(each): each for each in set(known_ids) if each}
    by_number: dict[str, list[str]] = {}
    for key in known.keys() - keys.values():
        by_number.setdefault(as_number(key), []).append(key)
    found = {each: known[key] for each, key in keys.items() if key in known}
    for each in keys.keys() - found.keys():
        padded = keys[each].startswith("0")
        alike = [key for key in by_number.get(as_number(each), ()) if not (padded and key.startswith("0"))]
        if len(alike) > 1:
            cause = "An ID has no leading zeros, and could be either of two patients whose IDs have them."
            raise AmbiguousError(cause, "Format the column as text, and write the IDs in full.")
        if alike:
            found[each] = known[alike[0]]
    return found


def case_name(case: Case) -> str:
    """The name of a case's first file, which stands for its patient in messages, since those reach logs."""
    return shortened(case.sources[0].name, 500)


def read_case(reader: CaseReader[T], aliases: Mapping[str, str], case: Case) -> tuple[T, Provenance]:
    """One patient's values, with their files' hashes and every notice about what was read of them."""
    with collecting() as noticed:
        values = reader(case, aliases)
    origins = tuple(Origin.of(source) for source in case.sources)
    return values, Provenance(notices=tuple(noticed[:1000]), origins=origins, simulated=case.simulated)


@dataclass
class Gathered(Generic[T]):
    """The values of the cases that could be read, and the provenance of them all."""

    values: list[T] = field(default_factory=list)
    refused: list[LeftOut] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)
    simulated: bool = False
    noticed: dict[Notice, list[str]] = field(default_factory=dict)  # with the cases that each is about

    def add(self, case: Case, outcome: tuple[T, Provenance] | ForedoseError, case_id: str = "") -> None:
        """Take what `read_case` returned or raised."""
        patient = shortened(case.patient.id or case_id, 200)
        if isinstance(outcome, ForedoseError):
            where, why = f"The case of {case_name(case)}", shortened(str(outcome), 2000)
            self.refused.append(LeftOut(where=where, why=why, patient=patient))
            return
        values, read = outcome
        self.values.append(values)
        self.origins += (origin.model_copy(update={"patient": patient}) for origin in read.origins)
        self.simulated |= read.simulated
        for notice in read.notices:
            self.noticed.setdefault(notice, []).append(case_name(case))

    def provenance(self, more: Provenance) -> dict[str, Any]:
        """The fields of a Provenance, with those of `more` after the cases' own."""
        notices = [_about_cases(notice, names) for notice, names in self.noticed.items()]
        notices.sort(key=lambda notice: notice.severity != "caution")
        if rest := notices[_MOST_NOTICES:]:
            message = f"There are {len(rest):,} more notices about the files. Each case's page lists its own."
            notices[_MOST_NOTICES:] = [
                Notice(code="more_notices", message=message, severity=rest[0].severity)
            ]
        return {
            "left_out": (*self.refused, *more.left_out),
            "notices": (*notices, *more.notices),
            "origins": (*self.origins, *more.origins),
            "simulated": self.simulated or more.simulated,
        }


def _about_cases(notice: Notice, names: list[str]) -> Notice:
    whose = f"1 patient ({names[0]})" if len(names) == 1 else f"{len(names):,} patients ({names[0]}, …)"
    return notice.model_copy(update={"message": f"In {whose}: {notice.message}"})
