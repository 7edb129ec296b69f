"""How OML and ANML are tested: fresh layers, trained by Adam on one example at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from everken.research.compute.randomness import generator


class Layers(NamedTuple):
    weights: list[Tensor]
    biases: list[Tensor]
    optimizer: torch.optim.Adam


@dataclass(frozen=True)
class Perceptron:
    rate: float
    hidden: Sequence[int]
    frozen: Mapping[str, Tensor] | None = None
    """The `weight` and `bias` of a ReLU layer that comes first, and is not trained."""

    def _inputs(self, z: Tensor) -> Tensor:
        if not self.frozen:
            return z
        return functional.linear(z, self.frozen["weight"].to(z), self.frozen["bias"].to(z)).relu()

    def init(self, classes: int, like: Tensor) -> Layers:
        rng = generator("perceptron")
        weights, biases = [], []
        features = len(self.frozen["bias"]) if self.frozen else like.shape[-1]
        for inputs, outputs in pairwise([features, *self.hidden, classes]):
            start = torch.randn(outputs, inputs, generator=rng) * (2 / inputs) ** 0.5
            weights.append(start.to(like).repeat(len(like), 1, 1))
            biases.append(like.new_zeros(len(like), 1, outputs))
        for tensor in (*weights, *biases):
            tensor.grad = torch.zeros_like(tensor)
        return Layers(weights, biases, torch.optim.Adam([*weights, *biases], self.rate, fused=True))

    def update(self, state: Layers, z: Tensor, first: int) -> None:
        for label, examples in enumerate(self._inputs(z.detach()).unbind(1), first):
            for example in examples.unbind(1):
                self._descend(state, example[:, None], label)

    def _descend(self, state: Layers, z: Tensor, label: int) -> None:
        # Written out, since autograd's bookkeeping would cost more than one example's arithmetic.
        *inputs, logits = self._activations(state, z)
        error = logits.softmax(-1)
        error[..., label] -= 1
        for layer in reversed(range(len(inputs))):
            weight, bias = state.weights[layer], state.biases[layer]
            torch.mul(error.mT, inputs[layer], out=weight.grad)
            bias.grad = error
            if layer:
                error = (error @ weight) * (inputs[layer] > 0)
        state.optimizer.step()

    def _activations(self, state: Layers, z: Tensor) -> list[Tensor]:
        values = [z]
        for layer, (weight, bias) in enumerate(zip(state.weights, state.biases, strict=True)):
            output = torch.baddbmm(bias, values[-1], weight.mT)
            values.append(output.relu() if layer < len(self.hidden) else output)
        return values

    def logits(self, state: Layers, z: Tensor) -> Tensor:
        return self._activations(state, self._inputs(z))[-1]
