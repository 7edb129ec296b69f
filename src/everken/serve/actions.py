"""What each person has done, so that they can take it back.

An action only points at a change or at items of the inbox. How it stands is looked up each time,
so it stays true whatever others do. The list lasts as long as the server runs.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol
from weakref import WeakSet

from everken.errors import Conflict, counted
from everken.results import Change
from everken.serve.callers import Caller
from everken.serve.inbox import Inbox
from everken.serve.inbox_folder import Item
from everken.serve.telling import SHOWN_EXAMPLES, History, Shown, quoted, short_name

_TABS, _ACTIONS_PER_TAB = 256, 200
Status = Literal["done", "undone", "removed", "final", "nothing"]


@dataclass(frozen=True)
class Account:
    """How an action stands. An `undone` one can be done again, and a `removed` one cannot."""

    sentence: str
    status: Status
    examples: list[Shown]
    remarks: list[str]


class Means(NamedTuple):
    """What taking an action back may use."""

    inbox: Inbox
    undo: Callable[[Change], object]
    redo: Callable[[Change], object]


class Action(Protocol):
    def account(self, history: History, inbox: Inbox) -> Account | None:
        """None once what it was about has gone."""

    def take_back(self, means: Means) -> None: ...

    def repeat(self, means: Means) -> None: ...


@dataclass(eq=False)
class ModelChange:
    change: Change | None = None
    identity: str = ""
    """That of the model which it changed."""
    sentence: str | None = None
    """For an erasure, of which the history keeps no name."""
    remarks: list[str] = field(default_factory=list)

    def account(self, history: History, inbox: Inbox) -> Account | None:
        change = self.change
        if not (change and self.identity == history.identity):
            return None
        if not history.has(change.id, change.time):
            return None
        told = history.told(change.id)
        status: Status = "final" if told.final else "undone" if told.undone else "done"
        remarks = [] if told.undone else list(self.remarks)
        root, undos = history.root(change.id)
        if root.kind in ("lesson", "relabel"):
            (count, held), stands = history.held(root.id), root.id not in history.undone
            if stands and held < count and not undos:
                remarks.append(f"{_some(count - held, count)} been moved or renamed since.")
            if held and not stands:
                remarks.append(f"{_some(held, count)} that label from another change too.")
        return Account(self.sentence or told.sentence, status, told.examples, remarks)

    def take_back(self, means: Means) -> None:
        assert self.change is not None
        means.undo(self.change)

    def repeat(self, means: Means) -> None:
        assert self.change is not None
        means.redo(self.change)


@dataclass(eq=False)
class Skipping:
    ids: Sequence[str]
    skips: bool = True
    """Or else it brought them back."""
    taken_back: bool = False

    def account(self, history: History, inbox: Inbox) -> Account | None:
        contents = inbox.folder.contents()
        if not (items := [contents.items[id_] for id_ in self.ids if id_ in contents.items]):
            return None
        stands = any((item.id in contents.skipped) == self.skips for item in items)
        stands &= not self.taken_back  # whatever others have done since
        sentence = f"{'Skipped' if self.skips else 'Brought back'} {_named(items, history)}."
        return Account(sentence, "done" if stands else "undone", _shown(items), [])

    def take_back(self, means: Means) -> None:
        means.inbox.mark_skipped(self.ids, not self.skips)
        self.taken_back = True

    def repeat(self, means: Means) -> None:
        means.inbox.mark_skipped(self.ids, self.skips)
        self.taken_back = False


@dataclass(eq=False)
class Filling:
    """All the parts of one upload to the inbox."""

    ids: list[str] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)
    known: set[str] = field(default_factory=set)
    removed: bool = False

    def account(self, history: History, inbox: Inbox) -> Account | None:
        contents, count = inbox.folder.contents(), len(self.ids)
        items = [contents.items[id_] for id_ in self.ids if id_ in contents.items]
        sentence = f"Added {counted(count, history.noun)} to the inbox."
        if self.removed:
            return Account(sentence, "removed", [], [])
        if count and not items:
            return None
        known = len(self.known.difference(self.ids))
        remarks = [f"It had {counted(known, 'other')} already."] if known else []
        if len(items) < count:
            remarks.append(f"{_some(count - len(items), count)} been removed since.")
        return Account(sentence, "done" if count else "nothing", _shown(items), remarks)

    def take_back(self, means: Means) -> None:
        means.inbox.remove_unlabelled(self.ids, self.tables)
        self.removed = True

    def repeat(self, means: Means) -> None:
        raise Conflict("the inbox no longer has those files; add them again")


@dataclass(eq=False)
class Emptying:
    count: int

    def account(self, history: History, inbox: Inbox) -> Account | None:
        sentence = f"Removed {counted(self.count, history.noun)} from the inbox."
        return Account(sentence, "final", [], [])

    def take_back(self, means: Means) -> None:
        raise Conflict("that cannot be undone")

    repeat = take_back


def deleted(label: str, count: int, noun: str) -> str:
    return f"Deleted {quoted(label)} and forgot its {counted(count, noun)}."


def _some(part: int, whole: int) -> str:
    return "It has" if whole == 1 else f"{part:,} of them {'has' if part == 1 else 'have'}"


def _named(items: Sequence[Item], history: History) -> str:
    return short_name(items[0]) if len(items) == 1 else counted(len(items), history.noun)


def _shown(items: Sequence[Item]) -> list[Shown]:
    return [Shown.of(item.id, item) for item in items[:SHOWN_EXAMPLES]]


class Journal:
    """Each tab's latest actions by their tokens, oldest first."""

    def __init__(self) -> None:
        self._tabs: dict[str, dict[str, Action]] = {}
        self._blocked: WeakSet[Action] = WeakSet()
        self._lock = threading.Lock()

    def pass_over(self, action: Action) -> None:
        """Others have built on it, which must not keep its owner from their earlier actions."""
        self._blocked.add(action)

    def record(self, who: Caller, action: Action) -> None:
        if not (who.tab and who.action):
            return
        with self._lock:
            actions = self._tabs[who.tab] = self._tabs.pop(who.tab, {})
            actions.pop(who.action, None)
            actions[who.action] = action
            if len(actions) > _ACTIONS_PER_TAB:
                del actions[next(iter(actions))]
            if len(self._tabs) > _TABS:
                del self._tabs[next(iter(self._tabs))]

    def of(self, who: Caller) -> dict[str, Action]:
        with self._lock:
            return dict(self._tabs.get(who.tab or "", {}))

    def last_standing(
        self, who: Caller, history: History, inbox: Inbox
    ) -> tuple[str, Account] | None:
        """What `U` comes to next. It never passes an action that is final."""
        for token, action in reversed(self.of(who).items()):
            account = action.account(history, inbox)
            if account and account.status in ("done", "final") and action not in self._blocked:
                return token, account
        return None
