"""A sentence-transformers model as one torch module, from tokens to embeddings."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from everken.encoders.runtimes.loading import load_pretrained, loading
from everken.encoders.spec import EncoderSpec
from everken.encoders.text.sentence_settings import Dense, read_layout


class SentenceNetwork(nn.Module):
    """Int64 tokens and their mask, padded on the right, to unit rows."""

    def __init__(self, folder: Path, spec: EncoderSpec, exporting: bool) -> None:
        super().__init__()
        layout = read_layout(spec.name, folder)
        self.model: Any = load_pretrained(folder, exporting=exporting)[0]
        self.model.config.use_cache = False
        self.poolings, self.dim, self.all_layers = layout.poolings, spec.dim, spec.all_layers
        with loading(folder, "load its dense layers"):
            self.dense = nn.Sequential(
                *(
                    _Dense(folder, layer, layer.residual and spec.residuals)
                    for layer in layout.dense
                )
            )

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        found = self.model(
            input_ids=input_ids, attention_mask=attention_mask, output_hidden_states=self.all_layers
        )
        tokens = found.last_hidden_state
        if self.all_layers:
            tokens = torch.stack(found.hidden_states).mean(0)
        mask = attention_mask[..., None].float()
        pooled = torch.cat([_pool(mode, tokens, mask) for mode in self.poolings], dim=1)
        return nn.functional.normalize(self.dense(pooled)[:, : self.dim])


def _pool(mode: str, tokens: Tensor, mask: Tensor) -> Tensor:
    if mode == "cls":
        return tokens[:, 0]
    if mode == "max":
        return tokens.masked_fill(mask == 0, -1e9).amax(1)
    lengths, positions = mask.sum(1, keepdim=True), mask.cumsum(1) * mask
    weights = {
        "mean": mask / lengths,
        "mean_sqrt_len_tokens": mask / lengths.sqrt(),
        "weightedmean": positions / positions.sum(1, keepdim=True),
        "lasttoken": (positions == lengths).float(),
    }
    return (tokens * weights[mode]).sum(1)


class _Dense(nn.Module):
    """Its parts have the names that they have in its file."""

    def __init__(self, folder: Path, layer: Dense, adds_residual: bool) -> None:
        super().__init__()
        weights = load_file(folder / layer.path / "model.safetensors")
        outputs, inputs = weights["linear.weight"].shape
        self.linear = nn.Linear(inputs, outputs, "linear.bias" in weights, dtype=torch.float32)
        self.activation = getattr(nn, layer.activation)()
        self.residual: nn.Module | None = None
        if adds_residual and inputs == outputs:
            self.residual = nn.Identity()
        elif adds_residual:
            self.residual = nn.Linear(inputs, outputs, bias=False, dtype=torch.float32)
        self.load_state_dict(weights)

    def forward(self, x: Tensor) -> Tensor:
        y = self.activation(self.linear(x))
        return y if self.residual is None else y + self.residual(x)
