"""How accurate a model would be with fewer examples, which tells whether more would help."""

from dataclasses import replace

import numpy as np

from everken.heads.base import Scorer
from everken.inference.fitted import FittedModel, nearness_of
from everken.inference.held_out import FOLDS, MIN_HELD_OUT, assign_folds
from everken.inference.results import LearningStep
from everken.inference.windows import deciding
from everken.maths.arrays import blocks, ranks_in_class
from everken.maths.calibration import near_duplicate_limit
from everken.maths.moments import moments_of, statistics_of, usual_variance
from everken.store.rows import Rows

MOST_EXAMPLES = 10_000
_COMPLETE = 0.9
_ENOUGH_SCORED = 300


class LearningCurve:
    """Smaller models, of 1, 2, 4 and so on examples a class, each scored on the same rows."""

    def __init__(self, fitted: FittedModel, taught: Rows) -> None:
        """`taught` is a sample of the model's examples, in digest order."""
        self._fitted, self._count = fitted, 0
        self._models: dict[tuple[int, int], Scorer] = {}
        y, count = fitted.numbers(taught.labels), fitted.statistics.moments.count
        rank, shots = ranks_in_class(y), 1
        while 1.5 * shots <= count.max():
            kept = (rank < shots) & (y >= 0)
            sizes = np.bincount(y[kept], minlength=len(count))
            if count[sizes == 0].any() or sizes.sum() < _COMPLETE * count.clip(max=shots).sum():
                break  # the sample is too small to stand for such a model
            self._models[shots, int(kept.sum())] = _fit(fitted, taught.embeddings[kept], y[kept])
            shots *= 2
        self._hits = np.zeros(len(self._models))

    def score(self, rows: Rows) -> None:
        truth = self._fitted.numbers(rows.labels)
        z = deciding(self._fitted, rows).embeddings.astype(np.float64)
        self._count += int((truth >= 0).sum())
        for some in blocks(len(z), len(self._fitted.labels)):
            guesses = (scorer(z[some]).scores.argmax(axis=1) for scorer in self._models.values())
            self._hits += [np.count_nonzero(guess == truth[some]) for guess in guesses]

    def steps(self, accuracy: float) -> list[LearningStep]:
        """The last is the model itself, with its `accuracy`."""
        count = self._fitted.statistics.moments.count
        return [
            *(
                LearningStep(*size, float(hits / self._count))
                for size, hits in zip(self._models, self._hits, strict=True)
            ),
            LearningStep(int(count.max()), int(count.sum()), accuracy),
        ]


def held_out_curve(fitted: FittedModel, taught: Rows) -> list[LearningStep]:
    """The same without a test set: each fifth of the examples is scored by models of the rest.

    Near-duplicates stay together. It stops once enough have been scored, and is empty if too few
    can be.
    """
    y = fitted.numbers(taught.labels)
    z, y = taught.embeddings[y >= 0], y[y >= 0]
    if len(y) < MIN_HELD_OUT or len(present := np.unique(y)) < 2:
        return []
    if fitted.given.moments.count[np.setdiff1d(np.arange(len(fitted.labels)), present)].any():
        return []  # the sample is too small to stand for the model
    moments = moments_of(z, y, len(fitted.labels))
    variance, nearness = usual_variance(moments), nearness_of(fitted.spec)
    limit = near_duplicate_limit(z, moments.count, variance, nearness)
    folds = assign_folds(moments.count, z, y, FOLDS, limit)
    tallies: dict[int, np.ndarray] = {}
    # Beyond this, only a few classes would still grow.
    most = max(int(np.quantile(moments.count[present], 0.75) * (1 - 1 / FOLDS)), 1)
    sizes = [*(2**n for n in range(most.bit_length()) if 1.5 * 2**n <= most), most]
    scored = 0
    for fold in np.unique(folds[folds >= 0]):
        held, rest = folds == fold, np.flatnonzero(folds != fold)
        if scored >= _ENOUGH_SCORED or len(np.unique(y[rest])) < len(present):
            continue
        scored += int(held.sum())
        for shots in sizes:
            kept = rest[ranks_in_class(y[rest]) < shots]
            guesses = _fit(fitted, z[kept], y[kept])(z[held].astype(np.float64)).scores.argmax(1)
            counts = np.array([np.count_nonzero(guesses == y[held]), len(kept) * held.sum()])
            tallies[shots] = tallies.get(shots, 0) + counts
    if scored < MIN_HELD_OUT:
        return []
    return [
        LearningStep(shots, round(examples / scored), float(hits / scored))
        for shots, (hits, examples) in tallies.items()
    ]


def _fit(fitted: FittedModel, z: np.ndarray, y: np.ndarray) -> Scorer:
    fewer = statistics_of(z, y, len(fitted.labels), scatter=fitted.head.needs_scatter)
    examples = (z, y) if fitted.head.most_examples or fitted.head.regresses else None
    return fitted.fit(replace(fewer, names=fitted.statistics.names, examples=examples))
