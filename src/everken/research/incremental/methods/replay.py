"""Fine-tuning that keeps a few embeddings of each class, and trains on them in every stage."""

import torch
from pydantic import PositiveInt
from torch import Tensor

from everken.research.incremental.base import Context, by_class, grid
from everken.research.incremental.methods.fine_tuning import FineTuning, FineTuningSettings


class ReplaySettings(FineTuningSettings):
    memory: PositiveInt = 20
    """Embeddings kept of each class, drawn at random."""


class Replay(FineTuning):
    settings_type = ReplaySettings
    trials = grid(rate=[3.0, 10.0], weight_decay=[0.0, 1e-4, 3e-4, 1e-3])

    def __init__(self, settings: ReplaySettings, context: Context) -> None:
        super().__init__(settings, context)
        self.kept_z: list[Tensor] = []
        self.kept_y: list[Tensor] = []

    def learn(self, z: Tensor, y: Tensor) -> None:
        super().learn(torch.cat([*self.kept_z, z]), torch.cat([*self.kept_y, y]))
        self.kept_z += [members[: self.settings.memory].clone() for members in by_class(z, y)]
        self.kept_y += [labels[: self.settings.memory] for labels in by_class(y, y)]


LEARNER = Replay
