"""The parameters of K components as rows, each with an Adam state of its own."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from everken.research.compute.descend import Tree
from everken.research.compute.state import nest, unnest

FIRST_DECAY, SECOND_DECAY, EPSILON = 0.9, 0.999, 1e-8


class RowwiseAdam:
    """Unlike `torch.optim.Adam`, a row can rest, take a shorter step, or be added later."""

    def __init__(self, values: Tree) -> None:
        self.values = values  # each [K, P]
        self.restart()

    def __len__(self) -> int:
        return len(self.steps)

    def restart(self) -> None:
        """Forget the optimiser's history."""
        self.first = {name: torch.zeros_like(value) for name, value in self.values.items()}
        self.second = {name: torch.zeros_like(value) for name, value in self.values.items()}
        some = next(iter(self.values.values()))
        self.steps = some.new_zeros(len(some))

    def step(
        self,
        gradients: Tree,
        rates: Tensor,
        redirect: Callable[[Tensor, Tensor], Tensor] | None = None,
        factors: Mapping[str, float] | None = None,
    ) -> None:
        """One Adam step at `rates [K]`. A row whose rate is zero stays exactly as it is.

        `redirect` may replace Adam's update, given that and the momentum. `factors` multiply the
        rates of the values that they name.
        """
        rows = rates.nonzero()[:, 0].to(self.steps.device)
        self.steps[rows] += 1
        steps, rate = self.steps[rows, None], rates.to(self.steps)[rows, None]
        for name, gradient in gradients.items():
            first = self.first[name][rows].lerp(gradient[rows], 1 - FIRST_DECAY)
            second = self.second[name][rows].lerp(gradient[rows] ** 2, 1 - SECOND_DECAY)
            self.first[name][rows], self.second[name][rows] = first, second
            spread = (second / (1 - SECOND_DECAY**steps)).sqrt() + EPSILON
            update = first / (1 - FIRST_DECAY**steps) / spread
            update = redirect(update, first) if redirect else update
            self.values[name][rows] -= rate * (factors or {}).get(name, 1.0) * update

    def append(self, row: Tree) -> None:
        for name, value in row.items():
            self.values[name] = torch.cat([self.values[name], value[None]])
            for history in (self.first, self.second):
                history[name] = torch.cat([history[name], torch.zeros_like(value)[None]])
        self.steps = torch.cat([self.steps, self.steps.new_zeros(1)])

    def drop_last(self) -> None:
        for tree in (self.values, self.first, self.second):
            tree.update({name: value[:-1] for name, value in tree.items()})
        self.steps = self.steps[:-1]

    def state_dict(self) -> Tree:
        return {
            **nest("values", self.values),
            **nest("first", self.first),
            **nest("second", self.second),
            "steps": self.steps,
        }

    def load_state_dict(self, state: Tree) -> None:
        self.values, self.first, self.second = (
            unnest(prefix, state) for prefix in ("values", "first", "second")
        )
        self.steps = state["steps"]
