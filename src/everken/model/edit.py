"""One change to a model. Each edit is carried out, and logged as steps that an undo can replay."""

import difflib
import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import repeat
from operator import itemgetter
from typing import Any

import numpy as np

from everken.encoders import EncoderSpec
from everken.errors import Conflict, NotFound, option
from everken.model.ledger import Ledger
from everken.results import Change, Lesson
from everken.sources.labels import UNKNOWN
from everken.store.log import PARTS, Action, Log
from everken.store.rows import Rows
from everken.store.tables import Class, Content, Member, Tables


class Edit:
    def __init__(self, tables: Tables, dim: int, message: str | None) -> None:
        self.tables, self.where, self.message = tables, tables.records.where, message
        self.ledger, self.log = Ledger(tables, dim), Log(tables)
        self.id = tables.records.next_id("changes")
        self.summary: str | None = None
        """For a change whose steps do not say what it did."""
        self.undoes: int | None = None
        self.change: Change | None = None
        """What was logged, once the edit has ended. None if it changed nothing."""
        self.tuned: Callable[[bytes], tuple[bytes, bytes | None] | None] = lambda digest: None
        """An example's embedding and windows under the standing tuning, if they have been made."""
        self.founded = "encoder" not in tables.settings
        """Whether this change creates the model."""
        self.erased_tuning: EncoderSpec | None = None

    def set_part(self, name: str, value: Any) -> None:
        """One of `PARTS`, as a value that JSON can hold. None unsets it."""
        text = "" if value is None else json.dumps(value, sort_keys=True)
        if text or self.tables.settings.get(name):
            self.tables.records.append("parts", [(self.id, name, text)])
            self.tables.set_setting(name, text)

    def restore_parts(self, undone: set[int]) -> None:
        """Set all but the tuning as the changes that stand have set them."""
        parts = self.log.parts(undone)
        for name in set(PARTS) & set(self.tables.settings) - {"tuning"}:
            self.tables.set_setting(name, parts.get(name, (0, ""))[1])

    def keep_traffic(self, rows: Rows) -> None:
        """Add to the sample that goes with this change's requirement."""
        ids = list(map(self.class_ids(rows.labels).__getitem__, rows.labels))
        self.log.add_places(self.id, Action.sample, ids, [one.id for one in self._store(rows)[0]])

    def class_ids(self, labels: Iterable[str]) -> dict[str, int]:
        """Each label's class, made if need be."""
        new = [label for label in dict.fromkeys(labels) if label not in self.tables.ids]
        first = self.tables.records.next_id("classes")
        self.tables.put_classes([Class(id_, label) for id_, label in enumerate(new, first)])
        return self.tables.ids

    def teach(self, rows: Rows, lesson: Lesson) -> list[tuple[int, Content]]:
        """Returns the places that are new. Known ones are logged too: undoing the lesson that
        first brought an example must not take it from a later one."""
        ids, classes = self.class_ids(rows.labels), self.tables.classes
        class_ids = list(map(ids.__getitem__, rows.labels))
        contents, repeated = self._store(rows)
        places = list(zip(class_ids, contents, strict=True))
        new = self._without_held(places, repeated, lesson) if repeated else places
        for id_, count in Counter(map(itemgetter(0), new)).items():
            if not (classes[id_].exists or classes[id_].label in lesson.added):
                lesson.new_classes.append(classes[id_].label)
            lesson.added[classes[id_].label] = lesson.added.get(classes[id_].label, 0) + count
        self.ledger.enter(new)
        self.log.add_places(self.id, Action.teach, class_ids, [one.id for one in contents])
        return new

    def _without_held(
        self, places: list[tuple[int, Content]], repeated: set[bytes], lesson: Lesson
    ) -> list[tuple[int, Content]]:
        holders: dict[bytes, list[int]] = {}
        for member in self.tables.members_with(repeated):
            holders.setdefault(member.content.digest, []).append(member.class_id)
        new, classes = [], self.tables.classes
        for id_, content in places:
            label, others = classes[id_].label, holders.setdefault(content.digest, [])
            if id_ in others:
                lesson.already_known += 1
                continue
            if others:
                other = classes[others[0]].label
                lesson.conflicts.append(
                    f"{content.source}: taught as {label!r}, and also held as {other!r}"
                )
            others.append(id_)
            new.append((id_, content))
        return new

    def _store(self, rows: Rows) -> tuple[list[Content], set[bytes]]:
        """A content for each row: the same one again if it was taught so before. Also the digests
        that were stored already, or that several rows have."""
        stored = {content[1:4]: content for content in self.tables.contents_of(rows.digests)}
        repeated = {key[0] for key in stored}
        if len(set(rows.digests)) < len(rows.digests):
            repeated.update(digest for digest, n in Counter(rows.digests).items() if n > 1)
        if not repeated:
            contents = self._insert(rows)
        else:
            keys = list(zip(rows.digests, rows.sources, _locations(rows), strict=True))
            firsts = {key: n for n, key in reversed(list(enumerate(keys))) if key not in stored}
            stored |= {one[1:4]: one for one in self._insert(rows.pick(sorted(firsts.values())))}
            contents = [stored[key] for key in keys]
        return self.with_tuned(contents) if self.tables.is_tuned else contents, repeated

    def _insert(self, rows: Rows) -> list[Content]:
        if not rows.labels:
            return []
        values = np.ascontiguousarray(rows.embeddings, "<f4")
        blobs = values.view(f"V{values[0].nbytes}").ravel().tolist()
        texts = rows.texts or [None] * len(blobs)
        columns = [rows.digests, rows.sources, _locations(rows), texts, blobs]
        ids = self.tables.records.append_columns("contents", columns)
        long = zip(ids, rows.windows or (), strict=False)
        self.tables.set_extras("windows", {id_: some.to_bytes() for id_, some in long if some})
        return list(map(Content._make, zip(ids, *columns, *[repeat(None)] * 3, strict=False)))

    def with_tuned(self, contents: Sequence[Content]) -> list[Content]:
        """Store the tuned embeddings that these lack, as far as they have been made."""
        made = {c.id: found for c in contents if not c.tuned and (found := self.tuned(c.digest))}
        for column, table in enumerate(("tuned", "tuned_windows")):
            self.tables.set_extras(table, {id_: found[column] for id_, found in made.items()})
        return [c._replace(tuned=made[c.id][0]) if c.id in made else c for c in contents]

    def release(self, wanted: Mapping[bytes, set[str]]) -> int:
        """Take each content out of the classes that are not wanted for it, and count those."""
        members, classes = list(self.tables.members_with(wanted)), self.tables.classes
        displaced = [
            m for m in members if classes[m.class_id].label not in wanted[m.content.digest]
        ]
        self.ledger.leave(displaced)
        return len(displaced)

    def log_release(self, rows: Rows) -> None:
        """Must come before any of the lesson's `teach`, which puts the contents back."""
        steps = [(None, content.id, None) for content in self._store(rows)[0]]
        self.log.add_steps(self.id, Action.release, steps)

    def move(self, example: str, label: str, old: str | None) -> None:
        holders = members_with_id(self.tables, example)
        former = None if old is None else existing(self.tables, old).id
        if not (moving := [member for member in holders if former in (None, member.class_id)]):
            raise NotFound(f"{self.where}: {old!r} has no example with the id {example!r}")
        target = self.class_ids([label])[label]
        if not (leaving := [member for member in moving if member.class_id != target]):
            return
        self.ledger.leave(leaving)
        if all(member.class_id != target for member in holders):
            self.ledger.enter([(target, leaving[0].content)])
        self.log.add_steps(self.id, Action.move, [(target, leaving[0].content.id, former)])

    def rename(self, old: str, new: str, merge: bool) -> None:
        former = existing(self.tables, old)
        if former.label == new:
            return
        if self.tables.has_class(new) and not merge:
            raise Conflict(f"{self.where}: already has {new!r}; {option('merge')} joins the two")
        target = self.class_ids([new])[new]
        members = list(self.tables.members(former.id))
        held = {member.content.digest for member in self.tables.members(target)}
        self.ledger.leave(members)
        self.ledger.enter([(target, m.content) for m in members if m.content.digest not in held])
        kept = self.tables.classes[target].description or former.description
        self.set_descriptions({former.id: None, target: kept})
        action = Action.rename_or_join if merge else Action.rename
        self.log.add_steps(self.id, action, [(target, None, former.id)])

    def describe(
        self,
        descriptions: Mapping[str, str | None],
        embeddings: Mapping[str, np.ndarray],
        action: Action = Action.describe,
    ) -> None:
        """A description of None stands for the class's own label, whatever that becomes."""
        ids = map(self.class_ids(descriptions).__getitem__, descriptions)
        contents = self.store_texts(list(descriptions.values()), embeddings)
        described = dict(zip(ids, contents, strict=True))
        self.log.add_steps(self.id, action, [(*pair, None) for pair in described.items()])
        if action == Action.offer:
            described = {i: self.tables.classes[i].description or c for i, c in described.items()}
        self.set_descriptions(described)

    def store_texts(
        self, texts: Sequence[str | None], embeddings: Mapping[str, np.ndarray]
    ) -> range:
        blobs = [_blob(embeddings[text]) if text and text in embeddings else None for text in texts]
        rows = [(None, None, None, *pair) for pair in zip(texts, blobs, strict=True)]
        return self.tables.records.append("contents", rows)

    def set_descriptions(self, contents: Mapping[int, int | None]) -> None:
        classes = self.tables.classes
        self.tables.put_classes([classes[i]._replace(description=c) for i, c in contents.items()])
        if contents:  # long examples' windows are chosen by their class's description too
            self.ledger.lowest = b""


