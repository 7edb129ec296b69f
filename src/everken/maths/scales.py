"""Noticing vectors and features whose scale would swamp the rest."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from everken.maths.moments import (
    Moments,
    Statistics,
    moments_of,
    summed,
    take,
    unusually_varied,
    usual_variance,
)
from everken.maths.scatter import diagonal_like

_LENGTH_RATIO = 5.0
_LENGTH_DEVIATIONS = 8.0
_FEATURE_RATIO = 20.0
_STRETCHED_RATIO, _WILD_RATIO = 2.0, 20.0
_CANCELLATION = 1e7
# With fewer rows or features than these, lengths and variances differ widely by chance.
_LEAST_ROWS, _LEAST_FEATURES = 8, 4
_ENOUGH_ROWS = 256


def length_ratios(z: np.ndarray, taught: Moments | None = None) -> np.ndarray:
    """Each row's length over the usual one where it is badly scaled, and 1 where it is not.

    A row is badly scaled if it is five times longer or shorter than the median, and lengths do
    not otherwise vary so. The classes of `taught` count towards the median.
    """
    lengths = np.sqrt(np.einsum("nd,nd->n", z, z, dtype=np.float64))
    known, weights = lengths, np.ones(len(z))
    if taught is not None:
        known = np.concatenate([known, class_lengths(taught)])
        weights = np.concatenate([weights, taught.count])
    known, weights = known[known > 0], weights[known > 0]
    if weights.sum() < _LEAST_ROWS or z.shape[1] < _LEAST_FEATURES:
        return np.ones(len(z))
    usual = _median(known, weights)
    deviation = _median(np.abs(np.log(known / usual)), weights)
    limit = max(_LENGTH_RATIO, np.exp(_LENGTH_DEVIATIONS * deviation))
    ratios = lengths / usual
    return np.where((ratios > limit) | (ratios < 1 / limit), ratios, 1.0)


def class_lengths(moments: Moments) -> np.ndarray:
    """The root mean square length of each class's examples."""
    count, mean, squares = moments
    return np.sqrt(np.einsum("cd,cd->c", mean, mean) + squares.sum(axis=1) / np.maximum(count, 1))


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def tamed(statistics: Statistics) -> tuple[Statistics, float | None]:
    """Statistics in which a badly scaled row harms its own class only.

    Also a usual example's squared distance from its class's mean, if the scatter overstates it.
    """
    totals, scatter = summed(statistics.moments), statistics.scatter
    assert scatter is not None
    count, lengths = totals.count, class_lengths(totals)
    few = statistics.moments.mean.shape[1] < _LEAST_FEATURES or count.sum() < _LEAST_ROWS
    if few or lengths.max() <= _STRETCHED_RATIO * lengths.min():
        return statistics, None
    varied = unusually_varied(totals)
    usual = _median(lengths[~varied], count[~varied]) or np.inf
    wild = (varied | (count == 1)) & (lengths > _WILD_RATIO * usual)
    if not (wild | (varied & (lengths > _STRETCHED_RATIO * usual))).any():
        return statistics, None
    _, mean, squares = take(statistics.moments, slice(None))
    shrink = np.where(wild[:, None], usual / np.maximum(totals.mean, usual), 1.0)
    moments, variance = Moments(count, mean * shrink, squares), usual_variance(totals)
    if scatter.trace() > _CANCELLATION * variance * count.sum():
        # The other classes' share of the scatter has been rounded away, but for its diagonal.
        scatter = diagonal_like(scatter, squares[~varied].sum(axis=0))
    return replace(statistics, moments=moments, scatter=scatter), variance


def scale_warning(
    taught: Moments | None, z: np.ndarray, labels: Sequence[str], sources: Sequence[str]
) -> str | None:
    """A line about a badly scaled row among `z`, or a feature that drowns the others.

    `taught` holds classes from before these rows; a few dozen of them are enough.
    """
    ratios = length_ratios(z, taught)
    if len(odd := np.flatnonzero(ratios != 1)):
        first, more = odd[0], f" (and {len(odd) - 1} more)" if len(odd) > 1 else ""
        return (
            f"{sources[first]}{more}: is {ratios[first]:.3g} times the usual length of a vector, "
            "which distorts its class; forget it, or scale all vectors alike"
        )
    classes, numbers = np.unique(labels[:_ENOUGH_ROWS], return_inverse=True)
    parts = [
        moments_of(z[:_ENOUGH_ROWS], numbers, len(classes)),
        *([] if taught is None else [taught]),
    ]
    freedom = sum(np.maximum(part.count - 1, 0).sum() for part in parts)
    if freedom < _LEAST_ROWS or z.shape[1] < _LEAST_FEATURES:
        return None
    squares = np.sum([part.squares.sum(axis=0) for part in parts], axis=0)
    widest = int(squares.argmax())
    others = np.delete(squares, widest).sum()
    if squares[widest] > _FEATURE_RATIO * others > 0:
        return (
            f"feature {widest} (counting from 0) varies {squares[widest] / others:.3g} times as "
            "much as all the others together, and drowns them; scale the features alike"
        )
    return None
