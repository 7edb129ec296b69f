"""Batch norm by the batch's own statistics, with its second derivative in closed form.

PyTorch's second derivative makes about three times as many passes over the activations, and
would take half of a second-order step.

With r = 1/σ and z = r(x - μ), the gradient in x is scale · r · P(g), where g comes from upstream
and P(g) = g - mean(g) - z mean(g z). Its own derivatives are sums of u, g, x - μ and a constant,
with one coefficient for each channel, where u comes from upstream in turn.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

EPSILON = 1e-5


def batch_norm(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """Normalise each channel of `x [N, C, H, W]`. It can be differentiated twice, and no more."""
    result: Tensor = _Output.apply(x, scale, shift)
    return result


def _backward(
    upstream: Tensor, x: Tensor, scale: Tensor, mean: Tensor, r: Tensor, for_x: bool
) -> tuple[Tensor, ...]:
    """The gradient in `x` if it is wanted, Σ upstream · r (x - mean), and Σ upstream."""
    gradients: tuple[Tensor, ...] = torch.ops.aten.native_batch_norm_backward(
        upstream, x, scale, None, None, mean, r, True, EPSILON, [for_x, True, True]
    )
    return gradients


class _Output(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        y, mean, r = torch.native_batch_norm(x, scale, shift, None, None, True, 0.0, EPSILON)
        ctx.save_for_backward(x, scale, mean, r)
        return y

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        return _Gradients.apply(upstream, *ctx.saved_tensors)


class _Gradients(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, g: Tensor, x: Tensor, scale: Tensor, mean: Tensor, r: Tensor
    ) -> tuple[Tensor, ...]:
        for_x, for_scale, for_shift = _backward(g, x, scale, mean, r, for_x=True)
        ctx.save_for_backward(g, x, scale, mean, r, for_scale, for_shift)
        return for_x, for_scale, for_shift

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, u: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor | None, ...]:
        """`u`, `a` and `b` come from upstream of the gradients in x, the scale and the shift."""
        g, x, scale, mean, r, *of_g = ctx.saved_tensors
        count = x.numel() // len(scale)
        of_u = _backward(u, x, scale, mean, r, for_x=False)[1:]
        # The same kernel sums u · g in one pass, and in the weights' precision.
        product = _backward(u, g, scale, torch.zeros_like(r), torch.ones_like(r), for_x=False)[1]
        gz, g_mean, uz, u_mean, ug = torch.stack([*of_g, *of_u, product]) / count
        gain, overlap = scale * r, r * (ug - u_mean * g_mean - uz * gz)  # r mean(u P(g))
        on_u, on_g = -gain * r * gz, r * (a - gain * uz)
        on_x = -r * (gain * overlap + on_u * uz + on_g * gz)
        offsets = b - gain * u_mean, -(on_u * u_mean + on_g * g_mean)
        channels = torch.stack([mean, gain, on_u, on_g, on_x, *offsets])
        mean, gain, on_u, on_g, on_x, g_offset, x_offset = channels.to(x.dtype)[..., None, None]
        centred = x - mean
        for_g = torch.addcmul(g_offset, centred, on_g).addcmul_(u, gain)
        for_x = torch.addcmul(x_offset, centred, on_x).addcmul_(u, on_u).addcmul_(g, on_g)
        return for_g, for_x, count * overlap, None, None
