"""The inbox's items in the order that they are worth labelling.

A team changes the model faster than a large pile can be ranked. So people are served from the last
ranking while the next is made, and that work takes at most a third of the time.
"""

import threading
import time
from concurrent.futures import Future, wait
from typing import NamedTuple

from everken.inference.fitted import FittedModel
from everken.model.expecting import identity_of
from everken.pile.suggest import suggest
from everken.serve.inbox import Inbox

_DEEPEST, _REST = 1000, 2
_PATIENCE_SECONDS = 0.3
_ITEMS_A_SECOND = 2
"""For each person. A ranking must last until the next is ready."""


class Basis(NamedTuple):
    """All that a ranking depends on."""

    model: tuple[str, str | None]
    """Its identity and encoder."""
    revision: str | None
    waiting: frozenset[str]


class Ranking(NamedTuple):
    basis: Basis
    fitted: FittedModel | None
    class_ids: dict[str, int]
    stands_for: dict[str, int]
    """By id, best first."""
    depth: int
    seconds: float
    made_at: float


class Ranker:
    def __init__(self, inbox: Inbox) -> None:
        self._inbox, self._model, self._lock = inbox, inbox.model, threading.Lock()
        self._last: Ranking | None = None
        self._next: Future[Ranking] | None = None

    def drop(self) -> None:
        with self._lock:
            self._last = self._next = None

    def basis(self) -> Basis:
        with self._model.reading() as tables:
            model = identity_of(tables), tables.settings.get("encoder")
            revision = tables.settings.get("revision")
        return Basis(model, revision, self._inbox.waiting())

    def exact(self, depth: int) -> Ranking:
        started, basis, class_ids = time.monotonic(), self.basis(), self._model.class_ids()
        fitted, chosen = None, {}
        if (pile := self._inbox.rows()).digests:
            fitted, taught = self._model.beside(pile)
            chosen = {one.id: one.stands_for for one in suggest(fitted, taught, pile, depth)}
        now = time.monotonic()
        return Ranking(basis, fitted, class_ids, chosen, depth, now - started, now)

    def recent(self, count: int, people: int) -> Ranking:
        """One with `count` items for each person, if it can be had without a long wait."""
        basis, depth = self.basis(), min(count * people, _DEEPEST)
        with self._lock:
            if (made := self._next) and made.done():
                self._next = None
                self._last = None if made.exception() else made.result()
            last = self._last if self._last and self._last.basis.model == basis.model else None
            left = len(basis.waiting.intersection(last.stands_for)) if last else 0
            if last and left >= min(depth, len(basis.waiting)):
                rests = time.monotonic() < last.made_at + _REST * last.seconds
                if rests or last.basis == basis:
                    return last
            if self._next is None:
                spare = (_REST + 2) * _ITEMS_A_SECOND * people * (last.seconds if last else 1)
                self._next = self._begin(min(depth + people + round(spare), _DEEPEST))
            coming = self._next
        if last and left and not wait([coming], _PATIENCE_SECONDS).done:
            return last
        return coming.result()

    def _begin(self, depth: int) -> Future[Ranking]:
        def rank() -> None:
            try:
                future.set_result(self.exact(depth))
            except Exception as error:  # for whoever waits
                future.set_exception(error)

        future: Future[Ranking] = Future()
        threading.Thread(target=rank, name="everken-ranking", daemon=True).start()
        return future
