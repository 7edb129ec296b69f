"""A stack of layers that trains faster on a CPU, by folding its first batch norm away.

The first convolution gives the network's largest maps, and normalising them is limited by memory,
not arithmetic. Their mean and variance follow from those of the images' 3x3 patches, which are far
fewer values. So the kernel can be scaled beforehand, and the shift added after pooling.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional


class FoldedStart(nn.Sequential):
    """Layers that begin with a padded 3x3 convolution, batch norm and max pooling."""

    def forward(self, x: Tensor) -> Tensor:
        convolution, norm, pool, *rest = self
        # In colour the patches cost what they save. Ranks bring a batch norm of their own.
        if self.training and x.is_cpu and x.shape[1] == 1 and type(norm) is nn.BatchNorm2d:
            kernel, shift = _folded(convolution, norm, x)
            x = pool(functional.conv2d(x, kernel, padding=1))
            x = x + shift[:, None, None].to(x.dtype)
        else:
            x = pool(norm(convolution(x)))
        for layer in rest:
            x = layer(x)
        return x


@torch.autocast("cpu", enabled=False)
def _folded(convolution: nn.Module, norm: nn.BatchNorm2d, x: Tensor) -> tuple[Tensor, Tensor]:
    """The kernel and shift that give the normalised maps. Updates the running statistics too."""
    kernel, bias = convolution.parameters()
    running_mean, running_variance, batches = norm.buffers()
    windows = functional.pad(x[:, 0], (1, 1, 1, 1)).unfold(1, 3, 1).unfold(2, 3, 1)
    patches, weights = windows.permute(3, 4, 0, 1, 2).reshape(9, -1), kernel.flatten(1)
    centre, count = patches.mean(1), patches.shape[1]
    patches = patches - centre[:, None]
    mean = weights @ centre + bias
    variance = (weights @ (patches @ patches.T / count) * weights).sum(1).clamp(min=0)
    with torch.no_grad():
        running_mean.lerp_(mean, norm.momentum or 0.0)
        running_variance.lerp_(variance * count / (count - 1), norm.momentum or 0.0)
        batches += 1
    scale = norm.weight * (variance + norm.eps).rsqrt()
    return kernel * scale[:, None, None, None], norm.bias + scale * (bias - mean)
