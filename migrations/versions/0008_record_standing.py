"""Add withdrawals, studies' versions and the worklist, and index every part of a patient's ID and name."""

import sqlalchemy as sa
from alembic import op

from app.clinic.patients.terms import key_term, part_terms

revision = "0008"
down_revision = "0007"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
ROWS_AT_ONCE = 500
TAKE_AN_OUTCOME = ("spacer.assessment", "seeds.order", "liver.prediction")


def upgrade() -> None:
    withdrawals = op.create_table(
        "record_withdrawals",
        sa.Column("record_id", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("replaced_by", sa.Text(), nullable=True),
        sa.Column("user_name", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        _to_records("record_withdrawals", "record_id"),
        _to_records("record_withdrawals", "replaced_by", ondelete="SET NULL"),
        sa.PrimaryKeyConstraint("record_id", name=op.f("pk_record_withdrawals")),
    )
    for column in "replaced_by", "at":
        op.create_index(f"ix_record_withdrawals_{column}", withdrawals.name, [column])
    versions = op.create_table(
        "study_versions",
        sa.Column("record_id", sa.Text(), nullable=False),
        sa.Column("earlier_id", sa.Text(), nullable=False),
        _to_records("study_versions", "record_id"),
        _to_records("study_versions", "earlier_id"),
        sa.PrimaryKeyConstraint("record_id", name=op.f("pk_study_versions")),
    )
    op.create_index("ix_study_versions_earlier_id", "study_versions", ["earlier_id"])
    worklist = op.create_table(
        "worklist",
        sa.Column("number", INTEGER, autoincrement=False, nullable=False),
        sa.Column("step", sa.Text(), nullable=False),
        sa.Column("tool", sa.Text(), nullable=False),
        _to_records("worklist", "number", "number"),
        sa.PrimaryKeyConstraint("number", name=op.f("pk_worklist")),
    )
    op.create_index("ix_worklist_step_number", "worklist", ["step", "number"])
    op.create_index("ix_worklist_step_tool_number", "worklist", ["step", "tool", "number"])
    _link_versions(versions)
    _fill_worklist(worklist)
    _index_parts()


def _to_records(
    table: str, column: str, target: str = "id", ondelete: str = "CASCADE"
) -> sa.ForeignKeyConstraint:
    name = op.f(f"fk_{table}_{column}")
    return sa.ForeignKeyConstraint([column], [f"records.{target}"], name=name, ondelete=ondelete)


def _stored(name: str) -> sa.Table:
    return sa.Table(name, sa.MetaData(), autoload_with=op.get_bind())


def _link_versions(versions: sa.Table) -> None:
    records = _stored("records")
    rows = op.get_bind().execute(sa.select(records.c.id, records.c.inputs).where(records.c.study != ""))
    extends = {record_id: inputs.get("extends") for record_id, inputs in rows}
    op.bulk_insert(versions, [{"record_id": k, "earlier_id": v} for k, v in extends.items() if v in extends])


def _fill_worklist(worklist: sa.Table) -> None:
    records, entries = _stored("records"), _stored("record_entries")
    choices, with_outcome = {}, set()
    for record_id, kind, values in op.get_bind().execute(
        sa.select(entries.c.record_id, entries.c.kind, entries.c["values"]).order_by(entries.c.id)
    ):
        if kind == "decision":
            choices[record_id] = values["choice"]
        else:
            with_outcome.add(record_id)
    wanted = (records.c[name] for name in ("number", "id", "tool", "kind", "decidable", "patient_id"))
    waiting, checked = [], set()
    for row in op.get_bind().execute(sa.select(*wanted).order_by(records.c.number.desc())):
        patient = row.tool, key_term(row.patient_id) or row.id
        if row.id in with_outcome and row.kind not in TAKE_AN_OUTCOME:
            checked.add(patient)  # a check of the plan is the outcome of the predictions before it
        is_settled = row.id in with_outcome or patient in checked or choices.get(row.id) == "no_order"
        if row.decidable and row.id not in choices:
            waiting.append({"number": row.number, "step": "decision", "tool": row.tool})
        elif row.kind in TAKE_AN_OUTCOME and not is_settled:
            waiting.append({"number": row.number, "step": "outcome", "tool": row.tool})
    op.bulk_insert(worklist, waiting)


def _index_parts() -> None:
    index = _stored("patient_index")
    for store, item in {"records": "id", "cases": "id", "set_aside_files": "sha256"}.items():
        wanted = {item, "number", "patient_id", "patient_name"}
        query = sa.select(*(column for column in _stored(store).c if column.name in wanted))
        rows = op.get_bind().execute(query.execution_options(yield_per=ROWS_AT_ONCE))
        for some in rows.mappings().partitions():
            terms = [
                {
                    "store": store,
                    "item": row[item],
                    "kind": kind,
                    "term": term,
                    "position": row.get("number", 0),
                }
                for row in some
                for kind, term in part_terms(row["patient_id"], row["patient_name"])
            ]
            op.bulk_insert(index, terms)
