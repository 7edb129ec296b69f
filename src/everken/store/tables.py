"""A model's settings, classes, statistics and examples, inside one transaction."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from everken.store import schema
from everken.store.ids import is_id
from everken.store.records import CHUNK_ROWS, ROWS_AT_ONCE, Record, Records, in_chunks
from everken.store.rows import Row, Rows, Windows

SAMPLE_ROWS = 1000
_BY_CONTENT = "FROM contents c CROSS JOIN examples e ON e.content = c.id"
_BY_EXAMPLE = "FROM examples e CROSS JOIN contents c ON c.id = e.content"
_EXAMPLE_COLUMNS = 4
_DIGEST_ORDER = "ORDER BY c.digest, (SELECT label FROM classes WHERE id = e.class)"
_SEEN = """SELECT 1 FROM contents twin CROSS JOIN steps s ON s.content = twin.id
    WHERE twin.digest = c.digest AND +s.action = 'train'"""


class Class(NamedTuple):
    """A label that the model has, or that its history mentions. Forgetting blanks the label."""

    id: int
    label: str
    examples: int = 0
    name: int | None = None
    """The content that holds the label's own text embedding."""
    description: int | None = None

    @property
    def exists(self) -> bool:
        return bool(self.examples or self.description)


class Content(NamedTuple):
    """An example as it was taught or, without a digest, a class's name or description."""

    id: int
    digest: bytes
    source: str
    location: bytes | None
    text: str | None
    embedding: bytes
    """By the untuned encoder."""
    tuned: bytes | None = None
    """By the tuned one, while a tuning stands."""
    chosen: bytes | None = None
    """Made from the windows of a long example, to stand for it in its classes."""
    windows: bytes | None = None
    """Read only by the methods that say so."""

    @property
    def vector(self) -> np.ndarray:
        """The one that the model counts."""
        return np.frombuffer(self.chosen or self.tuned or self.embedding, "<f4")

    def row(self, label: str) -> Row:
        location, vector = self.location and os.fsdecode(self.location), self.vector
        windows = Windows.from_bytes(self.windows, len(vector)) if self.windows else None
        return Row(self.digest, label, self.source, vector, location or None, self.text, windows)


class Member(NamedTuple):
    """A content's place in a class."""

    id: int
    class_id: int
    content: Content


class StoredScatter(NamedTuple):
    needed: bool
    """Whether the model's head reads the within-class scatter."""
    matrix: np.ndarray | None = None
    """Not kept while there are fewer examples than features, which then take less room."""
    peak: float = 0.0


class KnownClasses(NamedTuple):
    """As one revision had them, kept so that the next transaction need not verify them again.

    A `Class` stays the same object for as long as neither it nor its moments are written.
    """

    revision: str | None
    classes: dict[int, Class]
    ids: dict[str, int]
    existing: list[Class] | None


