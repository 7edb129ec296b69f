"""The pooled head, corrected by kernel ridge regression on the examples. For many examples a class.

One Gaussian for each class stops improving after a few dozen examples. RanPAC goes on, by ridge
regression on 10,000 random features. Infinitely many such features make a kernel. Here it is

    k(a, b) = exp(−‖a − b‖² / s)        r(z) = k(z, X) (k(X, X) + λI)⁻¹ Y

X are the examples, Y their one-hot labels, and s their median squared distance from their centre.
r only moves probability among the classes that have several examples in X. So typicality, and the
classes with few examples or none, stay as `pooled` has them.
"""

import numpy as np

from everken.heads import pooled
from everken.heads.base import Hints, Scored, Scorer
from everken.maths.arrays import Array, blocks, like, log_sum_exp, namespace
from everken.maths.moments import Statistics

NEEDS_SCATTER = True
READS_NAMES = True
UPDATES = True
# Fitting takes N² memory and N³ time.
MOST_EXAMPLES = 10_000
_LEAST_SHOTS = 4
# The regression all but ignores a class far smaller than the one that an average example is in.
_LEAST_RELATIVE_SIZE = 0.15
_RIDGE = 0.1
# This many times r is about as confident as it is right.
_LOG_ODDS = 10.0
# Against the pooled head's weight of 1, r's grows as the square of the examples a class.
_FULL_WEIGHT, _FULL_SHOTS = 10.0, 70.0
# Beyond this squared distance, in units of s, an example is badly scaled.
_FARTHEST = 1e3


class KernelRidge:
    """r(z), for class numbers `y` from 0 with none left out."""

    def __init__(self, z: np.ndarray, y: np.ndarray, centre: np.ndarray, spread: float) -> None:
        from scipy.linalg import cho_factor, cho_solve  # slow to import

        self.centre, self.scale = centre, spread**-0.5
        self.x = (z - centre) * self.scale
        self.lengths = np.sum(self.x**2, axis=1)
        gram = np.empty((len(z), len(z)))
        for rows in blocks(len(z), len(self.x)):
            gram[rows] = self.kernel(z[rows])
        count = np.bincount(y)
        # A small class's errors count for more, or it would lose to every large one.
        gram[np.diag_indices(len(z))] += _RIDGE * count[y] / count.mean()
        factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)
        self.weights = cho_solve(factor, np.eye(len(count))[y], check_finite=False)

    def kernel(self, z: Array) -> Array:
        xp, x = namespace(z), (z - like(z, self.centre)) * self.scale
        nearness = 2 * x @ like(z, self.x.T) - like(z, self.lengths)
        return xp.exp(nearness - xp.sum(x * x, axis=-1)[:, None])

    def __call__(self, z: Array) -> Array:
        if isinstance(z, np.ndarray) and len(cuts := blocks(len(z), len(self.x))) > 1:
            return np.concatenate([self(z[rows]) for rows in cuts])
        return self.kernel(z) @ like(z, self.weights)


class Corrected:
    """`members` [C] marks the classes that the regression knows. They keep their total chance."""

    def __init__(self, scorer: Scorer, regression: KernelRidge, members: np.ndarray) -> None:
        self.scorer, self.regression = scorer, regression
        self.log_odds = getattr(scorer, "log_odds", False)
        self.members = members.astype(np.float64)
        self.columns = np.flatnonzero(members).tolist()
        self.places = np.maximum(np.cumsum(members) - 1, 0).tolist()
        shots = len(regression.x) / len(self.columns)
        weight = _FULL_WEIGHT * min(shots / _FULL_SHOTS, 1.0) ** 2
        self.share = weight / (1 + weight)

    def __call__(self, z: Array) -> Scored:
        scores, typicality = self.scorer(z)
        before = scores[:, self.columns]
        added = self.share * (_LOG_ODDS * self.regression(z) - before)
        added = added - (log_sum_exp(before + added) - log_sum_exp(before))[:, None]
        change = added[:, self.places] * like(z, self.members)
        return Scored(scores + change, typicality)


def fit(statistics: Statistics, hints: Hints) -> Scorer:
    scorer, count = pooled.fit(statistics, hints), statistics.moments.count
    if statistics.examples is None or len(statistics.examples[1]) < 2 * _LEAST_SHOTS:
        return scorer
    z, y = statistics.examples[0].astype(np.float64), statistics.examples[1]
    centre = np.median(z, axis=0)
    distances = np.sum((z - centre) ** 2, axis=1)
    sound = distances < _FARTHEST * (spread := float(np.median(distances)))
    sizes = np.bincount(y[sound], minlength=len(count))
    members = sizes >= max(_LEAST_SHOTS, _LEAST_RELATIVE_SIZE * sizes[y].mean())
    if members.sum() < 2:
        return scorer
    kept = sound & members[y]
    regression = KernelRidge(z[kept], (np.cumsum(members) - 1)[y[kept]], centre, spread)
    return Corrected(scorer, regression, members)
