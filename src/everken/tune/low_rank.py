"""Low-rank changes to a network's weights (Hu et al., 2022), under the checkpoint's own names."""

from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization

_FORMAT = {"everken_tuning": "1"}


class LowRank(nn.Module):
    """The change `up @ down` to one weight. It starts as no change."""

    def __init__(self, name: str, weight: Tensor, rank: int, rng: torch.Generator) -> None:
        super().__init__()
        self.name, (outputs, inputs) = name, weight.shape
        self.up = nn.Parameter(torch.zeros(outputs, rank))
        self.down = nn.Parameter(torch.randn(rank, inputs, generator=rng) / inputs**0.5)

    def forward(self, weight: Tensor) -> Tensor:
        return weight + self.up @ self.down

    def after_layer(self, layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        """The same change, without the cost of the whole weight's gradient."""
        return output + inputs[0] @ self.down.T @ self.up.T


def attach(parts: nn.Module, checkpoint: Path, rank: int, rng: torch.Generator) -> nn.ModuleList:
    """Give a change to each linear map in `parts` that the checkpoint holds as it is."""
    changes, names = nn.ModuleList(), _names_by_value(checkpoint)
    modules = list(parts.modules())
    # Torch's attention reads its weights without calling their layers.
    attentions = [one for one in modules if isinstance(one, nn.MultiheadAttention)]
    read: dict[nn.Module, str] = dict.fromkeys(attentions, "in_proj_weight")
    read |= {one.out_proj: "weight" for one in attentions}
    for module in modules:
        if module not in read and not isinstance(module, nn.Linear):
            continue
        weight = getattr(module, read.get(module, "weight"))
        if (name := names.get(_key(weight.shape, weight[0]))) is None:
            continue
        changes.append(change := LowRank(name, weight, rank, rng))
        if module in read:
            register_parametrization(module, read[module], change)
        else:
            module.register_forward_hook(change.after_layer)
    return changes


def as_bytes(changes: nn.ModuleList, strength: float = 1.0) -> bytes:
    """So much of the changes, as a model stores them."""
    tensors = {
        f"{change.name}.{part}": (strength**0.5 * values.detach()).to("cpu", torch.float16)
        for change in changes
        for part, values in change.named_parameters()
    }
    return save(tensors, _FORMAT)


def _names_by_value(checkpoint: Path) -> dict[tuple, str]:
    """transformers renames weights as it loads them, and differently in each release."""
    names = {}
    for path in sorted(checkpoint.glob("model*.safetensors")):
        with safe_open(path, "pt") as file:
            for name in file.keys():  # noqa: SIM118
                if len(shape := (stored := file.get_slice(name)).get_shape()) == 2:
                    names[_key(shape, stored[0])] = name
    return names


def _key(shape: list[int], first_row: Tensor) -> tuple:
    return *shape, first_row.detach().float().numpy().tobytes()
