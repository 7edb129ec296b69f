"""The outer optimiser and its schedule."""

import torch
from torch import nn

from everken.research.compute.muon import Muon
from everken.research.compute.state import Tree, load_optimizer_state, nest, optimizer_state, unnest
from everken.research.episodic.settings import Train


def rate_factor(train: Train, step: int) -> float:
    """`halving` halves every `halve_every` steps, or ten times a run; `linear` falls to zero."""
    done = step / train.steps
    halvings = step // train.halve_every if train.halve_every else 10 * step // train.steps
    decay = {"constant": 1.0, "halving": 0.5**halvings, "linear": 1 - done}[train.schedule]
    return min(decay, (step + 1) / max(train.warm_up, 1))


class OuterOptimizer:
    """AdamW, with Muon for the inner convolutions if `muon_rate` is above zero."""

    def __init__(self, model: nn.Module, train: Train) -> None:
        self.train = train
        parameters = list(model.parameters())
        device, decay = parameters[0].device, train.weight_decay
        inner = [p for p in parameters if train.muon_rate and p.ndim == 4 and p.shape[1] > 3]
        others = [p for p in parameters if all(p is not q for q in inner)]
        # Rates are tensors, so that a captured CUDA graph sees them change.
        self.rates = {name: torch.zeros((), device=device) for name in ("rate", "muon_rate")}
        capturable = device.type == "cuda"
        adam = torch.optim.AdamW(
            others, self.rates["rate"], weight_decay=decay, fused=True, capturable=capturable
        )
        self.parts: dict[str, torch.optim.Optimizer] = {"rate": adam}
        if inner:
            self.parts["muon_rate"] = Muon(inner, self.rates["muon_rate"], decay)

    def schedule(self, step: int) -> None:
        for name, part in self.parts.items():
            rate = self.rates[name].fill_(getattr(self.train, name) * rate_factor(self.train, step))
            part.param_groups[0]["lr"] = rate

    def step(self) -> None:
        for part in self.parts.values():
            part.step()

    def state_dict(self) -> Tree:
        trees = [nest(type(part).__name__, optimizer_state(part)) for part in self.parts.values()]
        return {name: value for tree in trees for name, value in tree.items()}

    def load_state_dict(self, state: Tree) -> None:
        for part in self.parts.values():
            load_optimizer_state(part, unnest(type(part).__name__, state))
