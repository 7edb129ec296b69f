"""OSML: every layer holds several blocks, and each task finds its own path through them.

A row of parameters is `blocks` whole networks end to end, whose layers are mixed and matched.
All paths end in the first network's linear layer.
"""

from dataclasses import replace

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from everken.research.compute.descend import Tree, descend
from everken.research.data.stream import Examples, Tasks
from everken.research.stream.learners.base import Rng
from everken.research.stream.learners.gradient import (
    GradientLearner,
    GradientSettings,
    cross_entropy,
    unit_range,
)
from everken.research.stream.learners.pairs import Chunk
from everken.research.stream.network.functional import BLOCKS

LAYER_PARTS = ("kernel", "scale", "shift")


class OsmlSettings(GradientSettings):
    inner_steps: NonNegativeInt = 5
    inner_rate: PositiveFloat = 0.01
    second_order: bool = False
    blocks: PositiveInt = 3
    search_steps: NonNegativeInt = 1


class Osml(GradientLearner[OsmlSettings]):
    settings_type = OsmlSettings
    shaping = (*GradientLearner.shaping, "blocks")
    published = {  # noqa: RUF012
        name: {"outer_rate": 1e-4} for name in ("cifar-fs", "mini-imagenet", "flowers102")
    }

    def fresh(self, components: int, rng: Rng) -> Tree:
        networks = super().fresh(self.settings.blocks, rng)["mean"]
        blend = networks.new_zeros(1, BLOCKS * self.settings.blocks)
        return {"mean": networks.view(1, -1), "blend": blend}

    def _unpack(self, weights: Tree) -> tuple[Tree, Tensor]:
        """Layers as `[L, blocks, ...]`, and blending logits `[L, BLOCKS, blocks]`."""
        layers = self.net.unpack(weights["mean"].unflatten(1, (self.settings.blocks, -1)))
        return layers, weights["blend"].unflatten(1, (BLOCKS, -1))

    def blended_loss(self, weights: Tree, examples: Examples) -> Tensor:
        """The loss of the network in which each layer is a softmax blend of its blocks."""
        layers, logits = self._unpack(weights)
        h = self.net.spread(unit_range(examples.images))
        for block in range(BLOCKS):
            outputs = self.net.block(layers, block, h).permute(0, 2, 3, 1)
            outputs = outputs.unflatten(-1, (len(logits), self.settings.blocks, -1))
            blend = logits[:, block, :, None].softmax(1).to(h.dtype)
            h = (outputs * blend).sum(-2).flatten(-2).permute(0, 3, 1, 2)
        scores = self.net.finish({name: value[:, 0] for name, value in layers.items()}, h)
        return cross_entropy(scores[:, None, :, : examples.ways].log_softmax(-1), examples)

    def search(self, chunk: Chunk, support: Examples) -> tuple[Tree, Chunk]:
        """The adapted blend, and the chunk with each learner starting from its winning path."""
        searched = descend(
            lambda weights, _: self.blended_loss(weights, support),
            chunk.start,
            steps=self.settings.search_steps,
            lr=self.settings.inner_rate,
            second_order=False,
        )
        layers, winners = self._unpack(chunk.start)[0], self._unpack(searched)[1].argmax(-1)
        learners = torch.arange(len(winners), device=self.device)
        path = [
            value[learners, winners[:, int(name[-1])] if name.startswith(LAYER_PARTS) else 0]
            for name, value in layers.items()
        ]
        start = {"mean": torch.cat([part.flatten(1) for part in path], 1)}
        return searched, replace(chunk, start=start)

    def outer_loss(self, chunk: Chunk, tasks: Tasks) -> Tree:
        searched, on_path = self.search(chunk, tasks.support)
        path_loss = super().outer_loss(on_path, tasks)["loss"]
        return {"loss": path_loss + self.blended_loss(searched, tasks.query)}

    def test_fit(self, chunk: Chunk, support: Examples) -> Tree:
        return super().test_fit(self.search(chunk, support)[1], support)

    def footprint(self) -> float:
        return 1 + self.settings.blocks


LEARNER = Osml
