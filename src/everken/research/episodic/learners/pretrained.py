"""No meta-learning: a backbone trained to classify the training and validation classes."""

import torch
from torch import nn

from everken.research.data.images import ImageSet, pool
from everken.research.episodic.learners.base import EpisodicLearner, Figures, judge


class Pretrained(EpisodicLearner):
    def training_images(self) -> ImageSet:
        """Four fifths of each class. The last fifth chooses the checkpoint."""
        images = self.context.train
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
        classes, rows = self.feed.draw_anywhere(self.train.batch, self.rng)
        return judge(self.head(self.embed(self.own_inputs(classes, rows), len(rows))), classes)

    @torch.no_grad()
    def validate(self) -> float | None:
        if not len(self.held_out.pixels):
            return None  # No class has five images.
        self.model.eval()
        held_out = self.held_out.to(self.ranks.device)
        batches = held_out.pixels.split(64)
        guesses = [self.head(self.backbone(self.normalise(x))).argmax(-1) for x in batches]
        return float((torch.cat(guesses) == held_out.labels).float().mean())


LEARNER = Pretrained
