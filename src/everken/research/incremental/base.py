"""What a class-incremental learner is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, ClassVar

import torch
from torch import Tensor

from everken.encoders import EncoderSpec
from everken.research.compute.randomness import generator
from everken.research.settings import Settings, Values


@dataclass(frozen=True)
class Context:
    """All that a learner knows before its first stage."""

    spec: EncoderSpec
    seed: int
    device: torch.device

    @property
    def dim(self) -> int:
        return self.spec.dim

    def rng(self, purpose: str) -> torch.Generator:
        """A stream on the CPU, so that every device gets the same draws."""
        return generator(self.seed, "incremental", purpose)


class IncrementalLearner(ABC):
    """Classes are numbered from 0 as they arrive, and each comes in one stage only."""

    settings_type: ClassVar[type[Settings]] = Settings
    trials: ClassVar[Sequence[Values]] = ()
    """Changes to its settings, among which validation examples choose."""

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings, self.context = settings, context

    @abstractmethod
    def learn(self, z: Tensor, y: Tensor) -> None:
        """One stage: float32 embeddings [N, D] in random order, and their class numbers [N]."""

    @abstractmethod
    def scores(self, z: Tensor) -> Tensor:
        """[N, C] for the classes so far. The highest wins."""


def grid(**values: list[Any]) -> list[Values]:
    """Every combination of the settings' values."""
    return [dict(zip(values, chosen, strict=True)) for chosen in product(*values.values())]


def by_class(values: Tensor, y: Tensor) -> list[Tensor]:
    """The rows of each class that `y` holds, by rising class number."""
    return [values[y == label] for label in y.unique()]
