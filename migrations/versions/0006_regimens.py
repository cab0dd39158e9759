"""Give each seed and spacer model the slot of its regimen, and keep the regimen that a blank form meant."""

import json
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

PUBLISHED = {"seeds": "160 Gy", "spacer": "60 Gy in 20 fractions"}
VERSIONS = sa.table("model_versions", *map(sa.column, ("id", "tool", "slot", "content")))
ACTIVATIONS = sa.table(
    "model_activations",
    *map(sa.column, ("id", "tool", "slot", "action", "model_id", "comment", "user_name")),
    sa.column("at", sa.DateTime),
)
POLICIES = sa.table(
    "policy_versions",
    *map(sa.column, ("scope", "number", "user_name")),
    sa.column("values", sa.JSON),
    sa.column("at", sa.DateTime),
)


def regimen_of(tool: str, content: bytes) -> tuple[str, dict[str, Any]]:
    """A model's slot, and the settings that make its regimen the clinic's default."""
    parameters = json.loads(bytes(content))["parameters"]
    if tool == "seeds":
        gy = parameters["prescription_gy"]
        return f"{gy:g} Gy" if gy else "", {"default_prescription_gy": gy}
    gy, count = (parameters["treatment"][name] for name in ("prescription_gy", "fractions"))
    slot = f"{gy:.4g} Gy in {count} fraction{'s' * (count != 1)}"
    return slot, {"default_prescription_gy": gy, "default_fractions": count}


def upgrade() -> None:
    op.add_column("model_rejections", sa.Column("superseded", sa.Boolean, nullable=False, server_default="0"))
    connection, signed = (
        op.get_bind(),
        {"user_name": "(system)", "at": datetime.now(UTC).replace(tzinfo=None)},
    )
    for tool, published in PUBLISHED.items():
        versions = connection.execute(VERSIONS.select().where(VERSIONS.c.tool == tool)).all()
        regimens = {version.id: regimen_of(tool, version.content) for version in versions}
        for model_id, (slot, _) in regimens.items():
            connection.execute(VERSIONS.update().where(VERSIONS.c.id == model_id).values(slot=slot))

        stack: list[str] = []  # the active version, last, after those that rollbacks would return to
        changes = sa.select(ACTIVATIONS.c.action, ACTIVATIONS.c.model_id).where(ACTIVATIONS.c.tool == tool)
        for action, model_id in connection.execute(changes.order_by(ACTIVATIONS.c.id)).all():
            stack = stack[:-1] if action == "roll_back" else [*stack, model_id]
        slot, default = regimens[stack[-1]] if stack else ("", {})
        if not slot:
            continue
        # The history can't be rewritten, so new rows carry it over, and the last one empties the old slot.
        moves = [(slot, model_id) for model_id in stack if regimens[model_id][0] == slot]
        for to, moved in (*moves, ("", None)):
            row = {"tool": tool, "slot": to, "action": "move", "model_id": moved, "comment": ""}
            connection.execute(ACTIVATIONS.insert().values(row | signed))
        if slot != published:
            saved = sa.select(POLICIES.c.number, POLICIES.c["values"]).where(POLICIES.c.scope == tool)
            number, values = connection.execute(saved.order_by(POLICIES.c.number.desc())).first() or (0, {})
            settings = {"scope": tool, "number": number + 1, "values": values | default}
            connection.execute(POLICIES.insert().values(settings | signed))
