"""What is appended to a record: the clinician's decision, and the outcome."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field
from sqlalchemy.orm import Session

from app.clinic.accounts.roles import Actor, Permission
from app.clinic.audit import audit
from app.clinic.clinic import Clinic
from app.clinic.cohorts import withdrawn
from app.clinic.links.deliveries import deliveries
from app.clinic.records import records, standing, worklist
from app.clinic.records.orm import Record, RecordEntry
from app.clinic.records.standing import Standing
from app.errors import ConflictError, InputError
from app.toolkit.contract.analysis import Outcome
from app.toolkit.contract.inputs import Inputs, entry, validate


class Seen(Inputs):
    seen: int | None = entry(
        "Entry seen",
        None,
        hint="The `id` of the newest entry of this kind that you saw, or 0 for none.",
        ge=0,
    )


class Decision(Seen):
    choice: str = entry("Decision", hint="One of the record's choices.", max_length=100)
    reason: str = entry(
        "Reason", "", hint="Needed when the decision differs from the advice.", lines=2, max_length=2000
    )
    reasons: tuple[Annotated[str, Field(max_length=500)], ...] = entry(
        "Reasons for the missed goals",
        (),
        hint="One for each entry of the record's `to_justify` for this choice, in its order.",
        max_length=1000,
    )


def decide(clinic: Clinic, actor: Actor, record_id: str, decision: Decision) -> None:
    """Record a decision. To replace a colleague's, `decision.seen` must name it."""
    actor.require(Permission.DECIDE)
    with clinic.transaction() as session:
        stands = _hold(session, record_id)
        basis, last = stands.record.basis, stands.decision
        if not basis["choices"]:
            raise ConflictError(
                "This kind of record takes no clinical decision.", "Nothing needs to be done."
            )
        if decision.choice not in basis["choices"]:
            remedy = f"Choose one of: {', '.join(basis['choices'])}."
            raise InputError("That is not one of this record's choices.", remedy, field="choice")
        overrides = basis["advice"] not in (None, decision.choice)
        if overrides and not decision.reason:
            raise InputError("This decision differs from the advice.", "Give your reason.", field="reason")
        values = decision.model_dump(exclude={"seen", "reasons"})
        values |= _justified(basis.get("to_justify", {}).get(decision.choice, ()), decision.reasons)
        values |= {"label": basis["choices"][decision.choice], "overrides": overrides}
        if _repeats(stands.decisions, actor, values):
            return
        is_own = decision.seen is None and last and last.user_name == actor.name
        if last and decision.seen != last.id and not is_own:
            cause = f"Nothing was recorded: {last.user_name} has decided “{last.values['label']}”."
            raise ConflictError(
                cause, "Read that decision. To replace it, record yours again, with it as seen."
            )
        kind = outcome_kind(clinic, stands.record)
        if kind and kind.contradiction and stands.outcome:
            recorded = kind.inputs.model_construct(**stands.outcome.values)
            if conflict := kind.contradiction(decision.choice, recorded):
                raise InputError(conflict, "Correct or withdraw the outcome first.", field="choice")
        _append(clinic, session, actor, stands.record, "decision", values, {})
        deliveries.on_decision(session, stands.record)


def _justified(missed: Sequence[str], reasons: Sequence[str]) -> dict[str, Any]:
    """Each missed goal's reason, as a decision stores it. It raises unless each has one."""
    if not missed:
        return {}
    if len(reasons) > len(missed):
        cause = f"There are more reasons than missed goals, which are: {'; '.join(missed)}."
        raise InputError(cause, "Give one for each, in that order.", field="reasons")
    given = {goal: reason.strip() for goal, reason in zip(missed, reasons, strict=False)}
    if lacking := [goal for goal in missed if not given.get(goal)]:
        cause = f"Each missed goal needs a reason: {'; '.join(lacking)}."
        raise InputError(cause, "Say why it is acceptable for this patient.", field="reasons")
    return {"reasons": given}


def outcome_kind(clinic: Clinic, record: Record) -> Outcome | None:
    analysis = clinic.analyses.get(record.kind)
    return analysis.outcome if analysis else None


def add_outcome(
    clinic: Clinic, actor: Actor, record_id: str, values: Mapping[str, Any], seen: int | None = None
) -> None:
    """Record an outcome, which corrects any earlier one."""
    with clinic.transaction() as session:
        stands = _hold(session, record_id)
        record, earlier = stands.record, stands.outcome_entries
        kind = outcome_kind(clinic, record)
        if kind is None:
            raise ConflictError("This kind of record takes no outcome.", "Nothing needs to be done.")
        given = validate(kind.inputs, values)
        stored = given.model_dump(mode="json")
        if _repeats(earlier, actor, stored):
            return
        _require_seen(earlier, seen)
        if kind.contradiction and stands.choice and (cause := kind.contradiction(stands.choice, given)):
            raise InputError(cause, "Check the outcome, or have an oncologist change the decision first.")
        finding = kind.review(record.inputs, record.outputs, given).model_dump(mode="json")
        _append(clinic, session, actor, record, "outcome", stored, finding)
        if stands.outcome:
            withdrawn.leave_out_of_open_cohorts(session, record)


def withdraw_outcome(
    clinic: Clinic, actor: Actor, record_id: str, reason: str, seen: int | None = None
) -> None:
    """Take back an outcome that doesn't belong on this record."""
    with clinic.transaction() as session:
        stands, values = _hold(session, record_id), {"reason": reason}
        if _repeats(stands.outcome_entries, actor, values):
            return
        _require_seen(stands.outcome_entries, seen)
        if not (stands.outcome and outcome_kind(clinic, stands.record)):
            raise ConflictError("This record has no outcome to withdraw.", "Nothing needs to be done.")
        _append(clinic, session, actor, stands.record, "outcome_withdrawal", values, {})
        withdrawn.leave_out_of_open_cohorts(session, stands.record)


def _hold(session: Session, record_id: str) -> Standing:
    stands = standing.of(session, records.hold(session, record_id))
    if stands.withdrawal:
        raise ConflictError(
            "Nothing was recorded: this record is withdrawn.", "Open its corrected record, or make one."
        )
    return stands


def _repeats(earlier: Sequence[RecordEntry], actor: Actor, values: Mapping[str, Any]) -> bool:
    """Whether this is the newest entry once more, as from a double click."""
    return bool(earlier) and (earlier[-1].user_name, earlier[-1].values) == (actor.name, values)


def _require_seen(earlier: Sequence[RecordEntry], seen: int | None) -> None:
    if earlier and seen not in (None, earlier[-1].id):
        cause = f"Nothing was recorded: {earlier[-1].user_name} has changed the outcome meanwhile."
        raise ConflictError(cause, "Read their entry. To replace it, record yours again.")


def _append(
    clinic: Clinic, session: Session, actor: Actor, record: Record, kind: str, values: Any, finding: Any
) -> None:
    session.add(
        RecordEntry(record_id=record.id, kind=kind, values=values, finding=finding, user_name=actor.name)
    )
    audit.log(session, actor, f"record.add_{kind}", record.id)
    worklist.update(clinic, session, record)
