"""Ridge regression on one-hot labels: the solution that ACIL reaches (Zhuang et al., 2022)."""

import torch
from pydantic import PositiveFloat
from torch import Tensor

from everken.research.incremental.base import Context, IncrementalLearner, grid
from everken.research.incremental.regression import RidgeRegression
from everken.research.settings import Settings


class RidgeSettings(Settings):
    ridge: PositiveFloat = 1.0
    """λ, over the first stage's mean squared length of the features."""
    balanced: bool = True
    """Weigh classes equally, whatever their sizes."""


class Ridge(IncrementalLearner):
    settings_type = RidgeSettings
    trials = grid(ridge=[0.03, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 10.0])

    def __init__(self, settings: RidgeSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.regression: RidgeRegression | None = None

    def features(self, z: Tensor) -> Tensor:
        return z.double()

    def learn(self, z: Tensor, y: Tensor) -> None:
        h, class_size = self.features(z), y.bincount()[y].float()
        if self.regression is None:
            self.usual_size = class_size.mean()
            penalty = self.settings.ridge * float(h.square().sum(dim=1).mean())
            self.regression = RidgeRegression(penalty, h)
        balanced = self.settings.balanced
        weight = self.usual_size / class_size if balanced else torch.ones_like(class_size)
        self.regression.add(h, y, weight)

    def scores(self, z: Tensor) -> Tensor:
        assert self.regression is not None
        return self.features(z) @ self.regression.weights()


LEARNER = Ridge
