"""What a head does within an episode, and the closed-form kind.

Axes: L episodes at once, C classes, K examples of a class, N queries, D features.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor

from everken.maths.gamma import Prior
from everken.maths.moments import Moments, merge, moments_of
from everken.research.episodic.priors import TRAINING_PRIOR
from everken.research.episodic.settings import EpisodicSettings
from everken.research.settings import Settings


@dataclass(frozen=True)
class Options:
    """All that a recipe or tuning may decide. Each head reads what concerns it."""

    prior: Prior = TRAINING_PRIOR
    rate: float = 0.0
    exact: bool = True
    count_prior: bool = False
    hidden: int = 1024
    outputs: int = 0
    kept_layer: Mapping[str, Tensor] = field(default_factory=dict)
    """What the test keeps of meta-training's head: OML's hidden layer, or a learnt `prior`."""
    fine_tune: bool = False
    """Whether OML's test goes on training that layer."""
    settings: Any = None
    """The head's own, if its module has a `settings_type`."""

    @classmethod
    def of(cls, run: EpisodicSettings, method_settings: Any) -> "Options":
        fine_tune = run.test.hidden_layer == "fine-tuned"
        return cls(**dict(run.head), fine_tune=fine_tune, settings=method_settings)


class EpisodeHead(Protocol):
    def init(self, classes: int, like: Tensor) -> Any:
        """The state before any example, for embeddings like [L, ..., D]."""

    def update(self, state: Any, z: Tensor, first: int) -> None:
        """Learn z [L, C', K, D] in place: K examples of class `first`, then of the next, ..."""

    def logits(self, state: Any, z: Tensor) -> Tensor:
        """Queries [L, N, D] to [L, N, C]."""


@dataclass(frozen=True)
class HeadKind:
    """How to build a head, and the learning rates to tune it among: none if it is closed-form."""

    build: Callable[[Options], EpisodeHead]
    rates: Sequence[float]
    settings_type: type[Settings] = Settings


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
