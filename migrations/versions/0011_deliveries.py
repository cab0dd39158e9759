"""Add deliveries to hospital systems, and let a job's pieces wait while one is down."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("job_pieces", sa.Column("postponements", INTEGER, nullable=False, server_default="0"))
    op.add_column("job_pieces", sa.Column("due_at", sa.DateTime()))
    texts = "id record_id link_id link_kind system item sha256 job_id reference user_name stopped"
    unique = "record_id", "link_id", "item", "decision_id"
    op.create_table(
        "deliveries",
        *(sa.Column(name, sa.Text(), nullable=False) for name in texts.split()),
        sa.Column("decision_id", INTEGER, nullable=False),
        sa.Column("attempted", sa.Boolean(), nullable=False),
        sa.Column("recallable", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("arrived_at", sa.DateTime()),
        sa.Column("recalled_at", sa.DateTime()),
        sa.ForeignKeyConstraint(
            ["record_id"], ["records.id"], name=op.f("fk_deliveries_record_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("fk_deliveries_job_id")),
        sa.UniqueConstraint(*unique, name=op.f(f"uq_deliveries_{'_'.join(unique)}")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_deliveries")),
    )
    for column in "job_id", "sha256":
        op.create_index(f"ix_deliveries_{column}", "deliveries", [column])
