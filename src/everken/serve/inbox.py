"""The inbox: a pile of unlabelled items, encoded in the background.

An item counts as labelled whenever the model holds it, so undoing its lesson puts it back in line.
Embeddings are held in memory only. After a restart they come from the shared cache.
"""

import hashlib
import math
import threading
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from everken.embed.embedder import Embedder
from everken.embed.job import Job
from everken.errors import Conflict, EverkenError, NotFound
from everken.model.expecting import identity_of
from everken.model.model import Model
from everken.results import example_id
from everken.serve import limits
from everken.serve.inbox_folder import Contents, InboxFolder, Item
from everken.serve.inbox_intake import Added, Intake
from everken.sources.items import Item as Example
from everken.sources.items import Part
from everken.store.ids import ID_DIGITS
from everken.store.log import Action, Log, class_after
from everken.store.rows import Row, Rows

_PROBLEMS_SHOWN = 5
_ITEMS_PER_PASS = 256


@dataclass(frozen=True)
class ListedTable:
    id: str
    name: str


@dataclass(frozen=True)
class InboxStatus:
    """Each item is `labelled`, `skipped`, `encoding`, `waiting` for a label, or unreadable.

    `loose` counts those that came from none of the `tables`. The `fingerprint` differs whenever
    the inbox has other items, and the `version` also when one is skipped or turned down.
    """

    total: int
    labelled: int
    skipped: int
    encoding: int
    waiting: int
    bytes: int
    byte_limit: int
    problems: list[str]
    tables: list[ListedTable]
    loose: int
    fingerprint: str
    version: str


@dataclass
class Arrival:
    """`skipped` has a line for each item that was unusable, or for which there was no room."""

    added: int = 0
    already_known: int = 0
    skipped: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class _Survey(NamedTuple):
    """What takes long to find out about a large inbox, which every tab asks each second."""

    contents: Contents
    tables: list[ListedTable]
    fingerprint: str
    version: str
    revision: str | None
    unlabelled: frozenset[str]


