"""Scoring stored examples with a head that has not seen them, nor their near-duplicates."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from everken.errors import EverkenError
from everken.heads.base import Scorer
from everken.maths.arrays import log_softmax
from everken.maths.calibration import (
    Familiarity,
    conformal_floor,
    fit_inverse_temperature,
    near_duplicate_groups,
)
from everken.maths.moments import (
    Moments,
    Statistics,
    between,
    statistics_of,
    subtract,
    take,
    within_variance,
)

FOLDS = 5
SAMPLE_ROWS = 1000
MIN_HELD_OUT = 8
_MEAN_LOG_ODDS = 8.0
_SCORES_PER_BLOCK = 2**22

Fit = Callable[[Statistics], Scorer]


class HeldOut(NamedTuple):
    """Some examples' places among those given, and their scores."""

    places: np.ndarray
    scores: np.ndarray
    typicality: np.ndarray


def assign_folds(
    statistics: Statistics, z: np.ndarray, y: np.ndarray, folds: int, grouped: bool
) -> np.ndarray:
    """A fold for each example, or −1 for one that its class cannot spare.

    Examples come in digest order, so that the folds depend on content alone.
    """
    spread = 2 * within_variance(statistics.moments) * z.shape[1]
    assigned = np.full(len(y), -1)
    order = np.argsort(y, kind="stable")
    for turn, members in enumerate(np.split(order, np.flatnonzero(np.diff(y[order])) + 1)):
        whole = len(members) == statistics.moments.count[y[members[0]]]
        groups = np.arange(len(members))
        if grouped and len(members) > 1:
            groups = near_duplicate_groups(z[members].astype(np.float64), spread)
        numbers = np.unique(groups, return_inverse=True)[1]
        assigned[members] = (numbers + turn) % folds
        if whole and len(set(assigned[members])) == 1:
            assigned[members[numbers == 0]] = -1
    return assigned


def without(statistics: Statistics, z: np.ndarray, y: np.ndarray) -> Statistics:
    """The statistics as if these examples had not been taught."""
    classes, numbers = np.unique(y, return_inverse=True)
    part = statistics_of(z, numbers, len(classes), scatter=statistics.scatter is not None)
    left = subtract(take(statistics.moments, classes), part.moments)
    moments = Moments(*(whole.copy() for whole in statistics.moments))
    for whole, changed in zip(moments, left, strict=True):
        whole[classes] = changed
    if statistics.scatter is None:
        return replace(statistics, moments=moments)
    gap = between(left, part.moments)
    return replace(
        statistics, moments=moments, scatter=statistics.scatter - part.scatter - gap.T @ gap
    )


def held_out_scores(
    statistics: Statistics, fit: Fit, z: np.ndarray, y: np.ndarray, grouped: bool = True
) -> Iterator[HeldOut]:
    """Blocks that together cover every example whose class can spare it.

    With `grouped`, near-duplicates share a fold, since they would vouch for each other.
    """
    # A small sample of a large model can be held out at once, for a fifth of the work.
    folds = 1 if len(y) * FOLDS <= statistics.moments.count.sum() else FOLDS
    assigned = assign_folds(statistics, z, y, folds, grouped)
    step = max(1, _SCORES_PER_BLOCK // len(statistics.moments.count))
    for fold in np.unique(assigned[assigned >= 0]):
        members = np.flatnonzero(assigned == fold)
        scorer = fit(without(statistics, z[members], y[members]))
        for first in range(0, len(members), step):
            places = members[first : first + step]
            yield HeldOut(places, *scorer(z[places].astype(np.float64)))


class Calibration(NamedTuple):
    inverse_temperature: float
    familiarity: Familiarity | None
    truth_probabilities: np.ndarray
    """What each held-out example's own class was given. Empty if there were too few."""

    @property
    def sharpness(self) -> float:
        return self.inverse_temperature

    def set_sizes(self, probabilities: np.ndarray, coverage: float) -> np.ndarray:
        """How many of each row's likeliest labels make a set that covers the truth this often."""
        held_out = len(self.truth_probabilities)
        if (held_out + 1) * (1 - coverage) < 1 - 1e-9:
            raise EverkenError(
                f"too few examples to promise a coverage of {coverage}: {held_out} could be "
                "held out; teach more or ask for less"
            )
        floor = conformal_floor(self.truth_probabilities, coverage)
        return np.maximum(np.count_nonzero(probabilities >= floor, axis=1), 1)


def sample_size(classes: int) -> int:
    """How many examples calibrate a model: fewer when each costs many scores."""
    return int(np.clip(2 * _SCORES_PER_BLOCK // classes, 100, SAMPLE_ROWS))


def calibrate(
    statistics: Statistics, fit: Fit, z: np.ndarray, y: np.ndarray, edition: int = 1
) -> Calibration:
    blocks = list(held_out_scores(statistics, fit, z, y))
    if sum(len(block.places) for block in blocks) < MIN_HELD_OUT:
        return Calibration(_rough_inverse_temperature(statistics, fit), None, np.empty(0))
    places, scores, typicality = (np.concatenate(column) for column in zip(*blocks, strict=True))
    inverse_temperature = fit_inverse_temperature(scores, y[places])
    given = log_softmax(inverse_temperature * scores)[np.arange(len(places)), y[places]]
    return Calibration(inverse_temperature, Familiarity.of(typicality), np.exp(given))


def _rough_inverse_temperature(statistics: Statistics, fit: Fit) -> float:
    """With nothing to hold out, leave a class's own mean just short of certain."""
    means = statistics.moments.mean
    if len(means) == 1:
        return 1.0
    ranked = np.sort(fit(statistics)(means[:: len(means) // 100 + 1]).scores, axis=1)
    return _MEAN_LOG_ODDS / max(float(np.median(ranked[:, -1] - ranked[:, -2])), _MEAN_LOG_ODDS)
