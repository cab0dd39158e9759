"""How a tool learns a model from a cohort. Cohorts, jobs and the `train` commands know only this."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from app.formats.cases.case import Case
from app.formats.dicom.structure_set import StructureSet
from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.inputs import Inputs, detail, entry
from app.toolkit.contract.mapping import CaseInputs, StructureNeed
from app.toolkit.contract.regimen import Regimen
from app.toolkit.display.charts import Series
from app.toolkit.models.model_file import ModelFile

# Takes the fraction done and what is being done. It raises when the job is cancelled, so call it often.
Progress = Callable[[float, str], None]


class Traits(Frozen):
    """What a cohort compares its patients by. A model is trained for each organ and regimen."""

    regimen: Regimen = Regimen()
    organ: str = ""
    definition: str = ""  # what was measured, in words. A model's patients all have the same, or none.
    fingerprint: str = ""  # the same for copies of one patient under two IDs
    measures: dict[str, float] = {}  # by heading: the values in which to look for outliers


def heading(schema: type[Inputs], field: str) -> str:
    """A field's title with its unit."""
    unit = detail(schema, field, "unit")
    return (schema.model_fields[field].title or field) + (f" ({unit})" if unit else "")


def regimen_in(values: Inputs) -> Regimen:
    """The regimen that a row or a set of options states, if it has the fields for one."""
    return Regimen(getattr(values, "prescription_gy", None), getattr(values, "fractions", None))


class Row(Inputs):
    """One patient of a cohort. A table's columns are named for the fields, or for their titles."""

    patient_id: str | None = entry("Patient ID", None, max_length=200)
    simulated: bool = entry("Simulated", False)

    def traits(self) -> Traits:
        """By default, its regimen and its required numbers."""
        schema = type(self)
        measures = {
            heading(schema, field): value
            for field, value in self
            if schema.model_fields[field].is_required() and isinstance(value, int | float)
        }
        return Traits(regimen=regimen_in(self), measures=measures)

    def table_values(self) -> dict[str, Any]:
        """Its values under the fields of the trainer's `table_row`. Shapes don't fit in a cell."""
        return {field: value for field, value in self if isinstance(value, int | float | str | None)}

    def dvh(self) -> Series | None:
        """The DVH that the row itself holds, in Gy and %."""
        return None


def no_needs(_options: CaseInputs) -> Sequence[StructureNeed]:
    return ()


def only_structure_set(case: Case, options: CaseInputs) -> StructureSet:
    return case.structure_set(options.structure_set)


@dataclass(frozen=True)
class Extraction:
    """From a patient's files to a row."""

    options: type[CaseInputs]
    # From the case, the options and the clinic's aliases. It raises InputError to exclude the patient.
    extract: Callable[[Case, Any, Mapping[str, str]], Row]
    # From the options: the structures that `extract` maps, which are the columns of a cohort's grid.
    needs: Callable[[Any], Sequence[StructureNeed]] = no_needs
    # The structure set that they are mapped on, for a tool that reads several of each patient's.
    structure_set: Callable[[Case, Any], StructureSet] = only_structure_set

    @property
    def reads_several_scans(self) -> bool:
        return self.structure_set is not only_structure_set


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
    # The rows that `fit` would leave out for what their traits don't show: why, by each one's index.
    unsuited: Callable[[Sequence[Any]], Mapping[int, str]] | None = None
    pools_regimens: bool = False  # `fit` takes several, and checks that they may share a model
