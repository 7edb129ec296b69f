"""The log of changes, and the steps that each one took."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from typing import NamedTuple

from everken.store.tables import Class, Tables


class Action(StrEnum):
    teach = "teach"
    """Put the content in the class, unless that holds it already."""
    release = "release"
    """Take the content out of whichever classes hold it."""
    move = "move"
    """Take the content out of the `former` class, or else out of all, and put it in the class."""
    drop = "drop"
    """Take the content out of the class for good, while another class keeps it."""
    rename = "rename"
    """Give all of the `former` class to the class, which must not exist."""
    rename_or_join = "join"
    """The same, where the class may exist."""
    describe = "describe"
    """Make the content the class's description."""
    offer = "offer"
    """The same, unless the class has one."""
    bury = "bury"
    """The class was forgotten, so nothing may come back to it."""


class Step(NamedTuple):
    id: int
    change: int
    action: str
    class_id: int
    content: int
    former: int


class Entry(NamedTuple):
    id: int
    time: str
    kind: str
    summary: str
    message: str | None
    undoes: int | None


class Log:
    def __init__(self, tables: Tables) -> None:
        self.tables, self.records = tables, tables.records

    def entries(self) -> dict[int, Entry]:
        """Oldest first."""
        return {row[0]: Entry(*row) for row in self.records.whole("changes")}

    def undone(self, also: int | None = None) -> set[int]:
        """The changes that an undo has taken back, given that `also` has been."""
        undone = set() if also is None else {also}
        for entry in reversed(self.entries().values()):
            if entry.undoes is not None and entry.id not in undone:
                undone.add(entry.undoes)
        return undone

    def write(
        self, change: int, kind: str, summary: str, message: str | None, undoes: int | None
    ) -> Entry:
        time = datetime.now(UTC).isoformat(timespec="seconds")
        entry = Entry(change, time, kind, summary, message, undoes)
        self.records.insert("changes", [entry])
        return entry

    def begin_afresh(self) -> list[bytes | None]:
        """Make the present state change 0, and erase all that only the history needed.

        Returns the digests of the contents that went. Descriptions have none.
        """
        run, tables, dismissed = self.records.connection.execute, self.tables, self.dismissed()
        for table in ("changes", "steps", "dismissed"):
            self.records.delete(table, [id_ for (id_,) in run(f"SELECT id FROM {table}")])
        steps = run("SELECT 0, 'teach', class, content, NULL FROM examples ORDER BY id").fetchall()
        described = (one for one in tables.existing() if one.description)
        steps += [(0, "describe", one.id, one.description, None) for one in described]
        self.records.append("steps", steps)
        self.dismiss(sorted(dismissed), 0)
        tables.put_classes([Class(c.id, None) for c in tables.classes.values() if not c.exists])  # type: ignore[arg-type]
        needed = {step[3] for step in steps} | {one.name for one in tables.classes.values()}
        unneeded = {i: d for i, d in run("SELECT id, digest FROM contents") if i not in needed}
        self.records.delete("contents", unneeded)
        return list(unneeded.values())

    def dismiss(self, findings: Iterable[str], change: int) -> None:
        self.records.append("dismissed", [(finding, change) for finding in findings])

    def add_steps(
        self, change: int, action: Action, steps: Sequence[tuple[int | None, ...]]
    ) -> None:
        """Each step is its class, content and former class."""
        self.records.append("steps", [(change, action.value, *step) for step in steps])

    def steps(self, column: str, values: Iterable[int], only: Sequence[Action] = ()) -> list[Step]:
        """The steps with these values as their `change`, `class`, `content` or `former`."""
        actions = ", ".join(f"'{action}'" for action in only)
        column = f"action IN ({actions}) AND {column}" if only else column
        return [Step(*row) for row in self.records.having("steps", column, set(values))]

    def has_steps(self, class_id: int, before: int = 2**62) -> bool:
        """Whether any step up to then concerned the class."""
        return bool(
            self.records.select("steps", "WHERE class = ? AND id < ? LIMIT 1", class_id, before)
        )

    def tally(self, change: int) -> tuple[list[int], int]:
        """The classes that a change's steps lead to, and how many examples they put there."""
        query = """SELECT class, count(*) FROM steps
            WHERE change = ? AND action = ? AND class IS NOT NULL GROUP BY class"""
        classes: list[int] = []
        examples = 0
        for action in Action:
            if groups := dict(self.records.connection.execute(query, (change, action.value))):
                classes += groups
                examples += sum(groups.values()) if action in (Action.teach, Action.move) else 0
        return classes, examples

    def same_steps(self, one: int, other: int) -> bool:
        query = "SELECT action, class, content, former FROM steps WHERE change = ?"
        first, second = (set(self.records.connection.execute(query, (c,))) for c in (one, other))
        return first == second

    def renames(self) -> list[Step]:
        """Oldest first."""
        rows = self.records.select("steps", "WHERE former > 0 AND +content IS NULL")
        return sorted(Step(*row) for row in rows)

    def dismissed(self) -> set[str]:
        undone = self.undone()
        return {found for _, found, by in self.records.whole("dismissed") if by not in undone}
