"""Seeded few-shot episodes, and the real fitted head on each."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks.common import mixed_shots
from benchmarks.labelled import Labelled, labelled, name_embeddings
from everken.heads import pooled
from everken.heads.base import Hints
from everken.maths.moments import Statistics, statistics_of

# Each task's examples, and its validation queries. With None, untaught examples are the queries.
TASKS = {
    "grocery": ("grocery-train", "grocery-validation"),
    "catalogue": ("grocery-catalogue", "grocery-validation"),
    "steel": ("steel-train", None),
    "cifar100": ("cifar100", None),
    "cifar100-every": ("cifar100-every", None),
    "cifar100-plenty": ("cifar100-plenty", None),
    "flowers-every": ("flowers-every", None),
    "flowers": ("flowers", None),
    "banking77": ("banking77-train", None),
}
QUERIES_PER_CLASS = 12


class Episode(NamedTuple):
    z: np.ndarray
    y: np.ndarray
    statistics: Statistics
    queries: np.ndarray
    truth: np.ndarray

    def with_names(self, names):
        return self._replace(statistics=replace(self.statistics, names=names))

    def shuffled_names(self, seed):
        """Every class gets another class's name."""
        order = np.random.default_rng(seed).permutation(len(self.statistics.names))
        return self.with_names(self.statistics.names[np.roll(order, 1)[np.argsort(order)]])

    def scorer(self, settings):
        """Without the regression, which `settings` do not reach."""
        return pooled.fit(self.statistics, Hints(settings=settings))

    def default_scores(self, settings):
        statistics = replace(self.statistics, examples=(self.z, self.y))
        return pooled.fit(statistics, Hints(settings=settings))(self.queries).scores


def drawn(examples, shots, seed):
    """The taught examples and the others. Without a seed, each class's first are taught."""
    if seed is not None:
        examples = examples.shuffled(np.random.default_rng(seed))
    cycle = (1, 2, 5, 15) if shots == "mixed" else np.atleast_1d(shots)
    taught = mixed_shots(examples.labels, cycle)
    return examples.pick(taught), examples.pick(~taught).first(QUERIES_PER_CLASS)


def episode_of(options, encoder, taught: Labelled, queries: Labelled, classes):
    y, names = np.searchsorted(classes, taught.labels), name_embeddings(options, encoder, classes)
    statistics = replace(statistics_of(taught.z, y, len(classes), scatter=True), names=names)
    queries = queries.pick(np.isin(queries.labels, classes))
    truth = np.searchsorted(classes, queries.labels)
    return Episode(taught.z, y, statistics, queries.z.astype(np.float64), truth)


def validation_episode(options, encoder, task, shots, seed, ways=None):
    """`shots` is a number, `mixed`, or a cycle of numbers. `ways` draws that many classes."""
    source, validation = TASKS[task]
    examples = labelled(options, encoder, source)
    taught, queries = drawn(examples, shots, seed)
    if validation:
        queries = labelled(options, encoder, validation)
    classes = np.unique(examples.labels)
    if ways:
        asked = np.unique(queries.labels)
        classes = np.sort(np.random.default_rng(seed).choice(asked, ways, replace=False))
    taught = taught.pick(np.isin(taught.labels, classes))
    return episode_of(options, encoder, taught, queries, classes)
