"""The pooled head's scores and typicality.

With within-class scatter S over f = N − C degrees of freedom, Σ = (S + λI) / (f + D), where
λ ≈ tr S / f. After whitening by Σ and centring on the mean of the class means,

    score_c ∝ (z·m_c + h) / sqrt((‖z‖² + h)(‖m_c‖² − v (1/n_c − mean 1/n) + h))

The v term takes from each mean's length what sampling noise added, so that rare classes are not
starved. h lifts everything off the centre: it is large when classes or features are few, where
angles say little, and the score then tends to the Mahalanobis distance.

Typicality is the best score, plus its lead over the next, since an untaught product falls between
taught ones; plus an allowance for a varied class; less a share of the distance to that class.
"""

from typing import NamedTuple

import numpy as np

from everken.heads.base import Scored
from everken.heads.pooled.settings import Settings
from everken.maths.arrays import Array, best_columns, like, namespace
from everken.maths.moments import Moments
from everken.maths.whitening import Whitening

_LIFT = 8.0
# Among few classes angles say little, and only distance shows a stranger.
_DISTANCE_AMONG_FEW = 200.0
_VARIETY_WEIGHT, _VARIETY_PRIOR, _MOST_VARIETY = 0.3, 3.0, 4.0


class Means(NamedTuple):
    origin: np.ndarray
    rows: np.ndarray
    """[C, D], measured from the origin."""
    lengths: np.ndarray
    """[C]: each row's squared length under the whitening's inverse."""
    noise: np.ndarray
    """[C]: each one's sampling variance, as a share of one example's."""


class Pooled:
    """`totals` are the `summed` moments. Lengths are in units of the means' usual one."""

    def __init__(
        self, whitening: Whitening, means: Means, totals: Moments, settings: Settings
    ) -> None:
        (classes, dim), dtype, count = means.rows.shape, means.rows.dtype, totals.count
        self.rows, self.settings, self.log_odds = means.rows, settings, settings.fitted
        self.scale = settings.log_odds_per_cosine(count)
        self.middle = np.full(classes, 1 / classes, dtype) @ means.rows
        self.centre = means.origin + self.middle

        freedom = max(float(count.sum()) - classes, 1.0)
        towards = means.rows @ (self.middle @ whitening.inverse).astype(dtype)
        lengths = means.lengths - 2 * towards + towards.mean()
        unit = float(lengths.mean()) + 1 / (freedom + dim)
        self.gain = self.scale / (unit * (freedom + dim))
        """What a unit of the Gaussian's own log-odds is worth in these scores."""
        self.precision = (1 / unit * whitening.inverse).astype(dtype)
        self.lift = _LIFT * (1 / min(max(classes - 1, 1), dim) ** 2 + 1 / dim)
        self.lengths = lengths / unit + self.lift

        noise = (dim - whitening.ridge * whitening.inverse.trace()) / freedom / unit
        bias = noise * (count.max() > 1) * (means.noise - means.noise.mean())
        debiased = np.maximum(self.lengths - bias, self.lengths / 10)
        self.weights = (self.scale * (1 + self.lift) / np.sqrt(debiased)).astype(dtype)

        self.allowance = _VARIETY_WEIGHT * np.log(_variety(totals))
        among_few = _DISTANCE_AMONG_FEW * max(settings.lead_weight, 1) / classes**2
        self.distance_weight = settings.distance_weight + among_few

    def products(self, z: Array) -> tuple[Array, Array]:
        """(z·m_c + h) times each class's weight [N, C], which ranks them, and ‖z‖² + h [N]."""
        xp, dtype = namespace(z), self.rows.dtype if isinstance(z, np.ndarray) else z.dtype
        centred = xp.astype(z - like(z, self.centre), dtype)
        whitened = centred @ like(z, self.precision)
        products = whitened @ like(z, self.rows.T)
        products += self.lift - whitened @ like(z, self.middle[:, None])
        products *= like(z, self.weights)
        return products, xp.sum(whitened * centred, axis=-1) + self.lift

    def __call__(self, z: Array) -> Scored:
        xp, (scores, length) = namespace(z), self.products(z)
        scores /= xp.sqrt(length)[:, None]
        top, columns = _largest(scores, min(2, len(self.rows)))
        top, best = xp.astype(top, z.dtype), columns[:, 0]
        product = top[:, 0] * xp.sqrt(length) / like(z, self.weights)[best]
        distance = length - 2 * product + like(z, self.lengths)[best]
        fit = (top[:, 0] + self.settings.lead_weight * (top[:, 0] - top[:, -1])) / self.scale
        fit = fit - self.lift + like(z, self.allowance)[best]
        return Scored(scores, fit - self.distance_weight * distance)


def _variety(totals: Moments) -> np.ndarray:
    """[C]: each class's variance, relative to that of all."""
    freedom, squares = totals.count - 1, totals.squares[:, 0]
    relative = squares * freedom.sum() / squares.sum() if squares.any() else freedom
    variety = (relative + _VARIETY_PRIOR) / (freedom + _VARIETY_PRIOR)
    return np.clip(variety, 1 / _MOST_VARIETY, _MOST_VARIETY)


def _largest(scores: Array, count: int) -> tuple[Array, Array]:
    """Each row's largest values, and their columns. The array API has no such function."""
    if not isinstance(scores, np.ndarray):
        return scores.topk(count)
    columns = best_columns(scores, count)
    return np.take_along_axis(scores, columns, 1), columns
