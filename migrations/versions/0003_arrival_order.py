"""Number cases, their files and jobs in the order of their arrival, which a corrected clock can't change."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
# Each table's time, and its key. Cases come after their files, since a new file is numbered from its case.
ORDERED_BY = {
    "case_files": ("added_at", "case_id", "sha256"),
    "cases": ("updated_at", "id"),
    "jobs": ("created_at", "id"),
}


def upgrade() -> None:
    connection, last = op.get_bind(), 0
    for table, (time, *key) in ORDERED_BY.items():
        op.add_column(table, sa.Column("arrival", INTEGER, nullable=False, server_default="0"))
        oldest_first = connection.execute(sa.text(f"SELECT {', '.join(key)} FROM {table} ORDER BY {time}"))
        rows = [{**row, "arrival": n} for n, row in enumerate(oldest_first.mappings(), last + 1)]
        if rows:
            this_row = " AND ".join(f"{column} = :{column}" for column in key)
            connection.execute(sa.text(f"UPDATE {table} SET arrival = :arrival WHERE {this_row}"), rows)
        last += len(rows)
    op.create_index("ix_cases_arrival", "cases", ["arrival"])
    op.create_index("ix_cases_origin_arrival", "cases", ["origin", "arrival"])
    op.create_index("ix_jobs_arrival", "jobs", ["arrival"])
    op.drop_index("ix_cases_updated_at", "cases")
    op.drop_index("ix_jobs_created_at", "jobs")
    op.drop_table("job_workers")  # heartbeats, which a clock upset too: a worker now holds a file lock
