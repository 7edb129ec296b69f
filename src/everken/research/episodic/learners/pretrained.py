"""No meta-learning: a backbone trained to classify the training and validation classes."""

import torch
from torch import nn

from everken.nets.episode_loss import Figures
from everken.research.data.images import ImageSet, pool
from everken.research.episodic.learners.base import EpisodicLearner


class Pretrained(EpisodicLearner):
    capturable = True
    held_out: ImageSet | None = None

    def training_images(self) -> ImageSet:
        """The paper's takes four fifths of each class. The last fifth chooses the checkpoint."""
        images = self.context.train
        if self.train.pretrain_on == "training":
            return images
        if self.settings.split == "test":  # A trial is scored on the validation classes.
            images = pool([images, self.context.validation])
        places = torch.arange(len(images.pixels)) - images.starts[images.labels]
        kept = images.counts - images.counts // 5
        trains = places < kept[images.labels]
        self.held_out = ImageSet(images.pixels[~trains], images.counts - kept, images.names)
        return ImageSet(images.pixels[trains], kept, images.names)

    def build_head(self) -> nn.Module:
        return nn.Linear(self.dim, self.feed.classes)

    def loss(self) -> Figures:
        return self.classification_loss(self.head)

    @torch.no_grad()
    def validate(self) -> float | None:
        if self.held_out is None or not len(self.held_out.pixels):
            return None  # Episodes of the validation classes choose instead.
        self.model.eval()
        held_out = self.held_out.to(self.ranks.device)
        batches = held_out.pixels.split(64)
        guesses = [self.head(self.backbone(self.normalise(x))).argmax(-1) for x in batches]
        return float((torch.cat(guesses) == held_out.labels).float().mean())


LEARNER = Pretrained
