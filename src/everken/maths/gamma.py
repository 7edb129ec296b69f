"""The Gamma prior over precisions, and how to estimate it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from everken.maths.moments import Moments, within_variance

DEAD_VARIANCE = 1e-7
MAX_SHAPE = 1e4


class Prior(NamedTuple):
    """Gamma(α0, β0) over the precision of every class and feature."""

    shape: float
    rate: float


def fit_gamma(precisions: ArrayLike) -> Prior:
    """Maximum likelihood, by Newton's method on ln α − ψ(α) = ln mean(λ) − mean(ln λ)."""
    from scipy.special import digamma, polygamma

    values = np.asarray(precisions, dtype=np.float64).ravel()
    if values.size < 3:
        return Prior(4.0, 2.0) if values.size else Prior(10.0, 1.0)
    # Equal precisions would send the shape to infinity.
    spread = max(np.log(values.mean()) - np.log(values).mean(), 0.5 / MAX_SHAPE)
    shape = (3 - spread + np.sqrt((spread - 3) ** 2 + 24 * spread)) / (12 * spread)
    for _ in range(6):
        shape -= (np.log(shape) - digamma(shape) - spread) / (1 / shape - polygamma(1, shape))
    return Prior(float(shape), float(shape / values.mean()))


def naive_prior(variances: ArrayLike) -> Prior:
    """Fitted to every class's precision in every feature, from unbiased variances [C, D]."""
    values = np.asarray(variances, dtype=np.float64)
    return fit_gamma(1 / values[values > DEAD_VARIANCE])


def own_prior(moments: Moments) -> Prior:
    """A prior from a model's own classes, on their own scale, from one example upwards."""
    scale = within_variance(moments)
    if scale == 0:
        scale = float(moments.mean.var(axis=0).mean()) or 1.0
        return Prior(10.0, 10.0 * scale)
    varied = moments.count > 1
    relative = moments.squares[varied].mean(axis=1) / (moments.count[varied] - 1) / scale
    if np.count_nonzero(relative > DEAD_VARIANCE) < 3:
        return Prior(10.0, 10.0 * scale)
    shape, rate = naive_prior(relative)
    return Prior(shape, rate * scale)
