"""Scoring stored examples with a head that has not seen them, nor their near-duplicates."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from everken.errors import EverkenError
from everken.heads.base import Scorer
from everken.maths.arrays import log_softmax
from everken.maths.calibration import (
    Familiarity,
    conformal_floor,
    credible_sizes,
    near_duplicate_allowance,
    near_duplicate_groups,
    rival_gaps,
    winsorised,
)
from everken.maths.label_noise import inverse_temperature_despite_noise, misplaced
from everken.maths.moments import (
    Moments,
    Statistics,
    moments_of,
    subtract,
    take,
    usual_variance,
)
from everken.maths.scales import length_ratios
from everken.maths.scatter import diagonal_like
from everken.maths.statistics import without_rows
from everken.store.tables import SAMPLE_ROWS

FOLDS = 5
MIN_HELD_OUT = 8
_MEAN_LOG_ODDS = 8.0
_CANCELLATION = 1e7
# New examples are easier or harder than held-out ones, so those never get the whole say.
_CLEAN_BLEND = 0.6, 20
# Wrong labels blur a model, so a temperature from clean episodes says less about it.
_NOISY_BLEND = 1.0, 50
_MISPLACED_SHARE = 0.03
_STRANGER_FAMILIARITY = 0.02
_SCORES_PER_BLOCK = 2**22

Fit = Callable[[Statistics], Scorer]


class HeldOut(NamedTuple):
    """Some examples' places among those given, and their scores."""

    places: np.ndarray
    scores: np.ndarray
    typicality: np.ndarray


def assign_folds(
    count: np.ndarray,
    z: np.ndarray,
    y: np.ndarray,
    folds: int,
    variance: float | None,
    wrong: np.ndarray | None = None,
) -> np.ndarray:
    """A fold for each example, or −1 for one that its class cannot spare.

    Examples come in digest order, so that the folds depend on content alone. Those with
    `wrong` labels go with their class's largest group, so as never to stand for the class alone.
    """
    classes, turns, sizes = np.unique(y, return_inverse=True, return_counts=True)
    whole = sizes == count[classes]
    assigned = np.where((whole & (sizes == 1))[turns], -1, turns % folds)
    for turn in np.flatnonzero((sizes > 1) & (whole | (folds > 1))):
        members = np.flatnonzero(turns == turn)
        groups = np.arange(len(members))
        if variance is not None:
            spread = 2 * variance * z.shape[1]
            groups = near_duplicate_groups(z[members].astype(np.float64), spread)
        if wrong is not None and len(right := groups[~wrong[members]]):
            groups[wrong[members]] = np.bincount(right).argmax()
        numbers = np.unique(groups, return_inverse=True)[1]
        assigned[members] = (numbers + turn) % folds
        if whole[turn] and len(set(assigned[members])) == 1:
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
    examples = statistics.examples and _other_examples(*statistics.examples, z)
    return replace(statistics, moments=moments, scatter=scatter, examples=examples)


