"""Forgetting: examples leave their classes, and every trace of them leaves the history."""

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from everken.errors import Conflict, NotFound, counted, warn
from everken.model import tuning
from everken.model.edit import Edit, digests_with_id, no_such_class, no_such_example
from everken.model.expecting import EXPECTED
from everken.model.history import SUMMARISED_KINDS, summarise
from everken.model.model import Model
from everken.results import Example, Forgotten, example_id
from everken.sources.labels import a_few
from everken.store.leftovers import damaged_files, forget_outside, inbox_items_among
from everken.store.log import SHAPING, Action, Step, class_after
from everken.store.tables import Class, Member, Tables

Erase = Callable[[Edit], tuple[Forgotten, set[bytes]]]


def carry_out(model: Model, erase: Erase, message: str | None, dry_run: bool = False) -> Forgotten:
    with model.changing("forget", message) as edit:
        gone, erased = erase(edit)
        gone.from_inbox = inbox_items_among(model.path, erased)
        extent = sorted(erased), sorted(gone.items()), gone.tuning, gone.from_inbox
        gone.fingerprint = hashlib.sha256(repr(extent).encode()).hexdigest()
        if (expected := EXPECTED.get()) and expected.erasure not in (None, gone.fingerprint):
            raise Conflict(f"{model.name}: what this would erase has changed meanwhile")
        edit.tables.abandoned = dry_run
        if dry_run:
            return gone
        # Before the commit, since afterwards a kill would leave nothing to say what must go.
        also = forget_outside(model.path, erased) if edit.summary else []
    for note in _notes(gone, also, damaged_files(model.path)):
        warn(note)
    return gone


def forget_examples(
    edit: Edit,
    sources: Mapping[bytes, str],
    ids: Sequence[str],
    label: str | None,
    paths: Collection[bytes],
    keep_tuning: bool = False,
) -> tuple[Forgotten, set[bytes]]:
    """Returns what went, and the digests of which nothing may remain anywhere.

    `paths` are where the sources were read. What was taught from there and has since changed is
    reported as kept, and not erased, because a camera may use one name for many photos.
    """
    tables, named = edit.tables, set(sources)
    absent = _absence(tables, label)
    for id_ in ids:
        if not (found := digests_with_id(tables, id_)):
            raise no_such_example(tables, id_)
        named |= found

    def members(digests: set[bytes]) -> list[Member]:
        held = tables.members_with(digests)
        return sorted(one for one in held if label in (None, tables.classes[one.class_id].label))

    known = {content.digest for content in tables.contents_of(sources)}
    changed = {content.digest for content in tables.contents_at(paths)} if paths else set()
    kept = [_example(tables, member) for member in members(changed - named)]
    gone, erased = _forget(edit, members(named), named, [], keep_tuning)
    if absent and not gone.from_history:
        raise absent
    gone.kept, gone.unmatched = kept, [sources[one] for one in sources if one not in known]
    return gone, erased


def forget_history(edit: Edit) -> tuple[Forgotten, set[bytes]]:
    """Undone lessons, replaced descriptions, former labels and every message."""
    gone = Forgotten()
    if not edit.tables.is_tuned:
        tuning.erase(edit)
    digests = set(filter(None, edit.log.begin_afresh()))
    erased = digests - {member.content.digest for member in edit.tables.members_with(digests)}
    gone.from_history = len(erased)
    edit.summary = "Forgot the history"
    return gone, erased


def _notes(gone: Forgotten, also_erased: list[str], damaged: list[Path]) -> Iterator[str]:
    """What the user may not expect."""

    def listed(examples: Sequence[Example], limit: int) -> str:
        lines = [f"{one.id} ({one.source}, as {one.label!r})" for one in examples]
        return a_few(lines, limit, quoted=False)

    if also_erased:
        yield f"also erased {' and '.join(also_erased)}"
    if gone.tuning == "erased":
        yield (
            "also erased the tuning, since what was forgotten had shaped it; the model is untuned "
            "until you `tune` it again"
        )
    if gone.tuning == "kept":
        yield "kept the tuning, though what was forgotten had shaped it"
    if gone.unmatched and (gone or gone.from_history):
        yield (
            f"{counted(len(gone.unmatched), 'input')} matched nothing, as only the very same "
            f"content does: {a_few(gone.unmatched, quoted=False)}"
        )
    if gone.unmatched and damaged:
        yield f"{damaged[0]} may hold what the model does not; delete that file to be sure"
    if gone.spared:
        yield f"other classes keep {len(gone.spared):,} of those: {listed(gone.spared, 3)}"
    if gone.kept:
        yield (
            f"kept {counted(len(gone.kept), 'example')} from files that have changed or gone "
            f"since they were taught: {listed(gone.kept, 100)}"
        )


def _example(tables: Tables, member: Member) -> Example:
    row = member.content.row(tables.classes[member.class_id].label)
    return Example(example_id(row.digest), row.label, row.source, text=row.text)


def forget_class(edit: Edit, label: str, keep_tuning: bool = False) -> tuple[Forgotten, set[bytes]]:
    """Also erases what undone changes had put in the class, and its descriptions."""
    tables, absent = edit.tables, _absence(edit.tables, label)
    if absent and label not in tables.ids:
        raise absent
    doomed = tables.classes[tables.ids[label]]
    steps = list(_steps_leading_to(edit, doomed.id))
    contents = tables.contents(step.content for step in steps)
    texts = [content.id for content in contents.values() if content.digest is None]
    digests = {content.digest for content in contents.values() if content.digest}
    # The items of a sample that have this label go, even where a class keeps their content.
    sampled = [step.id for step in steps if step.action == Action.sample]
    members = list(tables.members(doomed.id))
    gone, erased = _forget(edit, members, digests, texts, keep_tuning, doomed)
    tables.records.delete("steps", sampled)
    if absent and not (gone.from_history or texts or sampled):
        raise absent
    return gone, erased


