"""Turning held-out scores into probabilities, familiarity and prediction sets."""

import math
from typing import NamedTuple

import numpy as np

from everken.maths.arrays import Array, like, namespace

RIVALS = 256
TIED = 1e-6
"""Scores this close differ by rounding alone."""
_KNOTS = 64
_FEW_HELD_OUT = 100
# A logistic curve's mean deviation is ln 4 times its scale. It is widened for being a guess.
_LOGISTIC_SCALE = 1.3 / math.log(4)
_NEAR_DUPLICATE, _ENOUGH_TO_CHAIN = 0.5, 5


def rival_gaps(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """How far each row's best few hundred other classes score above its own, in no order."""
    rows, rivals = np.arange(len(scores)), min(RIVALS, scores.shape[1] - 1)
    gaps = scores - scores[rows, truth, None]
    gaps[rows, truth] = -np.inf
    gaps.partition(-max(rivals, 1), axis=1)
    return gaps[:, gaps.shape[1] - rivals :].astype(np.float64)


def inverse_temperature_of(gaps: np.ndarray) -> float:
    """As in Platt scaling, one imagined mistake keeps a clean record from giving certainty."""
    if not gaps.shape[1]:
        return 1.0
    closest = gaps.max(axis=1)
    scale = float(np.abs(closest).mean())
    if scale < TIED:
        return 1.0
    # Measured from each row's best class, its own included, so that nothing overflows.
    best = np.maximum(closest, 0) / scale
    gaps = np.column_stack([gaps, np.zeros(len(gaps))]) / scale - best[:, None]
    target, weights = closest.mean() / scale / (len(gaps) + 2), np.empty_like(gaps)
    # The loss is convex, so its slope has one root: Newton's method, kept inside a bracket.
    low, high, inverse_temperature = 1e-3, 1e3, 3.0
    for _ in range(60):
        np.exp(np.multiply(gaps, inverse_temperature, out=weights), out=weights)
        total = weights.sum(axis=1)
        weights *= gaps
        mean = weights.sum(axis=1) / total
        slope = (mean + best).mean() - target
        curvature = (np.einsum("nr,nr->n", weights, gaps) / total - mean**2).mean()
        low, high = (inverse_temperature, high) if slope < 0 else (low, inverse_temperature)
        step = slope / max(curvature, 1e-300)
        if abs(step) < 1e-5 * inverse_temperature:  # what is left after it is about its square
            return float((inverse_temperature - step) / scale)
        if high - low < 1e-9 * low:
            break
        inverse_temperature = (
            inverse_temperature - step
            if low < inverse_temperature - step < high
            else math.sqrt(low * high)
        )
    return float(inverse_temperature / scale)


class Familiarity(NamedTuple):
    """At most what share of taught-class examples are less typical than a query: a p-value.

    A reject rate is a ceiling, so each held-out share is raised to its upper confidence bound.
    It is linear between `knots`, with an exponential tail below them, so that it can fall under
    1 / N and still ranks strangers. A few examples say little of their lowest shares, and one odd
    example would decide where strangers begin, so there a logistic curve is fitted instead.
    """

    knots: np.ndarray
    shares: np.ndarray
    tail: float

    @classmethod
    def of(cls, typicality: np.ndarray) -> "Familiarity | None":
        """None if the examples are too alike to give a scale."""
        ranked = np.sort(typicality[~np.isnan(typicality)])
        if (count := len(ranked)) < 2:
            return None
        median = float(np.median(ranked))
        if median - ranked[0] <= 1e-6 * max(1.0, abs(median)):
            return None
        if count <= _FEW_HELD_OUT:
            below = median - ranked[: count // 2]
            scale = _LOGISTIC_SCALE * float(np.minimum(below, 2 * below[:2].min()).mean())
            log_odds = np.linspace(-3, 4, 15)
            shares = 1 / (1 + np.exp(-log_odds))
            return cls(median + scale * log_odds, shares, scale) if scale else None
        levels = np.linspace(0, 1, _KNOTS) ** 2
        places = np.unique(np.round(levels * (count - 1)).astype(int))
        tail = float(np.mean(median - ranked[: count // 2])) / 2
        # Tied knots would make the function jump.
        knots = ranked[places] + np.arange(len(places)) * 1e-3 * tail
        return cls(knots, _upper_bound((places + 1) / (count + 1), count), tail)

    def __call__(self, typicality: Array) -> Array:
        xp = namespace(typicality)
        knots = like(typicality, self.knots)
        widths, rises = (like(typicality, np.diff(part)) for part in (self.knots, self.shares))
        ramps = xp.clip((typicality[:, None] - knots[:-1]) / widths, min=0.0, max=1.0)
        below = xp.exp(xp.clip((typicality - knots[0]) / self.tail, max=0.0))
        share = float(self.shares[0]) * below + xp.sum(ramps * rises, axis=-1)
        return xp.where(xp.isnan(typicality), typicality, share)  # ONNX's Clip may drop a NaN


def _upper_bound(share: np.ndarray, count: int) -> np.ndarray:
    """Wilson's one-sided 95% bound on a share of `count` trials."""
    slack = 1.645**2 / count
    return (share + slack / 2 + np.sqrt(slack * (share * (1 - share) + slack / 4))) / (1 + slack)


def conformal_floor(truth_probabilities: np.ndarray, coverage: float) -> float:
    """The probability at or above which labels make a set that covers the truth this often."""
    allowed_misses = math.floor((len(truth_probabilities) + 1) * (1 - coverage) + 1e-9)
    return float(np.sort(truth_probabilities)[allowed_misses - 1]) if allowed_misses else 0.0


def credible_sizes(probabilities: np.ndarray, coverage: float) -> np.ndarray:
    """How many of each row's likeliest labels bring their probability closest to `coverage`."""
    ranked = -np.sort(-probabilities, axis=1)
    return np.maximum(np.count_nonzero(ranked.cumsum(axis=1) - ranked / 2 < coverage, axis=1), 1)


def near_duplicate_allowance(z: np.ndarray, count: np.ndarray) -> float:
    """The factor, at most 1, on how near two of these rows must be to count as near-duplicates.

    Where few features vary, unrelated examples lie close by chance, and chains of them would
    swallow a class. Their squared distance is about χ², and this keeps to its lowest thousandth.
    `count` has the classes' sizes.
    """
    variances = z.var(axis=0, dtype=np.float64)
    if count.max() < _ENOUGH_TO_CHAIN or not variances.any():
        return 1.0
    width = 2 / 9 * np.sum(variances**2) / variances.sum() ** 2
    quantile = (1 - width - 3.09 * math.sqrt(width)) ** 3  # Wilson and Hilferty's approximation
    return float(np.clip(quantile / _NEAR_DUPLICATE, 1e-4, 1))


def near_duplicate_limit(
    z: np.ndarray, count: np.ndarray, variance: float, nearness: float
) -> float:
    """The squared distance within which two of these rows are near-duplicates.

    `variance` is a feature's within a class, and `nearness` is the encoder's own factor.
    """
    between_two_of_a_class = 2 * variance * z.shape[1]
    return _NEAR_DUPLICATE * between_two_of_a_class * nearness * near_duplicate_allowance(z, count)


def near_duplicate_groups(z: np.ndarray, limit: float) -> np.ndarray:
    """For each row of one class, the first row that a chain of near-duplicates leads to."""
    centred = z - z.mean(axis=0)
    lengths = np.einsum("nd,nd->n", centred, centred)
    near = lengths[:, None] + lengths - 2 * centred @ centred.T <= limit
    np.fill_diagonal(near, True)
    groups = np.arange(len(z))
    while True:
        joined = np.where(near, groups, len(z)).min(axis=1)
        if np.array_equal(joined, groups):
            return groups
        groups = joined[joined]