def _other_examples(
    z: np.ndarray, y: np.ndarray, gone: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    rows = {row.tobytes() for row in gone.astype(z.dtype)}
    kept = np.array([row.tobytes() not in rows for row in z], bool)
    return z[kept], y[kept]


def subtractable(
    moments: Moments, z: np.ndarray, y: np.ndarray, totals: Moments | None = None
) -> np.ndarray:
    """Which examples can be taken out together, and leave more than rounding error.

    A class's sums are only as exact as their largest term. If that term goes, what remains of
    them is noise that depends on the order of teaching, so such a class keeps its examples.
    `totals` are the `summed` moments, for a caller that has them.
    """
    classes, numbers = np.unique(y, return_inverse=True)
    before = (totals or moments).squares.sum(axis=1)
    untouched = np.delete(before, classes).sum()
    if untouched and before.max() <= _CANCELLATION * untouched:
        return np.ones(len(y), bool)
    left = subtract(take(moments, classes), moments_of(z, numbers, len(classes)))
    remaining = untouched + left.squares.sum()
    if not remaining:  # no class varies now, so heads take their scale from the means
        means = moments.mean[:].copy()
        means[classes] = left.mean
        remaining = means.var(axis=0).sum() or np.inf
    return (before[classes] <= _CANCELLATION * remaining)[numbers]


def fold_count(sample: int, count: np.ndarray) -> int:
    """A small sample of a large model can be held out at once, for a fifth of the work."""
    return 1 if sample * FOLDS <= count.sum() else FOLDS


def held_out_scores(
    statistics: Statistics,
    fit: Fit,
    z: np.ndarray,
    y: np.ndarray,
    variance: float | None = None,
    wrong: np.ndarray | None = None,
) -> Iterator[HeldOut]:
    """Blocks that together cover every example whose class can spare it.

    Given the `variance` within a class, near-duplicates share a fold, since they would vouch for
    each other.
    """
    if not len(y):
        return
    count = statistics.moments.count
    folds = fold_count(len(y), count)
    assigned = assign_folds(count, z, y, folds, variance, wrong)
    for fold in np.unique(assigned[assigned >= 0]):
        members = np.flatnonzero(assigned == fold)
        members = members[subtractable(statistics.moments, z[members], y[members])]
        if len(members):
            yield from scored_without(statistics, fit, z, y, members)


def scored_without(
    statistics: Statistics, fit: Fit, z: np.ndarray, y: np.ndarray, members: np.ndarray
) -> Iterator[HeldOut]:
    """The scores of the examples at `members`, by one head that has seen none of them."""
    scorer = fit(without(statistics, z[members], y[members]))
    step = max(1, _SCORES_PER_BLOCK // len(statistics.moments.count))
    for first in range(0, len(members), step):
        places = members[first : first + step]
        yield HeldOut(places, *scorer(z[places].astype(np.float64)))


class Calibration(NamedTuple):
    inverse_temperature: float
    familiarity: Familiarity | None
    log_odds: bool
    """Whether the head was calibrated beforehand, on episodes."""
    truth_probabilities: Callable[[], np.ndarray] = lambda: np.empty(0)
    """What each held-out example's own class was given. Empty if there were too few."""

    def set_sizes(self, probabilities: np.ndarray, coverage: float) -> np.ndarray:
        """How many of each row's likeliest labels make a set that covers the truth this often."""
        held_out = len(given := self.truth_probabilities())
        if (held_out + 1) * (1 - coverage) >= 1 - 1e-9:
            floor = conformal_floor(given, coverage)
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


def _usable(moments: Moments, z: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The sample without its badly scaled rows, and the variance within a class."""
    variance = usual_variance(moments)
    if len(y):
        sound = length_ratios(z) == 1
        z, y = z[sound], y[sound]
        variance *= near_duplicate_allowance(z, moments.count)
    return z, y, variance * moments.mean.shape[1] / z.shape[1]


def single_fold(
    moments: Moments, totals: Moments, z: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """The examples that `calibrate` would hold out, if they are enough and all go at once."""
    z, y, variance = _usable(totals, z, y)
    if fold_count(len(y), moments.count) > 1:
        return None
    members = np.flatnonzero(assign_folds(moments.count, z, y, 1, variance) == 0)
    if len(members):
        members = members[subtractable(moments, z[members], y[members], totals)]
    return (z[members], y[members]) if len(members) >= MIN_HELD_OUT else None


def _wrong_labels(moments: Moments, z: np.ndarray, y: np.ndarray) -> np.ndarray:
    """[N]: the misplaced examples, unless they are so few that right labels explain them.

    A large model needs no such search: its held-out scores are enough to show wrong labels.
    """
    if len(y) >= MIN_HELD_OUT and fold_count(len(y), moments.count) > 1:
        wrong = misplaced(moments, z, y)
        if _MISPLACED_SHARE <= wrong.mean() < 0.5:
            return wrong
    return np.zeros(len(y), bool)


def calibrate(statistics: Statistics, fit: Fit, z: np.ndarray, y: np.ndarray) -> Calibration:
    z, y, variance = _usable(statistics.moments, z, y)
    classes, wrong = len(statistics.moments.count), _wrong_labels(statistics.moments, z, y)
    if wrong.any():
        # They widen their classes, until every example that is right looks like a near-duplicate.
        right = usual_variance(moments_of(z[~wrong], y[~wrong], classes))
        variance = min(variance, right * near_duplicate_allowance(z, statistics.moments.count))
    scorer: Any = None

    def fit_and_keep(fewer: Statistics) -> Scorer:
        """Any fold's head will do for the checks below, and saves fitting another."""
        nonlocal scorer
        scorer = fit(fewer)
        return scorer

    blocks = list(held_out_scores(statistics, fit_and_keep, z, y, variance, wrong))
    if sum(len(block.places) for block in blocks) < MIN_HELD_OUT:
        return _uncalibrated(statistics, fit(statistics))
    places, scores, typicality = (np.concatenate(column) for column in zip(*blocks, strict=True))
    if wrong[places].all():
        return _uncalibrated(statistics, fit(statistics))
    scores, truth = scores[~wrong[places]], y[places][~wrong[places]]
    calibration, believed = calibration_of(
        scorer, rival_gaps(scores, truth), typicality, classes, z.shape[1], noisy=wrong.any()
    )
    given = truth_probabilities(scores, truth, calibration.inverse_temperature)[believed]
    return calibration._replace(truth_probabilities=lambda: given)


def calibration_of(
    scorer: Scorer,
    gaps: np.ndarray,
    typicality: np.ndarray,
    classes: int,
    dim: int,
    noisy: bool = False,
) -> tuple[Calibration, np.ndarray]:
    """From held-out examples' `rival_gaps` and typicality, but without their probabilities. Also
    [N] which of their labels to believe. A `noisy` model is known to have wrong ones."""
    log_odds = getattr(scorer, "log_odds", False)
    familiarity = Familiarity.of(winsorised(typicality) if log_odds else typicality)
    inverse_temperature, believed = inverse_temperature_despite_noise(gaps, classes, noisy)
    if log_odds:
        # A weighted geometric mean of this estimate and the episodes' own, which is 1.
        share, prior = _NOISY_BLEND if noisy or not believed.all() else _CLEAN_BLEND
        inverse_temperature **= share * len(gaps) / (len(gaps) + prior)
        if familiarity and not _notices_strangers(scorer, familiarity, dim):
            familiarity = None
    return Calibration(inverse_temperature, familiarity, log_odds), believed


def truth_probabilities(scores: np.ndarray, y: np.ndarray, scale: float) -> np.ndarray:
    return np.exp(log_softmax(scale * scores)[np.arange(len(y)), y])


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
        lead, gain = float(np.median(ranked[:, -1] - ranked[:, -2])), getattr(scorer, "gain", 1.0)
        inverse_temperature = _MEAN_LOG_ODDS / max(lead, _MEAN_LOG_ODDS * gain)
    return Calibration(inverse_temperature, None, log_odds)
