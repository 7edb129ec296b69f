"""What GeMCL and its baselines share: a backbone trained on one loss, a step at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from everken.errors import EverkenError
from everken.nets.backbones import build_backbone, feature_count
from everken.nets.episode_loss import Figures, judge
from everken.nets.episodes import EpisodeSampler
from everken.research.compute.batch_norm import share_batch_norm
from everken.research.compute.device import autocast, pick_precision
from everken.research.compute.graphs import ReplayedStep
from everken.research.compute.randomness import derive_seed, seeded
from everken.research.compute.ranks import Ranks
from everken.research.compute.state import Tree, nest, unnest
from everken.research.data.augment import Augmentation
from everken.research.data.feed import Feed, Normaliser
from everken.research.data.images import ImageSet
from everken.research.episodic.heads import Options
from everken.research.episodic.learners.optimizers import OuterOptimizer
from everken.research.episodic.settings import EpisodicSettings
from everken.research.settings import Settings


@dataclass(frozen=True)
class Context:
    """A learner's recipe settings, classes and place among the ranks. It gets no test classes."""

    settings: EpisodicSettings
    train: ImageSet
    validation: ImageSet
    ranks: Ranks
    method_settings: Any = None


class EpisodicLearner:
    """A subclass writes `loss`, and `build_head` if it has weights beyond the backbone's.

    Ranks divide each step's images. Every rank then holds all embeddings and computes the whole
    loss, so the backbone's gradients are summed and the head's are already complete.
    """

    settings_type: ClassVar[type[Settings]] = Settings
    """Its own settings, which it finds in `method_settings`."""
    test_head = "gemcl"
    capturable = False  # Whether `loss` never waits for a GPU.

    def __init__(self, context: Context) -> None:
        self.context, self.ranks = context, context.ranks
        self.method_settings = context.method_settings
        self.head_options = Options.of(context.settings, context.method_settings)
        self.settings, self.train = context.settings, context.settings.train
        data, device = self.settings.data, self.ranks.device
        self.precision = pick_precision(self.settings.precision, device)
        self.normalise = Normaliser(data.mean, data.std, device)
        augmentation = Augmentation(**dict(self.settings.augment))
        self.feed = Feed(self.training_images().to(device), augmentation, self.normalise)
        self.architecture = dict(self.settings.backbone, channels=data.channels, size=data.size)
        with seeded(self.settings.seed, "initial weights"):
            self.backbone = build_backbone(self.architecture, files=True)
            self.dim = feature_count(self.backbone, data.channels, data.size)
            self.head = self.build_head()
        self.model = nn.ModuleDict({"backbone": self.backbone, "head": self.head})
        self.model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        share_batch_norm(self.backbone, self.ranks)
        self.optimizer = OuterOptimizer(self.model, self.train)
        self.rng = torch.Generator(device)
        self.begin_phase()

    def begin_phase(self) -> None:
        """Call this when `loss` starts to compute something else: a GPU replays what it saw."""
        self._descend: Callable[[], Figures] = self._descend_plainly
        if self.capturable and self.ranks.device.type == "cuda" and self.ranks.count == 1:
            self._descend = ReplayedStep(self._descend_plainly, self.rng)

    def training_images(self) -> ImageSet:
        return self.context.train

    def build_head(self) -> nn.Module:
        return nn.Identity()

    def loss(self) -> Figures:
        """Draw a step's images with `self.rng`; return the `loss` and any other figures."""
        raise NotImplementedError

    def kept_layer(self) -> Tree:
        """What the test keeps of the head, if anything: a layer's `weight` and `bias`, say."""
        return {}

    def validate(self) -> float | None:
        """A learner's own measure for choosing a checkpoint, in place of validation episodes."""
        return None

    @property
    def steps(self) -> int:
        return self.train.steps

    def episode_sampler(self) -> EpisodeSampler:
        counts, variants = self.feed.images.counts, self.feed.augmentation.variants
        return self.settings.sampler(counts, "train", variants)

    def own_inputs(self, classes: Tensor, rows: Tensor) -> Tensor:
        """This rank's share of the images."""
        if len(rows) < self.ranks.count:
            raise EverkenError(f"{self.ranks.count} ranks cannot share {len(rows)} images a step")
        return self.feed.inputs(classes, rows, self.rng, self.ranks.share(len(rows)))

    def embed(self, own_inputs: Tensor, total: int) -> Tensor:
        """Float32 embeddings of all ranks' images."""
        with autocast(self.ranks.device, self.precision):
            z = self.backbone(own_inputs)
        return self.ranks.gather(z.float(), total)

    def classification_loss(self, classifier: nn.Module) -> Figures:
        """Of ordinary pretraining, on a batch from all the training classes."""
        classes, rows = self.feed.draw_anywhere(self.train.batch, self.rng)
        return judge(classifier(self.embed(self.own_inputs(classes, rows), len(rows))), classes)

    def step(self, index: int) -> Figures:
        self.rng.manual_seed(derive_seed(self.settings.seed, "train", index))
        self.optimizer.schedule(index)
        self.model.train()
        return self._descend()

    def _descend_plainly(self) -> Figures:
        self.model.zero_grad()
        figures = self.loss()
        figures["loss"].backward()
        self.reduce_gradients()
        self.optimizer.step()
        return {name: value.detach() for name, value in figures.items()}

    def reduce_gradients(self) -> None:
        self.ranks.sum_gradients(self.backbone.parameters())

    def state_dict(self) -> Tree:
        return nest("model", self.model.state_dict()) | nest("outer", self.optimizer.state_dict())

    def load_state_dict(self, state: Tree) -> None:
        self.model.load_state_dict(unnest("model", state))
        self.optimizer.load_state_dict(unnest("outer", state))
