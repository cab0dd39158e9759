"""How a record reads today, on its page and in its PDF. A withdrawal or a decision precedes the advice."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from app.clinic.clinic import Clinic
from app.clinic.records import flags, records, standing, studies
from app.clinic.records.flags import Flag
from app.clinic.records.orm import IssuedPdf, Record, RecordEntry, Withdrawal
from app.clinic.records.standing import Standing
from app.notices import Notice
from app.toolkit.contract.study import Provenance
from app.toolkit.display.presentation import Presentation, Section, Table
from app.ui.analysis import record_facts
from app.ui.rendering.pages import when

_NOT_SETTINGS = {"extends", *Provenance.model_fields}


@dataclass(frozen=True)
class Reading:
    """A record with its standing, its flags and, for a study, its other versions."""

    clinic: Clinic
    stands: Standing
    flags: Sequence[Flag]
    earlier: Sequence[Standing]
    later: Sequence[Standing]

    @classmethod
    def of(cls, clinic: Clinic, record_id: str) -> "Reading":
        with clinic.reading() as session:
            record = records.get(session, record_id)
            stands, found = standing.of(session, record), flags.of(clinic, session, record)
            earlier = standing.of_each(session, studies.earlier_versions(session, record))
            later = standing.of_each(session, studies.later_versions(session, record))
        return cls(clinic, stands, found, earlier, later)

    @property
    def record(self) -> Record:
        return self.stands.record

    def versions(self) -> list[Standing]:
        return [*self.earlier, self.stands, *self.later]

    @cached_property
    def _saved(self) -> Presentation:
        """The saved presentation, with whatever its tool leaves out after this decision left out."""
        shown, analysis = records.presentation_of(self.record), self.clinic.analyses.get(self.record.kind)
        # The first release gave this title to the flowchart, which is advice.
        renamed = {"title": "How the advice was reached"}
        sections = [s.model_copy(update=renamed) if s.title == "Decision" else s for s in shown.sections]
        shown = shown.model_copy(update={"sections": tuple(sections)})
        choice = "withdrawn" if self.stands.withdrawal else self.stands.choice
        return (
            analysis.as_decided(shown, self.record.outputs, choice)
            if analysis and analysis.as_decided
            else shown
        )

    def presentation(self) -> Presentation:
        """What was saved, under a headline that gives the withdrawal or the decision, where there is one."""
        if self.stands.withdrawal:
            headline = "Withdrawn: don’t act on this record."
            return Presentation(headline=headline, tone="caution", sections=self._saved.sections)
        if self.stands.decision is None:
            return self._saved
        said = self.stands.decision.values
        tone = "neutral" if said["overrides"] else self._saved.tone
        return self._saved.model_copy(update={"headline": f"Decision: {said['label']}", "tone": tone})

    def beneath_headline(self) -> dict[str, str]:
        """The lines that follow a headline which isn't the saved one, by their labels."""
        saved, withdrawal, decision = self._saved.headline, self.stands.withdrawal, self.stands.decision
        if withdrawal:
            return {"Reason": withdrawal.reason, "Withdrawn": by(withdrawal), "Withdrawn result": saved}
        if decision:
            return {"Advice, not followed" if decision.values["overrides"] else "Result": saved}
        return {}

    def revisions(self) -> list[Notice]:
        """Cautions on what was changed since a study's earlier versions."""
        analysis, before = self.clinic.analyses.get(self.record.kind), [e.record.inputs for e in self.earlier]
        if not (before and analysis and analysis.revised):
            return []
        return list(analysis.revised(before, self.record.inputs))

    def warnings(self) -> list[Notice]:
        return [*self.revisions(), *record_facts.warnings_of(self.record)]

    def changes(self) -> list[tuple[str, str, str]]:
        """How a study differs from its previous version: each (what, before, now)."""
        if not self.earlier:
            return []
        before, now = (self._described(each) for each in (self.earlier[-1].record, self.record))
        rows = [(name, before.get(name, "None"), now.get(name, "None")) for name in before | now]
        return [row for row in rows if row[1] != row[2]]

    def changes_section(self) -> list[Section]:
        if not (rows := self.changes()):
            return []
        table = Table(title="", columns=("Changed", "Previous version", "This version"), rows=tuple(rows))
        return [Section(title=f"Changes since version {len(self.earlier)}", blocks=(table,))]

    def _described(self, study: Record) -> dict[str, str]:
        analysis = self.clinic.analyses.get(study.kind)
        settings = {name: value for name, value in study.inputs.items() if name not in _NOT_SETTINGS}
        return dict(record_facts.labelled(analysis.inputs if analysis else None, settings)) | {
            "Result": study.headline
        }


def by(entry: RecordEntry | Withdrawal | IssuedPdf) -> str:
    return f"{when(entry.at)} by {entry.user_name}"
