"""Replay a whole training step as one CUDA graph."""

from collections.abc import Callable

import torch
from torch import Tensor

Step = Callable[[], dict[str, Tensor]]
WARM_UP_STEPS = 3


class ReplayedStep:
    """Each call is one real step: the first few run plainly, to compile and to allocate.

    `step` may not wait for the GPU, and takes all that varies from `rng` or from tensors that the
    caller changes in place.
    """

    def __init__(self, step: Step, rng: torch.Generator) -> None:
        self.step, self.rng = step, rng
        self.plain_steps = 0
        self.graph: torch.cuda.CUDAGraph | None = None
        self.figures: dict[str, Tensor] = {}
        self.stream = torch.cuda.Stream()

    def __call__(self) -> dict[str, Tensor]:
        if self.plain_steps < WARM_UP_STEPS:
            self.plain_steps += 1
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                figures = self.step()
            torch.cuda.current_stream().wait_stream(self.stream)
            return figures
        if self.graph is None:
            self.graph = torch.cuda.CUDAGraph()
            if torch.__version__ < "2.14":  # Later ones find the generator, and warn of this call.
                self.graph.register_generator_state(self.rng)
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.figures = self.step()
        self.graph.replay()
        return self.figures
