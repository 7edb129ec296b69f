"""Conv4 as a pure function of its weights, for many independent learners in one pass.

Axes: L learners, N images, P weights. A learner's weights are one flat row of `[L, P]`, so a
Gaussian over them, a KL term or an optimiser step is one tensor operation. Inside the network
the learners lie side by side along the channels: convolutions are grouped, and batch norm,
which works channel by channel, cannot mix them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from everken.research.compute.descend import Tree
from everken.research.stream.network.batch_norm import EPSILON, batch_norm
from everken.research.stream.network.grouped_conv import grouped_conv

BLOCKS = 4
VARIANCE_FLOOR = 1e-5  # keeps the square root differentiable where the input is zero

Noise = Callable[[int], Tensor]
"""Given n, returns `[L, n]` standard normal draws, each row from its learner's own stream."""


@dataclass(frozen=True)
class ConvNet:
    """Four blocks of 3x3 convolution, batch norm, ReLU and 2x2 pooling, then a linear layer.

    With `outputs=0` there is no linear layer and the result is the embedding. Convolutions have
    no bias, which batch norm would cancel. `dtype` is that of the convolutional blocks only.
    `lean` is the `conv4-lean` backbone: it pools before batch norm, keeps odd rows and columns,
    and has no last ReLU. A smaller `depth` stops early, and takes the front of a full row.
    """

    width: int
    outputs: int
    size: int = 28
    channels: int = 3
    dtype: torch.dtype = torch.float32
    lean: bool = False
    depth: int = BLOCKS

    @property
    def dim(self) -> int:
        return self._map_values(self.depth)

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        shapes: dict[str, tuple[int, ...]] = {}
        for block in range(self.depth):
            shapes[f"kernel{block}"] = (self.width, 3, 3, self.width if block else self.channels)
            shapes[f"scale{block}"] = shapes[f"shift{block}"] = (self.width,)
        if self.outputs:
            shapes |= {"linear": (self.outputs, self.dim), "bias": (self.outputs,)}
        return shapes

    @property
    def weight_count(self) -> int:
        return sum(math.prod(shape) for shape in self.shapes.values())

    @cached_property
    def activations(self) -> list[int]:
        """How many values each block's convolution gives for one image."""
        return [self._map_values(block) for block in range(self.depth)]

    def init(self, generator: torch.Generator) -> Tensor:
        """One row `[P]`, distributed as PyTorch's layers initialise themselves."""
        parts = []
        for name, shape in self.shapes.items():
            if name.startswith(("scale", "shift")):
                parts.append(torch.full(shape, float(name.startswith("scale"))))
            else:
                inputs = self.dim if name == "bias" else math.prod(shape[1:])
                uniform = torch.rand(math.prod(shape), generator=generator)
                parts.append((2 * uniform - 1) / math.sqrt(inputs))
        return torch.cat(parts)

    def unpack(self, weights: Tensor) -> Tree:
        """Named views `[..., *shape]` of flat rows `[..., P]`."""
        parts = weights.split([math.prod(shape) for shape in self.shapes.values()], dim=-1)
        return {
            name: part.unflatten(-1, shape)
            for (name, shape), part in zip(self.shapes.items(), parts, strict=True)
        }

    def __call__(self, weights: Tensor, x: Tensor, statistics: Tensor | None = None) -> Tensor:
        """Map `x [L, N, C, H, W]` to `[L, N, outputs]`.

        Batch norm uses each learner's own batch, or else `statistics` as `measure` gives them.
        `x` may have fewer rows, if a run of consecutive learners shares each of them, which
        makes the first convolution several times faster.
        """
        layers, h = self.unpack(weights), self.spread(x)
        for block in range(self.depth):
            known = None if statistics is None else statistics[:, block].transpose(0, 1).flatten(1)
            h = self.block(layers, block, h, known)
        return self.finish(layers, h)

    def measure(self, weights: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs, and the batch's means and variances `[L, depth, 2, width]`."""
        layers, h = self.unpack(weights), self.spread(x)
        found = []
        for block in range(self.depth):
            values = len(h) * self._map_values(block + self.lean) // self.width
            mean, variance = (weights.new_zeros(len(weights) * self.width) for _ in range(2))
            h = self.block(layers, block, h, (mean, variance), record=True)
            found.append(torch.stack([mean, variance * (values - 1) / values]))
        statistics = torch.stack(found).unflatten(-1, (len(weights), self.width))
        return self.finish(layers, h), statistics.permute(2, 0, 1, 3)

    def sample(self, mean: Tensor, variance: Tensor, x: Tensor, noise: Noise) -> Tensor:
        """One draw of the outputs under Gaussian weights, by local reparameterisation.

        Every layer is linear in its weights, so its output is Gaussian with mean
        layer(x; mean) and variance layer(x²; variance), and is drawn afresh for each image.
        For the paper's network only, not the `lean` one.
        """
        learners, images = len(mean), x.shape[1]
        sizes = [*(n for n in self.activations for _ in range(2)), self.outputs]
        draws = iter(noise(images * sum(sizes)).view(learners, images, -1).split(sizes, dim=-1))
        means, variances, h = self.unpack(mean), self.unpack(variance), self.spread(x)
        ones, zeros = mean.new_ones(learners * self.width), mean.new_zeros(learners * self.width)

        def perturb(centre: Tensor, spread: Tensor) -> Tensor:
            draw = self.spread(next(draws).unflatten(-1, (self.width, *centre.shape[2:])))
            return centre + draw * spread.sqrt()

        for block in range(self.depth):
            kernel, scale, shift = (f"{name}{block}" for name in ("kernel", "scale", "shift"))
            spread = self._convolve(h * h, variances[kernel]) + VARIANCE_FLOOR
            h = perturb(self._convolve(h, means[kernel]), spread)
            h = batch_norm(h, ones, zeros)
            spread = self._affine(h * h, variances[scale], variances[shift])
            h = perturb(self._affine(h, means[scale], means[shift]), spread)
            h = torch.max_pool2d(h, 2).relu()
        return self.finish(means, h) + next(draws) * self.finish(variances, h * h).sqrt()

    def spread(self, x: Tensor) -> Tensor:
        """`[L, N, C, H, W]` to `[N, L*C, H, W]`, stored channels last."""
        channels_last = x.to(self.dtype).permute(1, 3, 4, 0, 2).contiguous()
        return channels_last.flatten(3).permute(0, 3, 1, 2)

    def block(
        self,
        layers: Tree,
        block: int,
        h: Tensor,
        statistics: Tensor | tuple[Tensor, Tensor] | None = None,
        record: bool = False,
    ) -> Tensor:
        """One block. `statistics` are read, or with `record` overwritten by the batch's."""
        h = self._convolve(h, layers[f"kernel{block}"])
        h = torch.max_pool2d(h, 2, ceil_mode=True) if self.lean else h
        scale, shift = (layers[f"{n}{block}"].flatten().contiguous() for n in ("scale", "shift"))
        if statistics is None:
            h = batch_norm(h, scale, shift)
        else:
            mean, variance = statistics
            h = torch.nn.functional.batch_norm(
                h, mean, variance, scale, shift, training=record, momentum=1.0, eps=EPSILON
            )
        if self.lean:
            return h.relu() if block < BLOCKS - 1 else h
        return torch.max_pool2d(h, 2).relu()  # equals pooling after ReLU, on a quarter the values

    def finish(self, layers: Tree, h: Tensor) -> Tensor:
        """The last block's maps to `[L, N, outputs]`, in the precision of the weights."""
        z = h.reshape(len(h), -1, self.dim).transpose(0, 1).to(layers["scale0"].dtype)
        if not self.outputs:
            return z
        return torch.baddbmm(layers["bias"][:, None], z, layers["linear"].transpose(1, 2))

    def _map_values(self, poolings: int) -> int:
        side = -(-self.size >> poolings) if self.lean else self.size >> poolings
        return self.width * side**2

    def _convolve(self, h: Tensor, kernel: Tensor) -> Tensor:
        channels_last = kernel.to(self.dtype).flatten(0, -4).contiguous()
        return grouped_conv(h, channels_last.permute(0, 3, 1, 2))

    def _affine(self, h: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        scale, shift = (value.to(self.dtype).reshape(-1, 1, 1) for value in (scale, shift))
        return torch.addcmul(shift, h, scale)
