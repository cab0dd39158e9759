"""A patient's history in order, and the next things to do."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from app.clinic.cases.orm import StoredCase, contents_of
from app.clinic.clinic import Clinic
from app.clinic.patients.patients import PatientFile
from app.clinic.records import entries
from app.clinic.records.flags import Flag
from app.clinic.records.orm import RecordEntry
from app.clinic.records.standing import Standing
from app.ui.analysis import record_facts


@dataclass(frozen=True)
class Event:
    at: datetime
    kind: str  # "files", "record", "decision", "outcome", "outcome_withdrawal" or "withdrawal"
    title: str
    detail: str
    user: str
    url: str
    void: str = ""  # why it no longer stands: "Withdrawn" or "Replaced"
    flags: Sequence[Flag] = ()


@dataclass(frozen=True)
class NextStep:
    action: str
    why: str
    url: str


def events(clinic: Clinic, file: PatientFile, flags: Mapping[str, Sequence[Flag]]) -> list[Event]:
    """Oldest first."""
    found = [event for case in file.cases for event in _uploads(case)]
    found += [
        event for stands in file.records for event in _of_record(clinic, stands, flags[stands.record.id])
    ]
    return sorted(found, key=lambda event: event.at)


def _uploads(case: StoredCase) -> Iterator[Event]:
    title = "Files uploaded" if case.origin == "upload" else "Files from the planning system"
    in_order = sorted(case.files, key=lambda file: file.arrival)
    for number, (_, together) in enumerate(groupby(in_order, key=lambda file: file.arrival)):
        files = list(together)
        user = "" if number else case.user_name  # the audit log has who added more
        yield Event(files[0].added_at, "files", title, contents_of(files), user, f"/cases/{case.id}")


def _of_record(clinic: Clinic, stands: Standing, flags: Sequence[Flag]) -> Iterator[Event]:
    record, withdrawal, url = stands.record, stands.withdrawal, f"/records/{stands.record.id}"
    void = "Withdrawn" if withdrawal else ""
    is_overruled = stands.decision and stands.decision.values["overrides"]
    result = "Its advice was not followed." if is_overruled else record.headline
    yield Event(record.created_at, "record", record.title, result, record.user_name, url, void, flags)
    for entry in stands.entries:
        if entry.values:  # or else the record's own result is the outcome
            is_current = entry in (stands.decision, stands.outcome) or entry.kind == "outcome_withdrawal"
            title, detail = _worded(clinic, stands, entry)
            why_void = void or ("" if is_current else "Replaced")
            yield Event(entry.at, entry.kind, title, detail, entry.user_name, url, why_void)
    if withdrawal:
        title = f"{record.title} withdrawn"
        yield Event(withdrawal.at, "withdrawal", title, withdrawal.reason, withdrawal.user_name, url)


def _worded(clinic: Clinic, stands: Standing, entry: RecordEntry) -> tuple[str, str]:
    said = entry.values
    if entry.kind == "decision":
        differs = "Differs from the advice. " if said["overrides"] else ""
        return f"Decision: {said['label']}", differs + said["reason"]
    if entry.kind == "outcome_withdrawal":
        return "Outcome withdrawn", said["reason"]
    kind = entries.outcome_kind(clinic, stands.record)
    stated = {name: value for name, value in said.items() if value is not False}
    items = record_facts.labelled(kind.inputs if kind else None, stated)
    detail = "; ".join(f"{name}: {value}" for name, value in items)
    return f"Outcome: {kind.title}" if kind else "Outcome", detail


def next_steps(clinic: Clinic, file: PatientFile, flags: Mapping[str, Sequence[Flag]]) -> Iterator[NextStep]:
    """What waits for someone, in the order of the records."""
    in_force = [each for each in file.records if not each.withdrawal]
    newest = {each.record.kind: each for each in in_force}
    for stands in in_force:
        record, url = stands.record, f"/records/{stands.record.id}"
        if (flagged := flags[record.id]) and newest[record.kind] is stands:
            yield NextStep(f"Review: {record.title}", flagged[0].message, url)
        elif stands.awaiting == "decision":
            yield NextStep(
                f"Decide: {record.title}", "An oncologist records the decision.", f"{url}#decision"
            )
        elif stands.awaiting and (kind := entries.outcome_kind(clinic, record)):
            yield NextStep(f"Add the outcome: {record.title}", f"{kind.title}.", f"{url}#outcome")
    used = {each.record.case_id for each in in_force}
    flagging = {flag.case_id for each in in_force for flag in flags[each.record.id]}
    outdated = {
        each.record.case_id
        for each in file.records
        for flag in flags[each.record.id]
        if flag.code == "outdated" and flag.case_id != each.record.case_id
    }
    for case in file.cases:
        if case.id not in used | flagging | outdated:
            yield NextStep(
                "Open the case", f"No record uses its files: {case.contents}.", f"/cases/{case.id}"
            )
