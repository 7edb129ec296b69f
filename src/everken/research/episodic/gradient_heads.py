"""The heads that learn by one gradient step an example."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from everken.research.compute.randomness import generator
from everken.research.episodic.heads import HeadKind, Options

ROW_RATES = (1e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 1e-1)
UNIT_ROW_RATES = (1e-2, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 1000.0)
ADAM_RATES = (1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1)


@dataclass(frozen=True)
class RowHead:
    """Logistic regression without bias, from rows of ones, by one gradient step an example.

    `normalised` scores with unit rows, and `true_row_only` moves just the labelled class's row.
    The rows count as constants in meta-training: gradients reach a backbone through queries.
    """

    rate: float
    normalised: bool
    true_row_only: bool

    def init(self, classes: int, like: Tensor) -> tuple[Tensor, Tensor]:
        """Rows [L, C, D], and what divides their scores [L, C]."""
        rows = like.new_ones(len(like), classes, like.shape[-1])
        return rows, rows.norm(dim=-1) if self.normalised else like.new_ones(rows.shape[:2])

    @torch.no_grad()
    def update(self, state: tuple[Tensor, Tensor], z: Tensor, first: int) -> None:
        for label, examples in enumerate(z.unbind(1), first):
            for example in examples.unbind(1):
                self._descend(*state, example[:, None], label)

    def _descend(self, rows: Tensor, lengths: Tensor, z: Tensor, label: int) -> None:
        scores = (z @ rows.mT).squeeze(1) / lengths
        error = -scores.softmax(-1)
        error[:, label] += 1
        if self.true_row_only:
            rows, lengths, scores, error = (
                part[:, label : label + 1] for part in (rows, lengths, scores, error)
            )
        pull = self.rate * error / lengths
        if self.normalised:
            # The part of z along a row would change only its length, and so has no gradient.
            rows.mul_((1 - pull * scores / lengths)[..., None])
        rows.addcmul_(pull[..., None], z)
        if self.normalised:
            lengths.copy_(rows.norm(dim=-1))

    def logits(self, state: tuple[Tensor, Tensor], z: Tensor) -> Tensor:
        rows, lengths = state
        return z @ rows.mT / lengths[:, None]


class Layers(NamedTuple):
    weights: list[Tensor]
    biases: list[Tensor]
    optimizer: torch.optim.Adam


@dataclass(frozen=True)
class Perceptron:
    """How OML and ANML are tested: layers on a frozen backbone, trained by Adam."""

    rate: float
    hidden: Sequence[int]
    frozen: Mapping[str, Tensor] | None = None
    """The `weight` and `bias` of a ReLU layer that comes first, and is not trained."""
    start: Mapping[str, Tensor] | None = None
    """Those from which the first hidden layer starts, in place of random ones."""
    outputs: int = 0
    """The last layer has this many rows, if there are fewer classes."""

    def _inputs(self, z: Tensor) -> Tensor:
        if not self.frozen:
            return z
        return functional.linear(z, self.frozen["weight"].to(z), self.frozen["bias"].to(z)).relu()

    def init(self, classes: int, like: Tensor) -> Layers:
        rng = generator("perceptron")
        weights, biases = [], []
        features = len(self.frozen["bias"]) if self.frozen else like.shape[-1]
        for inputs, outputs in pairwise([features, *self.hidden, max(classes, self.outputs)]):
            start = torch.randn(outputs, inputs, generator=rng) * (2 / inputs) ** 0.5
            weights.append(start.to(like).repeat(len(like), 1, 1))
            biases.append(like.new_zeros(len(like), 1, outputs))
        if self.start:
            weights[0].copy_(self.start["weight"])
            biases[0].copy_(self.start["bias"])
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


def _rows(normalised: bool, true_row_only: bool) -> HeadKind:
    rates = UNIT_ROW_RATES if normalised else ROW_RATES
    return HeadKind(lambda options: RowHead(options.rate, normalised, true_row_only), rates)


def _linear(options: Options) -> Perceptron:
    return Perceptron(options.rate, hidden=[], outputs=options.outputs)


def _oml(options: Options) -> Perceptron:
    """OML's authors keep the meta-learnt hidden layer, and go on training it."""
    kept = options.kept_layer if "weight" in options.kept_layer else None
    if kept and not options.fine_tune:
        return replace(_linear(options), frozen=kept)
    return replace(_linear(options), hidden=[options.hidden], start=kept)


GRADIENT_HEADS = {
    "mtlr": _rows(normalised=False, true_row_only=False),
    "pglr": _rows(normalised=True, true_row_only=True),
    "pglr-norm": _rows(normalised=False, true_row_only=True),
    "pglr-opt": _rows(normalised=True, true_row_only=False),
    "oml": HeadKind(_oml, ADAM_RATES),
    "oml-linear": HeadKind(_linear, ADAM_RATES),
    "anml": HeadKind(_linear, ADAM_RATES),
}
