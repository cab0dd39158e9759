"""An audit entry in words."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from app.clinic import policies
from app.clinic.audit.orm import AuditEntry
from app.clinic.clinic import Clinic
from app.toolkit.contract.inputs import Spec, specs_of

ACTIONS = {
    "alias.add": "Added a structure alias",
    "alias.remove": "Removed a structure alias",
    "audit.export": "Exported the audit log",
    "case.add_files": "Added files to a case",
    "case.discard_changed": "Discarded a changed DICOM object",
    "case.download": "Downloaded from a case",
    "case.expire": "Deleted an unused case that had expired",
    "case.keep_changed": "Kept a changed DICOM object",
    "case.remove": "Removed a case",
    "case.remove_files": "Removed files from a case",
    "case.retrieve": "Retrieved a case from a DICOM node",
    "case.set_aside": "Held a changed DICOM object for review",
    "case.undo_changed": "Held a kept DICOM object for review again",
    "case.use_changed": "Replaced a DICOM object with its newer version",
    "case.view": "Viewed a case",
    "cohort.add_cases": "Added cases to a cohort",
    "cohort.correct": "Corrected a cohort's structures or plans",
    "cohort.create": "Created a cohort",
    "cohort.delete": "Deleted a cohort",
    "cohort.erase_patient": "Erased a patient from a cohort",
    "cohort.export": "Exported a cohort",
    "cohort.read_again": "Read a cohort's files again",
    "cohort.remove_file": "Removed a file from a cohort",
    "cohort.remove_row": "Removed a patient from a cohort",
    "cohort.retrieve": "Asked a DICOM node for a cohort's patients",
    "cohort.set_aside": "Excluded a patient from a cohort",
    "cohort.take_back": "Included a patient in a cohort again",
    "cohort.view": "Viewed a cohort",
    "commissioning.run": "Ran commissioning",
    "database.restore": "Restored a backup",
    "delivery.arrive": "Delivered to a hospital system",
    "delivery.fail": "Failed to deliver to a hospital system",
    "delivery.recall": "Marked a delivery as entered in error",
    "delivery.request": "Asked for a delivery to a hospital system",
    "delivery.retry": "Retried a delivery",
    "job.finish": "Ended a job",
    "job.submit": "Started a job",
    "link.change": "Changed a link to a hospital system",
    "link.create": "Set up a link to a hospital system",
    "link.query": "Looked a patient up in a hospital system",
    "link.remove": "Removed a link to a hospital system",
    "link.test": "Tested a link to a hospital system",
    "model.activate": "Activated a model",
    "model.add": "Added a model",
    "model.prescription": "Stated the prescription of a model",
    "model.reject": "Rejected a model",
    "model.roll_back": "Rolled a model back",
    "patient.erase": "Erased a patient",
    "protocol.confirm": "Confirmed a protocol against its source",
    "protocol.export_checks": "Exported a protocol's checks",
    "protocol.restore": "Brought a protocol back into use",
    "protocol.retire": "Retired a protocol",
    "protocol.save": "Saved a protocol",
    "record.add_decision": "Recorded a decision",
    "record.add_outcome": "Recorded an outcome",
    "record.add_outcome_withdrawal": "Withdrew an outcome",
    "record.download": "Downloaded from a record",
    "record.replace": "Linked a record to its correction",
    "record.save": "Saved a record",
    "record.view": "Viewed a record",
    "record.withdraw": "Withdrew a record",
    "report.issue": "Issued a PDF report",
    "settings.change": "Changed settings",
    "token.create": "Created an API token",
    "token.revoke": "Revoked an API token",
    "setup.waive": "Marked a set-up step as not needed",
    "user.change": "Changed a user",
    "user.change_password": "Changed their password",
    "user.create": "Added a user",
    "user.refuse": "Refused a hospital account",
    "user.sign_in": "Signed in",
    "user.sign_out": "Signed out",
    "user.unconfirmed": "Signed out a hospital account that could not be confirmed",
    "user.unlock": "Unlocked a user",
    "user.wrong_password": "Gave a wrong password",
}
# By an action's noun: what its subject is, and where the page of such a subject is.
_SUBJECTS = {
    **dict.fromkeys(("record", "report", "delivery"), ("record", "/records")),
    **{noun: (noun, f"/{noun}s") for noun in ("case", "cohort", "model", "job")},
    "link": ("link", "/admin/links"),
    "settings": ("settings", "/admin/settings"),
}
_LABELS = {"sha256": "SHA-256", "active": "May sign in"}


@dataclass(frozen=True)
class Worded:
    entry: AuditEntry
    action: str
    noun: str  # what its subject is, if that has a page
    page: str
    details: list[tuple[str, str]]


def worded(clinic: Clinic, entry: AuditEntry) -> Worded:
    noun, folder = _SUBJECTS.get(entry.action.partition(".")[0], ("", ""))
    page = f"{folder}/{entry.subject}" if folder and entry.subject else ""
    return Worded(entry, ACTIONS.get(entry.action, entry.action), noun, page, list(_details(clinic, entry)))


def _details(clinic: Clinic, entry: AuditEntry) -> Iterator[tuple[str, str]]:
    changed = entry.details.get("changed", {})
    schema = policies.schemas(clinic).get(entry.subject) if entry.action == "settings.change" else None
    for name, change in changed.items():
        spec = specs_of(schema).get(name) if schema else None
        yield spec.label if spec else _label(name), _change(change["from"], change["to"], spec)
    for name, value in entry.details.items():
        if name != "changed" and name not in changed and value not in (None, "", []):
            yield _label(name), _text(value)


def _label(name: str) -> str:
    return _LABELS.get(name, name[:1].upper() + name[1:].replace("_", " "))


def _change(before: Any, after: Any, spec: Spec | None) -> str:
    """A value before and after or, for a list or several lines, only what was added and removed."""
    old, new = (each.splitlines() if isinstance(each, str) else each for each in (before, after))
    if isinstance(old, list) and isinstance(new, list) and max(len(old), len(new)) > 1:
        parts = {
            "added": [each for each in new if each not in old],
            "removed": [each for each in old if each not in new],
        }
        listed = [f"{verb} {_text(each, spec)}" for verb, some in parts.items() for each in some]
        return "; ".join(listed) or "reordered"
    if before is None and spec is None:  # as when a link is first set up
        return _text(after)
    return f"from {_text(before, spec)} to {_text(after, spec)}"


def _text(value: Any, spec: Spec | None = None) -> str:
    if value in (None, "", [], {}):
        return "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(_text(each, spec) for each in value)
    if isinstance(value, dict):
        return ", ".join(f"{_label(name).lower()} {_text(each)}" for name, each in value.items())
    if spec and str(value) in spec.labels:
        return spec.labels[str(value)]
    text = f"{value:.10g}" if isinstance(value, float) else str(value)
    return f"{text} {spec.unit}" if spec and spec.unit else text
