"""One covariance for all classes, then a debiased cosine. The default for pretrained encoders.

`head` has the scores, `names` the prior that a class's name gives, `empty_classes` the classes
without examples, and `variances` each class's own. docs/papers/methods/names.md derives them all.
Where examples are plenty, `heads.regression` corrects the result.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from everken.heads.base import Hints, Scorer
from everken.heads.pooled.empty_classes import NamesAlone, WithEmptyClasses
from everken.heads.pooled.head import Means, Pooled
from everken.heads.pooled.names import Names, WithNameGaps
from everken.heads.pooled.settings import Settings
from everken.heads.pooled.variances import WithOwnVariances
from everken.heads.regression import refined
from everken.maths.moments import Moments, Statistics, summed
from everken.maths.patched import carried_over, row_totals
from everken.maths.scales import tamed
from everken.maths.whitening import whiten

NEEDS_SCATTER = True
READS_NAMES = True
UPDATES = True
REGRESSES = True
_NO_VARIANCE = 1e-9
# They treble the time to score, which among more classes than this is most of a prediction.
_MOST_OWN_VARIANCES = 2000


def fit(statistics: Statistics, hints: Hints) -> Scorer:
    return refined(_fit_classes(statistics, hints), statistics, hints, corrects=True)


def _fit_classes(statistics: Statistics, hints: Hints) -> Scorer:
    settings, names = Settings.of(hints), statistics.names
    taught = np.flatnonzero(statistics.moments.count)
    if len(taught) == len(statistics.moments.count):
        return _fit_taught(statistics, settings, hints.memory)[0]
    assert names is not None
    if not len(taught):
        return NamesAlone(names[:], settings)
    *moments, own = (carried_over(x, taught, x[:0]) for x in (*statistics.moments, names))
    fewer = replace(statistics, moments=Moments(*moments), names=own)
    return WithEmptyClasses(*_fit_taught(fewer, settings, hints.memory), statistics, settings)


def _fit_taught(statistics: Statistics, settings: Settings, memory: dict) -> tuple[Scorer, float]:
    """The scorer of classes that all have examples, and its trust in their names."""
    statistics, variance = tamed(statistics)
    assert statistics.scatter is not None
    moments, totals, earlier = statistics.moments, summed(statistics.moments), memory.get("fit")
    named = np.zeros(0) if statistics.names is None else row_totals(statistics.names)[:, 1] > 0
    parts = [moments.mean, statistics.names] if named.sum() > 1 else [moments.mean]
    ridge = settings.ridge * _ridge_scale(statistics, variance, settings.variance)
    memory["fit"] = whitening = whiten(parts, statistics.scatter, ridge, earlier)

    names = Names(whitening, named, settings) if named.sum() > 1 else None
    if names and totals.count.max() == 1:
        whitening = whiten(parts, names.scatter(totals), ridge)
        names = Names(whitening, named, settings)
    plain = Means(whitening.origin[0, 0], whitening.rows[0], whitening.gram[0, 0], 1 / totals.count)
    scorer: Any = Pooled(whitening, names.posterior(totals) if names else plain, totals, settings)
    varies = totals.squares.sum() > _NO_VARIANCE and len(totals.count) <= _MOST_OWN_VARIANCES
    if settings.own_variance_weight and varies:
        weight = settings.own_variance_weight * scorer.scale
        scorer = WithOwnVariances(scorer, whitening, moments, weight)
    heeded = settings.name_gap_weight or settings.common_gap_weight or settings.nameable_weight
    if names and names.trust and heeded:
        scorer = WithNameGaps(scorer, names)
    return scorer, names.trust if names else 1.0


def _ridge_scale(statistics: Statistics, variance: float | None, usual: float) -> float:
    """tr S / f, or the `variance` that stands in for it."""
    (count, mean, _), scatter = statistics
    if variance is None:
        freedom = float(count.sum()) - len(count)
        variance = float(scatter.trace()) / freedom if freedom else 0.0
    if variance <= 0:  # no class varies yet, so the encoder or the classes' spread sets the scale
        variance = usual or float(mean[:].var(axis=0).sum()) / 2 or 1.0
    # In quarter octaves, so that a few more examples seldom move it and an update can serve.
    return 2 ** (round(4 * math.log2(variance)) / 4)
