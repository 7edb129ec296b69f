"""DPMM: a growing set of MAML initialisations under a Chinese restaurant process."""

from typing import Literal

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from everken.research.compute.descend import Tree
from everken.research.compute.ranks import Ranks
from everken.research.data.stream import Examples, Tasks
from everken.research.stream.learners.base import ALONE, Diagnostics, Rng, shares
from everken.research.stream.learners.gradient import GradientLearner, GradientSettings
from everken.research.stream.learners.pairs import Chunk, over_pairs

NEGLIGIBLE = 0.01


class DpmmSettings(GradientSettings):
    components: PositiveInt = 6
    """At most."""
    concentration: PositiveFloat = 32.0
    temperature: PositiveFloat = 1.0
    spawn_share: NonNegativeFloat = 0.5
    cool_down: NonNegativeInt = 1000
    """Steps in which a new component trains alone."""
    evidence: Literal["held-out", "support"] = "support"
    """What weights a component's prediction."""
    test_sharpness: NonNegativeFloat = 1.0
    """The inverse temperature of those weights."""


class Dpmm(GradientLearner[DpmmSettings]):
    settings_type = DpmmSettings
    shaping = ("width", "size", "ways")
    published = {  # noqa: RUF012
        name: {"inner_rate": 0.01, "outer_rate": 1e-4} for name in ("mini-imagenet", "flowers102")
    }

    def __init__(self, settings: DpmmSettings, rng: Rng, ranks: Ranks = ALONE) -> None:
        super().__init__(settings, rng, ranks)
        self.counts = self.rows.steps.new_zeros(1)

    def _with_likelihood(self, chunk: Chunk, support: Examples, steps: int) -> Tree:
        adapted = self.fit(chunk, support, steps)
        likelihood = -support.labels.shape[1] * self.loss(adapted, support, chunk)
        return adapted | {"likelihood": likelihood}

    def test_fit(self, chunk: Chunk, support: Examples) -> Tree:
        if len(self.rows) == 1 or self.settings.evidence == "support":
            return self._with_likelihood(chunk, support, self.settings.test_steps)
        likelihood = -support.ways * self.held_out_loss(chunk, support)
        return super().test_fit(chunk, support) | {"likelihood": likelihood}

    def log_weights(self, found: Tree) -> Tensor:
        scores = found["likelihood"]
        # Held-out evidence is from a few examples, which the counts of past tasks would outweigh.
        if self.settings.evidence == "support":
            scores = self._scores(scores, self.counts)
        return self.settings.test_sharpness * scores

    def _scores(self, likelihood: Tensor, counts: Tensor) -> Tensor:
        return (likelihood + counts.clamp(min=1).log()[:, None]) / self.settings.temperature

    @torch.no_grad()
    def _assign(self, support: Examples, rng: Rng) -> Tensor:
        """Responsibilities `[K, T]`, after a random candidate has been kept or discarded."""
        settings, counts = self.settings, self.counts
        room = len(self.rows) < settings.components
        if room:
            self.rows.append({"mean": self.fresh(1, rng.at("candidate"))["mean"][0]})
            counts = torch.cat([counts, counts.new_full((1,), settings.concentration)])

        def work(chunk: Chunk) -> Tree:
            found = self._with_likelihood(chunk, chunk.select(support), settings.inner_steps)
            return {"likelihood": found["likelihood"]}

        everything = torch.ones(len(self.rows), len(support))
        at_once = self.at_once(support.labels.shape[1])
        found, _ = over_pairs(work, self.rows.values, everything, rng, self.ranks, at_once)
        scores = self._scores(found["likelihood"], counts)
        if room and scores.softmax(0)[-1].mean() > settings.spawn_share:
            self.counts = torch.cat([self.counts, counts.new_zeros(1)])
        elif room:
            self.rows.drop_last()
        return scores[: len(self.rows)].softmax(0)

    def observe(self, tasks: Tasks, rng: Rng) -> Diagnostics:
        self.check_support(tasks.support.ways, tasks.support.labels.shape[1])
        if self.rows.steps[-1] >= self.settings.cool_down:
            weights = self._assign(tasks.support.to(self.device), rng)
        if self.rows.steps[-1] < self.settings.cool_down:
            weights = self.counts.new_zeros(len(self.rows), len(tasks))
            weights[-1] = 1
        weights = weights * (weights >= NEGLIGIBLE / len(self.rows))
        found, gradients = self.meta_gradients(tasks, rng, weights)
        self.rows.step(gradients, self.settings.outer_rate * weights.any(1))
        self.counts = self.counts + weights.sum(1)
        return {"loss": (found["loss"] * weights).sum(0).mean().item(), **shares(weights.mean(1))}

    def state_dict(self) -> Tree:
        return super().state_dict() | {"counts": self.counts}

    def load_state_dict(self, state: Tree) -> None:
        super().load_state_dict(state)
        self.counts = state["counts"]


LEARNER = Dpmm
