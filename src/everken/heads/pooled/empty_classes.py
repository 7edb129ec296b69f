"""Scoring classes that have a name but no examples."""

import math

import numpy as np

from everken.heads.base import Scored, Scorer, by_best_score
from everken.heads.pooled.settings import Settings
from everken.maths.arrays import Array, like, log_sum_exp, namespace, squared_distances
from everken.maths.moments import Statistics, take, usual_variance

# The within-class variance is half believed once it rests on this many degrees of freedom.
_FREEDOM_PRIOR = 4.0


class NamesAlone:
    """For a model without any example."""

    def __init__(self, names: np.ndarray, settings: Settings) -> None:
        self.weights, self.log_odds = settings.name_scale * names.T, settings.fitted

    def __call__(self, z: Array) -> Scored:
        return by_best_score(z @ like(z, self.weights))


class WithEmptyClasses:
    """The names decide between the taught classes and the empty ones, and among the empty ones.

    The examples decide among the taught classes, and favour the empty ones for a query that is
    far from them all.
    """

    def __init__(
        self, taught_scorer: Scorer, trust: float, statistics: Statistics, settings: Settings
    ) -> None:
        assert statistics.names is not None
        count, names = statistics.moments.count, statistics.names[:]
        taught, empty = np.flatnonzero(count), np.flatnonzero(count == 0)
        self.taught_scorer, self.log_odds = taught_scorer, settings.fitted
        self.named = np.flatnonzero(names[taught].any(axis=1))
        weights = settings.name_scale * min(trust, 1.0) * names.T
        self.empty_weights, self.named_weights = weights[:, empty], weights[:, taught[self.named]]
        self.prior_odds = math.log(len(empty) / len(taught))
        self.columns = np.argsort(np.concatenate([taught, empty]))

        moments, freedom = take(statistics.moments, taught), float(count.sum()) - len(taught)
        variance = usual_variance(moments) * names.shape[1]
        self.means = moments.mean
        self.far = (variance or 1.0) * (1 + 1 / moments.count)
        self.far_weight = (
            bool(variance) * settings.far_weight * freedom / (freedom + _FREEDOM_PRIOR)
        )

    def __call__(self, z: Array) -> Scored:
        xp = namespace(z)
        taught, typicality = self.taught_scorer(z)
        empty = z @ like(z, self.empty_weights)
        if len(self.named):
            level = log_sum_exp(taught[:, self.named]) - log_sum_exp(
                z @ like(z, self.named_weights)
            )
        else:
            level = log_sum_exp(taught) - log_sum_exp(empty) + self.prior_odds
        relative = squared_distances(z, like(z, self.means)) / like(z, self.far)
        farness = xp.log(xp.clip(xp.min(relative, axis=-1), min=1e-3))
        empty = empty + (level + self.far_weight * farness)[:, None]
        # There are no examples to say what is typical of an empty class.
        is_empty = xp.max(empty, axis=-1) > xp.max(taught, axis=-1)
        typicality = xp.where(is_empty, xp.full_like(typicality, math.nan), typicality)
        return Scored(xp.concat([taught, empty], axis=-1)[:, self.columns], typicality)
