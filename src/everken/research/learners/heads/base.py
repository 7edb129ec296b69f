"""What a head does within an episode, and the two families that most heads belong to.

Axes: L episodes at once, C classes, K examples of a class, N queries, D features.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor

from everken.maths.gamma import TRAINING_PRIOR, Prior
from everken.maths.moments import Moments, merge, moments_of


@dataclass(frozen=True)
class Options:
    """All that a recipe or tuning may decide. Each head reads what concerns it."""

    prior: Prior = TRAINING_PRIOR
    rate: float = 0.0
    exact: bool = True
    count_prior: bool = False
    hidden: int = 1024
    kept_layer: Mapping[str, Tensor] = field(default_factory=dict)
    """OML's meta-learnt hidden layer, where the test keeps it."""


class Head(Protocol):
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


@dataclass(frozen=True)
class RowHead:
    """Logistic regression without bias, from rows of ones, by one gradient step an example.

    `normalised` scores with unit rows, and `true_row_only` moves just the labelled class's row.
    The rows count as constants in meta-training: gradients reach a backbone through queries.
    """

    rate: float
    normalised: bool
    true_row_only: bool

    def init(self, classes: int, like: Tensor) -> tuple[Tensor, Tensor]:
        """Rows [L, C, D], and what divides their scores [L, C]."""
        rows = like.new_ones(len(like), classes, like.shape[-1])
        return rows, rows.norm(dim=-1) if self.normalised else like.new_ones(rows.shape[:2])

    @torch.no_grad()
    def update(self, state: tuple[Tensor, Tensor], z: Tensor, first: int) -> None:
        for label, examples in enumerate(z.unbind(1), first):
            for example in examples.unbind(1):
                self._descend(*state, example[:, None], label)

    def _descend(self, rows: Tensor, lengths: Tensor, z: Tensor, label: int) -> None:
        scores = (z @ rows.mT).squeeze(1) / lengths
        error = -scores.softmax(-1)
        error[:, label] += 1
        if self.true_row_only:
            rows, lengths, scores, error = (
                part[:, label : label + 1] for part in (rows, lengths, scores, error)
            )
        pull = self.rate * error / lengths
        if self.normalised:
            # The part of z along a row would change only its length, and so has no gradient.
            rows.mul_((1 - pull * scores / lengths)[..., None])
        rows.addcmul_(pull[..., None], z)
        if self.normalised:
            lengths.copy_(rows.norm(dim=-1))

    def logits(self, state: tuple[Tensor, Tensor], z: Tensor) -> Tensor:
        rows, lengths = state
        return z @ rows.mT / lengths[:, None]
