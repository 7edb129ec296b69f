"""A model that lives in memory and keeps no examples but a bounded sample."""

import hashlib
from typing import Any

import numpy as np

from everken.encoders import EncoderSpec
from everken.heads.base import Scorer, find_head
from everken.heads.pooled import Pooled
from everken.heads.pooled_updates import updated_in_place
from everken.inference.fitted import FittedModel
from everken.inference.scoring import blocks
from everken.maths.arrays import outer_sum
from everken.maths.cores import on_all_cores
from everken.maths.moments import Moments, Statistics, take
from everken.maths.statistics import FEW_ROWS, nothing, scatter_factor, with_rows
from everken.store.tables import SAMPLE_ROWS

_LARGE_LESSON_VALUES = 2**22


class Running:
    """Classes are numbered in order of arrival."""

    def __init__(self, head: str, spec: EncoderSpec) -> None:
        self.head, self.spec = find_head(head), spec
        self.labels: list[Any] = []
        self._room, self._scatter = nothing(0, spec.dim, self.head.needs_scatter)
        self._sample: tuple[Any, ...] = (
            np.empty(0, ">u8"),
            np.empty((0, spec.dim)),
            np.empty(0, int),
        )
        self._fitted: FittedModel | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_fitted": None}

    @property
    def fitted(self) -> FittedModel:
        self._fitted = self._fitted or self._fitted_with(None)
        return self._fitted

    def _fitted_with(self, scorer: Scorer | None) -> FittedModel:
        moments, (_, z, y) = take(self._room, slice(len(self.labels))), self._sample
        most, sample = self.head.most_examples, (z, y)
        examples = (z[:most], y[:most]) if most else None
        statistics = Statistics(moments, self._scatter, examples=examples)
        return FittedModel(self.labels, statistics, sample, self.head, self.spec, scorer=scorer)

    def add(self, z: np.ndarray, y: np.ndarray, changed: np.ndarray, new: list[Any]) -> None:
        """Row n of `z` belongs to class `changed[y[n]]`. `new` are the labels of new classes."""
        small = self._fitted is not None and len(z) <= FEW_ROWS
        scorer, self._fitted = self.fitted.scorer if small else None, None
        self.labels = self.labels + new
        self._make_room(len(self.labels))
        self._keep_sample(z, changed[y])
        before, factor = take(self._room, changed), None
        if self._scatter is not None and small:
            factor = scatter_factor(before, z, y)
            after = with_rows(Statistics(before), z, y).moments
            self._scatter += outer_sum(factor)
        else:
            quick = z.size >= _LARGE_LESSON_VALUES
            after, self._scatter = with_rows(Statistics(before, self._scatter), z, y, quick)
        for whole, part in zip(self._room, after, strict=True):
            whole[changed] = part
        if factor is not None and isinstance(scorer, Pooled):
            scorer = updated_in_place(scorer, self._fitted_with(None).statistics, changed, factor)
            self._fitted = self._fitted_with(scorer) if scorer else None

    def _make_room(self, classes: int) -> None:
        if classes > len(self._room.count):
            roomier = nothing(classes + classes // 4, self.spec.dim, scatter=False).moments
            for new, old in zip(roomier, self._room, strict=True):
                new[: len(old)] = old
            self._room = Moments(*roomier)

    def _keep_sample(self, z: np.ndarray, y: np.ndarray) -> None:
        """Those whose digests come first, which is the sample that a `Classifier` would take."""
        rows = np.ascontiguousarray(z, np.float32) + np.float32(0)
        keys = np.frombuffer(b"".join(hashlib.sha256(row).digest()[:8] for row in rows), ">u8")
        size = max(SAMPLE_ROWS, self.head.most_examples)
        entering = np.argsort(keys, kind="stable")[:size]
        if len(self._sample[0]) == size:
            entering = entering[keys[entering] < self._sample[0][-1]]
        if len(entering):
            pairs = zip(self._sample, (keys, z, y), strict=True)
            keys, z, y = (np.concatenate([old, new[entering]]) for old, new in pairs)
            kept = np.argsort(keys, kind="stable")[:size]
            self._sample = (keys[kept], z[kept], y[kept])

    def _blocks(self, z: np.ndarray) -> list[np.ndarray]:
        return [z[block] for block in blocks(len(z), len(self.labels))]

    def best(self, z: np.ndarray) -> np.ndarray:
        """The winning class numbers, which need no calibration."""
        if isinstance(scorer := self.fitted.scorer, Pooled):
            return np.concatenate(on_all_cores(scorer.best, self._blocks(z)))
        return np.concatenate([scorer(block).scores.argmax(axis=1) for block in self._blocks(z)])

    def log_probabilities(self, z: np.ndarray) -> np.ndarray:
        return np.concatenate([self.fitted.log_probabilities(some)[0] for some in self._blocks(z)])
