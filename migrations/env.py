"""Alembic's entry point. `app.clinic.migrate` supplies the connection and its transaction."""

from alembic import context

from app.clinic.storage.tables import METADATA

context.configure(
    connection=context.config.attributes["connection"], target_metadata=METADATA, render_as_batch=True
)
context.run_migrations()
