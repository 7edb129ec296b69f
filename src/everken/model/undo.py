"""Taking back a change, by replaying the log without it.

Only the contents that the change touched are replayed, or their classes' whole history where a
rename is involved. A later change depends on it if that one could not then have been made.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import closing

from everken.embed.embedder import Embedder
from everken.errors import Conflict, NotFound
from everken.model import tuning
from everken.model.edit import Edit
from everken.model.history import FINAL_KINDS
from everken.model.model import Model
from everken.model.names import TextEmbeddings
from everken.model.tuned import TunedEmbeddings
from everken.results import Change
from everken.store.log import SHAPING, Action, Entry, Log, Step
from everken.store.tables import Content, Tables

_BLOCKERS_SHOWN = 5


class Replay:
    """What some steps lead to, leaving out those of the `undone` changes."""

    def __init__(
        self, steps: Iterable[Step], contents: Mapping[int, Content], undone: set[int]
    ) -> None:
        self.members: dict[int, dict[bytes, int]] = defaultdict(dict)
        """Each class's contents, by digest."""
        self.holders: dict[bytes, set[int]] = defaultdict(set)
        self.descriptions: dict[int, int] = {}
        self.impossible: set[Step] = set()
        for step in steps:
            if step.change not in undone and not self._take(step, contents):
                self.impossible.add(step)

    def places(self) -> dict[tuple[int, bytes], int]:
        """The content at each class and digest."""
        return {(id_, d): c for id_, held in self.members.items() for d, c in held.items()}

    def _take(self, step: Step, contents: Mapping[int, Content]) -> bool:
        """Carry the step out as far as it can be. Returns whether it was possible."""
        if step.action in (Action.rename, Action.rename_or_join):
            return self._rename(step)
        if step.action == Action.bury:
            return not self._exists(step.class_id)
        if step.action in SHAPING:
            return bool(self.holders[contents[step.content].digest])
        if step.action == Action.describe:
            self.descriptions[step.class_id] = step.content
        elif step.action == Action.offer:
            self.descriptions.setdefault(step.class_id, step.content)
        elif step.action != Action.sample:
            return self._place(step, contents[step.content].digest)
        return True

    def _place(self, step: Step, digest: bytes) -> bool:
        leaving = set(self.holders[digest])
        if step.action == Action.teach:
            leaving = set()
        elif step.action == Action.drop or step.former:
            leaving &= {step.former or step.class_id}
        stays = step.action == Action.move and step.class_id in leaving
        for id_ in leaving - ({step.class_id} if stays else set()):
            self._remove(id_, digest)
        if step.action in (Action.teach, Action.move):
            self._add(step.class_id, digest, step.content)
        return bool(leaving) or step.action in (Action.teach, Action.release)

    def _rename(self, step: Step) -> bool:
        old, new = step.former, step.class_id
        possible = self._exists(old) and (
            step.action == Action.rename_or_join or not self._exists(new)
        )
        for digest, content in list(self.members[old].items()):
            self._remove(old, digest)
            self._add(new, digest, content)
        if old in self.descriptions:
            self.descriptions.setdefault(new, self.descriptions.pop(old))
        return possible

    def _exists(self, id_: int) -> bool:
        return bool(self.members[id_]) or id_ in self.descriptions

    def _add(self, id_: int, digest: bytes, content: int) -> None:
        self.members[id_].setdefault(digest, content)
        self.holders[digest].add(id_)

    def _remove(self, id_: int, digest: bytes) -> None:
        del self.members[id_][digest]
        self.holders[digest].remove(id_)


def take_back(model: Model, embedder: Embedder, change: int | None, message: str | None) -> Change:
    """Without a `change`, the latest that stands and is not itself an undo."""
    spec = embedder.spec(model.require_examples())
    assert spec is not None
    texts = TextEmbeddings(embedder.choice, spec)

    def attempt() -> Change:
        with model.changing("undo", message, texts=texts) as edit:
            undo(edit, change, tuned)
        assert edit.change is not None
        return edit.change

    with closing(TunedEmbeddings(model, embedder, texts)) as tuned:
        return tuned.landing(attempt)


