"""The log of changes as people read it."""

from everken.classifier.results import Change
from everken.errors import counted
from everken.store.log import Action, Entry, Log
from everken.store.tables import Tables

FINAL_KINDS = ("forget", "head", "reencode")
_VERBS = {"lesson": "Taught", "merge": "Merged in", "relabel": "Moved", "description": "Described"}
SUMMARISED_KINDS = (*_VERBS, "rename")
_LABELS_SHOWN = 3


def changes(tables: Tables) -> list[Change]:
    """Newest first."""
    log = Log(tables)
    undone = log.undone()
    return [change_of(entry, entry.id in undone) for entry in reversed(log.entries().values())]


def change_of(entry: Entry, undone: bool = False) -> Change:
    return Change(*entry, undone=undone, final=entry.kind in FINAL_KINDS)


def summarise(tables: Tables, change: int, kind: str) -> str | None:
    """From the steps alone, so that it can be written again once some are forgotten.

    None if the change has no steps.
    """

    def named(id_: int) -> str:
        label = tables.classes[id_].label
        return "a forgotten class" if label is None else repr(label)

    if kind not in SUMMARISED_KINDS:
        return None
    if not (groups := [group for group in Log(tables).tally(change) if group[1] is not None]):
        return None
    if kind == "rename":
        action, new, old, *_ = groups[0]
        verb = "Renamed" if action == Action.rename else "Joined"
        return f"{verb} {named(old)} to {named(new)}"
    names = sorted({named(group[1]) for group in groups})
    classes = ", ".join(names) if len(names) <= _LABELS_SHOWN else counted(len(names), "class")
    examples = sum(n for action, _, _, n in groups if action in (Action.teach, Action.move))
    if not examples:
        return f"{_VERBS[kind]} {classes}"
    link = "to" if kind == "relabel" else "of"
    return f"{_VERBS[kind]} {counted(examples, 'example')} {link} {classes}"
