"""Class statistics that add and subtract: count, mean and centred squares."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from everken.maths.arrays import Array, namespace
from everken.maths.cores import on_all_cores
from everken.maths.patched import carried_over, row_totals

_BLOCK_VALUES = 2**20
_SHORT_SUM = 1024
_UNUSUAL_VARIANCE = 10.0
_MIXED_RATIO, _MIXED_SHARE = 1.5, 0.5
_ENOUGH_CLASSES = _ENOUGH_EXAMPLES = 8


class Moments(NamedTuple):
    """`count` is [..., C]; `mean` and the centred sum of `squares` are [..., C, D]."""

    count: Array
    mean: Array
    squares: Array


@dataclass(frozen=True, eq=False)
class Statistics:
    """All that a head may know about the classes."""

    moments: Moments
    scatter: Array | None = None
    """The within-class scatter [D, D], for a head that asks for it. A head that can take
    a `FactoredScatter` gets one while there are fewer examples than features."""
    names: Array | None = None
    """The embedding [C, D] of each class's description, for a head that reads names. A class
    without one has a row of zeros. A class with one may have no examples."""
    examples: tuple[np.ndarray, np.ndarray] | None = None
    """Embeddings [N, D] and class numbers [N], for a head that reads examples. Which ones, and
    their order, depend on their content alone."""
    strangers: np.ndarray | None = None
    """Embeddings [S, D] of what belongs to no class. They are in none of the above."""
    whole_count: np.ndarray | None = None
    """Each class's size before examples were held out, if some were."""

    def __iter__(self) -> Iterator[Array]:
        """For heads that unpack `moments, scatter = statistics`."""
        return iter((self.moments, self.scatter))


def moments_of(z: Array, y: Array, classes: int) -> Moments:
    """Moments of embeddings [..., N, D] with class numbers [..., N]. Empty classes are zeros.

    Tensors keep their type and gradient; NumPy arrays are summed in float64.
    """
    if isinstance(z, np.ndarray) and z.ndim == 2:
        return statistics_of(z, y, classes, scatter=False).moments
    xp = namespace(z)
    members = xp.astype(y[..., :, None] == xp.arange(classes, device=z.device), z.dtype)
    count = xp.sum(members, axis=-2)
    mean = (members.mT @ z) / xp.clip(count, min=1)[..., None]
    residual = z - members @ mean
    return Moments(count, mean, members.mT @ (residual * residual))


