"""Adding rows to class statistics, and taking them out again.

In both functions `y` numbers each row's class within `before`, which need hold only the classes
that the rows touch. The scatter is always that of the whole model.
"""

import numpy as np

from everken.maths.moments import Moments, Statistics, between, merge, statistics_of, subtract


def nothing(classes: int, dim: int, scatter: bool) -> Statistics:
    moments = Moments(np.zeros(classes), np.zeros((classes, dim)), np.zeros((classes, dim)))
    return Statistics(moments, np.zeros((dim, dim)) if scatter else None)


def with_rows(before: Statistics, z: np.ndarray, y: np.ndarray, quick: bool = False) -> Statistics:
    """`quick` statistics are too rough to take rows out of later."""
    classes, keeps_scatter = len(before.moments.count), before.scatter is not None
    rows = statistics_of(z, y, classes, scatter=keeps_scatter, quick=quick)
    moments = merge(before.moments, rows.moments) if before.moments.count.any() else rows.moments
    if before.scatter is None:
        return Statistics(moments)
    return Statistics(moments, before.scatter + _scatter_gained(before.moments, rows))


def without_rows(before: Statistics, z: np.ndarray, y: np.ndarray) -> Statistics:
    rows = statistics_of(z, y, len(before.moments.count), scatter=before.scatter is not None)
    left = subtract(before.moments, rows.moments)
    if before.scatter is None:
        return Statistics(left)
    return Statistics(left, before.scatter - _scatter_gained(left, rows))


def scatter_factor(before: Moments, z: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A few rows G such that `with_rows` adds GᵀG to the scatter."""
    rows = statistics_of(z, y, len(before.count), scatter=False).moments
    return np.concatenate([z - rows.mean[y], _gaps(before, rows)])


def _scatter_gained(moments: Moments, rows: Statistics) -> np.ndarray:
    """The rows' own scatter, and what comes of their means differing from their classes'."""
    gaps = _gaps(moments, rows.moments)
    return rows.scatter + gaps.T @ gaps


def _gaps(a: Moments, b: Moments) -> np.ndarray:
    both = (a.count > 0) & (b.count > 0)
    return between(Moments(*(part[both] for part in a)), Moments(*(part[both] for part in b)))
