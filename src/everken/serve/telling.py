"""The history in the page's words, which name the class and the photo or text."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from everken.errors import counted
from everken.model.expecting import identity_of
from everken.model.history import change_of
from everken.results import Change, example_id
from everken.sources.labels import UNKNOWN
from everken.store.log import Action, Entry, Log, Step
from everken.store.tables import Content, Tables

SHOWN_EXAMPLES = 4
_SHOWN_LABELS, _SHOWN_CHARACTERS, _SENT_CHARACTERS = 3, 40, 300
_STRANGERS = "none of these"
_NOUNS = {"photos": "photo", "text": "text"}


class Named(Protocol):
    @property
    def source(self) -> str: ...
    @property
    def text(self) -> str | None: ...


@dataclass(frozen=True)
class Shown:
    """An example, by its id, with the start of any text."""

    id: str
    source: str
    text: str | None

    @classmethod
    def of(cls, id_: str, example: Named) -> "Shown":
        return cls(id_, example.source, example.text and example.text[:_SENT_CHARACTERS])


@dataclass(frozen=True, kw_only=True)
class Told(Change):
    """A change, with a `sentence` for people and the first few of its `examples`."""

    sentence: str
    examples: list[Shown]


@dataclass
class Remembered:
    """What has been read of one revision's history."""

    revision: str | None
    entries: dict[int, Entry]
    undone: set[int]
    erased: set[int]
    authors: dict[int, str]
    told: dict[int, Told] = field(default_factory=dict)
    held: dict[int, tuple[int, int]] = field(default_factory=dict)


def quoted(text: str) -> str:
    return f"“{text}”"


def short_name(example: Named) -> str:
    if not (text := example.text):
        return re.split(r"[\\/]", example.source)[-1]
    return quoted(text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…")


def noun_of(reads: str | None) -> str:
    return _NOUNS.get(reads or "", "example")


def _shown(contents: Iterable[Content]) -> list[Shown]:
    distinct = {one.digest: Shown.of(example_id(one.digest), one) for one in contents}
    return list(distinct.values())[:SHOWN_EXAMPLES]


class History:
    """Lives for one transaction. `earlier` saves reading the same revision again."""

    def __init__(self, tables: Tables, reads: str | None, earlier: Remembered | None) -> None:
        self.tables, self.log, self.noun = tables, Log(tables), noun_of(reads)
        revision = tables.settings.get("revision")
        if earlier is None or earlier.revision != revision:
            entries = self.log.entries()
            undone, erased = self.log.undone(entries=entries), self.log.erased_tunings()
            earlier = Remembered(revision, entries, undone, erased, self.log.authors())
        self.known, self.entries, self.undone = earlier, earlier.entries, earlier.undone

    @cached_property
    def identity(self) -> str:
        return identity_of(self.tables)

    def has(self, change: int, time: str) -> bool:
        """A restored backup gives its ids to other changes, so the time must agree too."""
        return change in self.entries and self.entries[change].time == time

    def root(self, change: int) -> tuple[Entry, int]:
        """The change at the start of a chain of undos, and the length of that chain."""
        entry, undos = self.entries[change], 0
        while entry.undoes is not None:
            entry, undos = self.entries[entry.undoes], undos + 1
        return entry, undos

    def undo_of(self, change: int) -> int | None:
        undos = (one.id for one in self.entries.values() if one.undoes == change)
        return next((id_ for id_ in undos if id_ not in self.undone), None)

    def told(self, change: int) -> Told:
        if change not in self.known.told:
            root, undos = self.root(change)
            sentence, examples = self._words(root)
            if undos:
                sentence = f"{'Undid' if undos % 2 else 'Redid'} this: {sentence}"
            author = self.known.authors.get(change)
            plain = change_of(self.entries[change], self.undone, self.known.erased, author)
            self.known.told[change] = Told(**vars(plain), sentence=sentence, examples=examples)
        return self.known.told[change]

    def held(self, change: int) -> tuple[int, int]:
        """How many examples a change put into classes, and how many of them are there now."""
        if change not in self.known.held:
            self.known.held[change] = self.log.still_placed(change)
        return self.known.held[change]

    def created(self, change: int) -> str | None:
        """The label, if all that the change did was to make a class that has no description."""
        if self.entries[change].kind != "description":
            return None
        step, *others = self.log.steps("change", [change])
        if others or self.tables.contents([step.content])[step.content].text:
            return None
        return self.tables.classes[step.class_id].label

    def _words(self, entry: Entry) -> tuple[str, list[Shown]]:
        steps = self.log.first_steps(entry.id, (Action.teach, Action.move), SHOWN_EXAMPLES)
        examples = _shown(self.tables.contents(step.content for step in steps).values())
        if steps and entry.kind in ("lesson", "relabel"):
            return self._placing(entry, steps[0], examples[0]), examples
        if entry.kind == "rename":
            (step,) = self.log.steps("change", [entry.id])
            old, new = self._label(step.former), self._label(step.class_id)
            verb = "Renamed {} to {}." if step.action == Action.rename else "Merged {} into {}."
            return verb.format(old, new), []
        if entry.kind == "description":
            verb = "Created" if self.created(entry.id) else "Described"
            return f"{verb} {self._labels(self.log.tally(entry.id)[0])}.", []
        if entry.kind == "dismissal":  # a finding about one example goes by that example's id
            found = self.tables.records.select("dismissed", "WHERE change = ? LIMIT 9", entry.id)
            examples = _shown(self.tables.contents_with_ids(row[1] for row in found))
            if len(found) == len(examples) == 1:
                return f"Dismissed the finding on {short_name(examples[0])}.", examples
        return f"{entry.summary}.", examples

    def _placing(self, entry: Entry, first: Step, example: Shown) -> str:
        classes, count = set(self.log.tally(entry.id)[0]), self.held(entry.id)[0]
        what = short_name(example) if count == 1 else counted(count, self.noun)
        if entry.kind == "relabel":
            origin = f" from {self._label(first.former)}" if first.former else ""
            return f"Moved {what}{origin} to {self._label(first.class_id)}."
        return f"Taught {what} {'as' if len(classes) == 1 else 'of'} {self._labels([*classes])}."

    def _labels(self, classes: Sequence[int]) -> str:
        *others, last = names = sorted(set(map(self._label, classes)))
        if len(names) > _SHOWN_LABELS:
            strangers = _STRANGERS in names
            return counted(len(names) - strangers, "class") + f" and {_STRANGERS}" * strangers
        return f"{', '.join(others)} and {last}" if others else last

    def _label(self, class_id: int) -> str:
        if (label := self.tables.classes[class_id].label) is None:
            return "a deleted class"
        return _STRANGERS if label == UNKNOWN else quoted(label)