def statistics_of(
    z: np.ndarray, y: np.ndarray, classes: int, *, scatter: bool, quick: bool = False
) -> Statistics:
    """Statistics of embeddings [N, D], at a cost that does not grow with the number of classes.

    If `quick`, all cores work and short sums keep the precision of `z`, which is too rough to
    subtract again later.
    """
    dim = z.shape[1]
    count = np.bincount(y, minlength=classes)
    mean, squares = np.zeros((classes, dim)), np.zeros((classes, dim))
    order, starts = np.argsort(y, kind="stable"), np.cumsum(count) - count

    def summarise(blocks: list[np.ndarray]) -> np.ndarray | None:
        parts = [contrasts_of(block) for block in blocks]
        rows = np.concatenate(parts) if scatter and len(parts) > 1 else parts[0]
        return rows.T @ rows if scatter and len(rows) else None

    def contrasts_of(block: np.ndarray) -> np.ndarray:
        size = count[block[0]]
        values = z[order[starts[block, None] + np.arange(size)]]
        values = values if quick and size <= _SHORT_SUM else values.astype(np.float64)
        mean[block] = centre = values.mean(axis=1)
        contrasts = _contrasts(values, centre)
        squares[block] = np.einsum("cnd,cnd->cd", contrasts, contrasts)
        return contrasts.reshape(-1, dim)

    # Classes of equal size stack into one array, taken in blocks that fit the cache.
    blocks = []
    for size in np.flatnonzero(np.bincount(count)[1:]) + 1:
        alike, step = np.flatnonzero(count == size), max(1, _BLOCK_VALUES // (size * dim))
        blocks += [alike[first : first + step] for first in range(0, len(alike), step)]
    # Small blocks share one product, whose result costs as much as hundreds of rows do.
    ends = np.cumsum([count[block].sum() * dim for block in blocks]) // (2 * _BLOCK_VALUES)
    ends = np.arange(len(blocks)) if quick else ends  # each core takes a block
    groups = [[blocks[n] for n in np.flatnonzero(ends == end)] for end in np.unique(ends)]
    pooled = np.zeros((dim, dim)) if scatter else None
    for part in (on_all_cores if quick else map)(summarise, groups):
        if part is not None:
            pooled += part
    return Statistics(Moments(count.astype(np.float64), mean, squares), pooled)


def scatter_rows(z: np.ndarray, y: np.ndarray) -> np.ndarray:
    """N − C rows whose outer products sum to the within-class scatter."""
    rows = [np.empty((0, z.shape[1]))]
    for number in np.flatnonzero(np.bincount(y) > 1):
        values = z[None, y == number].astype(np.float64)
        rows.append(_contrasts(values, values.mean(axis=1))[0])
    return np.concatenate(rows)


def _contrasts(values: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """For classes [C, n, D], n − 1 rows each whose outer products sum to the class's scatter.

    Residuals r_i = x_i − mean sum to zero, so one of them is redundant, and dropping it saves a
    fifth of the work at five shots. Shift the others by a·r_n. As they sum to −r_n,

        Σ_{i<n} (r_i − a r_n)(r_i − a r_n)ᵀ = Σ_{i<n} r_i r_iᵀ + (2a + (n − 1)a²) r_n r_nᵀ

    which is the scatter when 2a + (n − 1)a² = 1, that is when a = 1 / (1 + √n).
    """
    shift = (values[:, -1] - mean) / (1 + math.sqrt(values.shape[1]))
    return values[:, :-1] - (mean + shift)[:, None]


def between(a: Moments, b: Moments) -> Array:
    """Per class, the vector whose outer product is the scatter gained by joining `a` and `b`."""
    xp = namespace(a.mean)
    weight = a.count * b.count / xp.clip(a.count + b.count, min=1)
    return (b.mean - a.mean) * xp.sqrt(weight)[..., None]


def merge(a: Moments, b: Moments) -> Moments:
    """The moments of both sets of examples together."""
    xp = namespace(a.mean)
    count = a.count + b.count
    share = (b.count / xp.clip(count, min=1))[..., None]
    return Moments(
        count, a.mean + (b.mean - a.mean) * share, a.squares + b.squares + between(a, b) ** 2
    )


def subtract(whole: Moments, part: Moments) -> Moments:
    """The moments of `whole` without the examples of `part`."""
    xp = namespace(whole.mean)
    count = whole.count - part.count
    left = count[..., None]
    mean = whole.mean + (whole.mean - part.mean) * part.count[..., None] / xp.clip(left, min=1)
    mean = mean * (left > 0)
    gap = between(Moments(count, mean, whole.squares), part)
    return Moments(count, mean, xp.clip(whole.squares - part.squares - gap**2, min=0) * (left > 1))


def take(moments: Moments, rows: Array) -> Moments:
    """The moments of some classes."""
    return Moments(*(part[rows] for part in moments))


def summed(moments: Moments) -> Moments:
    """Moments of width 1 with the same counts, lengths of means and total squares."""
    count, mean, squares = moments
    return Moments(count, np.sqrt(row_totals(mean)[:, 1:]), row_totals(squares)[:, :1])


def with_classes(moments: Moments, classes: np.ndarray, new: Moments) -> Moments:
    """With these `classes`, in rising order, replaced or appended."""
    sources = np.arange(max(len(moments.count), classes[-1] + 1))
    sources[classes] = -1
    pairs = zip(moments, new, strict=True)
    return Moments(*(carried_over(old, sources, fresh) for old, fresh in pairs))


def within_variance(moments: Moments) -> float:
    """Pooled variance per feature. Zero while no class has two distinct examples."""
    freedom = float(np.sum(np.maximum(moments.count - 1, 0)))
    return float(np.sum(moments.squares)) / (max(freedom, 1) * moments.mean.shape[-1])


def usual_variance(moments: Moments) -> float:
    """`within_variance` without the classes that vary far more than the median one.

    One badly scaled vector can give its class more variance than all the others have together.
    """
    usual = ~unusually_varied(moments)
    freedom = max(float(np.maximum(moments.count[usual] - 1, 0).sum()), 1)
    return float(moments.squares.sum(axis=1)[usual].sum()) / (freedom * moments.mean.shape[1])


def unusually_varied(moments: Moments) -> np.ndarray:
    """[C]: whether a class's variance is over ten times the median class's."""
    variances = moments.squares.sum(axis=1) / np.maximum(moments.count - 1, 1)
    if not variances.any():
        return np.zeros(len(variances), bool)
    return variances > _UNUSUAL_VARIANCE * np.quantile(
        variances[variances > 0], 0.5, method="lower"
    )


def mixed_bags(moments: Moments) -> np.ndarray:
    """[C]: whether a class varies much as the examples of several classes together would."""
    count, squares = moments.count, row_totals(moments.squares)[:, 0]
    if np.count_nonzero(count > 1) < _ENOUGH_CLASSES:
        return np.zeros(len(count), bool)
    variances = squares / np.maximum(count - 1, 1)
    usual = float(np.median(variances[count > 1]))
    mixed = (variances > _MIXED_RATIO * usual) & (count >= _ENOUGH_EXAMPLES)
    if mixed.any():
        between = moments.mean[np.flatnonzero(count)].var(axis=0).sum()
        mixed &= variances > usual + _MIXED_SHARE * between
    return mixed
