"""The inbox: a pile of unlabelled items, encoded in the background.

An item counts as labelled whenever the model holds it, so undoing its lesson puts it back in line.
Embeddings are held in memory only. After a restart they come from the shared cache.
"""

import math
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from everken.embed.embedder import Embedder
from everken.embed.job import Job
from everken.errors import BadExample, EverkenError, NotFound, TooLarge, printable
from everken.model.model import Model
from everken.results import example_id
from everken.serve import limits
from everken.serve.inbox_folder import InboxFolder, Item
from everken.serve.pictures import make_picture
from everken.sources.items import Item as Example
from everken.sources.items import Part, Vectors, digest_of
from everken.sources.modalities import modality_of
from everken.store.rows import Row, Rows

_PROBLEMS_SHOWN = 5
_ITEMS_PER_PASS = 256


@dataclass(frozen=True)
class InboxStatus:
    """Each item is `labelled`, `skipped`, `encoding`, `waiting` for a label, or unreadable."""

    total: int
    labelled: int
    skipped: int
    encoding: int
    waiting: int
    bytes: int
    byte_limit: int
    problems: list[str]


@dataclass
class Arrival:
    """`skipped` has a line for each item that was unusable, or for which there was no room."""

    added: int = 0
    already_known: int = 0
    skipped: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Inbox:
    def __init__(self, model: Model, embedder: Embedder) -> None:
        assert model.path is not None
        self.model, self.embedder, self.folder = model, embedder, InboxFolder(model.path)
        self._embedded: dict[str, Row] = {}
        self._unreadable: dict[str, str] = {}
        self._failure: str | None = None
        self._cache_key: str | None = None
        self._stopping = False
        self._adding, self._encoding = threading.Lock(), threading.Lock()

    def add(self, examples: Iterable[Part], room: float = math.inf) -> Arrival:
        """A photo that has a location stays there. Any other is copied in, up to `room` bytes."""
        arrival, spec = Arrival(), self.embedder.spec()
        wanted = list(map(_without_vectors, examples))  # so that a refusal adds none
        with self._adding:
            items = dict(self.folder.contents().items)
            used = sum(item.size for item in items.values())
            for example in wanted:
                try:
                    item, copy = _item_of(example, spec.reads if spec else None)
                    if (known := items.get(item.id)) and not self._needs_mending(known, item):
                        arrival.already_known += 1
                        continue
                    if used + item.size > room:
                        raise TooLarge(f"{item.source}: the inbox is full, at {room / 1e6:,.0f} MB")
                except BadExample as error:
                    arrival.skipped.append(str(error))
                    continue
                self.folder.put(item, copy)
                self._unreadable.pop(item.id, None)
                items[item.id], used = item, used + item.size
                arrival.added += 1
        self.start_encoding()
        return arrival

    def _needs_mending(self, known: Item, new: Item) -> bool:
        """The same photo has come again, and is no longer where it was."""
        moved = known.location not in (None, new.location) and new.location is not None
        return moved or known.id in self._unreadable

    def status(self) -> InboxStatus:
        items, skipped = self.folder.contents()
        taught = self.model.is_taught([item.digest for item in items.values()])
        unlabelled = {id_ for id_, held in zip(items, taught, strict=True) if not held}
        unreadable = [self._unreadable.get(id_) for id_ in items if id_ in self._unreadable]
        in_line = unlabelled - skipped - set(self._unreadable)
        embedded = self._current()
        waiting = sum(id_ in embedded for id_ in in_line)
        problems = [line for line in (self._failure, *unreadable[:_PROBLEMS_SHOWN]) if line]
        if len(unreadable) > _PROBLEMS_SHOWN:
            problems.append(f"{len(unreadable) - _PROBLEMS_SHOWN} more cannot be read")
        if items.keys() != embedded.keys() | self._unreadable.keys():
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
        )

    def item(self, id_: str) -> Item:
        if (item := self.folder.get(id_)) is None:
            raise NotFound(f"the inbox has no item with the id {id_!r}")
        return item

    def examples(self, ids: Sequence[str]) -> list[Example]:
        return [self.folder.example(self.item(id_)) for id_ in ids]

    def rows(self, *, with_skipped: bool = False) -> Rows:
        """The items encoded so far, labelled ones included."""
        items, skipped = self.folder.contents()
        embedded = self._current()
        return Rows.of(
            row._replace(source=item.source, location=None)
            for id_, item in items.items()
            if (row := embedded.get(id_)) is not None and (with_skipped or id_ not in skipped)
        )

    def _current(self) -> dict[str, Row]:
        """None of the embedded items, if the encoder has been tuned since."""
        spec = self.embedder.spec() if self._embedded else None
        return self._embedded if spec and spec.cache_key == self._cache_key else {}

    def skip(self, ids: Sequence[str]) -> None:
        for item in list(map(self.item, ids)):
            self.folder.mark_skipped(item.id, True)

    def restore_skipped(self) -> int:
        for id_ in (skipped := self.folder.contents().skipped):
            self.folder.mark_skipped(id_, False)
        return len(skipped)

    def empty(self) -> int:
        with self._adding:
            items = self.folder.contents().items
            self.folder.empty()
        return len(items)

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
        self._unreadable = {id_: why for id_, why in list(self._unreadable.items()) if id_ in kept}
        done = self._embedded.keys() | self._unreadable.keys()
        if not (some := [item for id_, item in items.items() if id_ not in done][:_ITEMS_PER_PASS]):
            return False
        reasons: list[str] = []
        job = Job(skip_bad=True, skipped=reasons)
        for rows in self.embedder.embed(spec, map(self.folder.example, some), job):
            self._embedded |= {example_id(row.digest): row for row in rows.each()}
        # The embedder keeps its inputs' order, also in what it skips.
        failed = [item.id for item in some if item.id not in self._embedded]
        self._unreadable |= dict(zip(failed, reasons, strict=True))
        return True


def _without_vectors(example: Part) -> Example:
    if isinstance(example, Vectors):
        raise EverkenError(f"{example.source}: the inbox takes photos and texts, not vectors")
    return example


def _item_of(example: Example, reads: str | None) -> tuple[Item, bytes | None]:
    """The item, and the photo to keep with it."""
    content, source = example.load(), printable(example.source or "input")
    if reads and modality_of(reads).item is not type(example):
        raise BadExample(f"{source}: the model reads {reads}")
    if isinstance(content, str):
        return Item(digest_of(content), source, len(content.encode()), text=content), None
    if example.location:
        return Item(digest_of(content), source, 0, location=example.location), None
    make_picture(reads, content, source)
    return Item(digest_of(content), source, len(content)), content
