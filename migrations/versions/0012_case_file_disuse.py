"""Let a case hold files that no tool uses: replaced, left out, or removed but kept for a record."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    for name in ("sender", "disuse"):
        op.add_column("case_files", sa.Column(name, sa.Text(), nullable=False, server_default=""))
    op.add_column("case_files", sa.Column("disused_at", sa.DateTime()))
    for name in ("disused_by", "replaced_by"):
        op.add_column("case_files", sa.Column(name, sa.Text()))
