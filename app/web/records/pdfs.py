"""A record's PDF report."""

from functools import partial
from typing import Annotated

from fastapi import Query, Response

from app.clinic import policies
from app.clinic.accounts.roles import Actor
from app.clinic.clinic import Clinic
from app.clinic.records import entries, issued_pdfs
from app.clinic.records.orm import IssuedPdf
from app.clinic.records.standing import Standing
from app.notices import Notice, ranked
from app.toolkit.contract.analysis import Finding
from app.toolkit.display.presentation import Block, Facts, Section, Text
from app.ui.access import TheClinic, User
from app.ui.analysis import record_facts
from app.ui.rendering.pages import download
from app.ui.routing import Router
from app.web.records.reading import Reading, by

pages = Router()
api = Router(tags=["Records"])


@pages.get("/records/{record_id}/report.pdf")
@api.get("/records/{record_id}/report.pdf", response_class=Response)
def download_the_report(
    record_id: str, clinic: TheClinic, actor: User, issue: Annotated[int | None, Query(ge=1, le=10**6)] = None
) -> Response:
    """The same bytes each time, until something is added to the record. `issue` gives an earlier one."""
    reading = Reading.of(clinic, record_id)
    state = _state(reading)
    if issue:
        with clinic.reading() as session:
            report = issued_pdfs.earlier(session, record_id, issue)
    else:
        report = issued_pdfs.current(clinic, actor, record_id, state, partial(_draw, clinic, reading))
    mark = "-superseded" if report.state != state else "-withdrawn" if reading.stands.withdrawal else ""
    name = f"{reading.record.kind}-{record_id[:8]}-issue-{report.number}{mark}.pdf"
    return download(clinic.files.read(report.sha256), name, "application/pdf")


def current_issue(clinic: Clinic, actor: Actor, record_id: str) -> str:
    """The SHA-256 of the record's report as it reads now, which is issued if need be."""
    reading = Reading.of(clinic, record_id)
    draw = partial(_draw, clinic, reading)
    return issued_pdfs.current(clinic, actor, record_id, _state(reading), draw).sha256


def _state(reading: Reading) -> str:
    """A summary of all that can change in a record's report. Issued PDFs are stored under it."""
    stands = reading.stands
    parts = [f"{len(stands.entries)} entries"]
    parts += [flag.code if flag.code == "outdated" else flag.message for flag in reading.flags]
    parts += [f"replaces {each}" for each in sorted(stands.replaces)]
    if stands.withdrawal:
        parts.append(f"withdrawn for {stands.withdrawal.replaced_by}")
    return ", ".join(parts)


def _draw(clinic: Clinic, reading: Reading, issue: IssuedPdf) -> bytes:
    from app.ui.rendering.pdf import Report, pdf_of

    record, stands = reading.record, reading.stands
    with clinic.reading() as session:
        clinic_name = policies.in_force(clinic, session, policies.CLINIC).values.name
    identifiers = {"Patient": record.patient_name, "ID": record.patient_id, "Born": record.patient_birth_date}
    identity = {"Study": record.study} if record.study else {k: v for k, v in identifiers.items() if v}
    faults = []
    if withdrawal := stands.withdrawal:
        replaced = f" Record {withdrawal.replaced_by} replaces it." if withdrawal.replaced_by else ""
        faults.append(f"WITHDRAWN {by(withdrawal)}. Not for the chart.{replaced}")
    if record.simulated:
        faults.append("Simulated data or model. Not for treating anyone.")
    if not record.study and len(identity) < 2:
        faults.append("Not for the chart: the record has fewer than two patient identifiers.")
    notices = [Notice(code=flag.code, message=flag.message) for flag in reading.flags]
    notices += [
        Notice(code="corrects", message=f"This corrects the withdrawn record {each}.", severity="note")
        for each in stands.replaces
    ]
    presentation = reading.presentation()
    return pdf_of(
        Report(
            title=record.title,
            clinic=clinic_name,
            identity=tuple(identity.items()),
            banner=" ".join(faults),
            footer=f"Record {record.id}, issue {issue.number}, printed {by(issue)}.",
            presentation=presentation,
            beneath_headline=tuple(reading.beneath_headline().items()),
            warnings=(*notices, *ranked(reading.warnings())),
            first=(*_decision(stands), *reading.changes_section()),
            last=(
                *_outcome(clinic, stands),
                _origin(record_facts.provenance(clinic, record), presentation.one_page),
            ),
            signer="" if faults else "Oncologist" if record.decidable else "Checked by",
        )
    )


def _origin(groups: list[Facts], briefly: bool) -> Section:
    """The record's inputs, files and origin. On one page, the files and the origin alone, run together."""
    if not briefly:
        return Section(title="Record", blocks=tuple(groups))
    files, origin = groups[-2:]
    hashes = "; ".join(f"{name} {sha256[:12]}" for name, sha256 in files.items)
    saved = "; ".join(f"{label}: {text}" for label, text in origin.items if label != "Record")
    return Section(blocks=(Facts(items=(("Files, with SHA-256", hashes), ("Origin", saved))),))


def _decision(stands: Standing) -> list[Section]:
    blocks: list[Block] = []
    for entry in reversed(stands.decisions):
        said = entry.values
        differs = ", which differs from the advice" if said["overrides"] else ""
        items = {"Decision": said["label"] + differs, "Reason": said["reason"]}
        items |= {**said.get("reasons", {}), "Recorded": by(entry)}
        title = (
            "Earlier, and replaced" if blocks else "Withdrawn with the record" if stands.withdrawal else ""
        )
        blocks.append(Facts(title=title, items=tuple((k, v) for k, v in items.items() if v)))
    blocks = blocks or [Text(paragraphs=("No decision recorded.",))]
    return [Section(title="Clinical decision", blocks=tuple(blocks))] if stands.record.decidable else []


def _outcome(clinic: Clinic, stands: Standing) -> list[Section]:
    kind = entries.outcome_kind(clinic, stands.record)  # none where the result is itself the outcome
    if not (kind and stands.outcome_entries):
        return []
    *earlier, last = stands.outcome_entries
    if stands.outcome:
        items = [("Recorded", by(last)), *(("Corrects the entry of", by(each)) for each in earlier[-1:])]
    else:
        items = [("Outcome withdrawn", by(last)), ("Reason", last.values["reason"])]
    blocks = (*Finding.model_validate(last.finding).blocks, Facts(items=tuple(items)))
    return [Section(title=kind.title, blocks=blocks)]
