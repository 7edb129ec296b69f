"""A class's name as the prior of its mean, trusted as far as names predict the taught means."""

from typing import NamedTuple

import numpy as np

from everken.maths.moments import Moments, usual_variance

# The prior belief that names are as good as the encoder's usual ones, counted in classes.
_PRIOR_CLASSES = 0.5
_MOST_TRUST = 1.5
_MOST_NOISE, _PRIOR_FREEDOM = 4.0, 4.0


def noise_ratio(moments: Moments, expected: float = 0.0) -> float:
    """The variance within a class over that between classes, or 1 while it cannot be told.

    The noisier the examples are, the more of them a name is worth. The encoder's `expected`
    squared distance within a class, if known, tells the ratio even from one example a class.
    """
    count, mean, _ = moments
    freedom = count.sum() - len(count)
    within, believed = usual_variance(moments), freedom / (freedom + _PRIOR_FREEDOM)
    if expected:
        within, believed = believed * within + (1 - believed) * expected / mean.shape[1], 1
    if len(count) < 2 or not within:
        return 1.0
    between = mean.var(axis=0, ddof=1).mean() - within * np.mean(1 / count)
    ratio = max(within / max(between, within / _MOST_NOISE), 1 / _MOST_NOISE)
    return float(ratio**believed)


class NamePrior(NamedTuple):
    mean: np.ndarray
    """[C, D]: where each name expects its class's mean to be."""
    trust: np.ndarray
    """[C]: 1 for names as good as expected, and 0 for useless or missing ones."""
    overall: float
    """The trust in a name that no example has tested."""


def name_prior(means: np.ndarray, names: np.ndarray, agreement: float) -> NamePrior:
    """For class `means` [C, D], and `names` [C, D] with a row of zeros for none.

    `agreement` is the correlation that good names are expected to have with the means.
    """
    named = names.any(axis=1)
    prior, trust = means.copy(), np.zeros(len(means))
    if np.count_nonzero(named) < 2:
        return NamePrior(prior, trust, 1.0)
    centre = means[named].mean(axis=0)
    offsets, directions = means[named] - centre, names[named] - names[named].mean(axis=0)
    spread, name_spread = np.vdot(offsets, offsets), np.vdot(directions, directions)
    if spread < 1e-12 or name_spread < 1e-12:
        return NamePrior(prior, trust, 0.0)
    expected = directions * np.sqrt(spread / name_spread)
    correlation, freedom = np.vdot(offsets, expected) / spread, len(offsets) - 1
    overall = (freedom * correlation / agreement + _PRIOR_CLASSES) / (freedom + _PRIOR_CLASSES)
    overall = float(np.clip(overall, 0, _MOST_TRUST))
    prior[named] = centre + expected
    return NamePrior(prior, np.where(named, overall, 0.0), overall)
