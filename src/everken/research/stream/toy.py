"""The problem that `check_learner` sets a stream method."""

from statistics import fmean

import torch

from everken.research.data.stream import TaskSource
from everken.research.data.toys import toy_images
from everken.research.experiments import Toy
from everken.research.runs.folder import Run
from everken.research.stream.learners.base import Rng
from everken.research.stream.trained import TrainedRun


def _by_order(run: Run) -> list[float]:
    images = toy_images("toy-red", "test", run.settings.size)
    tasks = TaskSource(images, run.settings.task_shape, "toy").tasks(range(20))
    predict = TrainedRun(run.folder, "cpu").learner.adapt(tasks.support, Rng())
    x, y = tasks.query.images, tasks.query.labels
    orders = slice(None), torch.randperm(y.shape[1], generator=Rng().generator())
    right = (predict(x[:, o], transductive=True).mix().argmax(-1) == y[:, o] for o in orders)
    return [float(hits.double().mean()) for hits in right]


_SMALL = "width=8 batch=3 tests_per_turn=1 test_steps=1"
TOY = Toy(
    "stream-toy",
    # In float32, rounding could tip a choice that a method makes, such as OSML's path.
    brief=f"{_SMALL} datasets=toy-red,toy-blue steps=2 outer_rate=1e-5 precision=float64".split()
    + [f"{kind}_tasks=2" for kind in ("test", "turn", "monitor")],
    longer=f"{_SMALL} datasets=toy-red outer_rate=0.02 monitor_tasks=30".split(),
    learnt=lambda result, _: result["accuracy"] > fmean(result["curve"][0]["accuracy"]) + 0.1,
    by_order=_by_order,
)
