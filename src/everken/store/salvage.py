"""Copying whatever is still sound from a damaged model into a new one."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from everken.errors import Damaged, StorageError
from everken.store.log import Log
from everken.store.records import Record, Records, is_sound, readable_rows
from everken.store.tables import Class, Tables

_HISTORY = ("changes", "steps", "dismissed")


class Losses(NamedTuple):
    examples: int
    """How many the classes counted that could not be read."""
    labels: int
    descriptions: int
    history: bool


def salvage(old: Records, new: Tables) -> Losses:
    """Everything but the statistics, which the caller counts afresh."""
    settings: dict[str, str] = dict(_sound_rows(old, "settings"))
    if not {"encoder", "head"} <= set(settings):
        raise StorageError(f"{old.where}: cannot be repaired, as its settings are lost")
    for name, value in (settings | {"scrub": ""}).items():
        new.set_setting(name, value)
    contents = set()
    for row in _sound_rows(old, "contents"):
        new.records.insert("contents", [row])
        contents.add(row[0])
    examples = sorted(row for row in _sound_rows(old, "examples") if row[2] in contents)
    new.records.insert("examples", examples)

    counts = Counter(class_id for _, class_id, _ in examples)
    classes = {row[0]: Class(*row) for row in _sound_rows(old, "classes")}
    nameless = [Class(id_, f"recovered-{id_}") for id_ in counts if id_ not in classes]
    kept = [
        Class(id_, label, counts[id_], *(text if text in contents else None for text in texts))
        for id_, label, _, *texts in [*classes.values(), *nameless]
    ]
    new.put_classes(kept)
    history_lost = not all(
        _is_whole(old, t) for t in ("classes", "contents", "examples", *_HISTORY)
    )
    if history_lost:
        Log(new).begin_afresh()
    else:
        for table in _HISTORY:
            new.records.insert(table, list(old.whole(table)))
    return Losses(
        sum(max(0, one.examples - counts[one.id]) for one in classes.values()),
        len(nameless),
        len({one.description for one in classes.values()} - contents - {None}),
        history_lost,
    )


def _sound_rows(records: Records, table: str) -> Iterator[Record]:
    rows = readable_rows(records.connection, f"SELECT * FROM {table} ORDER BY rowid")
    return (row[:-1] for row in rows if is_sound(row))


def _is_whole(records: Records, table: str) -> bool:
    try:
        for _ in records.whole(table):
            pass
    except (Damaged, sqlite3.Error, UnicodeDecodeError):
        return False
    return True
