"""The descent itself, which a number of steps or a time ends, whichever comes first."""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor, nn

from everken.errors import EverkenError
from everken.tune.networks import Tunable

_WARM_UP_STEPS = 10


class Descent:
    """Adam on the network's changes, and on any weights that the loss has of its own."""

    def __init__(self, network: Tunable, own_weights: Iterable[nn.Parameter] = ()) -> None:
        self.network, self.weights = network, [*network.changes.parameters(), *own_weights]
        self.optimizer = torch.optim.Adam(self.weights, betas=(0.9, 0.99))
        self.steps, self.done = 0, 0.0
        """`done` is the share of the schedule that lies behind it."""

    def run(
        self, loss: Callable[[torch.Generator], Tensor], steps: int, left: Callable[[], float]
    ) -> Iterator[None]:
        """Go on to `steps` in all, within the seconds that are `left`. It yields after each."""
        seconds, done_before, rng = left(), self.done, torch.Generator()
        first = self.steps
        while self.done < 1:
            rng.manual_seed(self.steps)  # so that a resumed run draws what an unbroken one would
            share = min((self.steps + 1) / _WARM_UP_STEPS, 1) * (1 - self.done)
            self.optimizer.param_groups[0]["lr"] = share * self.network.method.rate
            self.optimizer.zero_grad()
            with torch.enable_grad():
                loss(rng).backward()
            if not nn.utils.clip_grad_norm_(self.weights, 1.0).isfinite():
                raise EverkenError("tuning diverged, so the model is unchanged")
            self.optimizer.step()
            self.steps += 1
            # Counting the next step too, which must not begin unless it can end.
            used = (seconds - left()) * (1 + 1 / (self.steps - first)) / max(seconds, 1e-9)
            self.done = min(max(self.steps / steps, done_before + (1 - done_before) * used), 1)
            yield

    def state(self) -> dict[str, Tensor]:
        tensors = {"progress": torch.tensor([self.steps, self.done], dtype=torch.float64)}
        for number, weight in enumerate(self.weights):
            own = {"weight": weight.detach(), **self.optimizer.state[weight]}
            tensors |= {f"{number}.{name}": values.cpu() for name, values in own.items()}
        return tensors

    def restore(self, tensors: dict[str, Tensor]) -> None:
        steps, self.done = tensors["progress"].tolist()
        self.steps, state = int(steps), {}
        for number, weight in enumerate(self.weights):
            state[number] = {
                name.removeprefix(f"{number}."): values
                for name, values in tensors.items()
                if name.startswith(f"{number}.")
            }
            weight.data.copy_(state[number].pop("weight"))
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
