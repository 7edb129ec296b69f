"""Where some examples stand now. The page draws "taught", "moved" and "dismissed" from this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from everken.model.expecting import class_ids
from everken.results import example_id
from everken.serve.inbox_folder import Contents
from everken.serve.offers import NamedClass
from everken.serve.telling import History
from everken.store.log import Action


@dataclass(frozen=True)
class Holding:
    """The `classes` that hold an example, and the `author` who last put it in one. `declined`
    has the labels that were turned down for it. A `dismissed` finding is left out of audits."""

    classes: list[NamedClass]
    author: str | None
    in_inbox: bool
    skipped: bool
    declined: list[str]
    dismissed: bool


def holdings(
    history: History, inbox: Contents, declined: Mapping[str, set[str]], ids: Sequence[str]
) -> dict[str, Holding]:
    tables, log = history.tables, history.log
    contents = {one.id: one.digest for one in tables.contents_with_ids(ids)}
    numbers, dismissed = class_ids(tables), log.dismissed()
    classes: dict[str, list[NamedClass]] = {id_: [] for id_ in ids}
    for row in tables.rows_with(contents.values()).each():
        classes[example_id(row.digest)].append(NamedClass(numbers[row.label], row.label))
    steps = sorted(log.steps("content", contents, only=(Action.teach, Action.move)))
    authors = {
        example_id(contents[step.content]): history.known.authors.get(step.change)
        for step in steps
        if step.change not in history.undone
    }
    return {
        id_: Holding(
            classes=held,
            author=authors.get(id_),
            in_inbox=id_ in inbox.items,
            skipped=id_ in inbox.skipped,
            declined=sorted(declined.get(id_, ())),
            dismissed=id_ in dismissed,
        )
        for id_, held in classes.items()
    }
