"""The lowest score from which on answers keep a precision, judged by answers of known outcome.

It counts, and assumes nothing of the scores: they need not be calibrated.
"""

import math
from statistics import NormalDist

import numpy as np

_Z_95 = NormalDist().inv_cdf(0.975)
# New traffic strays from the true precision too, so the sample may use only half of a point.
_MARGIN = 0.005
# Scores this close differ by rounding alone, so no threshold may fall between them.
_TIED = 1e-6


def wilson_bounds(right: np.ndarray, count: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ends of a share's 95% interval, which stays wide at 100% of few."""
    z = _Z_95
    centre = (right + z**2 / 2) / (count + z**2)
    half = z * (right * (count - right) / count + z**2 / 4) ** 0.5 / (count + z**2)
    return centre - half, centre + half


def wilson_interval(correct: np.ndarray) -> tuple[float, float] | None:
    if not len(correct):
        return None
    low, high = wilson_bounds(correct.sum(), np.array(len(correct)))
    return float(low) if correct.any() else 0.0, 1.0 if correct.all() else float(high)


def floor_of(precision: float) -> float:
    """How low the interval may reach: by half a point, or a quarter of the errors allowed."""
    return precision - min(_MARGIN, (1 - precision) / 4, precision / 2)


def cuts(scores: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each threshold, falling, with how many scores reach it and how many of those are right."""
    order = np.argsort(-scores, kind="stable")
    thresholds = scores[order] * (1 - _TIED)
    counts = np.searchsorted(-scores[order], -thresholds, "right")
    return thresholds, counts, np.cumsum(right[order])[counts - 1]


def lowest_threshold(scores: np.ndarray, right: np.ndarray, precision: float) -> float | None:
    """Above it `precision` of these are right, and their interval stays above its floor."""
    thresholds, counts, hits = cuts(scores, right)
    kept = (hits / counts >= precision) & (wilson_bounds(hits, counts)[0] >= floor_of(precision))
    return float(thresholds[kept][-1]) if kept.any() else None


def answers_needed(precision: float, share_right: np.ndarray | float = 1.0) -> np.ndarray:
    """How many answers, of which this share is right, lift the interval to its floor."""
    floor = floor_of(precision)
    return np.ceil(_Z_95**2 * floor * (1 - floor) / (np.asarray(share_right) - floor) ** 2)


def growth_needed(scores: np.ndarray, right: np.ndarray, precision: float) -> float:
    """How many times as many such answers would give a threshold. Infinite if none would."""
    _, counts, hits = cuts(scores, right)
    good = hits / counts >= precision
    factors = answers_needed(precision, hits[good] / counts[good]) / counts[good]
    return float(factors.min(initial=math.inf))
