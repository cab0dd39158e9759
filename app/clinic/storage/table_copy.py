"""Copying every row from one database to another with the same schema, on either engine."""

from sqlalchemy import JSON, Connection, MetaData, Table, func, insert, select
from sqlalchemy.exc import DatabaseError

from app.clinic.storage.outages import is_damage

_ROWS_AT_ONCE = 200


def tables_of(connection: Connection) -> MetaData:
    """The tables as the database has them, since a backup may be of an earlier release."""
    metadata = MetaData()
    metadata.reflect(connection, only=lambda name, _: name != "alembic_version")
    for table in metadata.tables.values():
        for column in table.c:
            if isinstance(column.type, JSON):
                column.type.none_as_null = True
    return metadata


def copy_rows(source: Connection, target: Connection) -> list[str]:
    """Fill the target's tables from the source's. Returns those that it lacks, or that are damaged."""
    sources, unreadable = tables_of(source).tables, []
    for table in tables_of(target).sorted_tables:
        if table.name not in sources:
            unreadable.append(table.name)
            continue
        try:
            with source.begin_nested():
                _copy_table(source, sources[table.name], target, table)
        except DatabaseError as error:
            if not is_damage(error):
                raise
            unreadable.append(table.name)
    return unreadable


def _copy_table(source: Connection, original: Table, target: Connection, copy: Table) -> None:
    rows = source.execute(select(original).execution_options(yield_per=_ROWS_AT_ONCE))
    for some in rows.mappings().partitions():
        target.execute(insert(copy), [dict(row) for row in some])
    serial = copy.autoincrement_column
    if serial is not None and target.dialect.name == "postgresql":
        sequence = func.pg_get_serial_sequence(copy.name, serial.name)
        target.execute(select(func.setval(sequence, func.max(serial))))
