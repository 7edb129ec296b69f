"""OML as its authors later released it: the head is one linear layer."""

from torch import nn

from everken.research.compute.descend import Tree
from everken.research.episodic.learners.oml import Oml


class LinearOml(Oml):
    test_head = "oml-linear"

    def build_head(self) -> nn.Module:
        self.output = nn.Linear(self.dim, self.feed.classes)
        return self.output

    def kept_layer(self) -> Tree:
        return {}

    def hidden_weights(self) -> Tree:
        return {}


LEARNER = LinearOml
