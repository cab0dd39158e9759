"""Add the links to a hospital's systems."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "links",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("tested_at", sa.DateTime()),
        sa.Column("test_passed", sa.Boolean()),
        sa.Column("test_message", sa.Text()),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_links")),
    )
