"""What names add to the pooled head's scores: classes without examples, and a sign of strangers."""

import math

import numpy as np

from everken.heads.base import Scored, Scorer, by_best_score
from everken.heads.pooled_settings import Settings
from everken.maths.arrays import Array, like, log_sum_exp, namespace, squared_distances
from everken.maths.moments import Statistics, take, usual_variance

# The within-class variance is half believed once it rests on this many degrees of freedom.
_FREEDOM_PRIOR = 4.0
# This many names span enough directions for a gap along them to count half.
_ENOUGH_NAMES = 20


class NamesAlone:
    """For a model without any example."""

    def __init__(self, names: np.ndarray, settings: Settings) -> None:
        self.weights, self.log_odds = settings.name_scale * names.T, settings.fitted

    def __call__(self, z: Array) -> Scored:
        return by_best_score(z @ like(z, self.weights))


class WithNameableGaps:
    """Lowers typicality where a query differs from its best class in ways that tell names apart.

    A new photo of a taught product differs in lighting and angle. An untaught product differs in
    flavour or brand, as the names do from each other.
    """

    def __init__(self, scorer: Scorer, means: np.ndarray, names: np.ndarray, weight: float) -> None:
        self.scorer, self.log_odds, self.means = scorer, getattr(scorer, "log_odds", False), means
        names = names[names.any(axis=1)]
        differences = names - names.mean(axis=0)
        # Scaled so that a random gap is as long along them as it is in all.
        self.axes = differences.T * np.sqrt(names.shape[1] / np.sum(differences**2))
        self.weight = weight * len(names) ** 2 / (len(names) ** 2 + _ENOUGH_NAMES**2)

    def __call__(self, z: Array) -> Scored:
        xp, (scores, typicality) = namespace(z), self.scorer(z)
        gap = z - like(z, self.means)[xp.argmax(scores, axis=-1)]
        along = gap @ like(z, self.axes)
        ratio = xp.sum(along * along, axis=-1) / (xp.sum(gap * gap, axis=-1) + 1e-6)
        return Scored(scores, typicality - self.weight * xp.log(1 + ratio))


class WithEmptyClasses:
    """The names decide between the taught classes and the empty ones, and among the empty ones.

    The examples decide among the taught classes, and favour the empty ones for a query that is
    far from them all.
    """

    def __init__(
        self, taught_scorer: Scorer, statistics: Statistics, trust: float, settings: Settings
    ) -> None:
        count, names = statistics.moments.count, statistics.names
        assert names is not None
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
        self.far = settings.far_ratio * (variance or 1.0) * (1 + 1 / moments.count)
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
