"""How networks of one shape learn a task in closed form, and vote on its queries."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from everken.heads.gemcl import scores
from everken.maths.gamma import Prior
from everken.maths.moments import moments_of
from everken.research.data.stream import Examples
from everken.research.stream.experts_head import held_out_fit
from everken.research.stream.learners.gradient import QUERIES_AT_ONCE
from everken.research.stream.network.functional import ConvNet

IMAGES_AT_ONCE = {"cpu": 512, "cuda": 16384}  # counted over all networks
MEASURED_IMAGES = 256  # of a support set, at most, for batch norm's statistics


class Taught(NamedTuple):
    fit: Tensor  # [T, K]: the log-probability of an average held-out support example
    vote: Callable[[Tensor], Tensor]  # queries [T, N, C, H, W] to log-probabilities [T, K, N, ways]


@dataclass(frozen=True)
class Voters:
    """K networks under GeMCL's head."""

    net: ConvNet
    weights: Tensor  # [K, P]
    prior: Prior

    @torch.no_grad()
    def embed(self, images: Tensor, statistics: Tensor) -> Tensor:
        """uint8 `[..., N, C, H, W]` to `[..., K, N, D]`."""
        device = self.weights.device
        at_once = IMAGES_AT_ONCE[device.type] // len(self.weights) + 1
        parts = images.to(device).flatten(0, -4).split(at_once)
        z = [self.net(self.weights, centred(x)[None], statistics) for x in parts]
        return torch.cat(z, 1).unflatten(1, images.shape[:-3]).movedim(0, -3)

    def learn(self, support: Examples, frozen: Tensor | None = None) -> Taught:
        """Batch norm uses the `frozen` statistics, or else those of each task's support set."""
        embed = self._embedder(support.images, frozen)
        z = embed(support.images)
        moments = moments_of(z, support.labels[:, None].expand(z.shape[:3]), support.ways)

        def vote(images: Tensor) -> Tensor:
            parts = embed(images).split(QUERIES_AT_ONCE, dim=-2)
            return torch.cat([scores(moments, z, self.prior) for z in parts], -2).log_softmax(-1)

        return Taught(held_out_fit(moments, self.prior).mean(-1), vote)

    @torch.no_grad()
    def _embedder(self, support: Tensor, frozen: Tensor | None) -> Callable[[Tensor], Tensor]:
        if frozen is not None:
            return lambda images: self.embed(images, frozen)
        # Evenly spread, since a large support set may be in order of class.
        sample = support[:, :: support.shape[1] // MEASURED_IMAGES + 1]
        measured = [self.net.measure(self.weights, centred(x)[None])[1] for x in sample]
        return lambda images: torch.stack(
            [self.embed(*task) for task in zip(images, measured, strict=True)]
        )


def centred(images: Tensor) -> Tensor:
    return images / 127.5 - 1
