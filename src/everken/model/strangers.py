"""Reading a model apart from its strangers, which are stored as one more class."""

from operator import attrgetter

import numpy as np

from everken.maths.moments import statistics_of
from everken.sources.labels import UNKNOWN
from everken.store.rows import Rows
from everken.store.tables import Tables

# Taking out a sum this many times what is left would leave mostly rounding error.
_CANCELLATION = 1e4


def strangers_of(tables: Tables) -> np.ndarray | None:
    """Their embeddings, in digest order."""
    members = tables.members(tables.ids[UNKNOWN]) if tables.has_class(UNKNOWN) else ()
    contents = sorted((member.content for member in members), key=attrgetter("digest"))
    return np.array([content.vector for content in contents]) if contents else None


def without_strangers(rows: Rows, limit: int) -> Rows:
    """The first `limit` rows that belong to a class."""
    return rows.pick([n for n, label in enumerate(rows.labels) if label != UNKNOWN][:limit])


def class_scatter(stored: np.ndarray, strangers: np.ndarray | None) -> np.ndarray | None:
    """The stored scatter less the strangers' share. None if theirs has swamped the rest."""
    if strangers is None:
        return stored
    left = stored - statistics_of(strangers, np.zeros(len(strangers), int), 1, scatter=True).scatter
    return left if left.trace() * _CANCELLATION > stored.trace() else None
