"""The scorer: the only code that sees the query labels of a test task."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from everken.research.data.stream import TaskSource
from everken.research.stream.learners.base import Opinions, Rng, StreamLearner

TASKS_AT_ONCE = 50


def score(learner: StreamLearner[Any], source: TaskSource, tasks: int) -> dict[str, list[float]]:
    """Each task's accuracy, and each component's mean weight.

    Every run and seed meets the same tasks, so that differences between them are paired.
    """
    accuracies: dict[str, list[float]] = {}
    weights = []
    for first in range(0, tasks, TASKS_AT_ONCE):
        batch = source.tasks(range(first, min(tasks, first + TASKS_AT_ONCE)), "test")
        predictor = learner.adapt(batch.support, Rng(("test", first)))
        opinions = predictor(batch.query.images, transductive=True)
        labels = batch.query.labels.to(learner.device)
        for name, log_weights in weightings(opinions, labels).items():
            correct = opinions.mix(log_weights).argmax(-1) == labels
            accuracies.setdefault(name, []).extend(correct.double().mean(1).tolist())
        weights.append(opinions.log_weights.softmax(1))
    return accuracies | {"weights": torch.cat(weights).mean(0).tolist()}


def weightings(opinions: Opinions, labels: Tensor) -> dict[str, Tensor]:
    """The learner's own weights, and two others to hold them against.

    `leak` is the likelihood term of VC-BML's released evaluation, which weights components by
    their mean log-likelihood of the query labels that it is about to be scored on.
    """
    right = opinions.components.take_along_dim(labels[:, None, :, None], dim=-1)
    return {
        "accuracy": opinions.log_weights,
        "equal": torch.zeros_like(opinions.log_weights),
        "leak": right.mean((2, 3)),
    }


def estimate(groups: Sequence[Sequence[float]]) -> list[float]:
    """The mean of the groups' means, and the half-width of its 95% interval over tasks."""
    mean = np.mean([np.mean(group) for group in groups])
    variance = sum(np.var(group, ddof=1) / len(group) for group in groups)
    return [round(float(mean), 5), round(1.96 * math.sqrt(variance) / len(groups), 5)]
