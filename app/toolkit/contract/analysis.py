"""A question that a tool answers. A page, an API route and a command all go through `Analysis.evaluate`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import JsonValue

from app.formats.cases.case import Case, StructureSet
from app.notices import Notice, collecting, report
from app.toolkit.contract.frozen import Frozen
from app.toolkit.contract.inputs import Inputs
from app.toolkit.contract.mapping import CaseInputs, StructureNeed, choice_of, map_structures
from app.toolkit.contract.regimen import Regimen
from app.toolkit.contract.results import SIMULATED_CASE, SIMULATED_MODEL, Result
from app.toolkit.contract.study import Study
from app.toolkit.display.looks import drawing_case
from app.toolkit.display.presentation import Block, Presentation
from app.toolkit.models.model_file import ModelFile
from app.toolkit.protocols.protocol import Protocol


@dataclass(frozen=True)
class Context:
    """What an analysis works with besides its inputs: a model, the clinic's settings and a case."""

    model: ModelFile[Any] | None = None
    policy: Any = None  # the clinic's limits: an instance of the tool's `policy`
    case: Case | None = None
    aliases: Mapping[str, str] = field(default_factory=dict)
    protocols: Sequence[Protocol] | None = None  # the clinic's; None stands for the starters
    organ_models: Sequence[Any] = ()  # other tools' active models, as `ModelKind.for_organs` gives them


class Observation(Frozen):
    """A prediction beside what then happened, for monitoring. An open-ended interval has no low or high."""

    quantity: str
    unit: str
    predicted: float
    observed: float
    low: float | None = None
    high: float | None = None
    level: float | None = None  # the share that the interval should cover


class Finding(Frozen):
    """What an outcome means: how it reads on the record, and what monitoring and cohorts take from it."""

    blocks: tuple[Block, ...] = ()
    observations: tuple[Observation, ...] = ()
    tallies: dict[str, float] = {}  # averaged by year: {"Leftover seeds": 8}
    row: dict[str, JsonValue] | None = None  # a row for the tool's trainer


@dataclass(frozen=True)
class Outcome:
    """What a user adds to a record afterwards."""

    title: str
    inputs: type[Inputs]
    # From the record's inputs and outputs as stored, and the outcome. It raises InputError to refuse one.
    review: Callable[[Mapping[str, Any], Mapping[str, Any], Any], Finding]
    # From the clinician's choice and the outcome: a sentence on why both can't be true, or None.
    contradiction: Callable[[str, Any], str | None] | None = None
    not_after: tuple[str, ...] = ()  # the choices after which no outcome is awaited


@dataclass(frozen=True)
class Answer:
    """A result with its presentation and its files, which are made on demand since `--json` needs neither."""

    result: Result
    present: Callable[[], Presentation]
    files: Callable[[], Mapping[str, bytes]] = dict  # exports by file name, which holds no patient's name
    choices: Mapping[str, str] = field(default_factory=dict)  # the decisions open to the clinician, labelled
    advice: str | None = None  # the choice that is advised; another needs a reason
    finding: Callable[[], Finding] | None = None  # where the result is itself an outcome
    # By choice: the findings, such as missed goals, that each need a reason when it is chosen.
    to_justify: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # By standard name: the structures that the user chose beyond the analysis's own parts.
    confirmed: Mapping[str, Sequence[str]] = field(default_factory=dict)


def stated_regimen(outputs: Mapping[str, Any], _model: ModelFile[Any] | None) -> Regimen:
    """The prescription and fractions among a record's outputs."""
    return Regimen(outputs.get("prescription_gy"), outputs.get("fractions"))


