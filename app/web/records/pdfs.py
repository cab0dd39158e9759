"""A record's PDF report."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

from fastapi import Query, Response

from app.clinic import policies
from app.clinic.clinic import Clinic
from app.clinic.records import entries as record_entries
from app.clinic.records import issued_pdfs, records
from app.clinic.records.orm import IssuedPdf, Record, RecordEntry
from app.notices import Notice
from app.toolkit.contract.analysis import Finding
from app.toolkit.display.presentation import Block, Facts, Section, Text
from app.ui.access import TheClinic, User
from app.ui.analysis import record_facts
from app.ui.rendering.pages import download, when
from app.ui.routing import Router

pages = Router()
api = Router(tags=["Records"])

_OUTDATED = Notice(code="outdated", message="New contours for this scan arrived after this record's.")


@pages.get("/records/{record_id}/report.pdf")
@api.get("/records/{record_id}/report.pdf", response_class=Response)
def download_the_report(
    record_id: str, clinic: TheClinic, actor: User, issue: Annotated[int | None, Query(ge=1, le=10**6)] = None
) -> Response:
    """The same bytes each time, until a decision or an outcome is added. `issue` gives an earlier one."""
    with clinic.reading() as session:
        record, entries = records.get(session, record_id), record_entries.of(session, record_id)
        outdated = records.newer_contours(clinic, session, record) is not None
        report = issued_pdfs.earlier(session, record_id, issue) if issue else None
    state = f"{len(entries)} entries{', outdated' if outdated else ''}"
    report = report or issued_pdfs.current(
        clinic, actor, record_id, state, partial(_draw, clinic, record, entries, outdated)
    )
    name = f"{record.kind}-{record.id[:8]}-issue-{report.number}.pdf"
    return download(clinic.files.read(report.sha256), name, "application/pdf")


def _draw(
    clinic: Clinic, record: Record, entries: Sequence[RecordEntry], outdated: bool, issue: IssuedPdf
) -> bytes:
    from app.ui.rendering.pdf import Report, pdf_of

    with clinic.reading() as session:
        clinic_name = policies.in_force(clinic, session, policies.CLINIC).values.name
    identifiers = {"Patient": record.patient_name, "ID": record.patient_id, "Born": record.patient_birth_date}
    identity = {"Study": record.study} if record.study else {k: v for k, v in identifiers.items() if v}
    faults = ["Simulated data or model. Not for treating anyone."] if record.simulated else []
    if not record.study and len(identity) < 2:
        faults.append("Not for the chart: the record has fewer than two patient identifiers.")
    return pdf_of(
        Report(
            title=record.title,
            clinic=clinic_name,
            identity=tuple(identity.items()),
            banner=" ".join(faults),
            footer=f"Record {record.id}, issue {issue.number}, issued {when(issue.at)} by {issue.user_name}.",
            presentation=records.presentation_of(record),
            warnings=(*([_OUTDATED] if outdated else []), *record_facts.warnings_of(record)),
            first=tuple(_decision(record, entries)),
            last=(
                *_outcome(clinic, record, entries),
                Section(title="Record", blocks=tuple(record_facts.provenance(clinic, record))),
            ),
            signer="" if faults else "Oncologist" if record.decidable else "Checked by",
        )
    )


def _by(entry: RecordEntry) -> str:
    return f"{when(entry.at)} by {entry.user_name}"


def _decision(record: Record, entries: Sequence[RecordEntry]) -> list[Section]:
    blocks: list[Block] = []
    for entry in reversed([each for each in entries if each.kind == "decision"]):
        said = entry.values
        differs = ", which differs from the advice" if said["overrides"] else ""
        items = {"Decision": said["label"] + differs, "Reason": said["reason"], "Recorded": _by(entry)}
        title = "Earlier, and replaced" if blocks else ""
        blocks.append(Facts(title=title, items=tuple((k, v) for k, v in items.items() if v)))
    blocks = blocks or [Text(paragraphs=("None had been recorded when this was issued.",))]
    return [Section(title="Clinical decision", blocks=tuple(blocks))] if record.decidable else []


def _outcome(clinic: Clinic, record: Record, entries: Sequence[RecordEntry]) -> list[Section]:
    newest = next((each for each in reversed(entries) if each.kind == "outcome"), None)
    if newest is None:
        return []
    kind = record_entries.outcome_kind(clinic, record)  # none where the result is itself the outcome
    blocks = (*Finding.model_validate(newest.finding).blocks, Facts(items=(("Recorded", _by(newest)),)))
    return [Section(title=kind.title if kind else "For monitoring the model", blocks=blocks)]