def _absence(tables: Tables, label: str | None) -> NotFound | None:
    """The error for a class that does not exist, to raise unless the history has some of it."""
    return None if label is None or tables.has_class(label) else no_such_class(tables, label)


def _steps_leading_to(edit: Edit, class_id: int) -> Iterator[Step]:
    """Those that put a content in the class, or in one that was later renamed to it."""
    undone = edit.log.undone()
    renames = [step for step in edit.log.renames() if step.change not in undone]
    sources = {class_id}
    for rename in reversed(renames):
        if rename.class_id in sources:
            sources.add(rename.former)
    for step in edit.log.steps("class", sources):
        if step.content and class_after(step, renames) == class_id:
            yield step


def _forget(
    edit: Edit,
    members: list[Member],
    named: set[bytes],
    texts: list[int],
    keep_tuning: bool,
    doomed: Class | None = None,
) -> tuple[Forgotten, set[bytes]]:
    tables, log = edit.tables, edit.log
    gone = Forgotten(Counter(tables.classes[member.class_id].label for member in members))
    edit.ledger.leave(members)
    left = {member.content.digest for member in members}
    staying = list(tables.members_with(named | left))
    kept = {member.content.digest: member.content.id for member in staying}
    # One that was moved out of a class is no longer among its examples.
    spared = [member for member in staying if not doomed or member.content.digest in left]
    gone.spared = [_example(tables, member) for member in spared]
    shared = [member for member in members if member.content.digest in kept]
    log.add_steps(edit.id, Action.drop, [(m.class_id, m.content.id, None) for m in shared])
    # Their steps stay, but only as steps of the copy that another class keeps.
    in_use = {member.content.id for member in tables.members_with(kept)}
    twins = {m.content.id: kept[m.content.digest] for m in shared if m.content.id not in in_use}
    moved = [step._replace(content=twins[step.content]) for step in log.steps("content", twins)]
    tables.records.replace("steps", moved)

    erased = (named | left) - set(kept)
    contents = tables.contents_of(erased)
    gone.from_history = len({content.digest for content in contents} - left)
    ids = [*(content.id for content in contents), *texts]
    sampled = {content for _, content in log.traffic()} if tables.part("requirement") else set()
    gone.from_sample = len({one.digest for one in contents if one.id in sampled} - left)
    concerned = [*ids, *(one.id for one in tables.contents_of(left - erased))]
    if log.steps("content", concerned, only=SHAPING):
        gone.tuning = "kept" if keep_tuning else "erased" if tables.is_tuned else None
        if not keep_tuning:
            tuning.erase(edit)
    purged = log.steps("content", ids)
    tables.records.delete("steps", [step.id for step in purged])
    tables.delete_contents([*ids, *twins])
    # A finding about an example goes by the example's id.
    findings = list(tables.records.having("dismissed", "finding", map(example_id, erased)))
    tables.records.delete("dismissed", [finding[0] for finding in findings])
    if doomed is not None:
        if doomed.exists:
            gone.setdefault(doomed.label, 0)
        _blank(edit, [doomed.id])
        log.add_steps(edit.id, Action.bury, [(doomed.id, None, None)])
        purged += log.steps("class", [doomed.id]) + log.steps("former", [doomed.id])
    _tidy(edit, purged, {finding[2] for finding in findings})
    if gone or gone.from_history or doomed:
        edit.summary = f"Forgot {counted(len(members) + gone.from_history, 'example')}"
        edit.summary += " and their class" if doomed else ""
    return gone, erased


def _tidy(edit: Edit, touched: list[Step], dismissals: set[int]) -> None:
    """Remove the renames, labels and changes that have nothing left to them, and the messages of
    the changes that lost something, which may speak of it."""
    tables, log = edit.tables, edit.log
    for rename in log.renames():
        if not log.has_steps(rename.former, before=rename.id):
            tables.records.delete("steps", [rename.id])
            touched.append(rename)
    classes = {id_ for step in touched for id_ in (step.class_id, step.former) if id_}
    _blank(edit, [id_ for id_ in classes if not (log.has_steps(id_) or log.steps("former", [id_]))])
    entries, removed = log.entries(), set()
    changes = {step.change for step in touched} | dismissals
    # A change of head that came with a lesson, just before it, has the lesson's message.
    changes |= {e.id for e in entries.values() if e.kind == "head" and e.id + 1 in changes}
    for entry in entries.values():
        if entry.undoes in removed:
            removed.add(entry.id)
        elif entry.id in changes or entry.undoes in changes:
            changes.add(entry.id)
            rewritten = entry.kind in SUMMARISED_KINDS
            if summary := summarise(tables, entry.id, entry.kind) if rewritten else entry.summary:
                tables.records.replace("changes", [entry._replace(summary=summary, message=None)])
            else:
                removed.add(entry.id)
    tables.records.delete("changes", removed)
    tables.records.delete("authors", removed)
    tables.records.delete(
        "parts", [p[0] for p in tables.records.having("parts", "change", removed)]
    )
    edit.restore_parts(log.undone())


def _blank(edit: Edit, ids: Iterable[int]) -> None:
    """The rows stay, so that no other class is ever given their ids."""
    classes = [edit.tables.classes[id_] for id_ in ids]
    edit.tables.delete_contents([one.name for one in classes if one.name])
    edit.tables.put_classes([Class(one.id, None) for one in classes])  # type: ignore[arg-type]
