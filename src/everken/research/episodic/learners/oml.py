"""OML (Javed and White, 2019): a backbone on which a two-layer head learns without forgetting."""

from torch import Tensor, nn
from torch.nn import functional

from everken.nets.episode_loss import Figures, judge
from everken.research.compute.descend import Tree, descend
from everken.research.episodic.learners.trajectory import TrajectoryLearner


def predict(weights: Tree, z: Tensor) -> Tensor:
    if "hidden" in weights:
        z = functional.linear(z, weights["hidden"], weights["hidden_bias"]).relu()
    return functional.linear(z, weights["output"], weights["output_bias"])


class Oml(TrajectoryLearner):
    test_head = "oml"

    def build_head(self) -> nn.Module:
        self.hidden = nn.Linear(self.dim, self.settings.head.hidden)
        self.output = nn.Linear(self.hidden.out_features, self.feed.classes)
        return nn.ModuleList([self.hidden, self.output])

    def kept_layer(self) -> Tree:
        if self.settings.test.hidden_layer == "fresh":
            return {}
        return {name: value.clone() for name, value in self.hidden.state_dict().items()}

    def hidden_weights(self) -> Tree:
        return {"hidden": self.hidden.weight, "hidden_bias": self.hidden.bias}

    def loss(self) -> Figures:
        classes, rows, support, labels = trajectory = self.begin_trajectory()
        z = self.embed(self.own_inputs(classes, rows), len(rows))
        adapted = descend(
            lambda weights, step: functional.cross_entropy(predict(weights, z[step]), labels[step]),
            self.hidden_weights() | self.output_rows(trajectory),
            steps=support,
            lr=self.train.inner_rate,
            second_order=self.train.second_order,
        )
        # Without queries, the images that were just learnt stand in for them.
        scored = slice(support if self.train.queries else 0, None)
        return judge(predict(adapted, z[scored]), labels[scored])


LEARNER = Oml
