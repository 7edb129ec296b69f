"""The tables of format version 3. docs/reference/file-formats.md describes each column."""

import sqlite3

APPLICATION_ID = int.from_bytes(b"evkn")
FORMAT_VERSION = 3

# What only some contents have, each in a table of its own, so that it is read only when wanted.
EXTRAS = ("tuned", "chosen", "windows", "tuned_windows")
_SINCE_VERSION_3 = {
    "parts": ("id INTEGER PRIMARY KEY", "change INTEGER NOT NULL", "name TEXT", "value TEXT"),
    "authors": ("change INTEGER PRIMARY KEY", "name TEXT NOT NULL"),
    "blobs": ("name TEXT PRIMARY KEY", "data BLOB NOT NULL"),
    **dict.fromkeys(EXTRAS, ("content INTEGER PRIMARY KEY", "data BLOB NOT NULL")),
}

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
    **_SINCE_VERSION_3,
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


def column_names(table: str) -> list[str]:
    return [column.split()[0] for column in COLUMNS[table]]


def create(connection: sqlite3.Connection) -> None:
    for table in COLUMNS:
        connection.execute(f"CREATE TABLE {_definition(table)}")
    connection.execute(
        "CREATE TABLE seals (name TEXT PRIMARY KEY, total INTEGER NOT NULL) WITHOUT ROWID"
    )
    for name, columns in INDEXES.items():
        connection.execute(f"CREATE INDEX {name} ON {columns}")
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def complete(connection: sqlite3.Connection, for_good: bool) -> None:
    """Add the tables that version 2 lacks: to the file, or else for this connection alone."""
    present = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    for table in (missing := [table for table in _SINCE_VERSION_3 if table not in present]):
        connection.execute(f"CREATE {'' if for_good else 'TEMP'} TABLE {_definition(table)}")
    if missing and for_good:
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _definition(table: str) -> str:
    return f"{table} ({', '.join(COLUMNS[table])}, checksum INTEGER NOT NULL)"
