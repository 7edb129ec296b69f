"""Telling wrong labels from a model's own mistakes, and from two names for one class."""

import math

import numpy as np

from everken.maths.arrays import squared_distances
from everken.maths.calibration import TIED, inverse_temperature_of
from everken.maths.moments import Moments

WRONG_LABEL_RATE = 0.05
"""The share of labels that are expected, before looking, to have been given at random."""
_MISPLACED_RATIO = 1.3
_DISTANCES_PER_BLOCK = 2**22
_NOISE_RATES = np.array([[0.05], [0.1], [0.2]])
# The noisy fit counts a part of each apparent mistake as real, so it needs less of an imagined one.
_IMAGINED_MISTAKES = 0.25
_EVIDENCE = 2.0
_STEP, _MOST_STEPS = 2**0.125, 48
_COMPARED_ROWS = 200
# A squared distance between means, as a share of an example's from its own.
_NEGLIGIBLE_GAP = 0.1
_CHANCE_F, _CHANCE_F_IF_DOUBTED = 0.85, 0.65
# Cutting one Gaussian in two explains 2 / π of its variance along the cut axis.
_CLUMPED_SHARE, _CLUMPED_SHARE_OF_AXIS = 0.42, 0.85


def misplaced(moments: Moments, z: np.ndarray, y: np.ndarray, caution: float = 1.3) -> np.ndarray:
    """[N]: which of these taught examples lie far nearer another class's mean than their own's.

    Plain distances serve better here than a head's scores. A wrong label adds the difference
    between two classes to the scatter, and a head that whitens then discounts that very direction.
    `caution` multiplies the log-odds asked for, as real classes have heavier tails than Gaussians.
    """
    count, mean, _ = moments
    own, other = np.empty((2, len(y)))
    step = max(1, _DISTANCES_PER_BLOCK // len(count))
    # A mean of n examples is noisy, which adds 1 / n to the distances from it.
    shrink = count / (count + 1)
    for first in range(0, len(y), step):
        block = slice(first, first + step)
        distances = np.maximum(squared_distances(z[block].astype(np.float64), mean), 0)
        theirs = np.arange(len(distances)), y[block]
        own[block] = distances[theirs]
        distances = np.where(count > 0, distances * shrink, np.inf)
        distances[theirs] = np.inf
        other[block] = distances.min(axis=1)
    own *= count[y] / np.maximum(count[y] - 1, 1)  # as if the example were not in its mean
    nearest = np.minimum(own, other)[count[y] > 1]
    if not nearest.any():
        return np.zeros(len(y), bool)
    # For Gaussian classes this is twice a feature's variance, the distance worth one in log-odds.
    # It is large where features are few, and classes overlap by chance.
    unit = nearest.var() / nearest.mean()
    log_odds = caution * math.log(max(len(count) - 1, 1) / WRONG_LABEL_RATE)
    return (own > _MISPLACED_RATIO * other) & (own - other > log_odds * unit)


def inverse_temperature_despite_noise(
    gaps: np.ndarray, classes: int, noisy: bool = False
) -> tuple[float, np.ndarray]:
    """The inverse temperature for these `rival_gaps`, and [N] which labels to believe.

    The plain fit must explain every label, so a few wrong ones flatten it. This one lets a share
    of them name another class at random. Unless the labels are known to be `noisy`, it stands only
    if it is clearly the likelier of the two.
    """
    plain, believed = inverse_temperature_of(gaps), np.ones(len(gaps), bool)
    closest = gaps.max(axis=1, initial=-np.inf)
    if not gaps.size or np.abs(closest).mean() < TIED or not (noisy or closest.max() > 0):
        return plain, believed
    usual_gap, best = float(np.abs(closest).mean()), np.maximum(closest, 0)
    below_best = (gaps - best[:, None]).astype(np.float32)

    def log_chances(scale: float) -> np.ndarray:
        total = np.exp(-scale * best) + np.exp(scale * below_best).sum(axis=1)
        return -scale * best - np.log(total)

    def imagined(scale: float) -> float:
        return _IMAGINED_MISTAKES * scale * usual_gap

    to_beat = -math.inf if noisy else log_chances(plain).sum() - imagined(plain) + _EVIDENCE
    # Starting no lower than this climbs out of a plain fit that has been flattened to nothing.
    scale, reached, answer = max(plain, 0.5 / usual_gap), -math.inf, (plain, believed)
    for _ in range(_MOST_STEPS):
        chances = np.exp(log_chances(scale))
        right, wrong = (1 - _NOISE_RATES) * chances, _NOISE_RATES * (1 - chances) / (classes - 1)
        fits = np.log(right + wrong).sum(axis=1) - imagined(scale)
        if fits.max() <= reached:
            break
        if (reached := fits.max()) > to_beat:
            answer = scale, (right > wrong)[fits.argmax()]
        scale *= _STEP
    return answer


def could_be_one_class(a: np.ndarray, b: np.ndarray, doubted: bool) -> bool:
    """Whether the examples [N, D] under two labels look like draws of one class.

    Their means must be about as near as chance leaves them, and nearer if some labels are
    `doubted`, since swapped labels pull two means together. Nor may the examples, whatever their
    labels, fall into two clumps.
    """
    a, b = (part[:_COMPARED_ROWS].astype(np.float64) for part in (a, b))
    both = np.concatenate([a, b])
    both -= both.mean(axis=0)
    total, between = np.sum(both**2), _between(both, np.arange(len(both)) < len(a))
    # Fisher's F, which is about 1 for one class. A real difference raises it in step with `size`.
    size, variance = len(a) * len(b) / len(both), (total - between) / (len(both) - 2)
    chance = _CHANCE_F_IF_DOUBTED if doubted else _CHANCE_F
    if between > variance * (chance + _NEGLIGIBLE_GAP * size):
        return False
    along = both @ np.linalg.svd(both, full_matrices=False).Vh[0]
    clumps = _between(both, along > 0)
    return bool(clumps <= max(_CLUMPED_SHARE * total, _CLUMPED_SHARE_OF_AXIS * along @ along))


def _between(centred: np.ndarray, side: np.ndarray) -> float:
    """The part of the rows' sum of squares that their `side` explains."""
    sizes = max(side.sum() * (~side).sum(), 1)
    return float(np.sum(centred[side].sum(axis=0) ** 2) * len(side) / sizes)
