"""The keys of an episodic recipe."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)
from torch import Tensor

from everken.errors import EverkenError
from everken.nets.episodes import EpisodeSampler, EpisodeShape
from everken.research.settings import AtLeastTwo, RunSettings, Settings

Estimator = Literal["naive", "mean", "filtering", "scaling"]


class Data(Settings):
    name: str
    """A benchmark, or a folder inside --data."""
    size: PositiveInt
    channels: Literal[1, 3]
    mean: list[float]
    std: list[PositiveFloat]
    fewer_ways: bool
    """Let episodes take fewer classes where a split has too few."""

    @model_validator(mode="after")
    def _for_each_channel(self) -> Self:
        if not {len(self.mean), len(self.std)} <= {1, self.channels}:
            raise ValueError("mean and std need one value, or one for each channel")
        return self


class Backbone(Settings):
    name: str
    """A name, or the path of a Python file."""
    widths: Annotated[list[PositiveInt], Field(min_length=1)]
    padding: NonNegativeInt
    """Of OML's backbone."""


class Head(Settings):
    exact: bool
    """False is GeMCL's published form, which ignores uncertainty in the mean."""
    count_prior: bool
    """Favour classes that have more examples."""
    hidden: PositiveInt
    """The width of OML's hidden layer."""
    outputs: NonNegativeInt = 0
    """OML and ANML: the test's output layer has this many rows, if that is more than its ways."""


class PriorFit(Settings):
    estimator: Estimator
    images: AtLeastTwo
    """Of each training class, at most."""


class Augment(Settings):
    variants: Literal[1, 4, 8]
    """4 makes each quarter turn a new class, and 8 their mirror images too."""
    jitter: NonNegativeFloat
    crop: PositiveFloat
    flip: bool


class Train(Settings):
    steps: NonNegativeInt
    ways: PositiveInt
    shots: PositiveInt
    queries: NonNegativeInt
    folds: PositiveInt
    """How many times an episode is scored, each time with other images as queries."""
    rate: NonNegativeFloat
    muon_rate: NonNegativeFloat
    """Above 0, Muon trains the inner convolutions and AdamW the rest."""
    weight_decay: NonNegativeFloat
    schedule: Literal["constant", "halving", "linear"]
    halve_every: NonNegativeInt = 0
    """Steps between the halvings of that schedule; 0 is a tenth of all steps."""
    warm_up: NonNegativeInt
    compile: Literal["never", "gpu", "always"]
    """When to use torch.compile."""
    prior_shape: PositiveFloat
    prior_rate: PositiveFloat
    learn_prior: bool = False
    """GeMCL and GeMCL-MAP: learn the prior's shape and rate with the backbone, from those two."""
    inner_rate: NonNegativeFloat
    """Of heads that learn by gradient."""
    remember: NonNegativeInt
    """OML and ANML: random images in the outer loss."""
    all_rows: bool
    """OML and ANML: false leaves absent classes out of a step's softmax."""
    second_order: bool
    batch: PositiveInt
    """Images in a step of pretraining."""
    pretrain_steps: NonNegativeInt = 0
    """Heads: this many of the steps come first, and classify the training classes."""
    pretrain_on: Literal["both", "training"] = "both"
    """`pretrained` sees 80% of the training and validation images, or all the training ones."""


class HeldOut(Settings):
    ways: AtLeastTwo
    shots: PositiveInt
    queries: PositiveInt
    episodes: PositiveInt


class Validation(HeldOut):
    every: NonNegativeInt
    """Steps between choosing checkpoints; 0 keeps the last."""
    after: NonNegativeFloat
    """The share of the steps that pass before the first choice."""
    turns: Literal[1, 2, 3, 4] = 1
    """Quarter turns of each class that count as classes, for episodes as long as the test's."""


class Test(HeldOut):
    hidden_layer: Literal["fine-tuned", "meta-learnt", "fresh"] = "fresh"
    """OML's: kept and trained, as its authors do; kept and frozen; or reset and trained."""


class EpisodicSettings(RunSettings):
    precision: Literal["auto", "float32", "bfloat16"]
    """Of training. auto is bfloat16 where the hardware has it natively."""
    data: Data
    backbone: Backbone
    head: Head
    prior: PriorFit
    augment: Augment
    train: Train
    validation: Validation
    test: Test

    @model_validator(mode="after")
    def _has_a_prior_to_learn(self) -> Self:
        if self.train.learn_prior and self.method not in ("gemcl", "gemcl-map"):
            raise ValueError(f"train.learn_prior is for gemcl and gemcl-map, not {self.method}")
        return self

    def sampler(
        self, counts: Tensor, part: str, variants: int = 1, **changes: int
    ) -> EpisodeSampler:
        """Episodes as the `train`, `validation` or `test` table says, but for any `changes`."""
        table = getattr(self, part).model_copy(update=changes)
        ways, shots, queries = table.ways, table.shots, table.queries
        advice = f"Lower {part}.ways, {part}.shots or {part}.queries"
        if self.data.fewer_ways:
            ways = min(ways, max(2, variants * int((counts >= shots + queries).sum())))
            advice = (
                "Validation and test each get a fifth of a folder's classes, so it needs at least "
                f"10; with few images, lower {part}.shots or {part}.queries"
            )
        try:
            return EpisodeSampler(counts, EpisodeShape(ways, shots, queries), part, variants)
        except EverkenError as error:
            raise EverkenError(f"{error}. {advice}") from None
