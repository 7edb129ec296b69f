"""Run every (component, task) pair as a learner of its own: batched, chunked and shared out.

Pairs are divided among the ranks, and each rank works through its share in chunks. A pair's
random draws depend on its component and task alone, so neither the chunk size nor the number of
ranks changes a result beyond rounding.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from everken.nets.descend import Tree
from everken.research.compute.ranks import Ranks
from everken.research.data.stream import Examples
from everken.research.stream.learners.base import Rng


@dataclass(frozen=True)
class Chunk:
    """L pairs that run in one pass."""

    components: Tensor  # [L]
    tasks: Tensor  # [L]
    start: Tree  # each pair's copy of its component's row
    rng: Rng

    @cached_property
    def inputs(self) -> Tensor:
        """`tasks`, each once if as many consecutive learners share every one of them."""
        distinct, sharers = self.tasks.unique_consecutive(return_counts=True)
        return distinct if (sharers == sharers[0]).all() else self.tasks

    def select(self, examples: Examples) -> Examples:
        """Labels for each learner, and images for each of `inputs`, as the network takes them."""
        return Examples(examples.images[self.inputs], examples.labels[self.tasks], examples.ways)

    @cached_property
    def _generators(self) -> list[torch.Generator]:
        pairs = zip(self.components.tolist(), self.tasks.tolist(), strict=True)
        return [self.rng.at(*pair).generator(self.tasks.device) for pair in pairs]

    def noise(self, count: int) -> Tensor:
        """The next `count` standard normal draws of each pair, `[L, count]`."""
        draws = torch.empty(len(self.tasks), count, device=self.tasks.device)
        for row, generator in zip(draws, self._generators, strict=True):
            row.normal_(generator=generator)
        return draws


def over_pairs(
    work: Callable[[Chunk], Tree], rows: Tree, weights: Tensor, rng: Rng, ranks: Ranks, at_once: int
) -> tuple[Tree, Tree]:
    """Call `work` on the pairs whose entry in `weights [K, T]` is not zero.

    Returns what it found, as `[K, T, ...]` with zeros for pairs left out, and, if it found a
    differentiable `loss`, the gradient in `rows` of the losses' weighted sum.
    """
    weights = weights.to(ranks.device)
    pairs = weights.T.nonzero()
    mine = pairs[ranks.share(len(pairs))]
    idle = not len(mine)
    if idle:
        # An idle rank still needs the shapes to join the sum, so it repeats a pair at weight zero.
        mine, weights = pairs[:1], torch.zeros_like(weights)
    differentiate = torch.is_grad_enabled()
    found: Tree = {}
    gradients = {name: torch.zeros_like(value) for name, value in rows.items() if differentiate}
    whole_tasks = at_once - at_once % len(weights)
    for part in mine.split(whole_tasks or at_once):
        tasks, components = part.unbind(1)
        start = {name: row[components].requires_grad_(differentiate) for name, row in rows.items()}
        results = work(Chunk(components, tasks, start, rng))
        if differentiate:
            total = (results["loss"] * weights[components, tasks]).sum()
            slopes = torch.autograd.grad(total, list(start.values()), materialize_grads=True)
            # A product, because `index_add_` sums in no fixed order on a GPU.
            owners = torch.nn.functional.one_hot(components, len(weights)).T
            for name, slope in zip(start, slopes, strict=True):
                gradients[name] += owners.to(slope.dtype) @ slope
        for name, value in results.items():
            if name not in found:
                found[name] = value.new_zeros(*weights.shape, *value.shape[1:])
            if not idle:
                found[name][components, tasks] = value.detach()
    if ranks.count > 1:
        _sum_over_ranks([*found.values(), *gradients.values()], ranks)
    return found, gradients


def _sum_over_ranks(tensors: list[Tensor], ranks: Ranks) -> None:
    """In place, with one message."""
    packed = ranks.sum(torch.cat([tensor.flatten() for tensor in tensors]))
    for tensor, total in zip(tensors, packed.split([t.numel() for t in tensors]), strict=True):
        tensor.copy_(total.view_as(tensor))
