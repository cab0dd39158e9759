"""What the tests of the lifecycle do again and again."""

from sqlalchemy import select

from app.clinic.accounts.roles import SYSTEM
from app.clinic.audit.orm import AuditEntry
from app.clinic.cohorts import imports
from app.clinic.models import drafts, registry
from app.clinic.records import answering, entries, saving
from app.formats.sources import Source
from tests.support import toy
from tests.support.web import actor

# Its slope is 30 / 150 = 0.2.
TABLE = b"patient_id,volume_cc,dose_pct\nA1,40,8\nA2,50,11\nA3,60,11\n"


def cohort(clinic, table=TABLE):
    seen = imports.preview(clinic, "toy", Source.from_bytes("cohort.csv", table), {}, {})
    return imports.from_table(clinic, actor("planner"), "toy", "Ours", seen).id


def draft(clinic, slope, by="admin", **fields):
    source = Source.from_bytes("model.json", toy.line_model(slope, **fields).to_bytes())
    return drafts.upload(clinic, actor(by), source).id


def activate(clinic, model):
    """Put a model of any tool straight into use, and return its ID."""
    with clinic.transaction() as session:
        version = registry.add_version(clinic, session, SYSTEM, model)
        registry.set_active(session, SYSTEM, version, "For a test.")
        return version.id


def active(clinic):
    with clinic.reading() as session:
        return registry.active_ids(session, "toy").get("")


def record(clinic, volume_cc, observed_pct=None, patient_id=None):
    setting, subject = answering.prepare(clinic, toy.ANALYSIS), answering.Subject(patient_id=patient_id)
    answered = answering.evaluate(setting, toy.Volume(volume_cc=volume_cc), subject)
    record_id = saving.save(clinic, actor("oncologist"), answered).id
    if observed_pct is not None:
        entries.add_outcome(clinic, actor("planner"), record_id, {"dose_pct": observed_pct})
    return record_id


def audited(clinic, action):
    with clinic.reading() as session:
        return session.scalars(select(AuditEntry).filter_by(action=action).order_by(AuditEntry.id)).all()
