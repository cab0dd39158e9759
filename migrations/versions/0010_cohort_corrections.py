"""Keep each cohort patient's structure matches, corrections, regimen and outlying values."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    for name in ("corrections", "survey", "traits"):
        op.add_column("cohort_members", sa.Column(name, sa.JSON()))
    for name in ("regimen", "outlier"):
        op.add_column("cohort_members", sa.Column(name, sa.Text(), nullable=False, server_default=""))
