"""Replay a meta-gradient as one CUDA graph, since launching small kernels outlasts running them."""

from collections.abc import Callable

import torch
from torch import Tensor

from everken.research.compute.descend import Tree
from everken.research.data.stream import Examples, Tasks
from everken.research.stream.learners.base import Rng
from everken.research.stream.learners.pairs import Pairs

WARM_UP_PASSES = 2


class ReplayedGradients:
    """`differentiate(pairs, tasks)`, for any tasks of one shape and any noise.

    The graph holds the address of every other tensor that `differentiate` reads, so those must
    change in place. Each call overwrites the tensors that the last one returned.
    """

    def __init__(
        self, differentiate: Callable[[Pairs, Tasks], tuple[Tree, Tree]], pairs: Pairs, tasks: Tasks
    ) -> None:
        self.pairs, self.tasks = pairs, Tasks(_copy(tasks.support), _copy(tasks.query))
        stream, self.graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(WARM_UP_PASSES):
                differentiate(pairs, self.tasks)
        torch.cuda.current_stream().wait_stream(stream)
        if torch.__version__ < "2.14":  # Later ones find the generators, and warn of this call.
            for generator in (one for chunk in pairs.chunks for one in chunk.noise.generators):
                self.graph.register_generator_state(generator)
        with torch.cuda.graph(self.graph, stream=stream):
            self.results = differentiate(pairs, self.tasks)

    def __call__(self, tasks: Tasks, rng: Rng) -> tuple[Tree, Tree]:
        for held, given in zip(tensors_of(self.tasks), tensors_of(tasks), strict=True):
            held.copy_(given)
        for chunk in self.pairs.chunks:
            chunk.noise.restart(rng)
        self.graph.replay()
        return self.results


def tensors_of(tasks: Tasks) -> list[Tensor]:
    return [tasks.support.images, tasks.support.labels, tasks.query.images, tasks.query.labels]


def _copy(examples: Examples) -> Examples:
    return Examples(examples.images.clone(), examples.labels.clone(), examples.ways)
