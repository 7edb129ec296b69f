"""VC-BML as the supplement's Algorithm 1 writes it, where `vc_bml` follows the authors' code.

A time step is one task. θ is sampled, each task takes several outer steps, and its posterior is
the next task's prior. It needs no stages.
"""

from dataclasses import replace

import numpy as np
import torch
from pydantic import PositiveInt

from everken.research.compute.descend import Tree
from everken.research.data.stream import Examples, Tasks
from everken.research.stream import sticks
from everken.research.stream.learners.base import Diagnostics, Rng, shares
from everken.research.stream.learners.mixture import Mixture, MixtureSettings, weighted
from everken.research.stream.learners.pairs import Chunk


class Algorithm1Settings(MixtureSettings):
    task_steps: PositiveInt = 2
    """Outer steps on each task, in place of "until converged". The first feels no prior."""


class Algorithm1(Mixture[Algorithm1Settings]):
    settings_type = Algorithm1Settings

    def begin_stage(self, rng: Rng) -> None:
        pass

    def sampled(self, chunk: Chunk) -> Chunk:
        """Line 13: draw θ. It is the mean of p(φ | θ), whose variance is the initial one."""
        mean, log_variance = chunk.start["mean"], chunk.start["log_variance"]
        theta = mean + (log_variance / 2).exp() * chunk.noise(mean.shape[1])
        fixed = torch.full_like(theta, self.settings.log_variance)
        return replace(chunk, start={"mean": theta, "log_variance": fixed})

    def outer_loss(self, chunk: Chunk, tasks: Tasks) -> Tree:
        """Equation 24's three terms, on the scale of `GaussianLearner.outer_loss`."""
        around_theta = self.sampled(chunk)
        adapted = self.fit(around_theta, tasks.support, self.settings.inner_steps)
        support = self.inner_loss(adapted, tasks.support, around_theta)  # with the KL on φ
        return {
            "loss": support + self.loss(adapted, tasks.query, chunk) + self.outer_divergence(chunk)
        }

    def observe(self, tasks: Tasks, rng: Rng) -> Diagnostics:
        settings, count = self.settings, len(self.rows)
        # Lines 5 and 6: η starts equal, and the sticks know of no earlier task.
        counts = np.full(count, 1 / count)
        rates, total, loss = torch.full((count,), settings.outer_rate), np.zeros(count), 0.0
        for task in range(len(tasks)):
            for step in range(settings.task_steps):
                found, gradients = self.meta_gradients(tasks[task : task + 1], rng.at(task, step))
                losses = found["loss"][:, 0].double().cpu().numpy()
                evidence = -settings.sharpness * losses
                eta, _ = sticks.assign_as_printed(evidence, counts, settings.concentration)
                self.rows.step(weighted(gradients, torch.from_numpy(eta)), rates)
            self.promote()
            total, loss = total + eta, loss + float(eta @ losses)
        return {"loss": loss / len(tasks), **shares(torch.from_numpy(total / len(tasks)))}

    def test_fit(self, chunk: Chunk, support: Examples) -> Tree:
        return super().test_fit(self.sampled(chunk), support)


LEARNER = Algorithm1