def undo(edit: Edit, change: int | None, tuned: TunedEmbeddings) -> None:
    tables, log = edit.tables, edit.log
    entries, undone = log.entries(), log.undone()
    root = entry = _chosen(entries, undone, change, edit.where)
    while root.undoes is not None:
        root = entries[root.undoes]
    if root.id in log.erased_tunings():
        raise Conflict(f"{edit.where}: the tuning of change {root.id} was replaced or forgotten")
    if entry.id in undone:
        raise Conflict(f"{edit.where}: change {entry.id} has been undone already")
    undone_after = log.undone(also=entry.id)
    if not (about_tuning := log.parts(undone_after).get("tuning", (0, ""))[1]):
        tuning.set_aside(edit)
    steps, contents, classes = _relevant(tables, log, root.id)
    before, after = Replay(steps, contents, undone), Replay(steps, contents, undone_after)
    blocked = {step.change for step in after.impossible - before.impossible}
    if blocked:
        raise _refusal(entry, root, blocked, entries, undone, edit.where)

    digests = {content.digest for content in contents.values()}
    held = {(m.class_id, m.content.digest): m for m in tables.members_with(digests - {None})}
    was, now = before.places(), after.places()
    tables.records.require(set(was) == set(held), "its history and examples disagree")
    edit.ledger.leave(member for place, member in held.items() if now.get(place) != was[place])
    entering = sorted((c, place[0]) for place, c in now.items() if was.get(place) != c)
    coming = [contents[content] for content, _ in entering]
    if tables.is_tuned:
        lacking = (one.row("") for one in coming if not one.tuned)
        tuned.supply(edit, lacking, advice="undo the tuning first")
        coming = edit.with_tuned(coming)
    edit.ledger.enter([(id_, one) for (_, id_), one in zip(entering, coming, strict=True)])
    edit.restore_parts(undone_after)
    described = (id_ for id_ in classes if id_ in before.descriptions | after.descriptions)
    edit.set_descriptions({id_: after.descriptions.get(id_) for id_ in described})
    edit.undoes, edit.summary = entry.id, f"Took back change {entry.id}"
    if about_tuning:
        advice = "undo the lessons that taught them first"
        tuning.bring_back(edit, tuned, about_tuning, advice, undone_after)


def _chosen(entries: dict[int, Entry], undone: set[int], change: int | None, where: str) -> Entry:
    if change is None:
        standing = [one for one in entries.values() if one.id not in undone and not one.undoes]
        if not standing:
            raise Conflict(f"{where}: has no change to undo")
        change = standing[-1].id
    if change not in entries:
        raise NotFound(f"{where}: has no change {change}")
    if (entry := entries[change]).kind in FINAL_KINDS:
        raise Conflict(f"{where}: change {change} ({entry.summary}) cannot be undone")
    return entry


def _relevant(
    tables: Tables, log: Log, change: int
) -> tuple[list[Step], dict[int, Content], set[int]]:
    """The steps that `change` can have affected, their contents, and the classes involved."""
    own = log.steps("change", [change])
    steps, contents = _about_the_same_contents(tables, log, own)
    renames = log.renames()
    classes = linked({id_ for step in steps for id_ in (step.class_id, step.former)}, renames)
    class_steps = [step for step in renames if step.class_id in classes]
    class_steps += log.steps("class", classes, only=(Action.bury, Action.describe, Action.offer))
    if any(step.change >= change and step.former for step in class_steps):
        # Whether a rename was possible turns on everything that its classes held.
        class_steps += log.steps("class", classes)
    steps, contents = _about_the_same_contents(tables, log, [*own, *class_steps], contents)
    return sorted({*steps, *renames}), contents, classes


def _about_the_same_contents(
    tables: Tables, log: Log, steps: list[Step], known: Mapping[int, Content] | None = None
) -> tuple[set[Step], dict[int, Content]]:
    contents = dict(known or {})
    named = tables.contents(step.content for step in steps if step.content not in contents)
    twins = tables.contents_of(content.digest for content in named.values())
    contents |= named | {content.id: content for content in twins}
    return {*steps, *log.steps("content", contents)}, contents


def linked(classes: set[int], renames: list[Step]) -> set[int]:
    """The classes, and all that a chain of renames joins to them."""
    classes = classes - {None}
    while more := {
        id_
        for step in renames
        if (step.class_id in classes) != (step.former in classes)
        for id_ in (step.class_id, step.former)
    }:
        classes |= more
    return classes


def _refusal(
    entry: Entry,
    root: Entry,
    blocked: set[int],
    entries: dict[int, Entry],
    undone: set[int],
    where: str,
) -> Conflict:
    if root.id in undone and root.id in blocked:
        return Conflict(
            f"{where}: change {root.id} ({root.summary}) cannot be brought back, since what it "
            "changed has been undone or forgotten"
        )
    named = [f"{id_} ({entries[id_].summary})" for id_ in sorted(blocked)[:_BLOCKERS_SHOWN]]
    more = f" and {len(blocked) - len(named)} more" if len(blocked) > len(named) else ""
    return Conflict(
        f"{where}: cannot undo change {entry.id}, since later changes depend on it: "
        f"{', '.join(named)}{more}"
    )
