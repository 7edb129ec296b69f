"""The tables of format version 2. docs/reference/file-formats.md describes each column."""

import sqlite3

APPLICATION_ID = int.from_bytes(b"evkn")
# Version 2 has the same tables and one more setting, which is ignored.
FORMAT_VERSION = 3

# The first column is the table's key, and a checksum column follows the last.
COLUMNS = {
    "settings": ("name TEXT PRIMARY KEY", "value TEXT NOT NULL"),
    "classes": (
        *("id INTEGER PRIMARY KEY", "label TEXT", "count INTEGER NOT NULL"),
        *("name INTEGER", "description INTEGER"),
    ),
    "moments": ("class INTEGER PRIMARY KEY", "peak REAL", "mean BLOB", "squares BLOB"),
    "scatter": ("id INTEGER PRIMARY KEY", "peak REAL", "matrix BLOB"),
    "contents": (
        *("id INTEGER PRIMARY KEY", "digest BLOB", "source TEXT", "location BLOB"),
        *("text TEXT", "embedding BLOB"),
    ),
    "examples": ("id INTEGER PRIMARY KEY", "class INTEGER NOT NULL", "content INTEGER NOT NULL"),
    "changes": (
        *("id INTEGER PRIMARY KEY", "time TEXT NOT NULL", "kind TEXT NOT NULL"),
        *("summary TEXT NOT NULL", "message TEXT", "undoes INTEGER"),
    ),
    "steps": (
        *("id INTEGER PRIMARY KEY", "change INTEGER NOT NULL", "action TEXT NOT NULL"),
        *("class INTEGER", "content INTEGER", "former INTEGER"),
    ),
    "dismissed": ("id INTEGER PRIMARY KEY", "finding TEXT NOT NULL", "change INTEGER NOT NULL"),
}
INDEXES = {
    "contents_by_digest": "contents (digest)",
    "examples_of_class": "examples (class)",
    "examples_of_content": "examples (content)",
    "steps_of_change": "steps (change, action, class)",
    "steps_of_class": "steps (class, action)",
    "steps_of_content": "steps (content)",
    "steps_from_class": "steps (former) WHERE former IS NOT NULL",
}
STATEMENTS = (
    *(
        f"CREATE TABLE {table} ({', '.join(columns)}, checksum INTEGER NOT NULL)"
        for table, columns in COLUMNS.items()
    ),
    "CREATE TABLE seals (name TEXT PRIMARY KEY, total INTEGER NOT NULL) WITHOUT ROWID",
    *(f"CREATE INDEX {name} ON {columns}" for name, columns in INDEXES.items()),
)


def column_names(table: str) -> list[str]:
    return [column.split()[0] for column in COLUMNS[table]]


def create(connection: sqlite3.Connection) -> None:
    for statement in STATEMENTS:
        connection.execute(statement)
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
