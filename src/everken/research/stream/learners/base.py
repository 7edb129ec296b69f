"""What every stream learner is: its protocol, shared settings, randomness and answers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeVar

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from everken.nets.episodes import EpisodeShape
from everken.research.compute.descend import Tree
from everken.research.compute.device import pick_precision
from everken.research.compute.randomness import derive_seed, generator
from everken.research.compute.ranks import Ranks
from everken.research.data.images import ImageSet
from everken.research.data.stream import Examples, Tasks
from everken.research.settings import Settings

ALONE = Ranks()
Diagnostics = dict[str, float]


@dataclass(frozen=True)
class Rng:
    """A place in a tree of seeds. Draws depend on the place alone, never on earlier draws."""

    path: tuple[int | str, ...] = ()

    def at(self, *keys: int | str) -> "Rng":
        return Rng((*self.path, *keys))

    @property
    def seed(self) -> int:
        return derive_seed(*self.path)

    def generator(self, device: torch.device | str = "cpu") -> torch.Generator:
        return generator(*self.path, device=device)


class LearnerSettings(Settings):
    """What every stream method has."""

    width: PositiveInt = 64
    size: int = 28
    ways: int = 5
    precision: Literal["auto", "float32", "bfloat16", "float64"] = "float32"
    memory_mb: NonNegativeInt = 2048
    """The budget for activations. Learners run in chunks that fit it, and never fewer than one."""
    outer_rate: PositiveFloat = 1e-3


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


S = TypeVar("S", bound=LearnerSettings)


class StreamLearner(ABC, Generic[S]):
    """Learns from a stream of tasks how to learn the next one."""

    settings_type: ClassVar[type[LearnerSettings]] = LearnerSettings
    published: ClassVar[dict[str, dict[str, Any]]] = {}
    """The settings that the VC-BML supplement changes from one data set to the next."""
    replays: ClassVar[bool] = False
    """Whether its stream keeps offering the earlier data sets."""
    any_ways: ClassVar[bool] = False
    """Whether it can train on tasks of other `ways` than the test's."""
    shaping: ClassVar[tuple[str, ...]] = ("width", "size", "ways", "components")
    """The settings that a run must share with one that it starts from."""

    def __init__(self, settings: S, rng: Rng, ranks: Ranks = ALONE) -> None:
        self.settings, self.ranks, self.device = settings, ranks, ranks.device
        self.activation_type = pick_precision(settings.precision, self.device)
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

    def final_figures(self, tests: Mapping[str, ImageSet], shape: EpisodeShape) -> dict[str, Any]:
        """Whatever else the method adds to a run's result."""
        return {}

    def export(self, folder: Path, about: Mapping[str, Any]) -> None:
        """Write an encoder folder for the classifier, if the method makes one."""

    @abstractmethod
    def state_dict(self) -> Tree:
        """Everything that `observe` changes, optimiser included."""

    @abstractmethod
    def load_state_dict(self, state: Tree) -> None:
        """`state` is on the learner's device, and becomes the learner's own."""


def shares(responsibilities: Tensor) -> Diagnostics:
    """How a step's tasks were divided among the components, as diagnostics."""
    return {f"share/{k + 1}": share for k, share in enumerate(responsibilities.tolist())}
