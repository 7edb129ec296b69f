"""The classifier's own heads, fitted to the statistics that a model file would keep."""

from dataclasses import replace
from hashlib import sha256
from typing import ClassVar

import numpy as np
import torch
from pydantic import PositiveFloat
from torch import Tensor

from everken.heads.base import Head, find_head
from everken.inference.fitted import hints_of
from everken.maths.moments import Moments, Statistics, statistics_of
from everken.research.incremental.base import Context, IncrementalLearner, grid
from everken.research.settings import Settings


class ClassifierHead(IncrementalLearner):
    """It runs in NumPy on the CPU, as the classifier does. Class names are not used."""

    named: ClassVar[Head | None] = None
    """None is the encoder's own head, which `everken learn` would take."""

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        self.head, self.hints = self.named or find_head(context.spec.head), hints_of(context.spec)
        self.stages: list[Statistics] = []
        self.kept = np.empty((0, context.dim), np.float32), np.empty(0, int)

    def learn(self, z: Tensor, y: Tensor) -> None:
        labels, numbers = np.unique(y.cpu().numpy(), return_inverse=True)
        scatter = self.head.needs_scatter
        self.stages.append(statistics_of(z.cpu().numpy(), numbers, len(labels), scatter=scatter))
        if most := self.head.most_examples_among(0):
            rows, classes = map(
                np.concatenate, zip(self.kept, (z.cpu().numpy(), y.cpu().numpy()), strict=True)
            )
            first = np.argsort([sha256(row).hexdigest() for row in rows])[:most]
            self.kept = rows[first], classes[first]

    def scores(self, z: Tensor) -> Tensor:
        parts = zip(*(stage.moments for stage in self.stages), strict=True)
        scatters = [stage.scatter for stage in self.stages if stage.scatter is not None]
        scatter = sum(scatters) if scatters else None
        statistics = Statistics(Moments(*map(np.concatenate, parts)), scatter, examples=self.kept)
        scored = self.head.fit(statistics, self.hints)(z.double().cpu().numpy())
        return torch.from_numpy(scored.scores).to(z.device)


class PooledSettings(Settings):
    ridge_factor: PositiveFloat = 1.0
    """Multiplies the `ridge` that the encoder brings."""


class TunedPooled(ClassifierHead):
    named = find_head("pooled")
    settings_type = PooledSettings
    trials = grid(ridge_factor=[1.0, 0.25, 0.5, 2.0, 4.0, 8.0, 16.0, 32.0])

    def __init__(self, settings: PooledSettings, context: Context) -> None:
        super().__init__(settings, context)
        ridge = settings.ridge_factor * self.hints.settings.get("ridge", 1.0)
        self.hints = replace(self.hints, settings={**self.hints.settings, "ridge": ridge})


def learner_of(head: Head) -> type[ClassifierHead]:
    return type(head.name, (ClassifierHead,), {"named": head})
