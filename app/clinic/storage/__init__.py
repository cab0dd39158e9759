"""The database and the file store: connections, migrations and backups."""
