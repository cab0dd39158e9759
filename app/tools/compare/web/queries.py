"""What the pages and the API both read from the clinic's stored cases."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial

from app.clinic.cases import cases
from app.clinic.cases.orm import StoredCase
from app.clinic.clinic import Clinic
from app.clinic.records.studies import read_cases, stored_cases
from app.errors import InputError
from app.formats.cases.plan_dvhs import plans_of
from app.formats.sources import Source
from app.toolkit.display.presentation import Table
from app.tools.compare.lkb_schemas import LkbRequest, LkbStudy
from app.tools.compare.reading.lkb_rows import lkb_study, patient_dvh, read_outcomes
from app.tools.compare.reading.pairing import choose, pair
from app.tools.compare.reading.plan_rows import combine, patient_rows, quantities_of
from app.tools.compare.schemas import PairedRows, PlanOptions

Choices = Mapping[str, tuple[str | None, str | None]]  # plan A and plan B, by case ID


@dataclass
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


def reworded(
    clinic: Clinic, choices: Mapping[str, tuple[str, str]], before: str, after: str
) -> dict[str, tuple[str, str]]:
    """Each patient's plans once the words for A and B ("a|b") have changed.

    A pairing that was made by hand stays. So does any where the new words pick no plans, and only name them.
    """
    revised = {}
    for stored in stored_cases(clinic, choices):
        own = choices[stored.id]
        by_hand = all(own) and own != _picked(clinic, stored, before)
        revised[stored.id] = own if by_hand else _picked(clinic, stored, after) or own
    return revised


def _picked(clinic: Clinic, stored: StoredCase, words: str) -> tuple[str, str] | None:
    word_a, _, word_b = words.partition("|")
    try:
        a, b = choose(plans_of(cases.load(clinic, stored)), word_a, word_b)
    except InputError:
        return None
    return a.label, b.label


def propose(clinic: Clinic, options: PlanOptions, choices: Choices) -> list[Proposal]:
    proposals = []
    for stored in stored_cases(clinic, choices):
        own = _for_case(options, choices[stored.id])
        proposal = Proposal(stored)
        try:
            plans = plans_of(cases.load(clinic, stored))
            proposal.plans = tuple(plan.label for plan in plans)
            a, b = choose(plans, own.a, own.b)
            proposal.a, proposal.b = a.label, b.label
            pairing = pair(a, b, options.same_target)
            proposal.compared, proposal.cautions = pairing.compared, pairing.cautions
            proposal.beams = pairing.beam_table()
        except InputError as error:
            proposal.problem = str(error)
        proposals.append(proposal)
    return proposals


def rows_from_cases(clinic: Clinic, options: PlanOptions, choices: Choices) -> PairedRows:
    quantities_of(options)  # a mistyped metric is the form's error, not each patient's
    readers = {case_id: partial(patient_rows, _for_case(options, own)) for case_id, own in choices.items()}
    return combine(options, read_cases(clinic, readers))


def lkb_from_cases(clinic: Clinic, options: LkbRequest, table: Source, case_ids: Iterable[str]) -> LkbStudy:
    outcomes = read_outcomes(table, options.endpoint)
    readers = dict.fromkeys(case_ids, partial(patient_dvh, options, outcomes))
    return lkb_study(options, outcomes, read_cases(clinic, readers))
