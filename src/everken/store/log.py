"""The log of changes, and the steps that each one took."""

from collections.abc import Collection, Iterable, Sequence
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
    train = "train"
    """The tuning was trained on the content."""
    check = "check"
    """The content was held out from that training, and helped to decide that the tuning is kept."""
    sample = "sample"
    """The content joins the change's sample of traffic, with the class as its label only."""


SHAPING = (Action.train, Action.check)
PARTS = ("tuning", "requirement", "columns")
HISTORY = ("changes", "steps", "dismissed", "parts", "authors")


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

    def undone(self, also: int | None = None, entries: dict[int, Entry] | None = None) -> set[int]:
        """The changes that an undo has taken back, given that `also` has been, and the tunings
        that have been erased."""
        undone = self.erased_tunings() | ({also} if also else set())
        for entry in reversed((entries or self.entries()).values()):
            if entry.undoes is not None and entry.id not in undone:
                undone.add(entry.undoes)
        return undone

    def erased_tunings(self) -> set[int]:
        query = """SELECT id FROM changes WHERE kind = 'tuning'
            AND id NOT IN (SELECT change FROM parts WHERE name = 'tuning')"""
        return {id_ for (id_,) in self.records.connection.execute(query)}

    def parts(self, undone: Collection[int]) -> dict[str, tuple[int, str]]:
        """By name, the latest change to set each part, and its value. "" stands for unset."""
        parts: dict[str, tuple[int, str]] = {}
        for _, change, name, value in self.records.whole("parts"):
            parts[name] = parts.get(name, (0, "")) if change in undone else (change, value)
        return parts

    def shaped(self) -> dict[bytes, Action]:
        """The digests of the examples that shaped the stored tuning, and how they did."""
        query = """SELECT digest, action FROM steps JOIN contents ON contents.id = content
            WHERE change IN (SELECT 0 UNION SELECT id FROM changes) AND action IN (?, ?)"""
        return {d: Action(action) for d, action in self.records.connection.execute(query, SHAPING)}

    def traffic(self, undone: set[int] | None = None) -> list[tuple[int, int]]:
        """The class and content of each item in the standing sample, after any renames."""
        undone = self.undone() if undone is None else undone
        change, required = self.parts(undone).get("requirement", (0, ""))
        steps = self.steps("change", [change], only=[Action.sample]) if required else []
        renames = [step for step in self.renames() if step.change not in undone]
        places = [(class_after(step, renames), step.content) for step in steps]
        return [p for p in dict.fromkeys(places) if self.tables.classes[p[0]].label is not None]

    def write(
        self, change: int, kind: str, summary: str, message: str | None, undoes: int | None
    ) -> Entry:
        time = datetime.now(UTC).isoformat(timespec="seconds")
        entry = Entry(change, time, kind, summary, message, undoes)
        self.records.insert("changes", [entry])
        return entry

    def sign(self, change: int, author: str | None) -> None:
        self.records.insert("authors", [(change, author)] if author else [])

    def authors(self) -> dict[int, str]:
        return dict(self.records.whole("authors"))

    def begin_afresh(self) -> list[bytes | None]:
        """Make the present state change 0, and erase all that only the history needed.

        Returns the digests of the contents that went. Descriptions have none.
        """
        run, tables, dismissed = self.records.connection.execute, self.tables, self.dismissed()
        traffic, shaped, parts = self.traffic(), self.shaped(), self.parts(self.undone())
        for table in HISTORY:
            self.records.clear(table)
        self.records.append("parts", [(0, name, v) for name, (_, v) in parts.items() if v])
        steps = run("SELECT 0, 'teach', class, content, NULL FROM examples ORDER BY id").fetchall()
        described = (one for one in tables.existing() if one.description)
        steps += [(0, "describe", one.id, one.description, None) for one in described]
        held = run("SELECT digest, content FROM examples JOIN contents ON contents.id = content")
        steps += [(0, shaped[d].value, None, c, None) for d, c in dict(held).items() if d in shaped]
        steps += [(0, "sample", *place, None) for place in traffic]
        self.records.append("steps", steps)
        self.dismiss(sorted(dismissed), 0)
        labels = {id_: tables.classes[id_].label for id_, _ in traffic}
        empty = [one.id for one in tables.classes.values() if not one.exists]
        tables.put_classes([Class(id_, labels.get(id_)) for id_ in empty])  # type: ignore[arg-type]
        needed = {step[3] for step in steps} | {one.name for one in tables.classes.values()}
        unneeded = {i: d for i, d in run("SELECT id, digest FROM contents") if i not in needed}
        tables.delete_contents(unneeded)
        return list(unneeded.values())

    def dismiss(self, findings: Iterable[str], change: int) -> None:
        self.records.append("dismissed", [(finding, change) for finding in findings])

    def add_steps(
        self, change: int, action: Action, steps: Sequence[tuple[int | None, ...]]
    ) -> None:
        """Each step is its class, content and former class."""
        self.records.append("steps", [(change, action.value, *step) for step in steps])

    def add_places(
        self, change: int, action: Action, classes: Sequence[int], contents: Sequence[int]
    ) -> None:
        """The same for many contents, each with its class."""
        changes, actions, formers = ([one] * len(classes) for one in (change, action.value, None))
        self.records.append_columns("steps", [changes, actions, classes, contents, formers])

    def steps(self, column: str, values: Iterable[int], only: Sequence[Action] = ()) -> list[Step]:
        """The steps with these values as their `change`, `class`, `content` or `former`."""
        actions = ", ".join(f"'{action}'" for action in only)
        column = f"action IN ({actions}) AND {column}" if only else column
        return [Step(*row) for row in self.records.having("steps", column, set(values))]

    def first_steps(self, change: int, only: Sequence[Action], count: int) -> list[Step]:
        clause = f"WHERE change = ? AND action IN ({','.join('?' * len(only))}) LIMIT ?"
        return [Step(*row) for row in self.records.select("steps", clause, change, *only, count)]

    def still_placed(self, change: int) -> tuple[int, int]:
        """How many examples a change put into classes, and how many those classes hold now."""
        query = """SELECT count(*), coalesce(sum(EXISTS (
                SELECT 1 FROM contents twin CROSS JOIN examples e ON e.content = twin.id
                WHERE twin.digest = placed.digest AND +e.class = placed.class)), 0)
            FROM (SELECT DISTINCT class, digest FROM steps JOIN contents c ON c.id = content
                WHERE change = ? AND action IN ('teach', 'move')) AS placed"""
        return self.records.connection.execute(query, (change,)).fetchone()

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
            if action in (*SHAPING, Action.sample):
                continue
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


def class_after(step: Step, renames: Iterable[Step]) -> int:
    """What the later of these renames make of the step's class."""
    class_id = step.class_id
    for rename in renames:
        if rename.id > step.id and rename.former == class_id:
            class_id = rename.class_id
    return class_id
