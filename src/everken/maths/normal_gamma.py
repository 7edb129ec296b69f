"""The Normal-Gamma posterior of each class and feature, with a flat prior on the mean."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from everken.maths.arrays import Array, blocks, like, log_gamma, namespace
from everken.maths.gamma import Prior
from everken.maths.moments import Moments

_CACHED_VALUES = 2**15


def posterior(moments: Moments, prior: Prior) -> tuple[Array, Array]:
    """Shape [..., C] and rate [..., C, D] of the Gamma over precisions."""
    return prior.shape + moments.count / 2, prior.rate + moments.squares / 2


class StudentT(NamedTuple):
    """ln p(z | c) = constant − power · Σ_j ln(1 + sharpness_j (z_j − mean_j)²)."""

    mean: Array
    sharpness: Array
    power: Array
    constant: Array

    def log_density(self, z: Array) -> Array:
        """[..., N, D] to [..., N, C]."""
        mean, sharpness, power, constant = (like(z, part) for part in self)
        sums = _chunked_log_sums if isinstance(z, np.ndarray) and z.ndim == 2 else log_sums
        return constant[..., None, :] - power[..., None, :] * sums(z, mean, sharpness)


def predictive(moments: Moments, prior: Prior, exact: bool = True) -> StudentT:
    """The posterior predictive. Without `exact` it ignores uncertainty in the mean."""
    xp = namespace(moments.mean)
    shape, rate = posterior(moments, prior)
    if exact:
        rate = rate * (1 + 1 / xp.clip(moments.count, min=1))[..., None]
    per_feature = log_gamma(shape + 0.5) - log_gamma(shape) - 0.5 * math.log(2 * math.pi)
    constant = rate.shape[-1] * per_feature - 0.5 * xp.sum(xp.log(rate), axis=-1)
    return StudentT(moments.mean, 0.5 / rate, shape + 0.5, constant)


def log_sums(z: Array, mean: Array, sharpness: Array) -> Array:
    """Σ_j ln(1 + sharpness_j (z_j − mean_j)²) as [..., N, C], by plain broadcasting."""
    xp = namespace(z)
    gap = z[..., :, None, :] - mean[..., None, :, :]
    return xp.sum(xp.log1p(gap * gap * sharpness[..., None, :, :]), axis=-1)


def _chunked_log_sums(z: np.ndarray, mean: np.ndarray, sharpness: np.ndarray) -> np.ndarray:
    """One query at a time, against as many classes as fit the cache."""
    sums = np.empty((len(z), len(mean)))
    for classes, n in product(blocks(len(mean), z.shape[1], _CACHED_VALUES), range(len(z))):
        terms = np.square(z[n] - mean[classes]) * sharpness[classes]
        sums[n, classes] = np.log1p(terms, out=terms).sum(axis=1)
    return sums
