"""A model's tuning: adopting one, setting it aside, bringing it back and erasing it.

A model stores one tuning at most. It stands, or waits in the history for an undo to bring it back.
Every content keeps its untuned embedding, so setting it aside needs no originals.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from everken.embed.embedder import Embedder
from everken.embed.job import Progress
from everken.encoders import EncoderSpec
from everken.errors import Conflict, option
from everken.model.edit import Edit
from everken.model.model import Model
from everken.model.names import TextEmbeddings, tunes_names, untuned_texts
from everken.model.tuned import TunedEmbeddings
from everken.model.verify import spec_of
from everken.results import Change
from everken.store.log import SHAPING, Action
from everken.store.records import in_chunks
from everken.store.rows import Row, Rows
from everken.store.tables import Tables


def apply_tuning(
    model: Model,
    embedder: Embedder,
    weights: bytes,
    shaped_by: Collection[bytes],
    about: Mapping[str, Any],
    *,
    checked: Collection[bytes] = (),
    known: Iterable[Rows] = (),
    root: Path | None = None,
    progress: Progress | None = None,
    check: Callable[[Tables], None] | None = None,
    message: str | None = None,
    summary: str = "Tuned the encoder",
) -> Change:
    """Move the model to its encoder with these changes to the `weights`, in one change.

    It was trained on the examples with the digests `shaped_by`, and judged on `checked`. `known`
    are rows that the tuned encoder has made already. The rest are made from their originals.
    `check` may refuse the model as it is by then.
    """
    base = embedder.spec(model.require_examples())
    assert base is not None
    texts = TextEmbeddings(embedder.choice, base.untuned())
    shaped = dict.fromkeys(checked, Action.check) | dict.fromkeys(shaped_by, Action.train)

    def change() -> Change:
        with model.changing("tuning", message, texts=texts) as edit:
            if check:
                check(edit.tables)
            erase(edit)
            if not record_shaping(edit, shaped):
                raise Conflict(
                    f"{model.name}: an example that shaped the tuning is gone; tune it again"
                )
            advice = f"name a folder to search with {option('root')}, or forget them"
            adopt(edit, tuned, weights, about, advice)
            edit.summary = summary
        assert edit.change is not None
        return edit.change

    with closing(TunedEmbeddings(model, embedder, texts, root, progress)) as tuned:
        tuned.add(base.tuned(weights), known)
        return tuned.landing(change)


def adopt(
    edit: Edit, tuned: TunedEmbeddings, weights: bytes, about: Mapping[str, Any], advice: str = ""
) -> None:
    """In a model that stores no tuning."""
    edit.tables.set_blob("tuning", weights)
    edit.set_part("tuning", dict(about))
    bring_back(edit, tuned, edit.tables.settings["tuning"], advice)


def record_shaping(edit: Edit, shaped: Mapping[bytes, Action]) -> bool:
    """Returns whether the model's classes hold all of those examples."""
    held = {m.content.digest: m.content.id for m in edit.tables.members_with(shaped)}
    for action in SHAPING:
        steps = [(None, id_, None) for digest, id_ in held.items() if shaped[digest] == action]
        edit.log.add_steps(edit.id, action, steps)
    return len(held) == len(shaped)


def bring_back(
    edit: Edit, tuned: TunedEmbeddings, about: str, advice: str = "", undone: set[int] | None = None
) -> None:
    """Make the stored tuning stand, if it does not, and embed what has no tuned embedding yet."""
    tables = edit.tables
    tables.set_setting("tuning", about)
    if not _spec(tables).tuning:
        tables.set_setting("encoder", _spec(tables).tuned(tables.blob("tuning") or b"").to_json())
        edit.ledger.change_embeddings()
    examples, traffic = _without_tuned(tables), {content for _, content in edit.log.traffic(undone)}
    traffic -= set(tables.extras("tuned", traffic))
    tuned.supply(edit, _rows(tables, examples), _rows(tables, traffic), advice)
    for some in in_chunks(sorted(examples | traffic)):
        edit.with_tuned(list(tables.contents(some).values()))


def set_aside(edit: Edit) -> None:
    """Go back to the untuned encoder. The tuning stays stored."""
    if (spec := _spec(edit.tables)).tuning or edit.tables.is_tuned:
        edit.tables.set_setting("tuning", "")
        edit.tables.set_setting("encoder", spec.untuned().to_json())
        edit.ledger.change_embeddings()


def erase(edit: Edit) -> None:
    """Remove the stored tuning, and all that was made with it."""
    records = edit.tables.records
    set_aside(edit)
    if weights := edit.tables.blob("tuning"):
        edit.erased_tuning = _spec(edit.tables).tuned(weights)
    edit.tables.set_blob("tuning", None)
    records.clear("tuned")
    records.clear("tuned_windows")
    records.delete("parts", [row[0] for row in records.select("parts", "WHERE name = 'tuning'")])
    steps = records.select("steps", "WHERE action IN (?, ?)", *SHAPING)
    records.delete("steps", [step[0] for step in steps])


def is_whole(tables: Tables) -> bool:
    """Whether a salvaged model has all that its tuning needs, or has none."""
    spec, weights = _spec(tables), tables.blob("tuning")
    if not (spec.tuning or tables.is_tuned):
        return bool(weights) or not tables.records.select("parts", "WHERE name = 'tuning'")
    if not (weights and tables.is_tuned and spec.tuned(weights) == spec):
        return False
    return not (_without_tuned(tables) or (tunes_names(spec) and untuned_texts(tables)))


def _without_tuned(tables: Tables) -> set[int]:
    query = "SELECT content FROM examples WHERE content NOT IN (SELECT content FROM tuned)"
    return {content for (content,) in tables.records.connection.execute(query)}


def _rows(tables: Tables, contents: Collection[int]) -> Iterator[Row]:
    for some in in_chunks(sorted(contents)):
        yield from (content.row("") for content in tables.contents(some).values())


def _spec(tables: Tables) -> EncoderSpec:
    spec = spec_of(tables)
    assert spec is not None
    return spec
