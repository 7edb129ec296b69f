"""A model's temperature, familiarity and prediction sets, from its held-out examples."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from everken.errors import EverkenError
from everken.heads.base import Scored, Scorer
from everken.inference.held_out import (
    MIN_HELD_OUT,
    Fit,
    fold_count,
    held_out_scores,
    stranger_folds,
)
from everken.maths.arrays import log_softmax
from everken.maths.calibration import (
    Familiarity,
    conformal_floor,
    credible_sizes,
    near_duplicate_limit,
    rival_gaps,
)
from everken.maths.label_noise import inverse_temperature_despite_noise, misplaced
from everken.maths.moments import (
    Moments,
    Statistics,
    mixed_bags,
    moments_of,
    summed,
    usual_variance,
)
from everken.maths.scales import length_ratios

_MEAN_LOG_ODDS = 8.0
# New examples are easier or harder than held-out ones, so those never get the whole say.
_CLEAN_BLEND = 0.75, 50
# Wrong labels blur a model, so a temperature from clean episodes says less about it.
_NOISY_BLEND = 1.0, 50
# Episodes chose the temperature of the untuned encoder, and a tuned one has few to hold out.
_TUNED_BLEND = 1.0, 10
_MISPLACED_SHARE = 0.03


class Answers(NamedTuple):
    """How held-out examples and strangers fared. Each is [N]."""

    probability: np.ndarray
    """That of the likeliest class."""
    familiarity: np.ndarray
    """NaN where it cannot be judged."""
    right: np.ndarray
    stranger: np.ndarray


def _no_answers() -> Answers:
    return Answers(np.empty(0), np.empty(0), np.empty(0, bool), np.empty(0, bool))


class Calibration(NamedTuple):
    inverse_temperature: float
    familiarity: Familiarity | None
    log_odds: bool
    """Whether the head was calibrated beforehand, on episodes."""
    truth_probabilities: Callable[[], np.ndarray] = lambda: np.empty(0)
    """What each held-out example's own class was given. Empty if there were too few."""
    answers: Callable[[], Answers] = _no_answers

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


def calibrate(
    statistics: Statistics,
    fit: Fit,
    z: np.ndarray,
    y: np.ndarray,
    nearness: float = 1.0,
    is_tuned: bool = False,
) -> Calibration:
    """On a sample of the model's examples, in digest order.

    `nearness` multiplies the squared distance within which examples are near-duplicates.
    """
    count, dim, sound = statistics.moments.count, z.shape[1], length_ratios(z) == 1
    z, y = z[sound], y[sound]
    if len(y) < MIN_HELD_OUT:
        return _uncalibrated(statistics, fit(statistics), y)
    variance = usual_variance(summed(statistics.moments)) / dim
    wrong = _wrong_labels(statistics.moments, z, y)
    if noisy := bool(wrong.any()):
        # They widen their classes, until every example that is right looks like a near-duplicate.
        variance = min(variance, usual_variance(moments_of(z[~wrong], y[~wrong], len(count))))
    limit = near_duplicate_limit(z, count, variance, nearness)
    folds = _Folds(fit, statistics.strangers)
    blocks = list(held_out_scores(statistics, folds.fit, z, y, limit, wrong))
    places = np.array([place for block in blocks for place in block.places], int)
    if len(places) < MIN_HELD_OUT or wrong[places].all():
        return _uncalibrated(statistics, fit(statistics), y)
    right = np.flatnonzero(~wrong[places])
    gaps = np.concatenate([rival_gaps(block.scores, y[block.places]) for block in blocks])[right]
    scale, believed = inverse_temperature_despite_noise(gaps, len(count), noisy)
    typicality = np.concatenate([block.typicality for block in blocks])
    log_odds = folds.log_odds
    # A catch-all's examples are typical of nothing, and would make every stranger look familiar.
    familiarity = Familiarity.of(typicality[~mixed_bags(statistics.moments)[y[places]]])
    if log_odds:
        # A weighted geometric mean of this estimate and the episodes' own, which is 1.
        blend = _NOISY_BLEND if noisy or not believed.all() else _CLEAN_BLEND
        share, prior = _TUNED_BLEND if is_tuned else blend
        scale **= share * len(gaps) / (len(gaps) + prior)

    @cache
    def truth_probabilities() -> np.ndarray:
        chances = log_softmax(scale * np.concatenate([block.scores for block in blocks]))
        return np.exp(chances[right, y[places[right]]][believed])

    @cache
    def answers() -> Answers:
        # Strangers keep the share that they have of the model.
        outsiders = folds.scored_strangers(len(places) / count.sum())
        scores = np.concatenate([one.scores for one in blocks] + [one.scores for one in outsiders])
        typical = np.concatenate([typicality, *(one.typicality for one in outsiders)])
        truth = np.append(y[places], np.full(len(scores) - len(places), -1))
        chances = np.exp(log_softmax(scale * scores.astype(np.float64)).max(axis=1))
        familiar = familiarity(typical) if familiarity else np.full(len(truth), np.nan)
        return Answers(chances, familiar, scores.argmax(axis=1) == truth, truth < 0)

    return Calibration(scale, familiarity, log_odds, truth_probabilities, answers)


class _Folds:
    """Fits each fold's head, and holds a part of the strangers out of it."""

    def __init__(self, fit: Fit, strangers: np.ndarray | None) -> None:
        self._fit, self._strangers = fit, strangers
        self._held_out: list[Scored | None] = []
        if strangers is not None:
            self._parts = stranger_folds(strangers)
        self.log_odds = False

    def fit(self, fewer: Statistics) -> Scorer:
        if self._strangers is None:
            scorer = self._fit(fewer)
        else:
            held = self._parts == len(self._held_out)
            scorer = self._fit(replace(fewer, strangers=self._strangers[~held]))
            z = self._strangers[held].astype(np.float64)
            self._held_out.append(scorer(z) if len(z) else None)
        self.log_odds = getattr(scorer, "log_odds", False)
        return scorer

    def scored_strangers(self, share: float) -> list[Scored]:
        """Up to this share of all the strangers."""
        if self._strangers is None:
            return []
        held = max(int(np.count_nonzero(self._parts < len(self._held_out))), 1)
        kept = share * len(self._strangers) / held
        return [
            Scored(*(column[: round(kept * len(column))] for column in one))
            for one in filter(None, self._held_out)
        ]


def _wrong_labels(moments: Moments, z: np.ndarray, y: np.ndarray) -> np.ndarray:
    """[N]: the misplaced examples, unless they are so few that right labels explain them.

    A large model needs no such search: its held-out scores are enough to show wrong labels.
    """
    if fold_count(len(y), moments.count) > 1:
        wrong = misplaced(moments, z, y)
        if _MISPLACED_SHARE <= wrong.mean() < 0.5:
            return wrong
    return np.zeros(len(y), bool)


def _uncalibrated(statistics: Statistics, scorer: Scorer, y: np.ndarray) -> Calibration:
    """With nothing held out, trust the head or leave a class's own mean just short of certain."""
    means, inverse_temperature = statistics.moments.mean[np.unique(y[:100])], 1.0
    log_odds = getattr(scorer, "log_odds", False)
    if len(statistics.moments.count) > 1 and statistics.names is None and not log_odds:
        ranked = np.sort(scorer(means).scores, axis=1)
        lead, gain = float(np.median(ranked[:, -1] - ranked[:, -2])), getattr(scorer, "gain", 1.0)
        inverse_temperature = _MEAN_LOG_ODDS / max(lead, _MEAN_LOG_ODDS * gain)
    return Calibration(inverse_temperature, None, log_odds)
