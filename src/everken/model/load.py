"""Reading a model's statistics and sample. What an earlier reading has is not read again."""

from bisect import bisect_left
from itertools import compress, repeat
from typing import Any, NamedTuple

import numpy as np

from everken.encoders import EncoderSpec
from everken.heads.base import REGRESSED_EXAMPLES, REGRESSED_STRANGERS, find_head
from everken.heads.regression import corrected_classes
from everken.inference.fitted import FittedModel, unpacked
from everken.inference.held_out import MOST_HELD_OUT
from everken.maths.moments import Moments, Statistics
from everken.maths.patched import Patched, carried_over, sources_of
from everken.maths.scatter import Scatter
from everken.maths.statistics import no_classes, scatter_of
from everken.model.names import class_vectors
from everken.model.published import stored_fit
from everken.model.strangers import class_scatter, strangers_of, without_strangers
from everken.model.verify import spec_of
from everken.model.windows import without_tuning
from everken.sources.labels import UNKNOWN
from everken.store.rows import Rows
from everken.store.tables import SAMPLE_ROWS, Class, Tables
from everken.store.traffic import requirement_of


class Loaded(NamedTuple):
    fitted: FittedModel
    classes: list[Class]
    """In the order of its labels."""
    sample_seal: int


def load(tables: Tables, earlier: Loaded | None) -> Loaded | None:
    """None if there is nothing to predict."""
    if (spec := spec_of(tables)) is None:
        return None
    if tables.published:
        loaded: Loaded | None = Loaded(stored_fit(tables, spec), [], -1)
    elif loaded := _from_examples(tables, spec, earlier if earlier and earlier.classes else None):
        loaded.fitted.requirement = requirement_of(tables)
    if loaded:
        loaded.fitted.revision = tables.settings.get("revision")
    return loaded


def _from_examples(tables: Tables, spec: EncoderSpec, earlier: Loaded | None) -> Loaded | None:
    head, existing = find_head(tables.settings["head"]), tables.existing()
    if tables.has_class(UNKNOWN):
        existing.remove(tables.classes[tables.ids[UNKNOWN]])
    empty = [one for one in existing if not one.examples]
    described = class_vectors(tables, empty, spec.dim) if head.reads_names else None
    named = set() if described is None else set(compress(empty, map(any, described)))
    if not (classes := [one for one in existing if one.examples or one in named]):
        return None
    labels, sources = [one.label for one in classes], _sources(classes, earlier)
    old = earlier.fitted.given if earlier else no_classes(spec.dim, scatter=False)
    changed = [classes[n] for n in np.flatnonzero(sources < 0)]
    fresh = tables.moments([one.id for one in changed], spec.dim)[0]
    moments = Moments(*map(carried_over, old.moments, repeat(sources), fresh))
    names = _names(tables, classes, sources, old.names, spec.dim) if head.reads_names else None

    strangers, total = strangers_of(tables), int(moments.count.sum())

    def numbered(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        y = np.array([bisect_left(labels, label) for label in rows.labels], int)
        return rows.embeddings.reshape(-1, spec.dim), y

    def first(limit: int, unseen: bool = False) -> tuple[np.ndarray, np.ndarray]:
        if strangers is None:
            return numbered(tables.first_by_digest(limit, unseen))
        rows = tables.first_by_digest(limit + len(strangers), unseen)
        return numbered(without_strangers(rows, limit))

    seal, kept = tables.records.seal("sample"), unpacked(tables.blob("fit"))
    regresses = strangers is not None or (head.regresses and corrected_classes(moments.count).any())
    wanted = head.most_examples or (REGRESSED_EXAMPLES if regresses and not kept else 0)
    examples = first(wanted) if wanted else None
    if examples or strangers is not None or tables.is_tuned:
        tables.records.require_seal("sample", tables.sample_total())
        size = MOST_HELD_OUT if examples else SAMPLE_ROWS
        # A tuned encoder would flatter the examples that it was trained on.
        serve = wanted >= size and not tables.is_tuned
        z, y = examples if examples and serve else first(size, unseen=True)
        sample = z[:size], y[:size]
    else:
        sample = _same_sample(earlier, sources, seal) or numbered(tables.sample())
    scatter: Scatter | None = None
    if head.needs_scatter and total >= spec.dim:
        stored: Any = tables.scatter(spec.dim).matrix
        tables.records.require(stored is not None, "its scatter is missing")
        scatter = class_scatter(stored, strangers)
    if head.needs_scatter and scatter is None:
        every = sample if len(sample[1]) == total else first(total)
        scatter = scatter_of(*every, head.updates and total < spec.dim)
    strangers = None if strangers is None else strangers[:REGRESSED_STRANGERS]
    statistics = Statistics(moments, scatter, names, examples, strangers)
    # A small model starts afresh, so that not even its rounding depends on its history.
    memory = earlier.fitted.memory if earlier and earlier.fitted.is_large else None
    return Loaded(FittedModel(labels, statistics, sample, head, spec, memory, kept), classes, seal)


def to_audit(tables: Tables, fitted: FittedModel, limit: int) -> tuple[FittedModel, Rows]:
    """A model and its first examples. A tuned encoder has learnt their labels, wrong ones too,
    so they are judged without it."""
    rows = tables.first_by_digest(limit)
    if not tables.is_tuned:
        return fitted, rows
    rows, spec = without_tuning(tables, rows), fitted.spec.untuned()
    if not (taught := without_strangers(rows, len(rows.labels))).labels:
        return fitted, rows
    described = compress(fitted.labels, fitted.given.moments.count == 0)
    labels = sorted({*taught.labels, *described})
    examples = taught.embeddings, np.array([bisect_left(labels, one) for one in taught.labels])
    classes = [tables.classes[tables.ids[label]] for label in labels]
    names = class_vectors(tables, classes, spec.dim, untuned=True)
    found = rows.embeddings[[label == UNKNOWN for label in rows.labels]][:REGRESSED_STRANGERS]
    strangers = found if len(found) else None
    return FittedModel.from_examples(labels, examples, fitted.head, spec, names, strangers), rows


def _names(
    tables: Tables, classes: list[Class], sources: np.ndarray, old: Patched | None, dim: int
) -> Patched | None:
    if old is None:
        every = class_vectors(tables, classes, dim)
        return None if every is None else Patched.of(every)
    changed = [classes[n] for n in np.flatnonzero(sources < 0)]
    fresh = class_vectors(tables, changed, dim)
    names = carried_over(old, sources, np.zeros((len(changed), dim)) if fresh is None else fresh)
    return names if names.totals.any() else None


def _same_sample(
    earlier: Loaded | None, sources: np.ndarray, seal: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """The earlier sample, if its classes are unchanged and no other example has entered it."""
    if earlier is None or earlier.sample_seal != seal or earlier.fitted.given.examples:
        return None
    z, former = earlier.fitted.sample
    y = sources_of(former, sources)
    return (z, y) if (y >= 0).all() else None


def _sources(classes: list[Class], earlier: Loaded | None) -> np.ndarray:
    """Each class's number in `earlier`, or −1 unless it is known to be unchanged.

    Equal rows may have different moments, but `KnownClasses` keeps an unwritten one identical.
    """
    before = earlier.classes if earlier else []
    numbers = dict(zip(map(id, before), range(len(before)), strict=True))
    return np.fromiter(map(numbers.get, map(id, classes), repeat(-1)), int, len(classes))
