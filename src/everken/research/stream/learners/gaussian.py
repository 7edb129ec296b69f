"""Gaussian initialisations that adapt variationally, and whose posterior becomes the next prior.

With one component this is the Bayesian learner under TOE, TFS and VC-BML at K = 1.
"""

from typing import TypeVar

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from everken.research.compute.descend import Tree
from everken.research.compute.ranks import Ranks
from everken.research.compute.state import nest, unnest
from everken.research.data.stream import Examples, Tasks
from everken.research.stream.learners.base import ALONE, Rng
from everken.research.stream.learners.gradient import GradientLearner, ReplayableSettings
from everken.research.stream.learners.pairs import Chunk


class GaussianSettings(ReplayableSettings):
    log_variance: float = -10.0
    kl_weight: NonNegativeFloat = 0.05
    """The paper's ν. Unless it is set, VC-BML takes the supplement's for each data set."""
    # The release divides by examples x samples x tasks. Its values are kept at every scale, so
    # that a smaller batch does not strengthen the prior.
    outer_kl_scale: NonNegativeFloat = 1 / (100 * 5 * 32)
    inner_kl_scale: NonNegativeFloat = 0.01 / (25 * 5)


B = TypeVar("B", bound=GaussianSettings)


def divergence(q: Tree, p: Tree) -> Tensor:
    """KL[q || p] between diagonal Gaussians, one value a row."""
    gap = q["log_variance"] - p["log_variance"]
    distance = (q["mean"] - p["mean"]) ** 2 * torch.exp(-p["log_variance"])
    return (gap.expm1() - gap + distance).sum(-1) / 2


class GaussianLearner(GradientLearner[B]):
    def __init__(self, settings: B, rng: Rng, ranks: Ranks = ALONE) -> None:
        super().__init__(settings, rng, ranks)
        self.prior = {name: value.clone() for name, value in self.rows.values.items()}

    def fresh(self, components: int, rng: Rng) -> Tree:
        mean = super().fresh(components, rng)["mean"]
        return {"mean": mean, "log_variance": torch.full_like(mean, self.settings.log_variance)}

    def promote(self) -> None:
        """Make the posterior the prior."""
        for name, value in self.rows.values.items():
            self.prior[name].resize_as_(value).copy_(value)  # in place, for a replayed step

    def parameters(self) -> list[Tensor]:
        return [*super().parameters(), *self.prior.values()]

    def begin_stage(self, rng: Rng) -> None:
        self.promote()
        self.rows.restart()

    def log_probabilities(self, weights: Tree, x: Tensor, ways: int, chunk: Chunk) -> Tensor:
        samples, learners = self.settings.samples, len(weights["mean"])
        mean = weights["mean"].repeat_interleave(samples, 0)
        log_variance = weights["log_variance"].repeat_interleave(samples, 0)

        def noise(count: int) -> Tensor:
            return chunk.noise(samples * count).view(learners * samples, count)

        if self.settings.noise == "local":
            logits = self.net.sample(mean, log_variance.exp(), x, noise)
        else:
            logits = self.net(mean + noise(mean.shape[1]) * (log_variance / 2).exp(), x)
        return logits.unflatten(0, (learners, samples))[..., :ways].log_softmax(-1)

    def test_draws(self, weights: Tree, chunk: Chunk) -> list[Tensor]:
        mean, deviation = weights["mean"], (weights["log_variance"] / 2).exp()
        return [mean + deviation * chunk.noise(mean.shape[1]) for _ in range(self.settings.samples)]

    def inner_loss(self, weights: Tree, support: Examples, chunk: Chunk) -> Tensor:
        return self.loss(weights, support, chunk) + self.inner_divergence(weights, chunk)

    def inner_divergence(self, weights: Tree, chunk: Chunk) -> Tensor:
        return self.settings.inner_kl_scale * divergence(weights, chunk.start)

    def outer_divergence(self, chunk: Chunk) -> Tensor:
        prior = {name: value[chunk.components] for name, value in self.prior.items()}
        scale = self.settings.kl_weight * self.settings.outer_kl_scale
        return scale * divergence(chunk.start, prior)

    def outer_loss(self, chunk: Chunk, tasks: Tasks) -> Tree:
        adapted = self.fit(chunk, tasks.support, self.settings.inner_steps)
        query = self.loss(adapted, tasks.query, chunk)
        support = self.loss(adapted, tasks.support, chunk)
        drift = self.outer_divergence(chunk)
        # The inner scale is per support example, and this term stands beside the query's mean.
        per_query = tasks.support.labels.shape[1] / tasks.query.labels.shape[1]
        misfit = query + per_query * self.inner_divergence(adapted, chunk)
        return {"loss": support + query + drift, "misfit": misfit, "drift": drift}

    def footprint(self) -> float:
        return self.settings.samples * (4 if self.settings.noise == "local" else 1)

    def state_dict(self) -> Tree:
        return super().state_dict() | nest("prior", self.prior)

    def load_state_dict(self, state: Tree) -> None:
        super().load_state_dict(state)
        self.prior = unnest("prior", state)
