"""GeMCL's training prior, and its estimates besides the naive one. `variances` are [C, D]."""

import numpy as np
from numpy.typing import ArrayLike

from everken.maths.gamma import Prior, naive_prior

TRAINING_PRIOR = Prior(100.0, 1000.0)


def mean_variance_prior(variances: ArrayLike) -> Prior:
    """Fitted to one precision per class, which dead features cannot send to infinity."""
    return naive_prior(np.asarray(variances, dtype=np.float64).mean(axis=-1))


def filtered_prior(variances: ArrayLike, low: int, high: int) -> Prior:
    """The naive fit without each class's `low` smallest and `high` largest variances."""
    ranked = np.sort(np.asarray(variances, dtype=np.float64), axis=-1)
    return naive_prior(ranked[..., low : ranked.shape[-1] - high])


def scaled_prior(variances: ArrayLike, factor: float) -> Prior:
    """The naive fit, made `factor` times as confident about the same mean."""
    shape, rate = naive_prior(variances)
    return Prior(shape * factor, rate * factor)
