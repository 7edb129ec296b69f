"""ResNet-12, the usual backbone of few-shot papers, without DropBlock."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn.functional import leaky_relu, max_pool2d

RESNET12_WIDTHS = (64, 160, 320, 640)
_SLOPE = 0.1


def _normalised_convolution(inputs: int, outputs: int, side: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight, _SLOPE, mode="fan_out")
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class ResidualBlock(nn.Module):
    """Three 3 × 3 convolutions beside a 1 × 1 shortcut, then 2 × 2 pooling."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _normalised_convolution(inputs, width, 3),
            nn.LeakyReLU(_SLOPE, inplace=True),
            _normalised_convolution(width, width, 3),
            nn.LeakyReLU(_SLOPE, inplace=True),
            _normalised_convolution(width, width, 3),
        )
        self.shortcut = _normalised_convolution(inputs, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        # Pooling before the activation is the same function, on a quarter of the values.
        return leaky_relu(max_pool2d(self.body(x) + self.shortcut(x), 2), _SLOPE)


class ResNet12(nn.Module):
    """A block for each width, then the mean over the picture: the last width is the embedding's."""

    def __init__(self, channels: int, widths: Sequence[int] = RESNET12_WIDTHS) -> None:
        super().__init__()
        self.blocks = nn.Sequential(*map(ResidualBlock, [channels, *widths[:-1]], widths))

    def forward(self, x: Tensor) -> Tensor:
        return self.blocks(x).mean(dim=(2, 3))
