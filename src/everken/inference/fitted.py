"""One revision of a model, in memory and ready to score."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from everken.encoders.spec import EncoderSpec
from everken.forking import ForkSafeLock
from everken.heads.base import Head, Hints, Scored, Scorer
from everken.inference.calibrate import Calibration, calibrate
from everken.inference.held_out import fold_count, sample_size
from everken.maths.arrays import blocks, log_softmax
from everken.maths.cores import on_all_cores
from everken.maths.gamma import Prior
from everken.maths.moments import Statistics, take

T = TypeVar("T")


def hints_of(spec: EncoderSpec) -> Hints:
    return Hints(Prior(*spec.prior) if spec.prior else None, spec.head_settings)


class FittedModel:
    """Statistics, a head, and a bounded sample of examples to calibrate on.

    The sample is embeddings and class numbers, in digest order. The head is fitted and calibrated
    at first use, and only once however many threads ask.
    """

    def __init__(
        self,
        labels: Sequence[str],
        statistics: Statistics,
        sample: tuple[np.ndarray, np.ndarray],
        head: Head,
        spec: EncoderSpec,
        memory: dict[str, Any] | None = None,
    ) -> None:
        self.labels, self.sample, self.head, self.spec = labels, sample, head, spec
        self.given = statistics
        """Its means, squares and names may be `Patched`, where those of `statistics` are arrays."""
        self.memory = memory or {"all": {}, "held out": {}}
        """What the head keeps from one revision's fit, and its held-out fit, to the next."""
        self._scorer: Scorer | None = None
        self._calibration: Calibration | None = None
        self._lock = ForkSafeLock()

    @cached_property
    def statistics(self) -> Statistics:
        moments, names = take(self.given.moments, slice(None)), self.given.names
        return replace(self.given, moments=moments, names=None if names is None else names[:])

    @property
    def is_large(self) -> bool:
        """Whether its whole sample is held out at once, in a fit that can then be updated."""
        folds = fold_count(sample_size(len(self.labels)), self.given.moments.count)
        return self.head.updates and folds == 1

    def fit(self, statistics: Statistics, role: str | None = None) -> Scorer:
        hints = replace(hints_of(self.spec), memory=self.memory[role] if role else {})
        return self.head.fit(statistics, hints)

    @property
    def scorer(self) -> Scorer:
        with self._lock:
            if self._scorer is None:
                self._scorer = self.fit(self.given if self.head.updates else self.statistics, "all")
            return self._scorer

    @property
    def calibration(self) -> Calibration:
        with self._lock:
            if self._calibration is None:
                z, y = (column[: sample_size(len(self.labels))] for column in self.sample)
                fit = partial(self.fit, role="held out" if self.is_large else None)
                statistics = self.given if self.is_large else self.statistics
                self._calibration = calibrate(statistics, fit, z, y)
            return self._calibration

    def map_scores(self, reduce: Callable[[Scored], T], z: np.ndarray) -> list[T]:
        """`reduce` of each block's scores, on all cores, so that they are never all held."""
        scorer, cuts = self.scorer, blocks(len(z), len(self.labels) + z.shape[1])
        return on_all_cores(lambda rows: reduce(scorer(z[rows].astype(np.float64))), cuts)

    @cached_property
    def number_of(self) -> dict[str, int]:
        return {label: number for number, label in enumerate(self.labels)}

    def numbers(self, labels: Sequence[str]) -> np.ndarray:
        """Each label's column in the scores, or −1 for one that was never taught."""
        return np.array([self.number_of.get(label, -1) for label in labels], dtype=int)

    def log_probabilities(self, embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Calibrated log-probabilities [N, C], and typicality [N]."""
        scores, typicality = self.scorer(embeddings.astype(np.float64))
        scale = self.calibration.inverse_temperature
        return log_softmax(scale * scores.astype(np.float64)), typicality

    def judge(self, embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Calibrated probabilities [N, C], and familiarity [N] if it can be known."""
        log_probabilities, typicality = self.log_probabilities(embeddings)
        familiarity = self.calibration.familiarity
        return np.exp(log_probabilities), familiarity and familiarity(typicality)
