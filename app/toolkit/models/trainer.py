"""How a tool learns a model from a cohort. Cohorts, jobs and the `train` commands know only this."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from app.formats.cases.case import Case
from app.toolkit.contract.inputs import Inputs, entry
from app.toolkit.contract.mapping import CaseInputs
from app.toolkit.models.model_file import ModelFile

# Takes the fraction done and what is being done. It raises when the job is cancelled, so call it often.
Progress = Callable[[float, str], None]


class Row(Inputs):
    """One patient of a cohort. A table's columns are named for the fields, or for their titles."""

    patient_id: str | None = entry("Patient ID", None, max_length=200)
    simulated: bool = entry("Simulated", False)


@dataclass(frozen=True)
class Extraction:
    """From a patient's files to a row."""

    options: type[CaseInputs]
    # From the case, the options and the clinic's aliases. It raises InputError to exclude the patient.
    extract: Callable[[Case, Any, Mapping[str, str]], Row]


@dataclass(frozen=True)
class Trainer:
    row: type[Row]
    options: type[Inputs]
    fit: Callable[[Sequence[Any], Any, Progress], ModelFile[Any]]  # rows, options, progress
    # Labelled figures for any model of the kind on these rows, to set a draft beside the active model.
    score: Callable[[ModelFile[Any], Sequence[Any]], Mapping[str, float]]
    table_row: type[Row] | None = None  # the columns of a cohort table; None where a table can't train it
    from_table: Callable[[Any], Row] = lambda row: row  # where `table_row` isn't `row`
    extraction: Extraction | None = None
    # What a trained model says of single patients, such as outliers: each one's index in the rows, and why.
    remarks: Callable[[ModelFile[Any]], Iterable[tuple[int, str]]] = lambda _: ()
