"""A model that lives in memory and keeps no examples but a bounded sample."""

import hashlib
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from everken.encoders import EncoderSpec
from everken.heads.base import Head, find_head
from everken.heads.pooled.head import Pooled
from everken.inference.fitted import FittedModel
from everken.maths.arrays import blocks
from everken.maths.cores import on_all_cores
from everken.maths.moments import Moments, Statistics, take, with_classes
from everken.maths.statistics import no_classes, nothing, with_rows
from everken.store.tables import SAMPLE_ROWS

_LARGE_LESSON_VALUES = 2**22


class Running:
    """Classes are numbered in order of arrival."""

    def __init__(self, head: str, spec: EncoderSpec) -> None:
        self.head_name, self.spec = head, spec
        self.labels: list[Any] = []
        self._statistics = no_classes(spec.dim, self.head.needs_scatter)
        self._sample: tuple[Any, ...] = (
            np.empty(0, ">u8"),
            np.empty((0, spec.dim)),
            np.empty(0, int),
        )
        self._fitted: FittedModel | None = None
        self._memory: dict[str, Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        state = self.__dict__ | {"_fitted": None, "_memory": None}
        return {name: value for name, value in state.items() if name != "head"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_room" in state:  # as version 0.1 stored it, with spare rows
            moments = Moments(*(part[: len(state["labels"])] for part in state.pop("_room")))
            state["_statistics"] = Statistics(moments, state.pop("_scatter"))
            state |= {"head_name": state.pop("head").name, "_memory": None}
        self.__dict__.update(state)

    @cached_property
    def head(self) -> Head:
        return find_head(self.head_name)

    @property
    def fitted(self) -> FittedModel:
        if self._fitted is None:
            most, (_, z, y) = self.head.most_examples, self._sample
            statistics = replace(self._statistics, examples=(z[:most], y[:most]) if most else None)
            self._fitted = FittedModel(
                self.labels, statistics, (z, y), self.head, self.spec, self._memory
            )
            self._memory = self._fitted.memory
        return self._fitted

    def add(self, z: np.ndarray, y: np.ndarray, changed: np.ndarray, new: list[Any]) -> None:
        """Row n of `z` belongs to class `changed[y[n]]`. `new` are the labels of new classes."""
        self._keep_sample(z, changed[y], len(self.labels) + len(new))
        (moments, scatter), (changed, places) = self._statistics, np.unique_inverse(changed)
        known = take(moments, changed[changed < len(self.labels)])
        empty = nothing(len(new), self.spec.dim, scatter=False).moments
        before = Moments(*map(np.concatenate, zip(known, empty, strict=True)))
        quick = z.size >= _LARGE_LESSON_VALUES
        after, scatter = with_rows(Statistics(before, scatter), z, places[y], quick)
        self._statistics = Statistics(with_classes(moments, changed, after), scatter)
        self.labels, self._fitted = self.labels + new, None

    def _keep_sample(self, z: np.ndarray, y: np.ndarray, classes: int) -> None:
        """Those whose digests come first, which is the sample that a `Classifier` would take."""
        rows = np.ascontiguousarray(z, np.float32) + np.float32(0)
        keys = np.frombuffer(b"".join(hashlib.sha256(row).digest()[:8] for row in rows), ">u8")
        size = max(SAMPLE_ROWS, self.head.most_examples_among(classes))
        entering = np.argsort(keys, kind="stable")[:size]
        if len(self._sample[0]) >= size:
            entering = entering[keys[entering] < self._sample[0][-1]]
        if len(entering):
            pairs = zip(self._sample, (keys, z, y), strict=True)
            keys, z, y = (np.concatenate([old, new[entering]]) for old, new in pairs)
            kept = np.argsort(keys, kind="stable")[:size]
            self._sample = (keys[kept], z[kept], y[kept])

    def best(self, z: np.ndarray) -> np.ndarray:
        """The winning class numbers, which need no calibration."""
        scorer, cuts = self.fitted.scorer, blocks(len(z), len(self.labels))
        ranking = scorer.products if isinstance(scorer, Pooled) else scorer
        return np.concatenate(on_all_cores(lambda rows: ranking(z[rows])[0].argmax(axis=1), cuts))

    def log_probabilities(self, z: np.ndarray) -> np.ndarray:
        cuts = blocks(len(z), len(self.labels))
        return np.concatenate([self.fitted.log_probabilities(z[rows])[0] for rows in cuts])
