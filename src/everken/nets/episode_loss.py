"""Meta-training's loss: a head learns an episode's support, and then scores its queries.

Axes: L episodes at once, C classes, K examples of a class, N queries, D features.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn import functional

from everken.maths.moments import Moments, merge, moments_of

Figures = dict[str, Tensor]


class EpisodeHead(Protocol):
    def init(self, classes: int, like: Tensor) -> Any:
        """The state before any example, for embeddings like [L, ..., D]."""

    def update(self, state: Any, z: Tensor, first: int) -> None:
        """Learn z [L, C', K, D] in place: K examples of class `first`, then of the next, ..."""

    def logits(self, state: Any, z: Tensor) -> Tensor:
        """Queries [L, N, D] to [L, N, C]."""


@dataclass(frozen=True)
class MomentHead:
    """A closed-form head: it keeps each class's count, mean and centred squares."""

    scores: Callable[[Moments, Tensor], Tensor]
    count_prior: bool = False

    def init(self, classes: int, like: Tensor) -> Moments:
        shape = (len(like), classes, like.shape[-1])
        return Moments(like.new_zeros(shape[:2]), like.new_zeros(shape), like.new_zeros(shape))

    def update(self, state: Moments, z: Tensor, first: int) -> None:
        rows = slice(first, first + z.shape[1])
        one_class = z.new_zeros(z.shape[:-1], dtype=torch.int64)
        new = Moments(*(part.squeeze(2) for part in moments_of(z, one_class, 1)))
        old = Moments(*(part[:, rows].clone() for part in state))
        for part, merged in zip(state, merge(old, new), strict=True):
            part[:, rows] = merged

    def logits(self, state: Moments, z: Tensor) -> Tensor:
        weight = state.count if self.count_prior else state.count.clamp(max=1)
        return self.scores(state, z) + weight.log()[:, None]


def judge(logits: Tensor, labels: Tensor) -> Figures:
    accuracy = (logits.argmax(-1) == labels).float().mean()
    return {"loss": functional.cross_entropy(logits, labels), "accuracy": accuracy}


def episode_loss(head: EpisodeHead, z: Tensor, queries: int, folds: int) -> Figures:
    """Of embeddings [C, K, D], of which `queries` in each class are scored against the rest.

    Each fold takes other examples as its queries: more signal from the same embeddings.
    """
    ways, size = z.shape[:2]
    z = torch.stack([z.roll(fold * queries, 1) for fold in range(folds)])
    support, asked = z.split([size - queries, queries], dim=2)
    state = head.init(ways, z)
    head.update(state, support, 0)
    labels = torch.arange(folds * ways * queries, device=z.device) // queries % ways
    return judge(head.logits(state, asked.flatten(1, 2)).flatten(0, 1), labels)
