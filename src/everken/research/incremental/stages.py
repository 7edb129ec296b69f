"""Teach classes in stages, test after each, and sum the accuracies up."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from everken.errors import EverkenError
from everken.research.compute.randomness import generator
from everken.research.incremental.base import IncrementalLearner, by_class
from everken.research.incremental.frozen import Labelled


def class_order(classes: int, seed: int) -> list[int]:
    """Seed 1993 gives iCaRL's order of CIFAR-100, which most papers use."""
    return np.random.RandomState(seed).permutation(classes).tolist()


def stage_sizes(classes: int, stages: int, base_classes: int = 0) -> list[int]:
    """A first stage of `base_classes`, if any; then `stages` that are as equal as can be."""
    if (rest := classes - base_classes) < stages:
        base = f" after {base_classes} base classes" if base_classes else ""
        raise EverkenError(
            f"{classes} classes cannot fill {stages} stages{base}: lower stages"
            + (" or base_classes" if base_classes else "")
        )
    sizes = [rest // stages + (stage < rest % stages) for stage in range(stages)]
    return [base_classes, *sizes] if base_classes else sizes


def renumbered(examples: Labelled, order: Sequence[int]) -> Labelled:
    """With classes numbered by their arrival: `order[0]` becomes class 0."""
    return Labelled(examples.z, torch.tensor(order, device=examples.y.device).argsort()[examples.y])


def drawn(examples: Labelled, shots: int, base_classes: int, rng: torch.Generator) -> Labelled:
    """All of the base classes' examples, and `shots` of each other class's, at random."""
    order = torch.randperm(len(examples.y), generator=rng).to(examples.y.device)
    members = by_class(order, examples.y[order])
    rows = torch.cat([*members[:base_classes], *(own[:shots] for own in members[base_classes:])])
    return Labelled(examples.z[rows], examples.y[rows])


def teach(
    learner: IncrementalLearner, train: Labelled, sizes: Sequence[int], rng: torch.Generator
) -> Iterator[int]:
    """Yields the number of classes so far, after each stage."""
    for first, seen in pairwise(accumulate(sizes, initial=0)):
        rows = ((first <= train.y) & (train.y < seen)).nonzero()[:, 0]
        rows = rows[torch.randperm(len(rows), generator=rng).to(rows.device)]
        learner.learn(train.z[rows], train.y[rows])
        yield seen


def right_answers(
    learner: IncrementalLearner, examples: Labelled, seen: int, shuffled: bool = True
) -> Tensor:
    """[2, seen]: each class's right answers, and its examples. No label reaches the learner."""
    rows = examples.y.argsort(stable=True)[: int((examples.y < seen).sum())]
    if shuffled:  # The order of the rows would give their classes away.
        rows = rows[torch.randperm(len(rows), generator=generator("queries")).to(rows.device)]
    scores, y = learner.scores(examples.z[rows]), examples.y[rows]
    if scores.shape != (len(rows), seen):
        raise EverkenError(
            f"{type(learner).__name__}.scores must give one row an example and one column a class "
            f"so far, {[len(rows), seen]}, not {list(scores.shape)}"
        )
    best = scores.max(dim=1)
    right = y[(best.indices == y) & best.values.isfinite()]
    return torch.stack([right.bincount(minlength=seen), y.bincount(minlength=seen)]).cpu()


def summarise(counts: Sequence[Tensor], sizes: Sequence[int]) -> dict[str, Any]:
    """From `right_answers` after each stage. The definitions are in docs/papers/protocols.md."""
    curve = [accuracy(after) for after in counts]
    # by_stage[t][s]: the accuracy on stage s's classes after stage t.
    by_stage = [
        [accuracy(part) for part in after.split(list(sizes[: t + 1]), dim=1)]
        for t, after in enumerate(counts)
    ]
    drops = [
        max(row[stage] for row in by_stage[stage:-1]) - by_stage[-1][stage]
        for stage in range(len(sizes) - 1)
    ]
    return {
        "accuracy": curve[-1],
        "mean": float(np.mean(curve)),
        "forgetting": float(np.mean(drops)) if drops else 0.0,
        "first_stage": by_stage[-1][0],
        "later_stages": accuracy(counts[-1][:, sizes[0] :]) if drops else 0.0,
        "curve": curve,
    }


def accuracy(counts: Tensor) -> float:
    right, total = counts.sum(dim=1).tolist()
    if not total:
        raise EverkenError(
            "a stage's classes have no examples to be scored on: lower stages, or add examples"
        )
    return right / total
