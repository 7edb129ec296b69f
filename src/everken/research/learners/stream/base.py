"""What every stream learner is: its protocol, shared settings, randomness and answers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeVar

import torch
from torch import Tensor

from everken.nets.descend import Tree
from everken.research.compute.randomness import generator
from everken.research.compute.ranks import Ranks
from everken.research.data.stream import Examples, Tasks

ALONE = Ranks()
Diagnostics = dict[str, float]


@dataclass(frozen=True)
class Rng:
    """A place in a tree of seeds. Draws depend on the place alone, never on earlier draws."""

    path: tuple[int | str, ...] = ()

    def at(self, *keys: int | str) -> "Rng":
        return Rng((*self.path, *keys))

    def generator(self, device: torch.device | str = "cpu") -> torch.Generator:
        return generator(*self.path, device=device)


@dataclass(frozen=True)
class Settings:
    """What a scale sets alike for every method.

    A run that did not record a setting resumes with its default. So a new setting's default, here
    or in a method's own class, must be the behaviour from before it existed: recipes change it.
    """

    width: int = 64
    size: int = 28
    ways: int = 5
    precision: Literal["float32", "bfloat16", "float64"] = "float32"
    memory_mb: int = 2048
    outer_rate: float = 1e-3


@dataclass(frozen=True)
class Opinions:
    """What K components make of the N queries of T tasks, and how far each is trusted."""

    components: Tensor  # log-probabilities [T, K, N, C]
    log_weights: Tensor  # [T, K], from the support set alone
    geometric: bool = False  # average the log-probabilities instead of the probabilities

    def mix(self, log_weights: Tensor | None = None) -> Tensor:
        """Log-probabilities `[T, N, C]`, under the learner's weights unless others are given."""
        chosen = self.log_weights if log_weights is None else log_weights
        chosen = chosen.log_softmax(1)[..., None, None]
        if self.geometric:
            return (chosen.exp() * self.components).sum(1).log_softmax(-1)
        return (chosen + self.components).logsumexp(1)


class Predictor(Protocol):
    def __call__(self, images: Tensor, *, transductive: bool = False) -> Opinions:
        """Judge uint8 `images [T, N, C, H, W]`.

        `transductive` lets batch norm use the statistics of these images, as in the paper.
        """


S = TypeVar("S", bound=Settings)


class Learner(ABC, Generic[S]):
    """Learns from a stream of tasks how to learn the next one."""

    settings_type: ClassVar[type[Settings]]
    published: ClassVar[dict[str, dict[str, Any]]] = {}
    """The settings that the VC-BML supplement changes from one data set to the next."""
    replays: ClassVar[bool] = False
    """Whether its stream keeps offering the earlier data sets."""

    def __init__(self, settings: S, rng: Rng, ranks: Ranks = ALONE) -> None:
        self.settings, self.ranks, self.device = settings, ranks, ranks.device
        self.activation_type: torch.dtype = getattr(torch, settings.precision)
        self.weight_type = torch.promote_types(self.activation_type, torch.float32)

    @abstractmethod
    def observe(self, tasks: Tasks, rng: Rng) -> Diagnostics:
        """Take one outer step. The result holds `loss`, and a mixture's `shares`."""

    @abstractmethod
    def adapt(self, support: Examples, rng: Rng) -> Predictor:
        """Fit each task's support set, leaving the learner as it was."""

    def check_support(self, classes: int, photos: int) -> None:
        """Refuse a support set that is too large for the method."""

    def begin_stage(self, rng: Rng) -> None:
        """Be told that a stage has ended. Methods that need no stages ignore it."""

    @abstractmethod
    def state_dict(self) -> Tree:
        """Everything that `observe` changes, optimiser included."""

    @abstractmethod
    def load_state_dict(self, state: Tree) -> None:
        """`state` is on the learner's device, and becomes the learner's own."""


def shares(responsibilities: Tensor) -> Diagnostics:
    """How a step's tasks were divided among the components, as diagnostics."""
    return {f"share/{k + 1}": share for k, share in enumerate(responsibilities.tolist())}
