"""Format version 1, which had no checksums and no history, as the newest format."""

from collections.abc import Iterator

import numpy as np

from everken.store import schema
from everken.store.connection import Connection
from everken.store.records import Record, Records, readable_rows
from everken.store.tables import Tables

_TABLES = {
    "settings": ("name, value", (str, str)),
    "classes": ("id, label, count, mean, squares", (int, str, int, object, object)),
    "examples": ("id, class, digest, source, embedding", (int, int, bytes, str, bytes)),
    "scatter": ("id, matrix", (int, object)),
}


def replace_with(old: Connection, migrated: Connection) -> None:
    """Give the file the rows of its migrated copy, inside the caller's transaction."""
    for table in _TABLES:
        old.execute(f"DROP TABLE {table}")
    schema.create(old)
    for table in (*schema.COLUMNS, "seals"):
        rows = migrated.execute(f"SELECT * FROM {table}")
        old.executemany(
            f"INSERT INTO {table} VALUES ({','.join('?' * len(rows.description))})", rows
        )


def migrate(old: Connection, new: Records) -> None:
    """Copy what can be read. Whether that was all, the examples and their statistics must tell."""

    def rows(table: str) -> Iterator[Record]:
        columns, types = _TABLES[table]
        found = readable_rows(old, f"SELECT {columns} FROM {table} ORDER BY 1")
        return (row for row in found if all(map(isinstance, row, types)))

    new.insert("settings", list(rows("settings")))
    new.insert("scatter", [(id_, 0.0, matrix) for id_, matrix in rows("scatter")])
    for id_, label, count, mean, squares in rows("classes"):
        new.insert("classes", [(id_, label, count, None, None)])
        new.insert("moments", [(id_, 0.0, mean, squares)])
    for id_, class_id, digest, source, embedding in rows("examples"):
        if len(embedding) % 4 == 0 and np.isfinite(np.frombuffer(embedding, "<f4")).all():
            new.insert("contents", [(id_, digest, source, None, None, embedding)])
            new.insert("examples", [(id_, class_id, id_)])
            # Change 0 is whatever the model held before it had a history.
            new.insert("steps", [(id_, 0, "teach", class_id, id_, None)])
    Tables(new).reseal()
