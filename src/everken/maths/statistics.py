"""Adding rows to class statistics, and taking them out again.

In both functions `y` numbers each row's class within `before`, which need hold only the classes
that the rows touch. The scatter is always that of the whole model.
"""

import numpy as np

from everken.maths.arrays import outer_sum
from everken.maths.moments import (
    Moments,
    Statistics,
    between,
    merge,
    scatter_rows,
    statistics_of,
    subtract,
)
from everken.maths.patched import Patched
from everken.maths.scatter import FactoredScatter, Scatter, minus_outer

# Up to this many rows, passes over the scatter cost more than the rows do.
_FEW_ROWS = 32


def nothing(classes: int, dim: int, scatter: bool) -> Statistics:
    moments = Moments(np.zeros(classes), np.zeros((classes, dim)), np.zeros((classes, dim)))
    return Statistics(moments, np.zeros((dim, dim)) if scatter else None)


def no_classes(dim: int, scatter: bool) -> Statistics:
    """A start for statistics that stay `Patched` as classes arrive."""
    (count, mean, squares), matrix = nothing(0, dim, scatter)
    return Statistics(Moments(count, Patched.of(mean), Patched.of(squares)), matrix)


def with_rows(before: Statistics, z: np.ndarray, y: np.ndarray, quick: bool = False) -> Statistics:
    """`quick` statistics are too rough to take rows out of later."""
    classes, keeps_scatter = len(before.moments.count), before.scatter is not None
    few = len(z) <= _FEW_ROWS
    rows = statistics_of(z, y, classes, scatter=keeps_scatter and not few, quick=quick)
    moments = merge(before.moments, rows.moments) if before.moments.count.any() else rows.moments
    if before.scatter is None:
        return Statistics(moments)
    if few:
        return Statistics(
            moments, before.scatter + outer_sum(_scatter_factor(before.moments, z, y))
        )
    return Statistics(moments, before.scatter + _scatter_gained(before.moments, rows))


def without_rows(before: Statistics, z: np.ndarray, y: np.ndarray) -> Statistics:
    dense = isinstance(before.scatter, np.ndarray)
    rows = statistics_of(z, y, len(before.moments.count), scatter=dense)
    left = subtract(before.moments, rows.moments)
    if before.scatter is None:
        return Statistics(left)
    if not dense:
        return Statistics(left, minus_outer(before.scatter, _scatter_factor(left, z, y)))
    return Statistics(left, before.scatter - _scatter_gained(left, rows))


def scatter_of(z: np.ndarray, y: np.ndarray, factored: bool) -> Scatter | None:
    """The scatter of these rows alone."""
    if not factored:
        return statistics_of(z, y, y.max(initial=0) + 1, scatter=True).scatter
    return FactoredScatter.of(scatter_rows(z, y))


def _scatter_factor(before: Moments, z: np.ndarray, y: np.ndarray) -> np.ndarray:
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
