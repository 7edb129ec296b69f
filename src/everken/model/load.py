"""Reading a model's statistics and sample. What an earlier reading has is not read again."""

from bisect import bisect_left
from itertools import compress, repeat
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from everken.heads.base import find_head
from everken.inference.fitted import FittedModel
from everken.maths.moments import Moments, Statistics
from everken.maths.patched import carried_over, new_numbers, patched
from everken.maths.statistics import scatter_of
from everken.model.names import class_vectors
from everken.model.verify import spec_of
from everken.store.rows import Rows
from everken.store.tables import Class, Tables


class Loaded(NamedTuple):
    fitted: FittedModel
    classes: list[Class]
    """In the order of its labels."""
    sample_seal: int


def load(tables: Tables, earlier: Loaded | None) -> Loaded | None:
    """None if there is nothing to predict."""
    if (spec := spec_of(tables)) is None:
        return None
    head, classes = find_head(tables.settings["head"]), tables.existing()
    names = class_vectors(tables, classes, spec.dim) if head.reads_names else None
    scored = np.array(list(map(attrgetter("examples"), classes)), bool)
    if names is not None:
        scored |= names.any(axis=1)
        names = names[scored]
    if not scored.any():
        return None
    classes = list(compress(classes, scored.tolist()))
    labels = list(map(attrgetter("label"), classes))

    def numbered(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        y = np.array([bisect_left(labels, label) for label in rows.labels], int)
        return rows.embeddings.reshape(-1, spec.dim), y

    sources = _sources(classes, earlier)
    if earlier is None or sources.max() < 0:
        earlier = None
        moments = Moments(*tables.moments([one.id for one in classes], spec.dim)[0])
    else:
        changed = [classes[n].id for n in np.flatnonzero(sources < 0)]
        old, new = earlier.fitted.given.moments, Moments(*tables.moments(changed, spec.dim)[0])
        moments = Moments(
            carried_over(old.count, sources, new.count),
            patched(old.mean, sources, new.mean),
            patched(old.squares, sources, new.squares),
        )

    seal, scatter = tables.records.seal("sample"), None
    sample = _same_sample(earlier, sources, seal) or numbered(tables.sample())
    if head.needs_scatter and (total := int(moments.count.sum())) < spec.dim:
        examples = sample if len(sample[1]) == total else numbered(tables.first_by_digest(total))
        scatter = scatter_of(*examples, head.takes_factored_scatter)
    elif head.needs_scatter:
        scatter = tables.scatter(spec.dim).matrix
        tables.records.require(scatter is not None, "its scatter is missing")
    kept = numbered(tables.first_by_digest(head.most_examples)) if head.most_examples else None
    statistics = Statistics(moments, scatter, names, kept)
    fitted = FittedModel(labels, statistics, sample, head, spec)
    if earlier:
        fitted.follow(earlier.fitted, sources)
    return Loaded(fitted, classes, seal)


def _same_sample(
    earlier: Loaded | None, sources: np.ndarray, seal: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """The earlier sample, if its classes are unchanged and no other example has entered it."""
    if earlier is None or earlier.sample_seal != seal:
        return None
    z, former = earlier.fitted.sample
    y = new_numbers(sources, len(earlier.classes))[former]
    return (z, y) if (y >= 0).all() else None


def _sources(classes: list[Class], earlier: Loaded | None) -> np.ndarray:
    """Each class's number in `earlier`, or −1 unless it is known to be unchanged.

    Equal rows may have different moments, but `KnownClasses` keeps an unwritten one identical.
    """
    before = earlier.classes if earlier else []
    numbers = dict(zip(map(id, before), range(len(before)), strict=True))
    return np.fromiter(map(numbers.get, map(id, classes), repeat(-1)), int, len(classes))
