"""One revision of a model, in memory and ready to score."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy

from everken.encoders.spec import EncoderSpec
from everken.errors import EverkenError
from everken.forking import ForkSafeLock
from everken.heads.base import Head, Hints, Scored, Scorer
from everken.heads.regression import arrays_of, corrected_classes, refined
from everken.inference import stored
from everken.inference.calibrate import Answers, Calibration, calibrate
from everken.inference.held_out import fold_count, sample_size
from everken.maths.arrays import blocks, log_softmax
from everken.maths.cores import on_all_cores
from everken.maths.gamma import Prior
from everken.maths.moments import Statistics, statistics_of, take
from everken.store.rows import Rows
from everken.store.tables import SAMPLE_ROWS

T = TypeVar("T")
# Raise it whenever a head or the calibration changes, so that what a model file kept is made anew.
_FIT_VERSION = 2
_ARRAYS_VERSION = 1
_COSTLY_EXAMPLES = 200
_TEXT_NEARNESS = 0.2


def hints_of(spec: EncoderSpec) -> Hints:
    return Hints(Prior(*spec.prior) if spec.prior else None, spec.head_settings)


def nearness_of(spec: EncoderSpec) -> float:
    """Photos of one scene lie far apart, but texts as near as those are independent paraphrases."""
    return spec.head_settings.get("nearness", _TEXT_NEARNESS if spec.reads == "text" else 1.0)


def unpacked(kept: bytes | None) -> stored.Arrays | None:
    """What `FittedModel.kept` gave, if this version would find the same."""
    arrays = safetensors.numpy.load(kept) if kept else {}
    return arrays if arrays.get("fit.version") == _FIT_VERSION else None


class FittedModel:
    """Statistics, a head, and a bounded sample of examples to calibrate on.

    The sample is embeddings and class numbers, in digest order. The head is fitted and calibrated
    at first use, and only once however many threads ask, unless `kept` has the result.
    """

    def __init__(
        self,
        labels: Sequence[str],
        statistics: Statistics,
        sample: tuple[np.ndarray, np.ndarray],
        head: Head,
        spec: EncoderSpec,
        memory: dict[str, Any] | None = None,
        kept: stored.Arrays | None = None,
    ) -> None:
        if statistics.examples is None:
            if head.regresses and corrected_classes(statistics.moments.count).any():
                statistics = replace(statistics, examples=sample)
            else:
                sample = sample[0][:SAMPLE_ROWS], sample[1][:SAMPLE_ROWS]
        self.labels, self.sample, self.head, self.spec = labels, sample, head, spec
        self.given = statistics
        """Its means, squares and names may be `Patched`, where those of `statistics` are arrays."""
        self.memory = memory or {"all": {}, "held out": {}}
        """What the head keeps from one revision's fit, and its held-out fit, to the next."""
        self.revision: str | None = None
        self.requirement: tuple[float, Rows | Answers | None] | None = None
        """A precision and its sample of traffic, of which a published model has only answers."""
        self._scorer: Scorer | None = None
        self._calibration = stored.calibration_from(kept) if kept else None
        self._regression = stored.part("regression", kept) if kept else None
        self._lock = ForkSafeLock()

    @classmethod
    def from_examples(
        cls,
        labels: Sequence[str],
        examples: tuple[np.ndarray, np.ndarray],
        head: Head,
        spec: EncoderSpec,
        names: np.ndarray | None,
        strangers: np.ndarray | None = None,
    ) -> "FittedModel":
        """From embeddings and class numbers in digest order, where no statistics are stored."""
        (z, y), most = examples, head.most_examples
        statistics = replace(
            statistics_of(z, y, len(labels), scatter=head.needs_scatter),
            names=names if head.reads_names else None,
            examples=(z[:most], y[:most]) if most else None,
            strangers=strangers,
        )
        return cls(labels, statistics, examples, head, spec)

    @classmethod
    def from_arrays(
        cls, labels: Sequence[str], arrays: stored.Arrays, head: Head, spec: EncoderSpec
    ) -> "FittedModel":
        if arrays["statistics.version"] > _ARRAYS_VERSION:
            raise EverkenError("this model was published by a newer everken; upgrade to use it")
        sample = np.empty((0, spec.dim), np.float32), np.empty(0, int)
        return cls(labels, stored.statistics_from(arrays), sample, head, spec, kept=arrays)

    def arrays(self) -> dict[str, np.ndarray]:
        """All that its answers depend on, with no example among it."""
        if self.head.most_examples:
            raise EverkenError(f"the {self.head.name} head cannot predict without its examples")
        version = stored.under("statistics", {"version": _ARRAYS_VERSION})
        return stored.statistics_arrays(self.statistics) | self._results() | version

    @property
    def is_costly(self) -> bool:
        """Whether fitting takes long enough for its result to be worth keeping."""
        count = self.given.moments.count
        regresses = self.head.regresses and bool(corrected_classes(count).any())
        is_plenty = int(count.sum()) >= _COSTLY_EXAMPLES
        return self.given.strangers is not None or (regresses and is_plenty)

    def kept(self) -> bytes:
        """The regression and the calibration, for `unpacked`."""
        version = stored.under("fit", {"version": _FIT_VERSION})
        return safetensors.numpy.save(self._results() | version)

    def _results(self) -> dict[str, np.ndarray]:
        regression = stored.under("regression", arrays_of(self.scorer))
        return regression | stored.calibration_arrays(self.calibration)

    @cached_property
    def statistics(self) -> Statistics:
        moments, names = take(self.given.moments, slice(None)), self.given.names
        return replace(self.given, moments=moments, names=None if names is None else names[:])

    @property
    def is_large(self) -> bool:
        """Whether its whole sample is held out at once, in a fit that can then be updated."""
        held_out = min(len(self.sample[1]), sample_size(len(self.labels)))
        return self.head.updates and fold_count(held_out, self.given.moments.count) == 1

    def fit(self, statistics: Statistics, role: str | None = None) -> Scorer:
        hints = replace(hints_of(self.spec), memory=self.memory[role] if role else {})
        hints = replace(hints, regression=self._regression if role == "all" else None)
        scorer = self.head.fit(statistics, hints)
        if self.head.regresses:
            return scorer
        return refined(scorer, statistics, hints, corrects=False)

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
                nearness, is_tuned = nearness_of(self.spec), bool(self.spec.tuning)
                self._calibration = calibrate(statistics, fit, z, y, nearness, is_tuned)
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
