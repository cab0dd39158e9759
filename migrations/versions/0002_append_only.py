"""Have the database itself refuse to rewrite history. Records can still be deleted, to erase a patient."""

from alembic import op

revision = "0002"
down_revision = "0001"

REFUSED = {
    "audit_log": ("UPDATE", "DELETE"),
    "policy_versions": ("UPDATE", "DELETE"),
    "model_activations": ("UPDATE", "DELETE"),
    "model_versions": ("UPDATE OF content, sha256",),
    "records": ("UPDATE",),
    "record_entries": ("UPDATE",),
}


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.execute(
            "CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS "
            "$$ BEGIN RAISE integrity_constraint_violation USING MESSAGE = 'append-only'; END $$"
        )
        action = "EXECUTE FUNCTION refuse_change()"
    else:
        action = "BEGIN SELECT RAISE(ABORT, 'append-only'); END"
    for table, changes in REFUSED.items():
        for change in changes:
            name = f"{table}_refuse_{change.split()[0].lower()}"
            op.execute(f"CREATE TRIGGER {name} BEFORE {change} ON {table} FOR EACH ROW {action}")
