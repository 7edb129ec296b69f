"""What a caller saw before it asked for a change, and who it is."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

from everken.errors import Conflict, counted
from everken.model.edit import digests_with_id
from everken.results import Change
from everken.store.log import Action, Log
from everken.store.tables import Tables

T = TypeVar("T")
_CLASS_BITS = 24


@dataclass(frozen=True)
class Expectation:
    classes: Mapping[str, int | None] = field(default_factory=dict)
    """Each label's id in `class_ids`, or None if there must be no such class."""
    examples: Mapping[str, str | None] = field(default_factory=dict)
    """A label that holds each example, or None if none may."""
    sizes: Mapping[str, int] = field(default_factory=dict)
    identity: str | None = None
    erasure: str | None = None
    """The fingerprint that a dry run of the `forget` gave."""

    def require(self, tables: Tables) -> None:
        where = tables.records.where
        if self.identity and self.identity != identity_of(tables):
            raise Conflict(f"{where}: another model has taken its place")
        for label, size in self.sizes.items():
            if (held := tables.counts().get(label, 0)) != size:
                raise Conflict(f"{where}: {label!r} now holds {counted(held, 'example')}")
        ids = class_ids(tables) if self.classes else {}
        for label, id_ in self.classes.items():
            if ids.get(label) != id_:
                now = "now exists" if id_ is None else "has been renamed or forgotten meanwhile"
                raise Conflict(f"{where}: the class {label!r} {now}")
        for example, expected in self.examples.items():
            labels = tables.rows_with(digests_with_id(tables, example)).labels
            if labels if expected is None else expected not in labels:
                now = f"is now labelled {labels[0]!r}" if labels else "has been removed meanwhile"
                raise Conflict(f"{where}: that example {now}")


@dataclass
class Signature:
    author: str | None = None
    """The name that the history shows."""
    logs_repeats: bool = False
    """A lesson is a change even if it repeats the last, so that undoing that one leaves this."""
    made: list[Change] = field(default_factory=list)


EXPECTED: ContextVar[Expectation | None] = ContextVar("expected", default=None)
SIGNED: ContextVar[Signature | None] = ContextVar("signed", default=None)


@contextmanager
def setting(variable: ContextVar[T | None], value: T) -> Iterator[T]:
    """For this thread's changes."""
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)


def identity_of(tables: Tables) -> str:
    """What tells a model from another. One from before format 3 goes by its first example."""
    if identity := tables.settings.get("identity"):
        return identity
    first = tables.records.select("contents", "WHERE +digest IS NOT NULL ORDER BY id LIMIT 1")
    return first[0][1].hex() if first else ""


def class_ids(tables: Tables) -> dict[str, int]:
    """By label. A rename can pass a label on to another class, so the last one is in the id."""
    log, renamed = Log(tables), {}
    undone = log.undone() if (renames := log.renames()) else set()
    for step in (step for step in renames if step.change not in undone):
        renamed[step.former] = step.change
        if step.action == Action.rename:
            renamed[step.class_id] = step.change
    return {c.label: c.id + (renamed.get(c.id, 0) << _CLASS_BITS) for c in tables.existing()}
