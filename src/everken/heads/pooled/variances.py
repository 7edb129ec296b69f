"""Adding each class's own variance in every feature, as GeMCL keeps it, to the pooled head.

Some topics are phrased in many ways and others in few, which one shared covariance cannot say.
"""

import numpy as np

from everken.heads.base import Scored, Scorer
from everken.maths.arrays import Array, like, namespace
from everken.maths.moments import Moments
from everken.maths.whitening import Whitening

# A class's own variance is half believed once it rests on this many degrees of freedom.
_FREEDOM_PRIOR = 10.0
# Some of an encoder's features never vary, and hold only rounding error.
_FLOOR = 0.01


class WithOwnVariances:
    """Adds `weight` × 2 / D × the log-likelihood ratio of two diagonal Gaussians about the class's
    mean: one with the class's own variances, and one with those of all classes together."""

    def __init__(
        self, scorer: Scorer, whitening: Whitening, moments: Moments, weight: float
    ) -> None:
        self.scorer, self.log_odds = scorer, getattr(scorer, "log_odds", False)
        self.origin, mean = whitening.origin[0], whitening.rows[0]
        freedom = (moments.count - 1).astype(mean.dtype)[:, None]
        squares = moments.squares[:].astype(mean.dtype)
        shared = squares.sum(axis=0) / freedom.sum()
        floor = _FLOOR * shared.mean()
        own = (squares + _FREEDOM_PRIOR * shared) / (freedom + _FREEDOM_PRIOR) + floor
        shared, weight = shared + floor, weight / mean.shape[1]
        # The square in (z − m)² is expanded, so that scoring is two matrix products.
        self.quadratic = weight * (1 / shared - 1 / own)
        self.linear = self.quadratic * mean
        self.constant = np.sum(self.linear * mean - weight * np.log(own / shared), axis=1)

    def __call__(self, z: Array) -> Scored:
        scores, typicality = self.scorer(z)
        x = namespace(z).astype(z - like(z, self.origin), scores.dtype)
        ratios = (x * x) @ like(z, self.quadratic.T) - (2 * x) @ like(z, self.linear.T)
        return Scored(scores + ratios + like(z, self.constant), typicality)
