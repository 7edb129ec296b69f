"""What OML and ANML share: learn a few classes an image at a time, then remember all others."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from everken.research.compute.descend import Tree
from everken.research.episodic.learners.base import Context, EpisodicLearner

_NEVER = -1e4  # A logit whose probability is exactly zero.


class Trajectory(NamedTuple):
    """Images in the order support, queries, others. `labels` index the `output_rows`."""

    classes: Tensor
    rows: Tensor
    support: int
    labels: Tensor


class TrajectoryLearner(EpisodicLearner):
    """Its head ends in `output`, a linear layer with a row for every training class."""

    capturable = True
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
            weight.index_copy_(0, learnt, fresh * (2 / weight.shape[1]) ** 0.5)
        other_classes, other_rows = self.feed.draw_anywhere(self.train.remember, self.rng)

        def in_order(episode: Tensor, others: Tensor) -> Tensor:
            return torch.cat([episode[:, :shots].flatten(), episode[:, shots:].flatten(), others])

        classes = in_order(learnt[:, None].expand_as(rows), other_classes)
        first_of_class = (classes[:, None] == classes).int().argmax(1)
        labels = classes if self.train.all_rows else first_of_class
        return Trajectory(classes, in_order(rows, other_rows), len(learnt) * shots, labels)

    def output_rows(self, trajectory: Trajectory) -> Tree:
        """The whole output layer, or the rows of this step's classes."""
        weight, bias = self.output.weight, self.output.bias
        if self.train.all_rows:
            return {"output": weight, "output_bias": bias}
        # A row for every image, with repeats silenced: counting the classes would stall a GPU.
        classes, labels = trajectory.classes, trajectory.labels
        repeats = labels != torch.arange(len(labels), device=labels.device)
        return {
            "output": weight.index_select(0, classes),
            "output_bias": bias.index_select(0, classes).masked_fill(repeats, _NEVER),
        }
