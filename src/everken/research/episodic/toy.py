"""The problem that `check_learner` sets an episodic method."""

import torch

from everken.research.compute.randomness import generator
from everken.research.episodic.embeddings import load_features
from everken.research.episodic.meta_testing import Episodes, share_right, stream_classes
from everken.research.episodic.tuning import recorded_tuning
from everken.research.experiments import Record, Toy
from everken.research.runs.folder import Run


@torch.no_grad()
def _by_order(run: Run) -> list[float]:
    features = load_features(run)
    head = recorded_tuning(run, features.trained).head
    _, support, queries = next(
        Episodes.of(features.test, run.settings, "test", run.ranks).batches()
    )
    *_, state = stream_classes(head, support)
    z, each = queries.flatten(1, 2), queries.shape[2]
    orders = torch.arange(z.shape[1]), torch.randperm(z.shape[1], generator=generator("order"))
    return [float(share_right(head.logits(state, z[:, o]), o // each).mean()) for o in orders]


def _learnt(trained: Record, untrained: Record) -> bool:
    """A third of the errors must go. A method without steps makes no such claim."""
    return 1 - trained["accuracy"] <= (1 - untrained["accuracy"]) * 2 / 3 or not trained["steps"]


TOY = Toy(
    "episodic-toy",
    # Optimisers magnify gradients that are only rounding error, unless their rates are low.
    brief=("train.steps=4", "train.rate=1e-5", "train.muon_rate=1e-5", "test.episodes=10"),
    learnt=_learnt,
    by_order=_by_order,
)
