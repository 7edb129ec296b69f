"""Run every (component, task) pair as a learner of its own: batched, chunked and shared out.

Pairs are divided among the ranks, and each rank works through its share in chunks. A pair's
random draws depend on its component and task alone, so neither the chunk size nor the number of
ranks changes a result beyond rounding.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from everken.research.compute.descend import Tree
from everken.research.compute.ranks import Ranks
from everken.research.data.stream import Examples
from everken.research.stream.learners.base import Rng


class PairNoise:
    """A stream of standard normal draws for each (component, task) pair."""

    def __init__(self, pairs: list[list[int]], rng: Rng, device: torch.device) -> None:
        self.pairs, self.rng, self.device = pairs, rng, device
        self.generators: list[torch.Generator] = []  # made at the first draw, if there is one

    def __call__(self, count: int) -> Tensor:
        """The next `count` draws of each pair, `[L, count]`."""
        if not self.generators:
            self.generators = [self.rng.at(*pair).generator(self.device) for pair in self.pairs]
        draws = torch.empty(len(self.pairs), count, device=self.device)
        for row, generator in zip(draws, self.generators, strict=True):
            row.normal_(generator=generator)
        return draws

    def restart(self, rng: Rng) -> None:
        """Draw from `rng`, with the same generators, since a CUDA graph may hold them."""
        self.rng = rng
        for pair, generator in zip(self.pairs, self.generators, strict=False):
            generator.manual_seed(rng.at(*pair).seed)


@dataclass(frozen=True)
class Chunk:
    """L pairs that run in one pass."""

    components: Tensor  # [L]
    tasks: Tensor  # [L]
    inputs: Tensor  # `tasks`, each once if as many consecutive learners share every one of them
    noise: PairNoise
    start: Tree = field(default_factory=dict)  # each pair's copy of its component's row

    def select(self, examples: Examples) -> Examples:
        """Labels for each learner, and images for each of `inputs`, as the network takes them."""
        return Examples(examples.images[self.inputs], examples.labels[self.tasks], examples.ways)


Work = Callable[[Chunk], Tree]


class Pairs:
    """This rank's share of the pairs whose entry in `weights [K, T]` is not zero, in chunks."""

    def __init__(self, weights: Tensor, rng: Rng, ranks: Ranks, at_once: int) -> None:
        pairs = weights.cpu().T.nonzero()
        mine = pairs[ranks.share(len(pairs))]
        self.ranks, self.weights, self.idle = ranks, weights.to(ranks.device), not len(mine)
        if self.idle:
            # It still needs the shapes to join the sum, so it repeats a pair at weight zero.
            mine, self.weights = pairs[:1], torch.zeros_like(self.weights)
        whole_tasks = at_once - at_once % len(weights)
        self.chunks = [self._chunk(part, rng) for part in mine.split(whole_tasks or at_once)]

    def _chunk(self, pairs: Tensor, rng: Rng) -> Chunk:
        (tasks, components), device = pairs.unbind(1), self.ranks.device
        distinct, sharers = tasks.unique_consecutive(return_counts=True)
        inputs = distinct if (sharers == sharers[0]).all() else tasks
        noise = PairNoise(pairs.flip(1).tolist(), rng, device)
        return Chunk(components.to(device), tasks.to(device), inputs.to(device), noise)

    def run(self, work: Work, rows: Tree) -> tuple[Tree, Tree]:
        """Call `work` on each chunk, without waiting for the device.

        Returns what it found, as `[K, T, ...]` with zeros for pairs left out, and, if it found a
        differentiable `loss`, the gradient in `rows` of the losses' weighted sum.
        """
        weights, differentiate = self.weights, torch.is_grad_enabled()
        found: Tree = {}
        gradients = {name: torch.zeros_like(row) for name, row in rows.items() if differentiate}
        for chunk in self.chunks:
            components, tasks = chunk.components, chunk.tasks
            start = {n: row[components].requires_grad_(differentiate) for n, row in rows.items()}
            results = work(replace(chunk, start=start))
            if differentiate:
                total = (results["loss"] * weights[components, tasks]).sum()
                slopes = torch.autograd.grad(total, list(start.values()), materialize_grads=True)
                # A product, because `index_add_` sums in no fixed order on a GPU.
                owners = torch.arange(len(weights), device=tasks.device)[:, None] == components
                for name, slope in zip(start, slopes, strict=True):
                    gradients[name] += owners.to(slope.dtype) @ slope
            for name, value in results.items():
                if name not in found:
                    found[name] = value.new_zeros(*weights.shape, *value.shape[1:])
                if not self.idle:
                    found[name][components, tasks] = value.detach()
        if self.ranks.count > 1:
            _sum_over_ranks([*found.values(), *gradients.values()], self.ranks)
        return found, gradients


def over_pairs(
    work: Work, rows: Tree, weights: Tensor, rng: Rng, ranks: Ranks, at_once: int
) -> tuple[Tree, Tree]:
    return Pairs(weights, rng, ranks, at_once).run(work, rows)


def _sum_over_ranks(tensors: list[Tensor], ranks: Ranks) -> None:
    """In place, with one message."""
    packed = ranks.sum(torch.cat([tensor.flatten() for tensor in tensors]))
    for tensor, total in zip(tensors, packed.split([t.numel() for t in tensors]), strict=True):
        tensor.copy_(total.view_as(tensor))
