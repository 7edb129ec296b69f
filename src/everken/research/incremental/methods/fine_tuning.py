"""Train a linear layer on each stage's examples alone. Nothing guards the earlier classes."""

import math

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import one_hot, pad

from everken.research.incremental.base import Context, IncrementalLearner, grid
from everken.research.settings import Settings

MOMENTUM = 0.9


class FineTuningSettings(Settings):
    rate: PositiveFloat = 1.0
    """The learning rate, for embeddings scaled to a mean length of 1."""
    weight_decay: NonNegativeFloat = 0.0
    steps: PositiveInt = 200
    """Gradient steps in each stage."""
    batch: PositiveInt = 128
    """Examples a step, with every class as likely."""


class FineTuning(IncrementalLearner):
    """SGD with momentum and a cosine schedule, on the cross-entropy over all classes so far."""

    settings_type = FineTuningSettings
    trials = grid(rate=[0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0])

    def __init__(self, settings: FineTuningSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.weights = torch.zeros(context.dim, 0, device=context.device)
        self.rng, self.length = context.rng("batches"), 0.0

    def learn(self, z: Tensor, y: Tensor) -> None:
        steps, batch, classes = self.settings.steps, self.settings.batch, int(y.max()) + 1
        self.length = self.length or float(z.norm(dim=1).mean()) or 1.0
        self.weights = pad(self.weights, (0, classes - self.weights.shape[1]))
        chances = 1 / y.bincount()[y].cpu()
        draws = torch.multinomial(chances, steps * batch, replacement=True, generator=self.rng)
        z, velocity = z / self.length, torch.zeros_like(self.weights)
        for step, rows in enumerate(draws.to(z.device).split(batch)):
            inputs = z[rows]
            errors = (inputs @ self.weights).softmax(dim=1) - one_hot(y[rows], classes)
            velocity.addmm_(inputs.T, errors, beta=MOMENTUM, alpha=1 / batch)
            velocity.add_(self.weights, alpha=self.settings.weight_decay)
            rate = self.settings.rate * (1 + math.cos(math.pi * step / steps)) / 2
            self.weights.sub_(velocity, alpha=rate)

    def scores(self, z: Tensor) -> Tensor:
        return z / self.length @ self.weights


LEARNER = FineTuning
