"""What the pages and the API both do with the clinic's cases and saved studies."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from app.clinic.cases import aliases, cases
from app.clinic.cases.orm import StoredCase
from app.clinic.clinic import Clinic
from app.clinic.records import records
from app.clinic.records.answering import Evaluation, Subject, evaluate, prepare
from app.errors import InputError, LimitError, NotFoundError
from app.formats.sources import Source
from app.toolkit.contract.analysis import Analysis
from app.toolkit.contract.inputs import Inputs, validate
from app.toolkit.display.presentation import Table
from app.tools.compare.display.provenance import case_left_out
from app.tools.compare.lkb_schemas import LkbSource, LkbStudy
from app.tools.compare.schemas import LeftOut, PairedRows, PlanOptions, Study
from app.tools.compare.tool import LKB, STUDY

if TYPE_CHECKING:
    from app.formats.cases.case import Case

T = TypeVar("T")
S = TypeVar("S", Study, LkbStudy)
MOST_CASES = 1000
Choices = Mapping[str, tuple[str | None, str | None]]  # plan A and plan B, by case ID


def answer(clinic: Clinic, analysis: Analysis, inputs: Inputs) -> Evaluation:
    return evaluate(prepare(clinic, analysis), inputs, Subject())


def saved(clinic: Clinic, record_id: str, schema: type[S]) -> S:
    with clinic.reading() as session:
        record = records.get(session, record_id)
    if record.kind != (STUDY if schema is Study else LKB).kind:
        raise NotFoundError("That record is another kind of study.", "Open it from the records.")
    return validate(schema, record.inputs)


def stored_cases(clinic: Clinic, case_ids: Iterable[str]) -> list[StoredCase]:
    wanted = list(dict.fromkeys(case_ids))
    if len(wanted) > MOST_CASES:
        raise LimitError(
            f"There are more than {MOST_CASES:,} cases.", "Use the command for a cohort this large."
        )
    with clinic.reading() as session:
        return [cases.get(session, case_id) for case_id in wanted]


def _each_case(
    clinic: Clinic, case_ids: Iterable[str], work: Callable[[str, Mapping[str, str], "Case"], T]
) -> tuple[list[T], list[LeftOut]]:
    with clinic.reading() as session:
        known = aliases.known(session)
    done, refused = [], []
    for stored in stored_cases(clinic, case_ids):
        case = cases.load(clinic, stored)
        try:
            done.append(work(stored.id, known, case))
        except InputError as error:
            refused.append(case_left_out(case, error))
    return done, refused


@dataclass(frozen=True)
class Proposal:
    """One patient's pairing, for the user to confirm. With a `problem`, the patient isn't used."""

    case: StoredCase
    plans: tuple[str, ...] = ()
    a: str = ""
    b: str = ""
    compared: str = ""
    cautions: tuple[str, ...] = ()
    beams: Table | None = None
    problem: str = ""


def _for_case(options: PlanOptions, choice: tuple[str | None, str | None]) -> PlanOptions:
    return options.model_copy(update={"a": choice[0] or options.a, "b": choice[1] or options.b})


def propose(clinic: Clinic, options: PlanOptions, choices: Choices) -> list[Proposal]:
    from app.tools.compare.reading.pairing import choose, pair
    from app.tools.compare.reading.plans import plans_of

    proposals = []
    for stored in stored_cases(clinic, choices):
        own = _for_case(options, choices[stored.id])
        found: dict[str, Any] = {}
        try:
            plans = plans_of(cases.load(clinic, stored))
            found["plans"] = tuple(plan.label for plan in plans)
            a, b = choose(plans, own.a, own.b)
            found |= {"a": a.label, "b": b.label}
            pairing = pair(a, b, options.same_target)
            found |= {
                "compared": pairing.compared,
                "cautions": pairing.cautions,
                "beams": pairing.beam_table(),
            }
        except InputError as error:
            found["problem"] = str(error)
        proposals.append(Proposal(stored, **found))
    return proposals


def rows_from_cases(clinic: Clinic, options: PlanOptions, choices: Choices) -> PairedRows:
    from app.tools.compare.reading.plan_rows import combine, patient_rows, quantities_of

    quantities_of(options)  # a mistyped metric is the form's error, not each patient's

    def work(case_id: str, known: Mapping[str, str], case: "Case") -> Any:
        return patient_rows(_for_case(options, choices[case_id]), known, case)

    return combine(options, *_each_case(clinic, choices, work))


def lkb_from_cases(clinic: Clinic, options: LkbSource, table: Source, case_ids: Iterable[str]) -> LkbStudy:
    from app.tools.compare.reading.lkb_rows import lkb_values, patient_dvh, read_outcomes

    outcomes = read_outcomes(table)
    found = _each_case(clinic, case_ids, lambda _, known, case: patient_dvh(options, outcomes, known, case))
    return validate(LkbStudy, options.settings() | lkb_values(outcomes, *found))
