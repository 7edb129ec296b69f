"""A mixture of GeMCL experts, each of which owns one block of the embedding.

An expert counts for more the better it would classify the taught examples with each one held
out. That is worked out from class moments, so order, forgetting and merging cannot affect it.
"""

import numpy as np

from everken.errors import EverkenError
from everken.heads.base import Hints, Scored, Scorer
from everken.maths.arrays import Array, like, log_softmax, namespace, squared_distances
from everken.maths.gamma import Prior
from everken.maths.moments import Moments, Statistics, take
from everken.maths.normal_gamma import predictive

NEIGHBOURS = 10
# Among many classes only some are held out, so that the cost stays linear in their number.
PAIRS, LEAST_JUDGED = 2**20, 64


def held_out_fit(moments: Moments, prior: Prior, judged: Array = slice(None)) -> Array:
    """[..., K, C]: the log-probability of its own label for a class's average held-out example.

    `moments` are [..., K, C, D]. An example of a class with n examples and centred squares Q
    lies, in mean square, nQ/(n − 1)² from the mean of the others, and Q/n + |m − m'|² from
    another class's mean m'. A lone example has Q = 0, and so stands in for its own class.
    """
    xp = namespace(moments.mean)
    n, squares = moments.count[..., judged], xp.sum(moments.squares[..., judged, :], axis=-1)
    own = n * squares / xp.clip(n - 1, min=1) ** 2
    apart = squared_distances(moments.mean[..., judged, :], moments.mean)
    variance = prior.rate / prior.shape * (1 + 1 / n)
    margins = (apart + (squares / n - own)[..., None]) / (2 * variance[..., None])
    classes = xp.arange(apart.shape[-1], device=apart.device)
    is_own = xp.astype(classes[judged, None] == classes, apart.dtype)
    return xp.sum(log_softmax(-margins * (1 - is_own)) * is_own, axis=-1)


def class_weights(moments: Moments, prior: Prior, tau: float) -> np.ndarray:
    """[K, C]: each class trusts the experts that do best on its nearest classes, itself included.

    Drawings and photos in one model thus get different experts. With `NEIGHBOURS` classes or
    fewer, all get the same weights.
    """
    classes = moments.count.shape[1]
    stride = -(-classes // max(LEAST_JUDGED, PAIRS // classes))
    # Picked by their means, not by their places, which depend on the order of teaching.
    judged = np.argsort(moments.mean.sum(axis=(0, 2)))[::stride]
    apart = squared_distances(moments.mean, moments.mean[:, judged]).sum(axis=0)
    nearest = np.argsort(apart, axis=1, kind="stable")[:, :NEIGHBOURS]
    local_fit = held_out_fit(moments, prior, judged)[:, nearest].mean(axis=-1)
    return np.exp(log_softmax(tau * local_fit.T)).T


def fit(statistics: Statistics, hints: Hints) -> Scorer:
    count, mean, squares = statistics.moments
    experts, prior = int(hints.settings.get("experts", 0)), hints.prior
    if prior is None or experts < 1 or mean.shape[1] % experts:
        raise EverkenError("the experts head needs the encoder of a run with method=experts")
    blocks = (np.stack(np.split(part, experts, axis=1)) for part in (mean, squares))
    moments = Moments(np.tile(count, (experts, 1)), *blocks)
    weights = class_weights(moments, prior, hints.settings["tau"])
    densities = [predictive(take(moments, k), prior) for k in range(experts)]
    dim = moments.mean.shape[-1]

    def score(z: Array) -> Scored:
        scores = density = 0
        for k, weight in enumerate(like(z, weights)):
            own = densities[k].log_density(z[:, k * dim : (k + 1) * dim])
            scores, density = scores + weight * log_softmax(own), density + weight * own
        return Scored(scores, namespace(z).max(density, axis=-1))

    return score
