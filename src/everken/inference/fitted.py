"""One revision of a model, in memory and ready to score."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from everken.encoders.spec import EncoderSpec
from everken.forking import ForkSafeLock
from everken.heads.base import Head, Hints, Scorer
from everken.heads.pooled_updates import Updatable
from everken.inference.calibrate import Calibration, calibrate, fold_count, sample_size, single_fold
from everken.inference.panel import Panel, fresh_panel, next_panel
from everken.maths.arrays import log_softmax
from everken.maths.gamma import Prior
from everken.maths.moments import Statistics, take
from everken.maths.patched import Patched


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
        scorer: Scorer | None = None,
    ) -> None:
        self.labels, self.sample = labels, sample
        self.given = statistics
        """Its means and squares may be `Patched`, where those of `statistics` are arrays."""
        self.head, self.spec = head, spec
        self._scorer = scorer
        self._calibration: Calibration | None = None
        self._lock = ForkSafeLock()
        self._updatable: Updatable | None = None
        self._panel: Panel | None = None
        self._earlier_head: tuple[Updatable, np.ndarray] | None = None
        self._earlier_panel: tuple[Panel, np.ndarray] | None = None

    @property
    def statistics(self) -> Statistics:
        given = self.given
        if isinstance(given.moments.mean, Patched):
            self.given = given = replace(given, moments=take(given.moments, slice(None)))
        return given

    def follow(self, earlier: "FittedModel", sources: np.ndarray) -> None:
        """Update what `earlier` has worked out, where that is quicker and gives the same.

        `sources` has each class's number there, or −1 if it is new or has changed.
        """
        was, now = ((one.head, hints_of(one.spec)) for one in (earlier, self))
        if was == now and self._is_large():
            self._earlier_head = earlier._updatable and (earlier._updatable, sources)
            self._earlier_panel = earlier._panel and (earlier._panel, sources)

    def _is_large(self) -> bool:
        """Whether updating is worth its memory. Names would move every class at each change."""
        statistics = self.given
        plain = isinstance(statistics.scatter, np.ndarray) and statistics.names is None
        return plain and fold_count(sample_size(len(self.labels)), statistics.moments.count) == 1

    def fit(self, statistics: Statistics) -> Scorer:
        return self.head.fit(statistics, hints_of(self.spec))

    @property
    def scorer(self) -> Scorer:
        with self._lock:
            return self._fit_scorer() if self._scorer is None else self._scorer

    def _fit_scorer(self) -> Scorer:
        statistics, earlier, self._earlier_head = self.given, self._earlier_head, None
        if earlier and isinstance(statistics.scatter, np.ndarray):
            head, sources = earlier
            fresh = take(statistics.moments, sources < 0)
            if after := head.after(sources, fresh, statistics.scatter):
                self._scorer, self._updatable = after[0].scorer, after[0]
                return self._scorer
        self._scorer = self.fit(statistics := self.statistics)
        self._updatable = Updatable.of(self._scorer, statistics) if self._is_large() else None
        return self._scorer

    @property
    def calibration(self) -> Calibration:
        with self._lock:
            if self._calibration is None:
                z, y = (column[: sample_size(len(self.labels))] for column in self.sample)
                self._panel = self._make_panel(z, y) if self._is_large() else None
                self._calibration = self._panel.calibration if self._panel else self._afresh(z, y)
            return self._calibration

    def _make_panel(self, z: np.ndarray, y: np.ndarray) -> Panel | None:
        statistics, earlier, self._earlier_panel = self.given, self._earlier_panel, None
        if self._scorer is None:
            self._fit_scorer()
        if self._updatable is None:
            return None
        totals = self._updatable.totals
        if (held := single_fold(statistics.moments, totals, z, y)) is None:
            return None
        panel = earlier and next_panel(earlier[0], statistics, earlier[1], *held)
        return panel or fresh_panel(self.statistics, self.fit, *held)

    def _afresh(self, z: np.ndarray, y: np.ndarray) -> Calibration:
        statistics, order = self.statistics, np.array(self._label_order())
        if (np.diff(order) < 0).any():
            # Folds follow class numbers, so those must not be the order of arrival.
            names = None if statistics.names is None else statistics.names[order]
            numbers, kept = np.argsort(order), statistics.examples
            moments, kept = take(statistics.moments, order), kept and (kept[0], numbers[kept[1]])
            statistics = replace(statistics, moments=moments, names=names, examples=kept)
            y = numbers[y]
        return calibrate(statistics, self.fit, z, y)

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
