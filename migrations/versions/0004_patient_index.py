"""Index every row that names a patient, remember requests' keys, let tokens expire, and refuse TRUNCATE."""

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

from app.clinic.patients.terms import terms_for

revision = "0004"
down_revision = "0003"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
HISTORY = ("audit_log", "policy_versions", "model_activations", "model_versions", "records", "record_entries")
ROWS_AT_ONCE = 500


def upgrade() -> None:
    index = op.create_table(
        "patient_index",
        sa.Column("store", sa.Text(), nullable=False),
        sa.Column("item", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("term", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), nullable=False),
        sa.Column("position", INTEGER, nullable=False),
        sa.PrimaryKeyConstraint("store", "item", "kind", "term", name=op.f("pk_patient_index")),
        sqlite_with_rowid=False,
    )
    for store, item in {
        "records": "id",
        "cases": "id",
        "set_aside_files": "sha256",
        "cohort_members": "id",
    }.items():
        table = sa.Table(store, sa.MetaData(), autoload_with=op.get_bind())
        wanted = {item, "number", "patient_id", "patient_name", "study", "basis"}
        query = sa.select(*(column for column in table.c if column.name in wanted))
        rows = op.get_bind().execute(query.execution_options(yield_per=ROWS_AT_ONCE))
        for some in rows.mappings().partitions():
            op.bulk_insert(index, [term for row in some for term in _terms(store, str(row[item]), row)])
    op.create_index(
        "ix_patient_index_search",
        "patient_index",
        ["store", "kind", "term", sa.literal_column("position DESC"), "item"],
    )
    op.drop_table("record_terms")
    op.create_table(
        "request_keys",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("made_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("key", name=op.f("pk_request_keys")),
    )
    op.add_column("credentials", sa.Column("expires_at", sa.DateTime(), nullable=True))
    if op.get_bind().dialect.name == "postgresql":
        for name in HISTORY:
            op.execute(
                f"CREATE TRIGGER {name}_refuse_truncate BEFORE TRUNCATE ON {name} "
                "FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()"
            )


def _terms(store: str, item: str, row: sa.RowMapping) -> Iterator[dict[str, Any]]:
    ids = [row["patient_id"], *row.get("basis", {}).get("study_patients", ())]
    for kind, term in terms_for(ids, [row.get("patient_name", ""), row.get("study", "")]):
        yield {"store": store, "item": item, "kind": kind, "term": term, "position": row.get("number", 0)}
