"""How a recipe describes a head, and how one is built."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from everken.maths.gamma import Prior
from everken.nets.episode_loss import EpisodeHead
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


@dataclass(frozen=True)
class HeadKind:
    """How to build a head, and the learning rates to tune it among: none if it is closed-form."""

    build: Callable[[Options], EpisodeHead]
    rates: Sequence[float]
    settings_type: type[Settings] = Settings
