"""The one inner loop: plain gradient descent on many independent learners at once."""

from collections.abc import Callable

import torch
from torch import Tensor

Tree = dict[str, Tensor]


def descend(
    loss: Callable[[Tree, int], Tensor], start: Tree, *, steps: int, lr: float, second_order: bool
) -> Tree:
    """Take `steps` gradient steps from `start` and return the result, differentiable in `start`.

    `loss(parameters, step)` returns one value per learner. The values are summed, since a mean
    would shrink each learner's step. In first order the steps count as constants, so the
    result's derivative with respect to `start` is the identity.
    """
    current = start
    for step in range(steps):
        with torch.enable_grad():
            # Fresh nodes, so that a loss that also closes over `start` (a prior) is
            # differentiated in the moving parameters only.
            moving = {
                name: value.view_as(value)
                if second_order and value.requires_grad
                else value.detach().requires_grad_()
                for name, value in current.items()
            }
            gradients = torch.autograd.grad(
                loss(moving, step).sum(),
                list(moving.values()),
                create_graph=second_order,
                materialize_grads=True,
            )
        current = {
            name: value - lr * gradient
            for (name, value), gradient in zip(current.items(), gradients, strict=True)
        }
    return current
