"""Noticing vectors and features whose scale would swamp the rest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from everken.maths.moments import Moments, Statistics, moments_of, unusually_varied, usual_variance
from everken.maths.scatter import diagonal_like

_LENGTH_RATIO = 5.0
_LENGTH_DEVIATIONS = 8.0
_FEATURE_RATIO = 20.0
_STRETCHED_RATIO, _WILD_RATIO = 2.0, 20.0
_CANCELLATION = 1e7
# With fewer rows or features than these, lengths and variances differ widely by chance.
_LEAST_ROWS, _LEAST_FEATURES = 8, 4


def length_ratios(z: np.ndarray, taught: Moments | None = None) -> np.ndarray:
    """Each row's length over the usual one where it is badly scaled, and 1 where it is not.

    A row is badly scaled if it is five times longer or shorter than the median, and lengths do
    not otherwise vary so. The classes of `taught` count towards the median.
    """
    lengths = np.linalg.norm(z.astype(np.float64), axis=1)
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


class Tamed(NamedTuple):
    statistics: Statistics
    variance: float | None = None
    """A usual example's squared distance from its class's mean, if the scatter overstates it."""
    safe_length: float = 0.0
    """Classes up to this long can be added with no need to tame again."""


def tamed(statistics: Statistics) -> Tamed:
    """Statistics in which a badly scaled row harms its own class only."""
    moments, scatter = statistics.moments, statistics.scatter
    assert scatter is not None
    count, mean, squares = moments
    if mean.shape[1] < _LEAST_FEATURES:
        return Tamed(statistics, None, np.inf)
    if count.sum() < _LEAST_ROWS:
        return Tamed(statistics)
    varied, usual, oversized, wild = _sizes(moments)
    if not oversized:
        return Tamed(statistics, None, _STRETCHED_RATIO * usual)
    shrink = np.where(wild, usual / np.maximum(np.linalg.norm(mean, axis=1), usual), 1.0)
    moments = Moments(count, mean * shrink[:, None], squares)
    variance = usual_variance(moments) * mean.shape[1]
    if scatter.trace() > _CANCELLATION * variance * count.sum():
        # The other classes' share of the scatter has been rounded away, but for its diagonal.
        scatter = diagonal_like(scatter, squares[~varied].sum(axis=0))
    return Tamed(replace(statistics, moments=moments, scatter=scatter), variance)


def needs_taming(moments: Moments) -> bool:
    """Whether `tamed` might change anything. `summed` moments will do."""
    lengths = class_lengths(moments)
    return lengths.max() > _STRETCHED_RATIO * lengths.min() and _sizes(moments)[2]


def _sizes(moments: Moments) -> tuple[np.ndarray, float, bool, np.ndarray]:
    """Which classes vary unusually, the usual length, whether any is too long, and which by far."""
    varied, lengths = unusually_varied(moments), class_lengths(moments)
    usual = _median(lengths[~varied], moments.count[~varied]) or np.inf
    stretched = varied & (lengths > _STRETCHED_RATIO * usual)
    wild = (varied | (moments.count == 1)) & (lengths > _WILD_RATIO * usual)
    return varied, usual, bool((stretched | wild).any()), wild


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
    classes, numbers = np.unique(labels, return_inverse=True)
    parts = [moments_of(z, numbers, len(classes)), *([] if taught is None else [taught])]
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
