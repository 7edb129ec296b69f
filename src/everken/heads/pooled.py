"""One covariance for all classes, then a debiased cosine. The default for pretrained encoders.

With within-class scatter S over f = N − C degrees of freedom, Σ = (S + λI) / (f + D), where
λ ≈ tr S / f. After whitening by Σ and centring on the mean of the class means,

    score_c ∝ (z·m_c + h) / sqrt((‖z‖² + h)(‖m_c‖² − v (1/n_c − mean 1/n) + h))

The v term takes from each mean's length what sampling noise added, so that rare classes are not
starved. h lifts everything off the centre: it is large when classes or features are few, where
angles say little, and the score then tends to the Mahalanobis distance.

Typicality is the best score, plus its lead over the next few, since an untaught product falls
between taught ones; less a share of the distance to the nearest class, which grows for a stranger.

With names, m_c is the posterior mean (n_c m_c + κ g_c) / (n_c + κ), where g_c is where the name
expects the class to be. docs/papers/methods/names.md derives it all.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from everken.heads.base import Hints, Scored, Scorer
from everken.heads.pooled_names import NamesAlone, WithEmptyClasses, WithNameableGaps
from everken.heads.pooled_settings import Settings
from everken.heads.pooled_variances import WithOwnVariances
from everken.maths.arrays import Array, best_columns, like, namespace
from everken.maths.moments import Moments, Statistics, take
from everken.maths.name_prior import NamePrior, name_prior, noise_ratio
from everken.maths.scales import tamed
from everken.maths.scatter import plus_outer
from everken.maths.whitening import Whitening, squared_lengths, whiten

NEEDS_SCATTER = True
READS_NAMES = True
TAKES_FACTORED_SCATTER = True
_LIFT = 8.0
# Among few classes angles say little, and only distance shows a stranger.
_DISTANCE_AMONG_FEW = 200.0
_VARIETY_PRIOR, _MOST_VARIETY = 3.0, 4.0
_CACHED_VALUES = 2**16
_NO_VARIANCE = 1e-9


class _Names(NamedTuple):
    """What names change besides the class means."""

    noise: np.ndarray
    """[C]: each posterior mean's sampling variance, as a share of one example's."""
    unreachable: np.ndarray
    """[C]: the part of its squared length that no example can match."""
    directions: np.ndarray
    """[C, D]: towards the name, as far as typicality heeds it."""


class Queries(NamedTuple):
    """All of a score's work that does not grow with the classes. Whitened and centred, z·m_c + h
    is `whitened @ rows.T + shift`, and ‖z‖² is `length`."""

    z: Array
    whitened: Array
    shift: Array
    length: Array

    def pick(self, rows: slice | np.ndarray) -> "Queries":
        return Queries(*(part[rows] for part in self))


class Criteria(NamedTuple):
    """Each is [N, C], and typicality depends only on the largest values in each row."""

    scores: Array
    fits: Array
    nearness: Array
    """A constant for each query, less half of its squared distance from the class."""


class Pooled:
    def __init__(
        self,
        whitening: Whitening,
        moments: Moments,
        hints: Hints,
        names: _Names | None = None,
        safe_length: float = 0.0,
    ) -> None:
        self.moments, self.hints, self.names = moments, hints, names
        self.safe_length = safe_length
        self.settings = settings = Settings.of(hints)
        classes, dim = len(moments.count), len(whitening.origin)
        freedom = max(float(moments.count.sum()) - classes, 1.0)
        self.whitening, self.rows = whitening, whitening.buffer[:classes]
        scale, towards = freedom + dim, whitening.towards
        self.scale = scale
        self.precision = (scale * whitening.inverse).astype(self.rows.dtype)
        self.middle = whitening.total / classes
        unreachable, shares = (names.unreachable, names.noise) if names else (0, 1 / moments.count)
        self.lengths = scale * (whitening.lengths - 2 * towards + towards.mean() - unreachable)
        noise = scale * (dim - whitening.ridge * whitening.inverse.trace()) / freedom
        noise *= moments.count.max() > 1
        self.spread = float(self.lengths.mean()) + 1
        self.lift = self.spread * _LIFT * (1 / min(max(classes - 1, 1), dim) ** 2 + 1 / dim)
        lifted = self.lengths + self.lift
        debiased = np.maximum(lifted - noise * (shares - shares.mean()), lifted / 10)
        self.weights = ((self.spread + self.lift) / np.sqrt(debiased)).astype(self.rows.dtype)
        self.half_lengths = (self.lengths / 2).astype(self.rows.dtype)
        self.distance_weight = settings.distance_weight
        self.distance_weight += _DISTANCE_AMONG_FEW * max(settings.lead_weight, 1) / classes**2
        self.log_odds = settings.fitted
        # In cosines, so that a temperature fitted with some examples held out carries over.
        self.gain = settings.log_odds_per_cosine(moments.count) / self.spread

    @cached_property
    def allowance(self) -> np.ndarray:
        """A varied class's own examples score lower than a tight one's, and are no stranger."""
        freedom, squares = self.moments.count - 1, self.moments.squares.sum(axis=1)
        relative = squares * freedom.sum() / squares.sum() if squares.any() else freedom
        variety = (relative + _VARIETY_PRIOR) / (freedom + _VARIETY_PRIOR)
        variety = np.clip(variety, 1 / _MOST_VARIETY, _MOST_VARIETY)
        allowance = self.settings.variety_weight * self.spread * np.log(variety)
        return allowance.astype(self.rows.dtype)

    def queries(self, z: Array) -> Queries:
        xp = namespace(z)
        dtype = self.rows.dtype if xp is np else z.dtype
        centred = xp.astype(z - like(z, self.whitening.origin + self.middle), dtype)
        whitened = centred @ like(z, self.precision)
        shift = xp.astype(self.lift - whitened @ like(z, self.middle[:, None]), dtype)
        return Queries(z, whitened, shift, xp.sum(whitened * centred, axis=-1))

    def best(self, z: np.ndarray) -> np.ndarray:
        """The winning class numbers, without the work that only their scores need."""
        _, whitened, shift, _ = self.queries(z)
        products = whitened @ self.rows.T
        winners, step = [], max(1, _CACHED_VALUES // len(self.weights))
        for first in range(0, len(z), step):
            block = products[first : first + step]
            block += shift[first : first + step]
            block *= self.weights
            winners.append(block.argmax(axis=1))
        return np.concatenate(winners)

    def __call__(self, z: Array) -> Scored:
        queries = self.queries(z)
        return self.scored(queries, queries.whitened @ like(z, self.rows.T))

    def scored(self, queries: Queries, products: Array) -> Scored:
        """Given `queries.whitened @ rows.T`."""
        return self.judged(queries, self.criteria(queries, products))

    def criteria(self, queries: Queries, products: Array, columns: Array = slice(None)) -> Criteria:
        """Of all classes, or of each query's own `columns`. They stay in the rows' precision."""
        z, _, shift, length = queries
        nearness = products + shift
        scores = nearness * like(z, self.weights[columns])
        scores /= namespace(z).sqrt(length + self.lift)[:, None]
        nearness -= like(z, self.half_lengths[columns])
        fits = scores + like(z, self.allowance[columns])
        if self.names:
            # A look-alike matches the class's examples better than it matches its name.
            towards_name = self.spread * self.names.directions
            usual = np.einsum("cd,cd->c", self.moments.mean, towards_name)
            fits = fits + z @ like(z, towards_name.T) - like(z, usual)
        return Criteria(scores, fits, nearness)

    def judged(self, queries: Queries, criteria: Criteria) -> Scored:
        (z, _, _, length), (scores, fits, nearness) = queries, criteria
        xp, settings = namespace(z), self.settings
        nearest = length - 2 * (xp.astype(xp.max(nearness, axis=-1), z.dtype) - self.lift)
        typicality = xp.max(fits, axis=-1) - self.distance_weight * nearest
        if (classes := len(self.lengths)) > 1:
            best = _largest(scores, 1 + min(max(classes // 16, 1), 4))
            lead = best[:, 0] - xp.mean(best[:, 1:], axis=-1)
            typicality = typicality + settings.lead_weight * lead
        # In units that holding some examples out does not change.
        typicality = (typicality - self.lift) / self.spread
        return Scored(self.gain * scores, typicality)


def _largest(scores: Array, count: int) -> Array:
    """Each row's `count` largest values, largest first. The array API has no such function."""
    if isinstance(scores, np.ndarray):
        return np.take_along_axis(scores, best_columns(scores, count), 1)
    return scores.topk(count).values