class Inbox:
    def __init__(self, model: Model, embedder: Embedder) -> None:
        assert model.path is not None
        self.model, self.embedder, self.folder = model, embedder, InboxFolder(model.path)
        self._embedded: dict[str, Row] = {}
        self._unreadable: dict[str, str] = {}
        self._failure: str | None = None
        self._cache_key: str | None = None
        self._surveyed: _Survey | None = None
        self._stopping = False
        self._adding, self._encoding = threading.Lock(), threading.Lock()

    def add(self, examples: Iterable[Part], room: float = math.inf) -> Added:
        """A photo that has a location stays there. Any other is copied in, up to `room` bytes."""
        intake = Intake(examples, getattr(self.embedder.spec(), "reads", None), room)
        with self._adding:
            added = intake.put_into(self.folder, self._unreadable)
        self.start_encoding()
        return added

    def _survey(self) -> _Survey:
        contents, revision, last = self.folder.contents(), self.model.revision(), self._surveyed
        if last is None or last.contents is not contents:
            tables = filter(None, map(self.folder.table, contents.tables))
            listed = sorted((ListedTable(one.id, one.name) for one in tables), key=lambda t: t.name)
            fingerprint = _hash([*contents.items], contents.tables)
            version = _hash(fingerprint, sorted(contents.skipped), contents.declined)
            last = _Survey(contents, listed, fingerprint, version, "", frozenset())
        if last.revision != revision:
            taught = self.model.is_taught([item.digest for item in contents.items.values()])
            unlabelled = (id_ for id_, held in zip(contents.items, taught, strict=True) if not held)
            last = last._replace(revision=revision, unlabelled=frozenset(unlabelled))
        self._surveyed = last
        return last

    def waiting(self) -> frozenset[str]:
        """The items that can be offered."""
        survey = self._survey()
        return (survey.unlabelled - survey.contents.skipped).intersection(self._current())

    def status(self) -> InboxStatus:
        survey, embedded, unread = self._survey(), self._current(), self._unreadable.copy()
        items, skipped, unlabelled = (
            survey.contents.items,
            survey.contents.skipped,
            survey.unlabelled,
        )
        in_line = (unlabelled - skipped).difference(unread)
        waiting = len(in_line.intersection(embedded))
        unreadable = [why for id_, why in unread.items() if id_ in items]
        problems = [line for line in (self._failure, *unreadable[:_PROBLEMS_SHOWN]) if line]
        if len(unreadable) > _PROBLEMS_SHOWN:
            problems.append(f"{len(unreadable) - _PROBLEMS_SHOWN} more cannot be read")
        if items.keys() != embedded.keys() | unread.keys():
            self.start_encoding()
        return InboxStatus(
            total=len(items),
            labelled=len(items) - len(unlabelled),
            skipped=len(unlabelled & skipped),
            encoding=len(in_line) - waiting,
            waiting=waiting,
            bytes=sum(item.size for item in items.values()),
            byte_limit=limits.INBOX_BYTES,
            problems=problems,
            tables=survey.tables,
            loose=sum(not item.rows for item in items.values()),
            fingerprint=survey.fingerprint,
            version=survey.version,
        )

    def problem(self, id_: str) -> str | None:
        return self._unreadable.get(id_)

    def items(self, ids: Sequence[str]) -> list[Item]:
        items = self.folder.contents().items
        if missing := [id_ for id_ in ids if id_ not in items]:
            raise NotFound(f"the inbox has no item with the id {missing[0]!r}")
        return [items[id_] for id_ in ids]

    def examples(self, ids: Sequence[str]) -> list[Example]:
        return list(map(self.folder.example, self.items(ids)))

    def rows(self, ids: Iterable[str] | None = None) -> Rows:
        """Those that are encoded so far. By default, of all that are labelled or not skipped."""
        contents, embedded = self.folder.contents(), self._current()
        if ids is None:
            ids = (id_ for id_ in contents.items if id_ not in contents.skipped)
        return Rows.of(
            row._replace(source=contents.items[id_].source, location=None)
            for id_ in ids
            if id_ in contents.items and (row := embedded.get(id_)) is not None
        )

    def _current(self) -> dict[str, Row]:
        """None of the embedded items, if the encoder has been tuned since."""
        spec = self.embedder.spec() if self._embedded else None
        return self._embedded if spec and spec.cache_key == self._cache_key else {}

    def mark_skipped(self, ids: Iterable[str], skipped: bool) -> None:
        for id_ in self.folder.contents().items.keys() & ids:
            self.folder.mark_skipped(id_, skipped)

    def decline(self, ids: Sequence[str], change: int) -> None:
        """Never again guess the class of this lesson for these items, unless it is undone."""
        if declined := self.folder.contents().items.keys() & ids:
            with self.model.reading() as tables:
                mark = f"{identity_of(tables)[:ID_DIGITS]}-{change}"
            for id_ in declined:
                self.folder.mark_declined(id_, mark)

    def declined(self) -> dict[str, set[str]]:
        """By item, the labels that were turned down for it, as those classes are called now."""
        if not (marks := self.folder.contents().declined):
            return {}
        taught: dict[str, str] = {}
        with self.model.reading() as tables:
            log, model = Log(tables), identity_of(tables)[:ID_DIGITS]
            undone = log.undone()
            renames = [step for step in log.renames() if step.change not in undone]
            for mark in {mark for _, mark in marks}:
                identity, _, change = mark.partition("-")
                if identity == model and change.isdecimal() and int(change) not in undone:
                    for step in log.first_steps(int(change), [Action.teach], 1):
                        taught[mark] = tables.classes[class_after(step, renames)].label or ""
        labels: dict[str, set[str]] = {}
        for id_, mark in marks:
            if label := taught.get(mark):
                labels.setdefault(id_, set()).add(label)
        return labels

    def remove_unlabelled(self, ids: Collection[str], tables: Collection[str]) -> None:
        """All of these items and tables or, if one of the items has been labelled, none."""
        with self._adding:
            survey, ids = self._survey(), set(ids)
            if labelled := (ids & survey.contents.items.keys()) - survey.unlabelled:
                raise Conflict(f"the model has been taught {len(labelled):,} of them")
            for item in survey.contents.items.values():
                rows = [row for row in item.rows if row.table not in tables]
                if rows:
                    ids.discard(item.id)  # another table has it too
                if item.id not in ids and rows != item.rows:
                    self.folder.put(item.with_rows(rows), None)
            self.folder.remove(ids.union(tables))

    def empty(self, fingerprint: str | None = None) -> int:
        with self._adding:
            survey = self._survey()
            if fingerprint not in (None, survey.fingerprint):
                raise Conflict("the inbox has other items by now")
            self.folder.empty()
        return len(survey.contents.items)

    def start_encoding(self) -> None:
        if self._encoding.acquire(blocking=False):
            threading.Thread(target=self._encode_all, name="everken-inbox", daemon=True).start()

    def stop_encoding(self) -> None:
        self._stopping = True

    def _encode_all(self) -> None:
        try:
            while not self._stopping and self._encode_some():
                self._failure = None
        except EverkenError as error:
            self._failure = str(error)
        except RuntimeError:  # the encoder's threads take no more work once Python is exiting
            if not self._stopping:
                raise
        finally:
            self._encoding.release()

    def _encode_some(self) -> bool:
        """False once there is nothing left, or while a new model has no encoder."""
        if (spec := self.embedder.spec()) is None:
            return False
        items = self.folder.contents().items
        kept = items if spec.cache_key == self._cache_key else {}
        self._embedded = {id_: row for id_, row in self._embedded.items() if id_ in kept}
        self._cache_key = spec.cache_key
        for id_ in set(self._unreadable).difference(kept):
            self._unreadable.pop(id_, None)  # in place, since an intake may hold it
        done = self._embedded.keys() | self._unreadable.keys()
        if not (some := [item for id_, item in items.items() if id_ not in done][:_ITEMS_PER_PASS]):
            return False
        reasons: list[str] = []
        job = Job(skip_bad=True, skipped=reasons)
        for rows in self.embedder.embed(spec, map(self.folder.example, some), job):
            # A new dict, since requests may be going through the old one.
            self._embedded = self._embedded | {example_id(r.digest): r for r in rows.each()}
        # The embedder keeps its inputs' order, also in what it skips.
        failed = [item.id for item in some if item.id not in self._embedded]
        self._unreadable |= dict(zip(failed, reasons, strict=True))
        return True


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:ID_DIGITS]
