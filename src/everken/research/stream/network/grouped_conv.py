"""A grouped 3x3 convolution whose derivatives of every order are grouped convolutions too.

PyTorch's own second derivative loops over the groups, which undoes batching on a GPU. The
convolution, its gradient in the input and its gradient in the kernel are each bilinear, and
each one's derivatives are the other two, so the three are closed under differentiation.
"""

from typing import Any

import torch
from torch import Tensor


def grouped_conv(x: Tensor, kernel: Tensor) -> Tensor:
    """Convolve `x [N, G*I, H, W]` with `kernel [G*O, I, 3, 3]`, padded to keep its size."""
    return _apply(_Output, x, kernel)


def _apply(function: Any, *arguments: Tensor) -> Tensor:
    result: Tensor = function.apply(*arguments)
    return result


def _gradient(upstream: Tensor, x: Tensor, kernel: Tensor, which: int) -> Tensor:
    wanted = [which == 0, which == 1, False]
    groups = x.shape[1] // kernel.shape[1]
    gradients: tuple[Tensor, ...] = torch.ops.aten.convolution_backward(
        upstream, x, kernel, None, [1, 1], [1, 1], [1, 1], False, [0, 0], groups, wanted
    )
    return gradients[which]


class _Output(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, kernel: Tensor) -> Tensor:
        ctx.save_for_backward(x, kernel)
        return torch.conv2d(x, kernel, padding=1, groups=x.shape[1] // kernel.shape[1])

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        x, kernel = ctx.saved_tensors
        for_x, for_kernel = ctx.needs_input_grad
        return (
            _apply(_InputGradient, upstream, kernel, x.detach()) if for_x else None,
            _apply(_KernelGradient, upstream, x, kernel.detach()) if for_kernel else None,
        )


class _InputGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, upstream: Tensor, kernel: Tensor, like: Tensor) -> Tensor:
        ctx.save_for_backward(upstream, kernel)
        return _gradient(upstream, like, kernel, 0)

    @staticmethod
    def backward(ctx: Any, x: Tensor) -> tuple[Tensor | None, ...]:
        upstream, kernel = ctx.saved_tensors
        for_upstream, for_kernel, _ = ctx.needs_input_grad
        return (
            _apply(_Output, x, kernel) if for_upstream else None,
            _apply(_KernelGradient, upstream, x, kernel.detach()) if for_kernel else None,
            None,
        )


class _KernelGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, upstream: Tensor, x: Tensor, like: Tensor) -> Tensor:
        ctx.save_for_backward(upstream, x)
        return _gradient(upstream, x, like, 1)

    @staticmethod
    def backward(ctx: Any, kernel: Tensor) -> tuple[Tensor | None, ...]:
        upstream, x = ctx.saved_tensors
        for_upstream, for_x, _ = ctx.needs_input_grad
        return (
            _apply(_Output, x, kernel) if for_upstream else None,
            _apply(_InputGradient, upstream, kernel, x.detach()) if for_x else None,
            None,
        )
