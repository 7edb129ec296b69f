"""Adding to a model: a staged lesson, descriptions, or all that other models hold."""

import numpy as np

from everken.classifier.checking import require_sound_version_1
from everken.classifier.editing import Edit
from everken.classifier.intake import Intake
from everken.classifier.loading import edition_of
from everken.classifier.model import Founding, Model
from everken.classifier.naming import TextEmbeddings, descriptions, stored_embeddings, uses_names
from everken.classifier.results import Change, Lesson
from everken.classifier.staging import Staging
from everken.encoders import EncoderSpec, require_same
from everken.errors import EverkenError, counted, option, warn
from everken.maths.moments import Moments
from everken.maths.scales import scale_warning
from everken.sources.advice import nested_twins
from everken.sources.labels import a_few
from everken.store.log import Action, Log
from everken.store.tables import Content

_CLASSES_FOR_SCALE = 64


def land(
    edit: Edit, staging: Staging, lesson: Lesson, *, relabel: bool, vectors: bool
) -> list[str]:
    """Returns notes on what may not have been meant. `vectors` are the user's own."""
    before = edit.tables.existing()
    if relabel:
        wanted: dict[bytes, set[str]] = {}
        for rows in staging.chunks():
            edit.log_release(rows)
            for digest, label in zip(rows.digests, rows.labels, strict=True):
                wanted.setdefault(digest, set()).add(label)
        lesson.relabelled = edit.release(wanted)
    some = [one.id for one in before[:_CLASSES_FOR_SCALE] if edit.tables.classes[one.id].examples]
    taught = Moments(*edit.tables.moments(some, edit.ledger.dim)[0]) if some and vectors else None
    scale = None
    for rows in staging.chunks():
        if edit.teach(rows, lesson) and vectors:
            scale = scale or scale_warning(taught, rows.embeddings, rows.labels, rows.sources)
    twins = nested_twins(lesson.new_classes, [one.label for one in before])
    return [note for note in (_conflicts(lesson), scale, twins) if note]


def concluded(lesson: Lesson, edit: Edit, notes: list[str]) -> Lesson:
    lesson.change = edit.change.id if edit.change else None
    for note in notes:
        warn(note)
    return lesson


def require_names(intake: Intake) -> EncoderSpec:
    if (spec := intake.spec()) is not None and spec.reads_names:
        return spec
    problem = "a new model needs" if spec is None else f"{spec.name} is not"
    remedy = option("encoder") if intake.model.spec() is None else "`reencode`"
    raise EverkenError(
        f"{intake.model.name}: {problem} an encoder that reads descriptions; "
        f"choose siglip2 or text with {remedy}"
    )


def describe(
    intake: Intake, described: dict[str, str | None], message: str | None, founding: Founding
) -> Change | None:
    """With an encoder that reads no text, this only makes classes that wait for examples."""
    with intake.model.reading() as tables:
        names, own = uses_names(tables, founding.names), descriptions(tables)
    # A bare label declares its class, and leaves any better description alone.
    described = {label: text for label, text in described.items() if text or not own.get(label)}
    if founding.spec.reads_names and not names:
        described = {label: text or label for label, text in described.items()}
    texts = intake.texts(founding.spec, described, founding.names)
    texts.embed(described.values())
    with intake.model.changing("description", message, founding, texts) as edit:
        edit.describe(described, texts)
    return edit.change


def merge(intake: Intake, others: list[Model], message: str | None, head: str | None) -> Lesson:
    """A new model takes its settings from the first of the others."""
    model, lesson = intake.model, Lesson()
    spec = intake.spec() or others[0].require_spec()
    for other in others:
        require_same(spec, other.require_spec(), other.name)
    with others[0].reading() as tables:
        first = Founding(spec, tables.settings["head"], uses_names(tables), edition_of(tables))
    founding = first._replace(head=head or (first.head if model.spec() is None else None))
    described: dict[str, str | None] = {}
    known: dict[str, np.ndarray] = {}
    dismissed: set[str] = set()
    with Staging(model.path) as staging:
        # They are read before this model is locked, or crossed merges would wait for each other.
        for other in (other for other in others if not other.is_same(model)):
            with other.reading() as tables:
                require_sound_version_1(tables)
                staging.gather(tables.chunks())
                known |= stored_embeddings(tables)
                dismissed |= Log(tables).dismissed()
                described |= {
                    c: described.get(c) or text for c, text in descriptions(tables).items()
                }
        texts = intake.texts(spec, {*staging.labels(), *described}, founding.names, known)
        texts.embed(described.values())
        with model.changing("merge", message, founding, texts) as edit:
            notes = _land_merge(edit, staging, described, texts, lesson)
            if staging or described:
                edit.log.dismiss(sorted(dismissed - edit.log.dismissed()), edit.id)
    return concluded(lesson, edit, notes)


def _land_merge(
    edit: Edit,
    staging: Staging,
    described: dict[str, str | None],
    texts: TextEmbeddings,
    lesson: Lesson,
) -> list[str]:
    """Returns notes, as `land` does."""
    tables, own = edit.tables, descriptions(edit.tables)
    # A label that the model knows but no longer has was renamed, emptied or undone here.
    retired = {label for label in tables.ids if not tables.has_class(label)}
    returned: list[str] = []
    for rows in staging.chunks():
        returned += _once_held(edit, edit.teach(rows, lesson))
    lesson.new_classes += [label for label in described if not tables.has_class(label)]
    edit.describe(described, texts, Action.offer)
    notes = [_conflicts(lesson)]
    if classes := sorted(retired & set(lesson.new_classes)):
        notes.append(f"brought back {a_few(classes)}, which this model had renamed or removed")
    if returned:
        notes.append(
            f"brought back {counted(len(returned), 'example')} under a label that this model had "
            f"corrected or undone, such as {returned[0]}; `undo` takes the merge back"
        )
    if differing := [
        label for label, text in described.items() if text and own.get(label, text) != text
    ]:
        notes.append(f"kept this model's own description of {a_few(differing)}")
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


def _conflicts(lesson: Lesson) -> str | None:
    if not lesson.conflicts:
        return None
    more = f" (and {len(lesson.conflicts) - 1} more)" if lesson.conflicts[1:] else ""
    return f"{lesson.conflicts[0]}{more}; kept both, where {option('relabel')} would move it"