def ridge_of(statistics: Statistics, settings: Settings, variance: float | None = None) -> float:
    """`variance` stands in for tr S / f."""
    count, mean, _ = statistics.moments
    assert statistics.scatter is not None
    if variance is None:
        freedom = float(count.sum()) - len(count)
        variance = float(statistics.scatter.trace()) / freedom if freedom else 0.0
    if variance <= 0:  # no class varies yet, so the encoder or the classes' spread sets the scale
        variance = settings.variance or float(mean.var(axis=0).sum()) / 2 or 1.0
    # In quarter octaves, so that a few more examples seldom move it and an update can serve.
    return settings.ridge * 2 ** (round(4 * math.log2(variance)) / 4)


def _with_names(statistics: Statistics, prior: NamePrior, hints: Hints) -> Pooled:
    """The Normal-inverse-Wishart posterior, given what the names expect of the means."""
    assert statistics.scatter is not None and statistics.names is not None
    (count, mean, _), settings = statistics.moments, Settings.of(hints)
    noise = noise_ratio(statistics.moments, settings.variance)
    worth = settings.name_weight * noise * prior.trust**settings.name_power
    from_name = (worth / (count + worth))[:, None]
    surprise = (mean - prior.mean) * np.sqrt(settings.name_scatter * from_name / count[:, None])
    posterior = mean + from_name * (prior.mean - mean)
    scatter = plus_outer(statistics.scatter, surprise)
    whitening = whiten(posterior, scatter, ridge_of(statistics, settings))
    expected = from_name * (prior.mean - whitening.origin)
    unreachable = (1 - settings.name_share) * squared_lengths(expected, whitening.inverse)
    unreachable = np.minimum(unreachable, 0.9 * whitening.lengths)
    common = statistics.names.mean(axis=0)
    directions = settings.name_gap_weight * (statistics.names - common)
    directions += settings.common_gap_weight * common
    directions *= np.minimum(prior.trust, 1)[:, None]
    names = _Names(count / (count + worth) ** 2, unreachable, directions)
    return Pooled(whitening, statistics.moments, hints, names)


