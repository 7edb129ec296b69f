"""ANML's network: one tower's features, gated by another's."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from everken.errors import EverkenError


class ImageNorm(nn.Module):
    """Instance norm, written out.

    With channels last on a CPU, GroupNorm is many times slower, and InstanceNorm2d gives a lone
    image the wrong gradient (seen in torch 2.13).
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width, 1, 1))
        self.bias = nn.Parameter(torch.zeros(width, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cuda:  # There, pooling a whole map is the slow way.
            return functional.group_norm(x, x.shape[1], self.weight.flatten(), self.bias.flatten())

        def average(values: Tensor) -> Tensor:
            return functional.avg_pool2d(values, (values.shape[2], values.shape[3]))

        centred = x - average(x)
        scale = self.weight * (average(centred * centred) + 1e-5).rsqrt()
        return torch.addcmul(self.bias.to(x.dtype), centred, scale.to(x.dtype))


def _tower(channels: int, width: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for index, before in enumerate((channels, width, width)):
        convolution = nn.Conv2d(before, width, 3)
        nn.init.kaiming_normal_(convolution.weight)
        layers += [convolution, ImageNorm(width)]
        layers += [nn.MaxPool2d(2), nn.ReLU()] if index < 2 else [nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten())


class GatedTowers(nn.Module):
    def __init__(self, channels: int, size: int, gate_width: int, width: int) -> None:
        super().__init__()
        side = ((size - 2) // 2 - 2) // 2 - 2
        if side < 2:
            raise EverkenError(f"ANML's backbone needs images of at least 22 pixels, not {size}")
        opening = nn.Linear(gate_width * side**2, width * side**2)
        self.gate = nn.Sequential(_tower(channels, gate_width), opening, nn.Sigmoid())
        self.prediction = _tower(channels, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.prediction(x) * self.gate(x)
