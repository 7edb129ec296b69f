"""Merging models. The result is the same in any order, so a clash between them is refused."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from everken.embed.embedder import Embedder
from everken.encoders import EncoderSpec, require_same
from everken.errors import Conflict, counted, option
from everken.model.edit import Edit
from everken.model.model import Founding, Model
from everken.model.names import TextEmbeddings, descriptions, stored_embeddings, uses_names
from everken.model.staging import Staging
from everken.model.teach import concluded, conflicts_note, name_embeddings
from everken.results import Lesson
from everken.sources.labels import a_few
from everken.store.log import Action, Log
from everken.store.tables import Content

Descriptions = Mapping[str, str | None]


def merge(
    model: Model,
    embedder: Embedder,
    others: list[Model],
    message: str | None,
    head: str | None,
    names: bool,
) -> Lesson:
    """`head` and `names=False` are the caller's choices, which settle a clash of settings."""
    lesson = Lesson()
    founding = _founding(model, embedder.spec(), others, head, names)
    others = [other for other in others if not other.is_same(model)]
    offered: list[tuple[str, Descriptions]] = []
    known: dict[str, np.ndarray] = {}
    dismissed: set[str] = set()
    with Staging(model.path) as staging:
        # They are read before this model is locked, or crossed merges would wait for each other.
        for other in others:
            with other.reading() as tables:
                staging.gather(tables.chunks())
                known |= stored_embeddings(tables)
                dismissed |= Log(tables).dismissed()
                offered.append((other.name, descriptions(tables)))
        described = _agreed(offered)
        labels = {*staging.labels(), *described}
        texts = name_embeddings(model, embedder, founding.spec, labels, founding.names, known)
        texts.embed(text or label for label, text in described.items())
        with model.changing("merge", message, founding, texts) as edit:
            _agreed([(model.name, descriptions(edit.tables)), *offered])
            for other in others:
                model.restrict(other.path)
            notes = _land(edit, staging, described, texts, lesson)
            if staging or described:
                edit.log.dismiss(sorted(dismissed - edit.log.dismissed()), edit.id)
    return concluded(lesson, edit, notes)


def _founding(
    model: Model, spec: EncoderSpec | None, others: list[Model], head: str | None, names: bool
) -> Founding:
    """A model that exists keeps its head. A new one takes what the others agree on."""
    specs = [other.require_spec() for other in others]
    spec = spec or min(specs, key=lambda spec: spec.to_json())
    for other, theirs in zip(others, specs, strict=True):
        require_same(spec, theirs, other.name)
    is_new = model.spec() is None
    heads, naming = {}, {}
    for one in others if is_new else [model, *others]:
        with one.reading() as tables:
            heads[tables.settings["head"]] = naming[uses_names(tables)] = one.name
    if names and len(naming) > 1:
        raise Conflict(
            f"{naming[True]} uses its labels as descriptions, and {naming[False]} does not; merge "
            f"them into a model without names, with {option('no_names')} (names=False in Python)"
        )
    if is_new and head is None:
        if len(heads) > 1:
            raise Conflict(f"{_clash(heads, 'has the head')}; choose one with {option('head')}")
        (head,) = heads
    return Founding(spec, head, names and all(naming))


def _agreed(models: Sequence[tuple[str, Descriptions]]) -> dict[str, str | None]:
    """Each described class's description. Words of any kind win over the bare label."""
    wordings: dict[str, dict[str | None, str]] = {}
    for name, described in models:
        for label, text in described.items():
            wordings.setdefault(label, {})[text] = name
    agreed = {}
    for label, texts in sorted(wordings.items()):
        if len(own := {t: name for t, name in texts.items() if t not in (None, label)}) > 1:
            raise Conflict(
                f"{_clash(own, f'describes {label!r} as')}; make them agree with `describe`"
            )
        agreed[label] = next(iter(own), None)
    return agreed


def _clash(holders: Mapping[Any, str], verb: str) -> str:
    first, second, *_ = (f"{name} {verb} {value[:80]!r}" for value, name in holders.items())
    return f"{first}, and {second}"


def _land(
    edit: Edit, staging: Staging, described: Descriptions, texts: TextEmbeddings, lesson: Lesson
) -> list[str]:
    """Returns notes on what may not have been meant."""
    tables = edit.tables
    # A label that the model knows but no longer has was renamed, emptied or undone here.
    retired = {label for label in tables.ids if not tables.has_class(label)}
    returned: list[str] = []
    for rows in staging.chunks():
        returned += _once_held(edit, edit.teach(rows, lesson))
    lesson.new_classes += [label for label in described if not tables.has_class(label)]
    edit.describe({label: text for label, text in described.items() if text}, texts)
    edit.describe({label: None for label, t in described.items() if not t}, texts, Action.offer)
    notes = [conflicts_note(lesson)]
    if classes := sorted(retired & set(lesson.new_classes)):
        notes.append(f"brought back {a_few(classes)}, which this model had renamed or removed")
    if returned:
        notes.append(
            f"brought back {counted(len(returned), 'example')} under a label that this model had "
            f"corrected or undone, such as {returned[0]}; `undo` takes the merge back"
        )
    return [note for note in notes if note]


def _once_held(edit: Edit, places: list[tuple[int, Content]]) -> list[str]:
    """Those of the new places that an earlier change had filled, and a later one emptied."""
    contents = edit.tables.contents_of(content.digest for _, content in places)
    digests = {content.id: content.digest for content in contents}
    steps = edit.log.steps("content", digests)
    earlier = {(step.class_id, digests[step.content]) for step in steps if step.change < edit.id}
    return [
        f"{content.source} as {edit.tables.classes[id_].label!r}"
        for id_, content in places
        if (id_, content.digest) in earlier
    ]