@dataclass(frozen=True)
class Analysis:
    """One question that a tool answers: its inputs, its result, and the function between them."""

    kind: str  # stored in records: "spacer.assessment"
    title: str  # "Spacer assessment"
    page: str  # "/spacer"
    inputs: type[Inputs]
    result: type[Result]
    run: Callable[[Any, Context], Answer]
    # The parts that it needs from a case, given the model. With these, `inputs` is a CaseInputs.
    structures: Callable[[ModelFile[Any] | None], Sequence[StructureNeed]] | None = None
    needs_case: bool = False  # it has no typed form
    needs_dose: bool = False
    needs_contours: bool = True  # without this, a DVH export alone will do
    uses_protocols: bool = False
    uses_organ_models: bool = False
    # For a case that has arrived: labelled ways to open its page, each as fields of the form.
    offers: Callable[[Context], Mapping[str, Mapping[str, str]]] | None = None
    # Where its parts depend on its inputs: what settles the inputs, in place of matching `structures`.
    settle: Callable[[Any, Context], Inputs] | None = None
    # Which of several is meant unless another is named. Without this, the user is asked.
    default_structure_set: Callable[[Case], StructureSet] | None = None
    # For an analysis of repeat scans: whether newly uploaded files (the second) continue a stored case.
    continues: Callable[[Case, Case], bool] | None = None
    outcome: Outcome | None = None
    # Where `inputs` is a Study: a saved one with the rows of another added to it.
    extend: Callable[[Any, Any], Study] | None = None
    # From the stored inputs of a study's earlier versions and of this one: cautions on what was changed.
    revised: Callable[[Sequence[Mapping[str, Any]], Mapping[str, Any]], Iterable[Notice]] | None = None
    # From a record's presentation and outputs, and the choice (or None, or "withdrawn"): how it reads now.
    as_decided: Callable[[Presentation, Mapping[str, Any], str | None], Presentation] | None = None
    # From a record's stored outputs and its model: the regimen that it holds for. Later plans are held to it.
    regimen: Callable[[Mapping[str, Any], ModelFile[Any] | None], Regimen] = stated_regimen

    @property
    def study(self) -> Callable[[Any], tuple[str, Iterable[str]]] | None:
        """For a study, which is filed under no one patient: what gives its title and its patients' IDs."""
        return self.inputs.about if issubclass(self.inputs, Study) else None

    @property
    def tool(self) -> str:
        return self.kind.partition(".")[0]

    def evaluate(self, inputs: Inputs, context: Context) -> tuple[Inputs, Answer]:
        """Return the inputs with their structures settled, and the answer.

        Its warnings gain the marks of simulated data, and every notice about what it read from the files.
        Its pictures take the case's colours.
        """
        with collecting() as noticed:
            inputs = (self.settle or self._with_structures)(inputs, context)
            answer = self.run(inputs, context)
            if context.case and isinstance(inputs, CaseInputs) and not self.default_structure_set:
                _report_newer_scan(context.case, inputs.structure_set)
        marks = [SIMULATED_MODEL] if context.model and context.model.origin == "simulated" else []
        if context.case is not None and context.case.simulated:
            marks.append(SIMULATED_CASE)
        if isinstance(inputs, Study):
            marks += inputs.warnings()
        warnings = tuple(dict.fromkeys((*marks, *answer.result.warnings, *noticed)))
        result = answer.result.model_copy(update={"warnings": warnings})
        return inputs, replace(answer, result=result, present=drawing_case(context.case)(answer.present))

    def _with_structures(self, inputs: Inputs, context: Context) -> Inputs:
        case = context.case
        if case is None or not self.structures or not isinstance(inputs, CaseInputs):
            return inputs
        if self.default_structure_set and not inputs.structure_set and case.structure_sets:
            default = choice_of(case, self.default_structure_set(case))
            inputs = inputs.model_copy(update={"structure_set": default})
        return map_structures(inputs, case, self.structures(context.model), context.aliases)


def _report_newer_scan(case: Case, choice: str | None) -> None:
    if choice and len(case.structure_sets) > 1:
        used, newest = case.structure_set(choice), case.newest_first[0]
        if newest.study_date > used.study_date > "":
            message = (
                f"This is for the scan of {used.study_date}. The case has a newer one: "
                f"“{newest.label}”, of {newest.study_date}."
            )
            report(Notice(code="newer_scan", message=message, severity="note"))