class Tables:
    def __init__(self, records: Records, known: KnownClasses | None = None) -> None:
        self.records, self._run, self._known = records, records.connection.execute, known
        self._ids: dict[str, int] = {}
        self._existing: list[Class] | None = None
        self._has: dict[str, bool] = {}
        self.format_version = schema.FORMAT_VERSION
        """That of the file, which may be older than these tables."""
        self.abandoned = False
        """Set to roll the transaction back quietly, where it turned out to change nothing."""

    @cached_property
    def settings(self) -> dict[str, str]:
        return dict(self.records.whole("settings"))

    def set_setting(self, name: str, value: str) -> None:
        if self.settings.get(name) != value:
            self.records.replace("settings", [(name, value)])
            self.settings[name] = value

    def part(self, name: str) -> Any:
        """A setting that the history keeps, so that `undo` can restore it. None if it is unset."""
        return json.loads(self.settings.get(name) or "null")

    @property
    def is_tuned(self) -> bool:
        return bool(self.settings.get("tuning"))

    @property
    def published(self) -> bool:
        return bool(self.settings.get("published"))

    def blob(self, name: str) -> bytes | None:
        found = self.records.select("blobs", "WHERE name = ?", name)
        return found[0][1] if found else None

    def set_blob(self, name: str, data: bytes | None) -> None:
        self.records.delete("blobs", [name])
        self.records.insert("blobs", [] if data is None else [(name, data)])

    def has_extras(self, table: str) -> bool:
        if table not in self._has:
            self._has[table] = bool(self._run(f"SELECT 1 FROM {table} LIMIT 1").fetchone())
        return self._has[table]

    def extras(self, table: str, ids: Iterable[int]) -> dict[int, bytes]:
        """What one of `schema.EXTRAS` has for these contents."""
        return dict(self.records.having(table, "content", ids)) if self.has_extras(table) else {}

    def set_extras(self, table: str, extras: Mapping[int, bytes | None]) -> None:
        """None removes a content's."""
        if self.has_extras(table):
            self.records.delete(table, extras)
        self.records.insert(table, [row for row in extras.items() if row[1] is not None])
        del self._has[table]

    def delete_contents(self, ids: Collection[int]) -> None:
        for table in ("contents", *schema.EXTRAS):
            self.records.delete(table, ids)

    @cached_property
    def classes(self) -> dict[int, Class]:
        known = self._known
        if known and known.revision == self.settings.get("revision"):
            self.records.require_all_rows("classes")
            self._ids, self._existing = known.ids.copy(), known.existing
            return known.classes.copy()
        classes = {row[0]: Class._make(row) for row in self.records.whole("classes")}
        self._ids = {one.label: one.id for one in classes.values() if one.label is not None}
        return classes

    def known_classes(self) -> KnownClasses | None:
        """None unless this transaction has read them."""
        if "classes" not in vars(self):
            return None
        return KnownClasses(self.settings.get("revision"), self.classes, self.ids, self._existing)

    @cached_property
    def ids(self) -> dict[str, int]:
        """Each label's class, whether or not that exists now."""
        _ = self.classes  # they are read together
        return self._ids

    def existing(self) -> list[Class]:
        """In label order."""
        classes = self.classes.values()
        if self._existing is None:
            held = [one for one in classes if one.examples or one.description]
            self._existing = sorted(held, key=attrgetter("label"))
        return self._existing.copy()

    def counts(self) -> dict[str, int]:
        return {one.label: one.examples for one in self.existing()}

    def has_class(self, label: str) -> bool:
        return label in self.ids and self.classes[self.ids[label]].exists

    def put_classes(self, classes: Sequence[Class]) -> None:
        self.records.replace("classes", classes)
        for one in classes:
            if one.label is None and one.id in self.classes:
                self.ids.pop(self.classes[one.id].label, None)
        self.classes.update((one.id, one) for one in classes)
        self._existing = None
        self.ids.update((one.label, one.id) for one in classes if one.label is not None)

    def moments(self, ids: Sequence[int], dim: int) -> tuple[list[np.ndarray], np.ndarray]:
        """Count, mean and squares of these classes, and each one's peak. Zeros if it is empty."""
        count = np.array([self.classes[id_].examples for id_ in ids], float)
        mean, squares, peaks = np.zeros((len(ids), dim)), np.zeros((len(ids), dim)), 0 * count
        places = {id_: place for place, id_ in enumerate(ids) if count[place]}
        for id_, peak, *blobs in self.records.having("moments", "class", places):
            place = places.pop(id_)
            mean[place], squares[place] = (self._array(blob, "<f8", dim) for blob in blobs)
            peaks[place] = peak
        self.records.require(not places, "a class has lost its statistics")
        return [count, mean, squares], peaks

    def set_moments(self, ids: Sequence[int], moments: Sequence[np.ndarray], peaks: Any) -> None:
        rows = list(zip(ids, *moments, peaks, strict=True))
        self.put_classes([self.classes[id_]._replace(examples=int(n)) for id_, n, *_ in rows])
        self.records.delete("moments", ids)
        kept = [(id_, float(peak), _blob(m), _blob(q)) for id_, n, m, q, peak in rows if n]
        self.records.insert("moments", kept)

    def scatter(self, dim: int) -> StoredScatter:
        for _, peak, blob in list(self.records.whole("scatter")):
            if blob is None:
                return StoredScatter(True)
            return StoredScatter(
                True, self._array(blob, "<f8", dim**2).reshape(dim, dim).copy(), peak
            )
        return StoredScatter(False)

    def set_scatter(self, needed: bool, matrix: np.ndarray | None, peak: float) -> None:
        self.records.delete("scatter", [1])
        if needed:
            blob = None if matrix is None else _blob(matrix)
            self.records.insert("scatter", [(1, float(peak), blob)])

    def _array(self, blob: bytes, dtype: str, size: int) -> np.ndarray:
        whole = type(blob) is bytes and len(blob) == size * np.dtype(dtype).itemsize
        self.records.require(whole, "an array has the wrong size")
        return np.frombuffer(blob, dtype)

    def contents(self, ids: Iterable[int | None]) -> dict[int, Content]:
        wanted = {id_ for id_ in ids if id_ is not None}
        found = {c.id: c for c in self._contents(self.records.having("contents", "id", wanted))}
        self.records.require(len(found) == len(wanted), "an example or description is missing")
        return found

    def contents_of(self, digests: Iterable[bytes]) -> list[Content]:
        """Those that a class holds, and those kept only so that a change can be undone."""
        return self._contents(self.records.having("contents", "digest", set(digests)))

    def contents_with_ids(self, examples: Iterable[str]) -> list[Content]:
        """By the examples' public ids. Any other text finds none."""
        clause, found = "WHERE digest BETWEEN ? AND ?", []
        for prefix in map(bytes.fromhex, filter(is_id, map(str.lower, examples))):
            found += self.records.select("contents", clause, prefix, prefix + b"\xff" * 33)
        return self._contents(found)

    def _contents(self, rows: Iterable[Record]) -> list[Content]:
        rows = list(rows)
        tuned = self.extras("tuned", (row[0] for row in rows)) if self.is_tuned else {}
        chosen = self.extras("chosen", (row[0] for row in rows))
        return [Content._make((*row, tuned.get(row[0]), chosen.get(row[0]), None)) for row in rows]

    def with_windows(self, contents: Sequence[Content], tuned: bool | None = None) -> list[Content]:
        """As the model counts them or, with `tuned`, just as that encoder made them."""
        if tuned is not None:
            contents = [c._replace(tuned=c.tuned if tuned else None, chosen=None) for c in contents]
        table = "tuned_windows" if (self.is_tuned if tuned is None else tuned) else "windows"
        windows = self.extras(table, (one.id for one in contents))
        return [c._replace(windows=windows[c.id]) if c.id in windows else c for c in contents]

    def windowed(self, class_id: int | None = None) -> Iterator[Member]:
        """The examples that have windows, with those: of one class, or of all."""
        table = "tuned_windows" if self.is_tuned else "windows"
        if not self.has_extras(table):
            return
        if class_id is None:
            members = self._members(f"""FROM {table} w CROSS JOIN contents c ON c.id = w.content
                CROSS JOIN examples e ON e.content = c.id""")
        else:
            query = (
                f"{_BY_EXAMPLE} WHERE e.class = ? AND e.content IN (SELECT content FROM {table})"
            )
            members = self._members(query, class_id)
        for member in members:
            yield member._replace(content=self.with_windows([member.content])[0])

    def contents_at(self, paths: Collection[bytes]) -> list[Content]:
        """Those that were taught from these files, or from inside these files or folders."""
        query = "SELECT id, location FROM contents WHERE location BETWEEN ? AND ?"

        def is_inside(location: bytes) -> bool:
            ends = (found.start() for found in re.finditer(rb"[/\\[]|$", location))
            return any(location[:end] in paths for end in ends)

        rows = self._run(query, (min(paths), max(path + b"\xff" for path in paths))).fetchall()
        return list(self.contents(id_ for id_, location in rows if is_inside(location)).values())

    def members_with(self, digests: Iterable[bytes]) -> Iterator[Member]:
        for some in in_chunks(set(digests)):
            marks = ",".join("?" * len(some))
            yield from self._members(f"{_BY_CONTENT} WHERE c.digest IN ({marks})", *some)

    def held(self, digests: Iterable[bytes]) -> set[bytes]:
        """Those that some class holds."""
        found: set[bytes] = set()
        for some in in_chunks(set(digests)):
            query = f"SELECT c.digest {_BY_CONTENT} WHERE c.digest IN ({','.join('?' * len(some))})"
            found.update(digest for (digest,) in self._run(query, some))
        return found

    def rows_with(self, digests: Iterable[bytes]) -> Rows:
        return self._rows(self.members_with(digests))

    def members(self, class_id: int, offset: int = 0, limit: int | None = None) -> Iterator[Member]:
        """A class's examples in the order in which they joined it."""
        expected = len(range(self.classes[class_id].examples)[offset:][:limit])
        query = f"{_BY_EXAMPLE} WHERE e.class = ? ORDER BY e.id LIMIT ? OFFSET ?"
        return self._counted(self._members(query, class_id, expected, offset), expected)

    def listing(self, label: str | None, offset: int, limit: int | None) -> Iterator[Row]:
        """By label, and then in the order taught."""
        for one in self.existing() if label is None else [self.classes[self.ids[label]]]:
            page = list(self.members(one.id, offset, limit)) if offset < one.examples else []
            yield from (member.content.row(one.label) for member in page)
            offset = max(0, offset - one.examples)
            if (limit := None if limit is None else limit - len(page)) == 0:
                return

    def chunks(self) -> Iterator[Rows]:
        """Every example, a few thousand at a time."""
        members = self._counted(self._members(f"{_BY_EXAMPLE} ORDER BY e.id"), self.total())
        while (rows := self._rows(islice(members, CHUNK_ROWS))).labels:
            yield rows

    def as_encoded(self, tuned: bool) -> Iterator[Rows]:
        """Every example with its windows, just as the tuned or untuned encoder made it."""
        members = self._counted(self._members(f"{_BY_EXAMPLE} ORDER BY e.id"), self.total())
        while some := self._of_one_width(islice(members, ROWS_AT_ONCE)):
            contents = self.with_windows([member.content for member in some], tuned)
            labels = (self.classes[member.class_id].label for member in some)
            yield Rows.of(map(Content.row, contents, labels))

    def first_by_digest(self, limit: int, unseen: bool = False) -> Rows:
        """A uniform sample that depends on content alone, not on the order of teaching.

        In a tuned model, `unseen` leaves out the examples that the tuning was trained on.
        """
        if unseen and self.is_tuned:
            query = f"{_BY_CONTENT} WHERE NOT EXISTS ({_SEEN}) {_DIGEST_ORDER} LIMIT ?"
            members = self._members(query, limit)
        else:
            members = self._members(f"{_BY_CONTENT} {_DIGEST_ORDER} LIMIT ?", limit)
            members = self._counted(members, min(limit, self.total()))
        return self._rows(members)

    def some_members(self, class_id: int, limit: int) -> list[Member]:
        """A class's examples or, if there are more, the `limit` with the lowest digests."""
        if self.classes[class_id].examples <= limit:
            return self._of_one_width(self.members(class_id))
        # Sorting ids is far quicker than sorting whole rows.
        lowest = f"SELECT e.id {_BY_EXAMPLE} WHERE e.class = ? ORDER BY c.digest LIMIT ?"
        members = self._members(f"{_BY_EXAMPLE} WHERE e.id IN ({lowest})", class_id, limit)
        return self._of_one_width(self._counted(members, limit))

    def sample(self) -> Rows:
        """The examples that calibrate the model. Their own seal shows that none is missing."""
        self.records.require_seal("sample", self.sample_total())
        return self.first_by_digest(SAMPLE_ROWS)

    def sample_total(self) -> int:
        sample = f"SELECT e.checksum {_BY_CONTENT} {_DIGEST_ORDER} LIMIT {SAMPLE_ROWS}"
        return self._run(f"SELECT sum(checksum) FROM ({sample})").fetchone()[0] or 0

    def reseal(self) -> None:
        """Take the rows that are there now as the whole model."""
        self._run("DELETE FROM seals")
        for table in schema.COLUMNS:
            self._run(
                f"INSERT INTO seals SELECT '{table}', coalesce(sum(checksum), 0) FROM {table}"
            )
        self._run("INSERT INTO seals VALUES ('sample', ?)", (self.sample_total(),))
        self.records.seal_changes.clear()

    def may_be_sampled(self, digest: bytes) -> bool:
        """Whether an example with this digest is in the sample, or could enter it."""
        query = f"SELECT c.digest {_BY_CONTENT} ORDER BY c.digest LIMIT 1 OFFSET {SAMPLE_ROWS - 1}"
        (last,) = self._run(query).fetchone() or (digest,)
        return type(last) is not bytes or digest <= last

    def total(self) -> int:
        return sum(map(attrgetter("examples"), self.classes.values()))

    def _members(self, query: str, *values: Any) -> Iterator[Member]:
        rows = self._run(f"SELECT e.*, c.* {query}", values)
        while some := rows.fetchmany(ROWS_AT_ONCE):
            examples = self.records.all_verified("examples", [r[:_EXAMPLE_COLUMNS] for r in some])
            stored = self.records.all_verified("contents", [r[_EXAMPLE_COLUMNS:] for r in some])
            contents = self._contents(stored)
            whole = not self.is_tuned or all(one.tuned for one in contents)
            self.records.require(whole, "an example has lost its tuned embedding")
            ids, classes, _ = zip(*examples, strict=True)
            known = self.classes.keys() >= set(classes)
            self.records.require(known, "an example has lost its class")
            yield from map(Member, ids, classes, contents)

    def _counted(self, members: Iterator[Member], expected: int) -> Iterator[Member]:
        for member in members:
            expected -= 1
            yield member
        self.records.require(expected == 0 or self.published, "an example is missing")

    def _of_one_width(self, members: Iterable[Member]) -> list[Member]:
        members = list(members)
        sizes = {len(member.content.embedding) for member in members}
        self.records.require(len(sizes) <= 1 and sum(sizes) % 4 == 0, "an array has the wrong size")
        return members

    def _rows(self, members: Iterable[Member]) -> Rows:
        members = self._of_one_width(members)
        return Rows.of(one.content.row(self.classes[one.class_id].label) for one in members)


def _blob(array: np.ndarray) -> bytes:
    return array.astype("<f8", copy=False).tobytes()
