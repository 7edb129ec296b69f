"""Undoing and redoing for the page, which must never report an undo that did nothing."""

from dataclasses import dataclass
from functools import partial

from everken.errors import Conflict, NotFound, counted
from everken.results import Change
from everken.serve.actions import Means, ModelChange, Skipping
from everken.serve.bodies import Expectation
from everken.serve.callers import caller
from everken.serve.service import Service
from everken.serve.telling import quoted

_REFUSALS = {
    "undone": "it has been undone already",
    "removed": "it has been undone already",
    "final": "that cannot be undone",
    "nothing": "it changed nothing",
}


@dataclass(frozen=True)
class TakenBack:
    """The action's token, and any item of the inbox that waits for a label again."""

    action: str
    item: str | None


def take_back(service: Service, token: str | None, redo: bool = False) -> TakenBack:
    """The caller's action with this token, or else their last that stands."""
    who, inbox = caller(), service.inbox
    with service.history() as history:
        if token is None:
            if (last := service.journal.last_standing(who, history, inbox)) is None:
                raise NotFound("you have nothing left to undo here; History has earlier changes")
            token = last[0]
        action = service.journal.of(who).get(token)
        account = action.account(history, inbox) if action else None
    if not (action and account):
        raise NotFound("the server holds nothing of it")
    means = Means(inbox, partial(_undo_own, service), partial(_redo_own, service))
    if redo and account.status == "done":
        raise Conflict("it has been done again already")
    if not redo and account.status != "done":
        raise Conflict(_REFUSALS[account.status])
    try:
        (action.repeat if redo else action.take_back)(means)
    except Conflict:
        if not redo:
            service.journal.pass_over(action)
        raise
    service.loans.note_activity(who.tab)
    again = account.examples if isinstance(action, ModelChange | Skipping) else []
    waiting = inbox.waiting()
    return TakenBack(token, next((one.id for one in again if one.id in waiting), None))


def undo(service: Service, change: int, time: str, is_action: bool = True) -> Change:
    with service.history() as history:
        if not history.has(change, time):
            raise NotFound("the history no longer has that change")
        root, undos = history.root(change)
        label = None if undos % 2 else history.created(root.id)
        if label and (size := history.tables.counts().get(label)):
            raise Conflict(
                f"{quoted(label)} holds {counted(size, history.noun)} by now, so it would stay; "
                "undo those first, or delete the class"
            )
    with service.expecting(Expectation(sizes={label: 0} if label else {}), is_action):
        return service.classifier.undo(change)


def _undo_own(service: Service, change: Change) -> None:
    undo(service, change.id, change.time, is_action=False)


def _redo_own(service: Service, change: Change) -> None:
    with service.history() as history:
        if (undoing := history.undo_of(change.id)) is None:
            raise Conflict("it cannot be brought back")
        time = history.entries[undoing].time
    undo(service, undoing, time, is_action=False)
