"""The Normal-Gamma posterior of each class and feature, with a flat prior on the mean."""

import math
from typing import NamedTuple

import numpy as np

from everken.errors import is_installed
from everken.maths.arrays import Array, like, log_gamma, namespace
from everken.maths.gamma import Prior
from everken.maths.moments import Moments

# Below this many terms, loading the compiled loop costs more than it saves.
_FUSED_FROM = 2**25
_CHUNK_VALUES = 2**20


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
    if len(z) * mean.size >= _FUSED_FROM and is_installed("numba"):
        from everken.maths.fused import fused_log_sums

        return fused_log_sums(z, mean, sharpness)
    sums = np.empty((len(z), len(mean)))
    step = max(1, _CHUNK_VALUES // mean.size)
    for first in range(0, len(z), step):
        sums[first : first + step] = log_sums(z[first : first + step], mean, sharpness)
    return sums
