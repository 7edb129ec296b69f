"""Scoring stored examples with a head that has not seen them, nor their near-duplicates."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from everken.classifier.statistics import without_rows
from everken.errors import EverkenError
from everken.heads.base import Scorer
from everken.maths.arrays import log_softmax
from everken.maths.calibration import (
    Familiarity,
    conformal_floor,
    credible_sizes,
    fit_inverse_temperature,
    near_duplicate_groups,
)
from everken.maths.moments import (
    Moments,
    Statistics,
    moments_of,
    subtract,
    take,
    usual_variance,
    within_variance,
)
from everken.maths.scales import length_ratios
from everken.maths.scatter import diagonal_like
from everken.store.tables import SAMPLE_ROWS

FOLDS = 5
MIN_HELD_OUT = 8
_MEAN_LOG_ODDS = 8.0
_CANCELLATION = 1e7
# New examples are easier or harder than held-out ones, so those never get the whole say.
_HELD_OUT_SHARE, _PRIOR_EXAMPLES = 0.6, 20
_STRANGER_FAMILIARITY = 0.02
_SCORES_PER_BLOCK = 2**22

Fit = Callable[[Statistics], Scorer]


class HeldOut(NamedTuple):
    """Some examples' places among those given, and their scores."""

    places: np.ndarray
    scores: np.ndarray
    typicality: np.ndarray


def assign_folds(
    count: np.ndarray, z: np.ndarray, y: np.ndarray, folds: int, variance: float | None
) -> np.ndarray:
    """A fold for each example, or −1 for one that its class cannot spare.

    Examples come in digest order, so that the folds depend on content alone.
    """
    assigned = np.full(len(y), -1)
    order = np.argsort(y, kind="stable")
    for turn, members in enumerate(np.split(order, np.flatnonzero(np.diff(y[order])) + 1)):
        whole = len(members) == count[y[members[0]]]
        groups = np.arange(len(members))
        if variance is not None and len(members) > 1:
            spread = 2 * variance * z.shape[1]
            groups = near_duplicate_groups(z[members].astype(np.float64), spread)
        numbers = np.unique(groups, return_inverse=True)[1]
        assigned[members] = (numbers + turn) % folds
        if whole and len(set(assigned[members])) == 1:
            assigned[members[numbers == 0]] = -1
    return assigned


def without(statistics: Statistics, z: np.ndarray, y: np.ndarray) -> Statistics:
    """The statistics as if these examples, which must be `subtractable`, had not been taught."""
    classes, numbers = np.unique(y, return_inverse=True)
    touched = Statistics(take(statistics.moments, classes), statistics.scatter)
    left, scatter = without_rows(touched, z, numbers)
    moments = Moments(*(whole.copy() for whole in statistics.moments))
    for whole, changed in zip(moments, left, strict=True):
        whole[classes] = changed
    if scatter is not None and moments.count.max() <= 1:  # all that is left is rounding error
        scatter = diagonal_like(scatter, np.zeros(z.shape[1]))
    return replace(statistics, moments=moments, scatter=scatter)