def _with_own_variances(scorer: Pooled) -> Scorer:
    weight, moments = scorer.settings.own_variance_weight, scorer.moments
    if not weight or moments.count.max() < 2 or moments.squares.sum() < _NO_VARIANCE:
        return scorer
    return WithOwnVariances(scorer, moments, weight * scorer.gain * scorer.spread)


def fit(statistics: Statistics, hints: Hints) -> Scorer:
    settings, names = Settings.of(hints), statistics.names
    if names is None or not names.any():
        statistics, variance, safe_length = tamed(statistics)
        assert statistics.scatter is not None
        ridge = ridge_of(statistics, settings, variance)
        whitening = whiten(statistics.moments.mean, statistics.scatter, ridge)
        plain = Pooled(whitening, statistics.moments, hints, safe_length=safe_length)
        return _with_own_variances(plain)
    has_examples = statistics.moments.count > 0
    if not has_examples.any():
        return NamesAlone(names, settings)
    taught = replace(
        statistics, moments=take(statistics.moments, has_examples), names=names[has_examples]
    )
    prior = name_prior(taught.moments.mean, names[has_examples], settings.agreement)
    scorer = _with_own_variances(_with_names(taught, prior, hints))
    if weight := settings.nameable_weight * min(prior.trust.max(), 1):
        scorer = WithNameableGaps(scorer, taught.moments.mean, names[has_examples], weight)
    if has_examples.all():
        return scorer
    return WithEmptyClasses(scorer, statistics, prior.overall, settings)
