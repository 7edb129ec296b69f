"""Meta-train a backbone through any head: learn an episode's support, then score its queries."""

import warnings
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn
from torch._dynamo.exc import BackendCompilerFailed

from everken.errors import EverkenError, cause
from everken.maths.gamma import Prior
from everken.nets.episode_loss import Figures, episode_loss
from everken.research.compute.state import Tree
from everken.research.episodic.learners.base import Context, EpisodicLearner
from everken.research.episodic.methods import find_episode_head


class LearntPrior(nn.Module):
    """Stands in for a `Prior`. It learns logarithms, so its shape and rate stay positive."""

    def __init__(self, start: Prior) -> None:
        super().__init__()
        self.start = start
        self.log_factors = nn.Parameter(torch.zeros(2))

    @property
    def shape(self) -> Tensor:
        return self.start.shape * self.log_factors[0].exp()

    @property
    def rate(self) -> Tensor:
        return self.start.rate * self.log_factors[1].exp()


class HeadLearner(EpisodicLearner):
    capturable = True
    head: nn.ModuleDict
    pretraining = False

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.test_head = self.settings.method
        self.sampler = self.episode_sampler()
        shape = self.sampler.shape
        if min(shape.ways - 1, shape.queries) < 1:
            raise EverkenError("training episodes need at least 2 ways and 1 query")
        if self.train.pretrain_steps > self.steps:
            raise EverkenError("train.pretrain_steps are part of train.steps, so cannot be more")
        options = replace(self.head_options, prior=self.prior, rate=self.train.inner_rate)
        self.episode_head = find_episode_head(self.test_head).build(options)
        on_gpu = self.ranks.device.type == "cuda"
        wanted = self.train.compile == "always" or (self.train.compile == "gpu" and on_gpu)
        self.score = torch.compile(self.episode_loss) if wanted else self.episode_loss

    def build_head(self) -> nn.Module:
        head = nn.ModuleDict()
        self.prior = Prior(self.train.prior_shape, self.train.prior_rate)
        if self.train.learn_prior:
            head["prior"] = LearntPrior(self.prior)
            self.prior = cast(Prior, head["prior"])
        if self.train.pretrain_steps:
            head["classifier"] = nn.Linear(self.dim, self.feed.classes)
        return head

    def kept_layer(self) -> Tree:
        if not isinstance(self.prior, LearntPrior):
            return {}
        return {"prior": torch.stack([self.prior.shape, self.prior.rate]).detach()}

    def step(self, index: int) -> Figures:
        if self.pretraining != (index < self.train.pretrain_steps):
            self.pretraining = not self.pretraining
            self.begin_phase()
        try:
            with warnings.catch_warnings():
                # Of array-api-compat's caches, which compiling may safely skip.
                warnings.filterwarnings("ignore", "Dynamo detected a call to a `functools")
                return super().step(index)
        except BackendCompilerFailed as error:
            raise EverkenError(
                f"torch.compile failed ({cause(error.inner_exception)}). Repeat the command with "
                "--set train.compile=never"
            ) from error

    def loss(self) -> Figures:
        if self.pretraining:
            return self.classification_loss(self.head["classifier"])
        classes, rows = self.sampler.draw(self.rng)
        return self.score(
            self.own_inputs(classes[:, None].expand_as(rows).flatten(), rows.flatten())
        )

    def episode_loss(self, own_inputs: Tensor) -> Figures:
        shape = self.sampler.shape
        z = self.embed(own_inputs, shape.images).view(shape.ways, shape.shots + shape.queries, -1)
        return episode_loss(self.episode_head, z, shape.queries, self.train.folds)