def existing(tables: Tables, label: str) -> Class:
    if not tables.has_class(label):
        raise no_such_class(tables, label)
    return tables.classes[tables.ids[label]]


def no_such_class(tables: Tables, label: str) -> NotFound:
    if label == UNKNOWN:
        return NotFound(f"{tables.records.where}: has no strangers")
    near = difflib.get_close_matches(label, tables.counts(), n=1)
    hint = f"; did you mean {near[0]!r}?" if near else ""
    return NotFound(f"{tables.records.where}: has no class {label!r}{hint}")


def digests_with_id(tables: Tables, example: str) -> set[bytes]:
    """Of a content that a class or the history holds. Empty if there is none."""
    return {content.digest for content in tables.contents_with_ids([example])}


def no_such_example(tables: Tables, example: str) -> NotFound:
    return NotFound(f"{tables.records.where}: has no example with the id {example!r}")


def members_with_id(tables: Tables, example: str) -> list[Member]:
    """One content, in each class that holds it."""
    if not (members := list(tables.members_with(digests_with_id(tables, example)))):
        raise no_such_example(tables, example)
    return members


def _blob(embedding: np.ndarray) -> bytes:
    return embedding.astype("<f4", copy=False).tobytes()


def _locations(rows: Rows) -> list[bytes | None]:
    if not any(rows.locations or ()):
        return [None] * len(rows.labels)
    return [os.fsencode(location) if location else None for location in rows.locations or ()]
