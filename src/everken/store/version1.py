"""Format version 1, read through views in today's shape, and migrated through the same."""

from everken.store import schema
from everken.store.connection import Connection
from everken.store.records import Records, checksum
from everken.store.tables import Tables

_TABLES = ("settings", "classes", "examples", "scatter")
# Today's columns. `{}` is what precedes the name of a version 1 table.
_QUERIES = {
    "settings": "SELECT name, value FROM {0}settings",
    "classes": "SELECT id, label, count, NULL, NULL FROM {0}classes",
    "moments": "SELECT id, 0.0, mean, squares FROM {0}classes",
    "scatter": "SELECT id, 0.0, matrix FROM {0}scatter",
    "contents": "SELECT id, digest, source, NULL, NULL, embedding FROM {0}examples",
    "examples": "SELECT id, class, id FROM {0}examples",
    # Change 0 is whatever the model held before it had a history.
    "steps": "SELECT id, 0, 'teach', class, id, NULL FROM {0}examples",
}


def add_views(connection: Connection) -> None:
    """Temporary views hide the tables of the same name, and write nothing to the file."""
    connection.execute("PRAGMA temp_store = MEMORY")
    for table in schema.COLUMNS:
        columns = schema.column_names(table)
        query = _QUERIES.get(table, f"SELECT {', '.join('0' * len(columns))} WHERE 0")
        connection.execute(
            f"CREATE TEMP VIEW {table} ({', '.join(columns)}, checksum) "
            f"AS SELECT *, 0 FROM ({query.format('main.')})"
        )


def migrate(connection: Connection, where: str) -> None:
    """Rewrite the model in today's format, inside the caller's transaction."""
    connection.create_function("checksum", -1, checksum, deterministic=True)
    for table in _TABLES:
        connection.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
    schema.create(connection)
    for table, query in _QUERIES.items():
        columns = ", ".join(schema.column_names(table))
        connection.execute(
            f"WITH old ({columns}) AS ({query.format('old_')}) "
            f"INSERT INTO {table} SELECT *, checksum({columns}) FROM old"
        )
    for table in _TABLES:
        connection.execute(f"DROP TABLE old_{table}")
    reseal(Tables(Records(connection, where)))


def reseal(tables: Tables) -> None:
    """Take the rows that are there now as the whole model."""
    run = tables.records.connection.execute
    run("DELETE FROM seals")
    for table in schema.COLUMNS:
        run(f"INSERT INTO seals SELECT '{table}', coalesce(sum(checksum), 0) FROM {table}")
    run("INSERT INTO seals VALUES ('sample', ?)", (tables.sample_total(),))
    tables.records.seal_changes.clear()
