"""Copying every row from one database to another with the same schema, on either engine."""

from sqlalchemy import JSON, Connection, MetaData, func, insert, select

_ROWS_AT_ONCE = 200


def tables_of(connection: Connection) -> MetaData:
    """As the database has them, since a backup may be of an earlier release."""
    metadata = MetaData()
    metadata.reflect(connection, only=lambda name, _: name != "alembic_version")
    for table in metadata.tables.values():
        for column in table.c:
            if isinstance(column.type, JSON):
                column.type.none_as_null = True
    return metadata


def copy_rows(source: Connection, target: Connection, names: set[str]) -> None:
    """`names` are Foredose's own tables; the job queue keeps others beside them."""
    sources = tables_of(source).tables
    for table in tables_of(target).sorted_tables:
        if table.name not in names:
            continue
        rows = source.execute(select(sources[table.name]).execution_options(yield_per=_ROWS_AT_ONCE))
        for some in rows.mappings().partitions():
            target.execute(insert(table), [dict(row) for row in some])
        serial = table.autoincrement_column
        if serial is not None and target.dialect.name == "postgresql":
            sequence = func.pg_get_serial_sequence(table.name, serial.name)
            target.execute(select(func.setval(sequence, func.max(serial))))
