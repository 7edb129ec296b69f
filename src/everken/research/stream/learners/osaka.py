"""Continual-MAML, from the OSAKA benchmark: meta-learn only within a task, and only if it is new.

Images arrive in batches, a task's support and then its query. Each is first scored with the
fast weights of the batch before. The T tasks of a step are T such streams side by side.
"""

import math

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from everken.research.compute.descend import Tree
from everken.research.compute.ranks import Ranks
from everken.research.data.stream import Examples, Tasks
from everken.research.stream.learners.base import ALONE, Diagnostics, Rng
from everken.research.stream.learners.gradient import GradientLearner, GradientSettings
from everken.research.stream.learners.pairs import Chunk


class OsakaSettings(GradientSettings):
    boundary_margin: float = 1.7
    chance_boundary: NonNegativeFloat = 0.0
    """A loss of this many times ln(ways), which guessing gives, is a boundary too. 0 is never."""
    novelty_loss: NonNegativeFloat = 0.1


class Osaka(GradientLearner[OsakaSettings]):
    settings_type = OsakaSettings
    published = {name: {"outer_rate": 1e-4} for name in ("mini-imagenet", "flowers102")}  # noqa: RUF012

    def __init__(self, settings: OsakaSettings, rng: Rng, ranks: Ranks = ALONE) -> None:
        super().__init__(settings, rng, ranks)
        self.fast = self.rows.values["mean"].clone()  # a row for each parallel stream

    @torch.no_grad()
    def is_boundary(self, old: Tensor, fresh: Tree, batch: Examples, chunk: Chunk) -> Tensor:
        """Whether a batch starts a new task, given its loss `old` under the last fast weights."""
        settings = self.settings
        boundary = old - self.loss(fresh, batch, chunk) >= settings.boundary_margin
        if settings.chance_boundary:
            boundary |= old >= settings.chance_boundary * math.log(batch.ways)
        return boundary

    def outer_loss(self, chunk: Chunk, tasks: Tasks) -> Tree:
        start, steps = chunk.start["mean"], self.settings.inner_steps
        # The previous step's graph is gone, so its fast weights pass on a first-order gradient.
        carried = {"mean": start + (self.fast[chunk.tasks % len(self.fast)] - start).detach()}
        on_support = self.fit(chunk, tasks.support, steps)
        with torch.no_grad():
            on_query = self.fit(chunk, tasks.query, steps)
        across = self.loss(carried, tasks.support, chunk)
        within = self.loss(on_support, tasks.query, chunk)
        # In truth every support set is a boundary, and no query set is.
        detected = self.is_boundary(across, on_support, tasks.support, chunk)
        false_alarm = self.is_boundary(within, on_query, tasks.query, chunk)
        from_support = ~detected & (across > self.settings.novelty_loss)
        from_query = ~false_alarm & (within > self.settings.novelty_loss)
        return {
            "loss": across * from_support + within * from_query,
            "query_loss": within,
            "taught": (from_support | from_query).to(within.dtype),
            "detected": detected.to(within.dtype),
            "false_alarms": false_alarm.to(within.dtype),
            "fast": on_query["mean"],
        }

    def observe(self, tasks: Tasks, rng: Rng) -> Diagnostics:
        found, gradients = self.meta_gradients(tasks, rng)
        self.fast = found["fast"][0]
        if found["taught"].any():
            self.rows.step(gradients, torch.tensor([self.settings.outer_rate]))
        rates = {name: found[name].mean().item() for name in ("taught", "detected", "false_alarms")}
        return {"loss": found["query_loss"].mean().item(), **rates}

    def footprint(self) -> float:
        return 1.25  # the support set is scored once more

    def state_dict(self) -> Tree:
        return super().state_dict() | {"fast": self.fast}

    def load_state_dict(self, state: Tree) -> None:
        super().load_state_dict(state)
        self.fast = state["fast"]


LEARNER = Osaka
