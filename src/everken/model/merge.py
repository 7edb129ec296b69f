"""Merging models. The result is the same in any order, so a clash between them is refused."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from everken.embed.embedder import Embedder
from everken.encoders import EncoderSpec, require_same
from everken.errors import Conflict, counted, option
from everken.model import tuning
from everken.model.edit import Edit
from everken.model.model import Founding, Model
from everken.model.names import TextEmbeddings, descriptions, stored_embeddings, uses_names
from everken.model.requirement import distinct, require
from everken.model.staging import Staging
from everken.model.teach import concluded, conflicts_note, embed_names
from everken.model.tuned import TunedEmbeddings
from everken.model.verify import spec_of, weights_of
from everken.results import Lesson
from everken.sources.labels import a_few
from everken.store.log import PARTS, Action, Log
from everken.store.rows import Rows
from everken.store.tables import Content
from everken.store.traffic import traffic

Descriptions = Mapping[str, str | None]
_UNTUNED = "the models do not share one tuning, so the result is untuned until you `tune` it"


class _Offer(NamedTuple):
    """What another model brings, apart from its examples."""

    name: str
    spec: EncoderSpec
    described: Descriptions
    dismissed: set[str]
    parts: dict[str, Any]
    traffic: Rows
    weights: bytes
    shaped: dict[bytes, Action]


def merge(
    model: Model,
    embedder: Embedder,
    others: list[Model],
    message: str | None,
    head: str | None,
    names: bool,
) -> Lesson:
    """`head` and `names=False` are the caller's choices, which settle a clash of settings."""
    founding = _founding(model, embedder.spec(), others, head, names)
    others = [other for other in others if not other.is_same(model)]
    texts = TextEmbeddings(embedder.choice, founding.spec.untuned())

    def change() -> Lesson:
        lesson = Lesson()
        with model.changing("merge", message, founding, texts) as edit:
            _agreed([(model.name, descriptions(edit.tables)), *offered])
            for other in others:
                model.restrict(other.path)
            own = [] if edit.founded else [spec_of(edit.tables) or founding.spec]
            tunings = {spec.tuning for spec in (*own, *(offer.spec for offer in offers))}
            if len(tunings) > 1:
                edit.set_part("tuning", None)
                tuning.set_aside(edit)
            sample = distinct([traffic(edit.tables), *(offer.traffic for offer in offers)])
            tuned.supply(edit, (row for rows in staging.chunks() for row in rows.each()))
            notes = _land(edit, staging, described, texts, lesson)
            _join_settings(edit, offers, sample)
            if len(tunings) > 1:
                notes.append(
                    _UNTUNED + "; `undo` takes the merge back" * bool(own and own[0].tuning)
                )
            elif any(tunings):
                _share_tuning(edit, tuned, offers)
            if staging or described:
                dismissed = set().union(*(offer.dismissed for offer in offers))
                edit.log.dismiss(sorted(dismissed - edit.log.dismissed()), edit.id)
        return concluded(lesson, edit, notes)

    with (
        closing(Staging(model.path)) as staging,
        closing(TunedEmbeddings(model, embedder, texts)) as tuned,
    ):
        # They are read before this model is locked, or crossed merges would wait for each other.
        offers = [_read(other, staging, tuned) for other in others]
        described = _agreed(offered := [(offer.name, offer.described) for offer in offers])
        embed_names(model, texts, {*staging.labels(), *described}, founding.names)
        texts.embed(text or label for label, text in described.items())
        return tuned.landing(change)


def _read(other: Model, staging: Staging, tuned: TunedEmbeddings) -> _Offer:
    """Its examples go to `staging`, and their tuned embeddings and its names to `tuned`."""
    with other.reading() as tables:
        spec, log, weights, shaped = spec_of(tables), Log(tables), b"", {}
        assert spec is not None
        staging.gather(tables.as_encoded(tuned=False))
        tuned.texts.update(stored_embeddings(tables))
        if spec.tuning:
            weights, shaped = weights_of(tables, spec), log.shaped()
            tuned.add(spec, [traffic(tables, tuned=True)])
            tuned.add(spec, tables.as_encoded(tuned=True))
            names = stored_embeddings(tables, untuned=False)
            tuned.texts.tuned |= {(spec.tuning, text): z for text, z in names.items()}
        parts = {name: value for name in PARTS if (value := tables.part(name)) is not None}
        described, dismissed = descriptions(tables), log.dismissed()
        return _Offer(
            other.name, spec, described, dismissed, parts, traffic(tables), weights, shaped
        )


def _join_settings(edit: Edit, offers: list[_Offer], sample: Rows) -> None:
    """The highest precision, on all of their samples, and the columns if nothing disputes them."""
    own = edit.tables.part
    requirements = [own("requirement"), *(offer.parts.get("requirement") for offer in offers)]
    require(edit, max((one["precision"] for one in requirements if one), default=None), sample)
    columns = [offer.parts["columns"] for offer in offers if "columns" in offer.parts]
    if columns and not own("columns") and all(one == columns[0] for one in columns):
        edit.set_part("columns", columns[0])


def _share_tuning(edit: Edit, tuned: TunedEmbeddings, offers: list[_Offer]) -> None:
    """All have one tuning. A new model takes it, and any learns what else shaped it."""
    known = edit.log.shaped()
    shaped = {d: how for offer in offers for d, how in offer.shaped.items() if d not in known}
    tuning.record_shaping(edit, shaped)
    if not edit.tables.is_tuned:
        tuning.adopt(edit, tuned, offers[0].weights, offers[0].parts["tuning"])


def _founding(
    model: Model, spec: EncoderSpec | None, others: list[Model], head: str | None, names: bool
) -> Founding:
    """A model that exists keeps its head. A new one takes what the others agree on."""
    specs = [other.require_examples().untuned() for other in others]
    # False sorts first, so a new model reads windows only if all of them do.
    spec = spec.untuned() if spec else min(specs, key=lambda s: (bool(s.windows), s.to_json()))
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
    sampled = {id_ for id_, _ in edit.log.traffic()} if tables.part("requirement") else set()
    retired = {c for c, id_ in tables.ids.items() if not (tables.has_class(c) or id_ in sampled)}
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
    steps = edit.log.steps("content", digests, only=(Action.teach, Action.move))
    earlier = {(step.class_id, digests[step.content]) for step in steps if step.change < edit.id}
    return [
        f"{content.source} as {edit.tables.classes[id_].label!r}"
        for id_, content in places
        if (id_, content.digest) in earlier
    ]
