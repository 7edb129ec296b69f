"""Refining a head by ridge regression on random features of its examples.

One Gaussian for each class stops improving after a dozen examples, and strangers have no Gaussian
at all. One regression serves both, with three kinds of target:

- the head's errors, one-hot labels less its probabilities. Added to the scores, this is a step of
  kernel logistic regression that starts from the head;
- the one-hot labels. The largest answer, the *support*, is low away from every example;
- being a stranger. Typicality falls by as much as this answer exceeds the support.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from everken.heads.base import REGRESSED_CLASSES, Hints, Scored, Scorer
from everken.maths.arrays import Array, blocks, like, log_softmax, log_sum_exp, namespace
from everken.maths.calibration import rival_gaps
from everken.maths.label_noise import inverse_temperature_despite_noise
from everken.maths.moments import Statistics
from everken.maths.random_features import features, ridge_weights

_FEATURES, _RIDGE = 2048, 0.4
# The kernel is exp(−this × squared distance / the examples' usual one from their centre).
_SHARPNESS = 0.7
# With fewer examples a class than this, the correction is not worth its time.
_PLENTY = 8
# It would starve a class far smaller than the one that an average example is in.
_LEAST_SHOTS, _LEAST_RELATIVE_SIZE = 4, 0.15
# A head is too sure of the examples that it has seen, so its scores are softened.
_SOFTENING = 0.6
# The step is nothing at the first number of examples a class, and half its size at the second.
_FEW_SHOTS, _HALFWAY_SHOTS, _STEP = 5, 21, 21.0
_UNSEEN_STEP, _STEP_BY_STRUCTURE, _NOISE_COLUMNS = 80.0, 32.0, 32
# A label this many times as likely as a guess is half believed.
_DOUBT = 2.0
# These weights are in standard deviations of the head's typicality.
_SUPPORT_WEIGHT, _STRANGER_WEIGHT = 6.0, 18.0
_USUAL_SUPPORT = 0.5
_MEASURED_ROWS = 1000


class Regression(NamedTuple):
    """Published models store these fields by name."""

    centre: np.ndarray
    scale: np.ndarray
    members: np.ndarray
    """[C]: the classes whose scores it corrects. Together they keep their chance."""
    weights: np.ndarray
    """A column for each member's error, then for each label, and last for the strangers."""
    support_weight: np.ndarray
    stranger_weight: np.ndarray

    def __call__(self, z: Array) -> Array:
        if isinstance(z, np.ndarray) and len(cuts := blocks(len(z), len(self.weights))) > 1:
            return np.concatenate([self(z[rows]) for rows in cuts])
        x = (z - like(z, self.centre)) * float(self.scale)
        return features(x, len(self.weights)) @ like(z, self.weights)


class Refined:
    def __init__(self, scorer: Scorer, regression: Regression) -> None:
        self.scorer, self.regression = scorer, regression
        self.log_odds, self.gain = getattr(scorer, "log_odds", False), getattr(scorer, "gain", 1.0)
        self.members = regression.members.astype(np.float64)
        self.columns = np.flatnonzero(self.members).tolist()
        self.places = np.maximum(np.cumsum(regression.members) - 1, 0).tolist()

    def __call__(self, z: Array) -> Scored:
        xp, (scores, typicality), answers = namespace(z), self.scorer(z), self.regression(z)
        support = xp.max(answers[:, len(self.columns) : -1], axis=-1)
        strangeness = xp.clip(answers[:, -1] - support, min=0.0)
        typicality = typicality - float(self.regression.stranger_weight) * strangeness
        if not self.columns:
            return Scored(scores, typicality)
        before, added = scores[:, self.columns], answers[:, : len(self.columns)]
        added = added - (log_sum_exp(before + added) - log_sum_exp(before))[:, None]
        scores = scores + added[:, self.places] * like(z, self.members)
        # A small class has little support, however typical a query is of it.
        support = (support - _USUAL_SUPPORT) * like(z, self.members)[xp.argmax(scores, axis=-1)]
        return Scored(scores, typicality + float(self.regression.support_weight) * support)


def corrected_classes(count: np.ndarray) -> np.ndarray:
    """[C]: among classes of these sizes, those whose scores are worth correcting."""
    usual = count @ count / max(count.sum(), 1)
    members = count >= max(_LEAST_SHOTS, _LEAST_RELATIVE_SIZE * usual)
    are_plenty = 1 < members.sum() <= count[members].sum() / _PLENTY
    return members & (are_plenty and len(count) <= REGRESSED_CLASSES)


def refined(scorer: Scorer, statistics: Statistics, hints: Hints, corrects: bool) -> Scorer:
    """Unless it `corrects` the scores, the regression only serves to reject strangers."""
    if hints.regression is not None:
        regression = Regression(**hints.regression) if hints.regression else None
    else:
        regression = _regression(scorer, statistics, corrects)
    return scorer if regression is None else Refined(scorer, regression)


