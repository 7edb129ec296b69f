"""Gaussian initialisations under a stick-breaking prior, and how they share a prediction."""

from typing import Literal, TypeVar

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from everken.research.compute.descend import Tree
from everken.research.data.stream import Examples
from everken.research.stream.learners.gaussian import GaussianLearner, GaussianSettings
from everken.research.stream.learners.pairs import Chunk

TABLE_2 = {
    "omniglot-1100": {"inner_steps": 1, "kl_weight": 0.05},
    "cifar-fs": {"inner_steps": 5, "kl_weight": 0.005},
    "mini-imagenet": {"inner_steps": 3, "kl_weight": 1.0, "outer_rate": 1e-4},
    "flowers102": {"inner_steps": 3, "kl_weight": 1.0, "outer_rate": 1e-4, "inner_rate": 0.05},
}
"""The supplement's settings for each data set, where they are not the defaults."""


class MixtureSettings(GaussianSettings):
    components: PositiveInt = 6
    concentration: PositiveFloat = 1.0
    sharpness: NonNegativeFloat = 1.0
    """The inverse temperature of the responsibilities, on a step's mean log-likelihood."""
    evidence: Literal["held-out", "support"] = "held-out"
    """What weights a component's prediction."""
    test_sharpness: NonNegativeFloat = 1.0
    """The inverse temperature of those weights."""


M = TypeVar("M", bound=MixtureSettings)


class Mixture(GaussianLearner[M]):
    published = TABLE_2

    def first_components(self) -> int:
        return self.settings.components

    def test_fit(self, chunk: Chunk, support: Examples) -> Tree:
        adapted = super().test_fit(chunk, support)
        if len(self.rows) == 1 or self.settings.evidence == "support":
            return adapted | {"evidence": -self.inner_loss(adapted, support, chunk)}
        return adapted | {"evidence": -self.held_out_loss(chunk, support)}

    def log_weights(self, found: Tree) -> Tensor:
        # Not the sticks: they count the stream's past, and favour the first component so
        # strongly that the others would hardly be heard.
        return self.settings.test_sharpness * found["evidence"]


def weighted(gradients: Tree, eta: Tensor) -> Tree:
    """The ELBO's gradient. Adam undoes a steady factor, so every component learns every task."""
    return {name: eta.to(value)[:, None] * value for name, value in gradients.items()}
