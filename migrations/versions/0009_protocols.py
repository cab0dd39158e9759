"""Add protocols, and make the liver goals that a clinic had saved a protocol of their own."""

import re
from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
# These were saved along with any change of the threshold. The starter protocols replace them.
DEFAULT_GOALS = [
    "Liver, 5 fractions, Child-Pugh A: Mean[Gy] <= 15 # Zhang et al. 2024",
    "Liver, 5 fractions, Child-Pugh A: CV15Gy[cc] >= 700 # QUANTEC",
]
# In those goals the liver, by any name, was the liver without its tumours.
LIVER = re.compile(
    r"^(?:(?:oar|whole|total)[ _]?)?(?:liver|leber|foie|h[ií]gado|fegato|f[ií]gado|lever)"
    r"(?:[ _]?\d)?(?= ?[,;])",
    re.IGNORECASE,
)


def upgrade() -> None:
    protocols = op.create_table(
        "protocol_versions",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("number", INTEGER, nullable=False),
        sa.Column("values", sa.JSON(), nullable=False),
        sa.Column("confirmed", sa.Boolean(), nullable=False),
        sa.Column("retired", sa.Boolean(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("user_name", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("key", "number", name=op.f("pk_protocol_versions")),
    )
    is_postgresql = op.get_bind().dialect.name == "postgresql"
    action = (
        "EXECUTE FUNCTION refuse_change()"
        if is_postgresql
        else "BEGIN SELECT RAISE(ABORT, 'append-only'); END"
    )
    for change in ("UPDATE", "DELETE"):
        name = f"protocol_versions_refuse_{change.lower()}"
        op.execute(f"CREATE TRIGGER {name} BEFORE {change} ON protocol_versions FOR EACH ROW {action}")
    _move_liver_goals(protocols)


def _move_liver_goals(protocols: sa.Table) -> None:
    settings = sa.table(
        "policy_versions",
        sa.column("scope"),
        sa.column("number"),
        sa.column("values", sa.JSON()),
        sa.column("at", sa.DateTime()),
        sa.column("user_name"),
    )
    newest = (
        sa.select(settings).where(settings.c.scope == "liver").order_by(settings.c.number.desc()).limit(1)
    )
    saved = op.get_bind().execute(newest).mappings().first()
    if saved is None or not saved["values"].get("goals"):
        return
    lines = [" ".join(line.replace("\ufeff", "").split()) for line in saved["values"]["goals"].splitlines()]
    lines = [line for line in lines if line]
    if lines != DEFAULT_GOALS:
        values = {
            "name": "The clinic's liver goals",
            "site": "Liver",
            "goals": [LIVER.sub("Liver-GTV", line) for line in lines],
        }
        row = {"key": "liver-goals", "number": 1, "values": values, "confirmed": True, "retired": False}
        op.bulk_insert(protocols, [row | {"at": saved["at"], "user_name": saved["user_name"]}])
    emptied = {"number": saved["number"] + 1, "values": saved["values"] | {"goals": ""}}
    by_upgrade = {"at": datetime.now(UTC).replace(tzinfo=None), "user_name": "upgrade"}
    op.get_bind().execute(sa.insert(settings).values(dict(saved) | emptied | by_upgrade))
