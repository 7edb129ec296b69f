"""One revision of a model, in memory and ready to score."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from everken.classifier.held_out import Calibration, calibrate, sample_size
from everken.encoders.spec import EncoderSpec
from everken.heads.base import EDITION, Head, Hints, Scorer
from everken.maths.arrays import log_softmax
from everken.maths.gamma import Prior
from everken.maths.moments import Statistics, take


def hints_of(spec: EncoderSpec, edition: int = EDITION) -> Hints:
    return Hints(Prior(*spec.prior) if spec.prior else None, spec.head_settings, edition)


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
        edition: int = EDITION,
        scorer: Scorer | None = None,
    ) -> None:
        self.labels, self.statistics, self.sample = labels, statistics, sample
        self.head, self.spec, self.edition = head, spec, edition
        self._scorer = scorer
        self._calibration: Calibration | None = None
        self._lock = threading.Lock()

    def fit(self, statistics: Statistics) -> Scorer:
        return self.head.fit(statistics, hints_of(self.spec, self.edition))

    @property
    def scorer(self) -> Scorer:
        with self._lock:
            if self._scorer is None:
                self._scorer = self.fit(self.statistics)
            return self._scorer

    @property
    def calibration(self) -> Calibration:
        with self._lock:
            if self._calibration is None:
                self._calibration = self._calibrate()
            return self._calibration

    def _calibrate(self) -> Calibration:
        z, y = (column[: sample_size(len(self.labels))] for column in self.sample)
        statistics, order = self.statistics, np.array(self._label_order())
        if (np.diff(order) < 0).any():
            # Folds follow class numbers, so those must not be the order of arrival.
            names = None if statistics.names is None else statistics.names[order]
            statistics = replace(statistics, moments=take(statistics.moments, order), names=names)
            y = np.argsort(order)[y]
        return calibrate(statistics, self.fit, z, y, self.edition)

    def _label_order(self) -> list[int]:
        return sorted(range(len(self.labels)), key=lambda number: str(self.labels[number]))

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
