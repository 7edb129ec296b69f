"""How accurate a model would be with fewer examples, which tells whether more would help."""

from dataclasses import replace

import numpy as np

from everken.heads.base import Scorer
from everken.inference.fitted import FittedModel
from everken.inference.results import LearningStep
from everken.inference.windows import deciding
from everken.maths.arrays import blocks
from everken.maths.moments import statistics_of
from everken.store.rows import Rows

MOST_EXAMPLES = 10_000
_COMPLETE = 0.9


class LearningCurve:
    """Smaller models, of 1, 2, 4 and so on examples a class, each scored on the same rows."""

    def __init__(self, fitted: FittedModel, taught: Rows) -> None:
        """`taught` is a sample of the model's examples, in digest order."""
        self._fitted, self._count = fitted, 0
        self._models: dict[tuple[int, int], Scorer] = {}
        y, count = fitted.numbers(taught.labels), fitted.statistics.moments.count
        order = np.argsort(y, kind="stable")
        rank = np.empty(len(y), int)
        rank[order] = np.arange(len(y)) - np.searchsorted(y[order], y[order])
        shots = 1
        while 1.5 * shots <= count.max():
            kept = (rank < shots) & (y >= 0)
            sizes = np.bincount(y[kept], minlength=len(count))
            if count[sizes == 0].any() or sizes.sum() < _COMPLETE * count.clip(max=shots).sum():
                break  # the sample is too small to stand for such a model
            self._models[shots, int(kept.sum())] = self._fit(taught.embeddings[kept], y[kept])
            shots *= 2
        self._hits = np.zeros(len(self._models))

    def _fit(self, z: np.ndarray, y: np.ndarray) -> Scorer:
        fitted = self._fitted
        fewer = statistics_of(z, y, len(fitted.labels), scatter=fitted.head.needs_scatter)
        examples = (z, y) if fitted.head.most_examples or fitted.head.regresses else None
        return fitted.fit(replace(fewer, names=fitted.statistics.names, examples=examples))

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
