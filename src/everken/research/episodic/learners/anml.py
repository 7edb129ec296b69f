"""ANML (Beaulieu et al., 2020): a meta-learnt gate decides where a network may learn."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from everken.errors import EverkenError
from everken.nets.episode_loss import Figures, judge
from everken.nets.gated import GatedTowers
from everken.research.compute.descend import Tree, descend
from everken.research.compute.device import autocast
from everken.research.compute.state import nest, unnest
from everken.research.episodic.learners.trajectory import TrajectoryLearner


class Anml(TrajectoryLearner):
    """Every rank repeats the trajectory, which is sequential; they divide the outer images."""

    test_head = "anml"
    backbone: GatedTowers

    def build_head(self) -> nn.Module:
        if not isinstance(self.backbone, GatedTowers):
            raise EverkenError("ANML needs its own network: backbone.name must be anml")
        self.output = nn.Linear(self.dim, self.feed.classes)
        return self.output

    def predict(self, weights: Tree, x: Tensor, gate: Tensor) -> Tensor:
        features = torch.func.functional_call(self.backbone.prediction, unnest("tower", weights), x)
        return functional.linear(features * gate, weights["output"], weights["output_bias"])

    def loss(self) -> Figures:
        classes, rows, support, labels = trajectory = self.begin_trajectory()
        x = self.feed.inputs(classes, rows, self.rng)
        second_order = self.train.second_order
        with torch.set_grad_enabled(second_order):
            gates = self.backbone.gate(x[:support])

        def inner_loss(weights: Tree, step: int) -> Tensor:
            one = slice(step, step + 1)
            return functional.cross_entropy(self.predict(weights, x[one], gates[one]), labels[one])

        start = nest("tower", dict(self.backbone.prediction.named_parameters()))
        start |= self.output_rows(trajectory)
        adapted = descend(
            inner_loss, start, steps=support, lr=self.train.inner_rate, second_order=second_order
        )
        own = x[self.ranks.share(len(x))]
        with autocast(self.ranks.device, self.precision):
            logits = self.predict(adapted, own, self.backbone.gate(own))
        return judge(self.ranks.gather(logits.float(), len(x)), labels)

    def reduce_gradients(self) -> None:
        self.ranks.sum_gradients(self.model.parameters())


LEARNER = Anml