def subtractable(moments: Moments, z: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Which examples can be taken out together, and leave more than rounding error.

    A class's sums are only as exact as their largest term. If that term goes, what remains of
    them is noise that depends on the order of teaching, so such a class keeps its examples.
    """
    classes, numbers = np.unique(y, return_inverse=True)
    left = subtract(take(moments, classes), moments_of(z, numbers, len(classes)))
    before = moments.squares.sum(axis=1)
    remaining = np.delete(before, classes).sum() + left.squares.sum()
    if not remaining:  # no class varies now, so heads take their scale from the means
        means = moments.mean.copy()
        means[classes] = left.mean
        remaining = means.var(axis=0).sum() or np.inf
    return (before[classes] <= _CANCELLATION * remaining)[numbers]


def held_out_scores(
    statistics: Statistics, fit: Fit, z: np.ndarray, y: np.ndarray, variance: float | None = None
) -> Iterator[HeldOut]:
    """Blocks that together cover every example whose class can spare it.

    Given the `variance` within a class, near-duplicates share a fold, since they would vouch for
    each other.
    """
    if not len(y):
        return
    count = statistics.moments.count
    # A small sample of a large model can be held out at once, for a fifth of the work.
    folds = 1 if len(y) * FOLDS <= count.sum() else FOLDS
    assigned = assign_folds(count, z, y, folds, variance)
    step = max(1, _SCORES_PER_BLOCK // len(count))
    for fold in np.unique(assigned[assigned >= 0]):
        members = np.flatnonzero(assigned == fold)
        members = members[subtractable(statistics.moments, z[members], y[members])]
        if len(members):
            scorer = fit(without(statistics, z[members], y[members]))
        for first in range(0, len(members), step):
            places = members[first : first + step]
            yield HeldOut(places, *scorer(z[places].astype(np.float64)))


class Calibration(NamedTuple):
    inverse_temperature: float
    familiarity: Familiarity | None
    truth_probabilities: np.ndarray
    """What each held-out example's own class was given. Empty if there were too few."""
    log_odds: bool = False
    """Whether the head was calibrated beforehand, on episodes."""

    def set_sizes(self, probabilities: np.ndarray, coverage: float) -> np.ndarray:
        """How many of each row's likeliest labels make a set that covers the truth this often."""
        held_out = len(self.truth_probabilities)
        if (held_out + 1) * (1 - coverage) >= 1 - 1e-9:
            floor = conformal_floor(self.truth_probabilities, coverage)
            return np.maximum(np.count_nonzero(probabilities >= floor, axis=1), 1)
        if self.log_odds:
            return credible_sizes(probabilities, coverage)
        raise EverkenError(
            f"too few examples to promise a coverage of {coverage}: {held_out} could be "
            "held out; teach more or ask for less"
        )


def sample_size(classes: int) -> int:
    """How many examples calibrate a model: fewer when each costs many scores."""
    return int(np.clip(2 * _SCORES_PER_BLOCK // classes, 100, SAMPLE_ROWS))


def calibrate(
    statistics: Statistics, fit: Fit, z: np.ndarray, y: np.ndarray, edition: int = 1
) -> Calibration:
    variance = (within_variance if edition == 1 else usual_variance)(statistics.moments)
    if edition > 1 and len(y):
        sound = length_ratios(z) == 1
        z, y = z[sound], y[sound]
    scorer: Any = None

    def fit_and_keep(fewer: Statistics) -> Scorer:
        """Any fold's head will do for the checks below, and saves fitting another."""
        nonlocal scorer
        scorer = fit(fewer)
        return scorer

    blocks = list(held_out_scores(statistics, fit_and_keep, z, y, variance))
    if sum(len(block.places) for block in blocks) < MIN_HELD_OUT:
        return _uncalibrated(statistics, fit(statistics))
    places, scores, typicality = (np.concatenate(column) for column in zip(*blocks, strict=True))
    inverse_temperature = fit_inverse_temperature(scores, y[places])
    familiarity = Familiarity.of(typicality)
    if log_odds := getattr(scorer, "log_odds", False):
        # A weighted geometric mean of this estimate and the episodes' own, which is 1.
        inverse_temperature **= _HELD_OUT_SHARE * len(places) / (len(places) + _PRIOR_EXAMPLES)
        if familiarity and not _notices_strangers(scorer, familiarity, z.shape[1]):
            familiarity = None
    given = log_softmax(inverse_temperature * scores)[np.arange(len(places)), y[places]]
    return Calibration(inverse_temperature, familiarity, np.exp(given), log_odds)


def _notices_strangers(scorer: Scorer, familiarity: Familiarity, dim: int) -> bool:
    """Whether unit vectors unrelated to anything would be unknown, as they have to be for a
    verdict of "not unknown" to mean something."""
    noise = np.random.default_rng(0).normal(size=(16, dim))
    noise /= np.linalg.norm(noise, axis=1, keepdims=True)
    return bool(np.mean(familiarity(scorer(noise).typicality) >= _STRANGER_FAMILIARITY) < 0.5)


def _uncalibrated(statistics: Statistics, scorer: Scorer) -> Calibration:
    """With nothing held out, trust the head or leave a class's own mean just short of certain."""
    means, inverse_temperature = statistics.moments.mean, 1.0
    log_odds = getattr(scorer, "log_odds", False)
    if len(means) > 1 and statistics.names is None and not log_odds:
        ranked = np.sort(scorer(means[:: len(means) // 100 + 1]).scores, axis=1)
        lead = float(np.median(ranked[:, -1] - ranked[:, -2]))
        inverse_temperature = _MEAN_LOG_ODDS / max(lead, _MEAN_LOG_ODDS)
    return Calibration(inverse_temperature, None, np.empty(0), log_odds)
