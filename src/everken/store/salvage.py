"""Copying whatever is still sound from a damaged model into a new one."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from everken.errors import Damaged, StorageError
from everken.store.log import HISTORY, PARTS, Action, Log
from everken.store.records import Record, Records, is_sound, readable_rows
from everken.store.tables import Class, Tables

_WINDOWS = ("windows", "tuned_windows")


class Losses(NamedTuple):
    examples: int
    """How many the classes counted that could not be read."""
    labels: int
    descriptions: int
    history: bool
    tuning: bool = False
    windows: bool = False


def salvage(old: Records, new: Tables) -> Losses:
    """Everything but the statistics and the choice of windows, which the caller makes afresh."""
    settings: dict[str, str] = dict(_sound_rows(old, "settings"))
    if not {"encoder", "head"} <= set(settings):
        raise StorageError(f"{old.where}: cannot be repaired, as its settings are lost")
    if "published" in settings:
        raise StorageError(f"{old.where}: a published model cannot be repaired; publish it again")
    for name, value in (settings | {"scrub": ""}).items():
        new.set_setting(name, value)
    contents = set()
    for row in _sound_rows(old, "contents"):
        new.records.insert("contents", [row])
        contents.add(row[0])
    for table in ("tuned", *_WINDOWS):
        for row in _sound_rows(old, table):
            new.records.insert(table, [row] if row[0] in contents else [])
    new.records.insert("blobs", [row for row in _sound_rows(old, "blobs") if row[0] == "tuning"])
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
    history_lost = not all(_is_whole(old, t) for t in ("classes", "contents", "examples", *HISTORY))
    if history_lost:
        _keep_the_present(old, new, contents)
    else:
        for table in HISTORY:
            new.records.insert(table, list(old.whole(table)))
    log = Log(new)
    for name, (_, value) in log.parts(log.undone()).items():
        new.set_setting(name, value)
    return Losses(
        sum(max(0, one.examples - counts[one.id]) for one in classes.values()),
        len(nameless),
        len({one.description for one in classes.values()} - contents - {None}),
        history_lost,
        windows=not all(_is_whole(old, table) for table in _WINDOWS),
    )


def _keep_the_present(old: Records, new: Tables, contents: set[int]) -> None:
    """Without a history: the parts as the settings have them, the sample of traffic, and which
    examples shaped the tuning. If that is in doubt, all are taken to have."""
    steps = sorted(row for row in _sound_rows(old, "steps") if row[4] in contents or row[4] is None)
    new.records.insert("steps", [row for row in steps if row[3] is None or row[3] in new.classes])
    for table in ("changes", "parts"):
        new.records.insert(table, sorted(_sound_rows(old, table)))
    log = Log(new)
    parts = log.parts(log.undone())
    for name in PARTS:
        if (value := new.settings.get(name)) not in (None, parts.get(name, (0, ""))[1]):
            new.records.append("parts", [(-1, name, value)])
    if new.is_tuned and not (_is_whole(old, "steps") and _is_whole(old, "changes")):
        known = log.shaped()
        held = new.records.connection.execute("SELECT id, digest FROM contents").fetchall()
        log.add_steps(0, Action.train, [(None, c, None) for c, d in held if d and d not in known])
    log.begin_afresh()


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
