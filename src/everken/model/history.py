"""The log of changes as people read it."""

from collections.abc import Container

from everken.errors import counted
from everken.results import Change
from everken.sources.labels import UNKNOWN
from everken.store.log import Action, Entry, Log
from everken.store.tables import Tables

FINAL_KINDS = ("forget", "head", "reencode")
_VERBS = {"lesson": "Taught", "merge": "Merged in", "relabel": "Moved", "description": "Described"}
SUMMARISED_KINDS = (*_VERBS, "rename")
_LABELS_SHOWN = 3


def changes(tables: Tables) -> list[Change]:
    """Newest first."""
    log = Log(tables)
    entries, authors = log.entries(), log.authors()
    undone, erased = log.undone(entries=entries), log.erased_tunings()
    return [change_of(e, undone, erased, authors.get(e.id)) for e in reversed(entries.values())]


def change_of(
    entry: Entry,
    undone: Container[int] = (),
    erased: Container[int] = (),
    author: str | None = None,
) -> Change:
    final = entry.kind in FINAL_KINDS or entry.id in erased
    return Change(*entry, undone=entry.id in undone, final=final, author=author)


def summarise(tables: Tables, change: int, kind: str) -> str | None:
    """From the steps alone, so that it can be written again once some are forgotten.

    None if the change has no steps.
    """

    def named(label: str | None) -> str:
        return "a forgotten class" if label is None else repr(label)

    if kind not in SUMMARISED_KINDS:
        return None
    log, known = Log(tables), tables.classes
    ids, examples = log.tally(change)
    if not ids:
        brought_parts = kind == "merge" and tables.records.select(
            "parts", "WHERE change = ?", change
        )
        return "Merged in another model's settings" if brought_parts else None
    if kind == "rename":
        (step,) = log.steps("change", [change])
        verb = "Renamed" if step.action == Action.rename else "Joined"
        return f"{verb} {named(known[step.former].label)} to {named(known[step.class_id].label)}"
    labels = {known[id_].label for id_ in ids}
    few = len(labels) <= _LABELS_SHOWN
    classes = ", ".join(sorted(map(named, labels))) if few else counted(len(labels), "class")
    if not examples:
        return f"{_VERBS[kind]} {classes}"
    if labels == {UNKNOWN} and kind != "relabel":
        return f"{_VERBS[kind]} {counted(examples, 'stranger')}"
    link = "to" if kind == "relabel" else "of"
    return f"{_VERBS[kind]} {counted(examples, 'example')} {link} {classes}"
