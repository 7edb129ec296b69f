"""Storing a required precision, with the sample of traffic that it is measured on."""

from collections.abc import Iterable
from contextlib import closing

from everken.embed.embedder import Embedder
from everken.embed.job import Job
from everken.errors import EverkenError
from everken.model.edit import Edit
from everken.model.model import Model, checked_message
from everken.model.names import TextEmbeddings
from everken.model.tuned import TunedEmbeddings
from everken.results import Change
from everken.sources.items import Part
from everken.store.rows import Rows
from everken.store.traffic import traffic


def store_requirement(
    model: Model,
    embedder: Embedder,
    precision: float | None,
    parts: Iterable[Part] | None,
    job: Job,
    message: str | None = None,
    most: int = 10_000,
) -> Change | None:
    """A `precision` of None ends the requirement. `parts` are its labelled sample, of which the
    `most` with the lowest digests are kept. None keeps the sample that stands."""
    message, spec = checked_message(message), embedder.spec(model.require_examples())
    assert spec is not None
    texts, sample = TextEmbeddings(embedder.choice, spec), Rows.of([])

    def change() -> Change | None:
        with model.changing("requirement", message) as edit:
            rows = traffic(edit.tables) if parts is None and precision is not None else sample
            tuned.supply(edit, (), optional=() if parts is None else rows.each())
            if require(edit, precision, rows):
                edit.summary = _summary(precision, len(rows.labels))
        return edit.change

    with closing(TunedEmbeddings(model, embedder, texts)) as tuned:
        if parts and precision is not None:
            sample = _first(tuned.embed_both(spec, parts, job), most)
            if not sample.labels:
                raise EverkenError("there are no usable examples in the sample")
        return tuned.landing(change)


def require(edit: Edit, precision: float | None, sample: Rows) -> bool:
    """Returns whether that is other than what stood."""
    required = None if precision is None else {"precision": precision}
    if required == edit.tables.part("requirement") and _keys(sample) == _keys(traffic(edit.tables)):
        return False
    edit.set_part("requirement", required)
    edit.keep_traffic(sample)
    return True


def distinct(chunks: Iterable[Rows]) -> Rows:
    """Each content once under each label, in digest order."""
    rows = Rows.joined(chunks)
    places = {key: place for place, key in enumerate(zip(rows.digests, rows.labels, strict=True))}
    return rows.pick([places[key] for key in sorted(places)])


def _first(chunks: Iterable[Rows], most: int) -> Rows:
    kept, count = [], 0
    for rows in chunks:
        kept.append(rows)
        if (count := count + len(rows.labels)) > 2 * most:
            kept, count = [distinct(kept).pick(slice(most))], most
    return distinct(kept).pick(slice(most))


def _keys(rows: Rows) -> set[tuple[bytes, str]]:
    return set(zip(rows.digests, rows.labels, strict=True))


def _summary(precision: float | None, sampled: int) -> str:
    if precision is None:
        return "Ended the required precision"
    return f"Required a precision of {100 * precision:g}%" + " on a sample of traffic" * bool(
        sampled
    )