def arrays_of(scorer: Scorer) -> Mapping[str, np.ndarray]:
    """What `Hints.regression` takes."""
    return scorer.regression._asdict() if isinstance(scorer, Refined) else {}


def _regression(scorer: Scorer, statistics: Statistics, corrects: bool) -> Regression | None:
    count = statistics.moments.count
    if statistics.examples is None or not len(statistics.examples[1]):
        return None
    z, y = statistics.examples
    strangers = z[:0] if statistics.strangers is None else statistics.strangers
    # A head with examples held out must stand for the whole one, so it takes the same choices.
    sizes = count if statistics.whole_count is None else statistics.whole_count
    members = corrected_classes(sizes) & corrects
    if not (members.any() or len(strangers)):
        return None
    shots = float(sizes[members].mean()) if members.any() else 0.0

    centre = np.median(statistics.moments.mean[np.flatnonzero(count)[:_MEASURED_ROWS]], axis=0)
    measured = np.concatenate([z[:_MEASURED_ROWS], strangers[:_MEASURED_ROWS]])
    spread = float(np.median(np.sum((measured - centre) ** 2, axis=1)))
    if not spread:
        return None
    scale = np.sqrt(2 * _SHARPNESS / spread)
    x = np.concatenate([z, strangers], dtype=np.float32)
    x -= centre
    x *= scale
    # Beyond a point, all classes share one column of support.
    labels = len(count) if len(count) <= REGRESSED_CLASSES else 1
    columns = np.concatenate([y % labels, np.full(len(strangers), labels)])

    scored = scorer(z[:_MEASURED_ROWS].astype(np.float64))
    gain = _gain(scored.scores, y[:_MEASURED_ROWS]) if members.any() else 1.0

    # Errors of the same sizes with random signs show how much of mere noise would be explained.
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(x), _NOISE_COLUMNS))

    def targets(rows: slice) -> np.ndarray:
        one_hot = np.eye(labels + 1)[columns[rows]]
        errors = np.zeros((len(one_hot), members.sum()))
        if len(theirs := np.flatnonzero(members[y[rows]])):
            scores = scorer(z[rows][theirs].astype(np.float64)).scores[:, members]
            errors[theirs] = _errors(gain * scores, one_hot[theirs, :-1][:, members])
        return np.hstack([np.linalg.norm(errors, axis=1)[:, None] * signs[rows], errors, one_hot])

    importance = np.ones(len(x))
    importance[: len(y)] = np.where(members[y], shots / sizes[y], 1)
    weights, explained = ridge_weights(x, targets, importance, _RIDGE, _FEATURES)
    weights, errors = weights[:, _NOISE_COLUMNS:].copy(), slice(members.sum())
    noise, found = explained[:_NOISE_COLUMNS].mean(), explained[_NOISE_COLUMNS:][errors].sum()
    if members.any():
        weights[:, errors] *= _step(shots, found / noise if noise else 1.0) / gain
    unit = _deviation(scored.typicality)
    factors = np.array([_SUPPORT_WEIGHT * members.any(), _STRANGER_WEIGHT * bool(len(strangers))])
    return Regression(centre, scale, members, weights, *(unit * factors))


def _step(shots: float, structure: float) -> float:
    """It grows with the examples a class, but stays short where the errors are only noise, as
    among classes that overlap. `structure` is how many times better than noise they are explained.
    """
    by_shots = _STEP * (shots - _FEW_SHOTS) / (shots + _HALFWAY_SHOTS - 2 * _FEW_SHOTS)
    # A head fits a few examples so closely that their errors hide what structure there is.
    return min(by_shots, _UNSEEN_STEP / shots + _STEP_BY_STRUCTURE * max(structure - 1, 0))


def _gain(scores: np.ndarray, y: np.ndarray) -> float:
    """Log-odds for a unit of the scores: 1, unless that is too sure even of taught examples."""
    return min(inverse_temperature_despite_noise(rival_gaps(scores, y), scores.shape[1])[0], 1.0)


def _errors(scores: np.ndarray, one_hot: np.ndarray) -> np.ndarray:
    """The slope of the log-likelihood, where a label no likelier than a guess may be wrong."""
    chances = np.exp(log_softmax(_SOFTENING * scores.astype(np.float64)))
    given = np.sum(chances * one_hot, axis=1, keepdims=True)
    return (one_hot - chances) * given / (given + _DOUBT * (1 - given) / one_hot.shape[1])


def _deviation(values: np.ndarray) -> float:
    """The standard deviation of a Gaussian with the same central four fifths."""
    if not len(values := values[~np.isnan(values)]):
        return 1.0
    low, high = np.quantile(values, [0.1, 0.9])
    return float(high - low) / 2.56 or 1.0
