"""What OML and ANML share: learn a few classes an image at a time, then remember all others."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from everken.research.episodic.learners.base import Context, EpisodicLearner


class Trajectory(NamedTuple):
    """Images in the order support, queries, others. `labels` index the `used` output rows."""

    classes: Tensor
    rows: Tensor
    support: int
    used: Tensor
    labels: Tensor


class TrajectoryLearner(EpisodicLearner):
    """Its head ends in `output`, a linear layer with a row for every training class."""

    output: nn.Linear

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.sampler = self.episode_sampler()

    def begin_trajectory(self) -> Trajectory:
        """Draw a step's images, and reinitialise the rows of the classes to be learnt."""
        learnt, rows = self.sampler.draw(self.rng)
        weight, shots = self.output.weight, self.sampler.shape.shots
        fresh = torch.randn(len(learnt), weight.shape[1], generator=self.rng, device=weight.device)
        with torch.no_grad():
            weight[learnt] = fresh * (2 / weight.shape[1]) ** 0.5
        other_classes, other_rows = self.feed.draw_anywhere(self.train.remember, self.rng)

        def in_order(episode: Tensor, others: Tensor) -> Tensor:
            return torch.cat([episode[:, :shots].flatten(), episode[:, shots:].flatten(), others])

        classes = in_order(learnt[:, None].expand_as(rows), other_classes)
        if self.train.all_rows:
            used, labels = torch.arange(len(weight), device=weight.device), classes
        else:
            used, labels = classes.unique(return_inverse=True)
        return Trajectory(classes, in_order(rows, other_rows), len(learnt) * shots, used, labels)
