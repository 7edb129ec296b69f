"""An encoder in torch, cut into a frozen trunk and the last blocks, which learn."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from everken.encoders.base import NetworkEncoder
from everken.encoders.text.encoder import batches_by_length
from everken.errors import EverkenError
from everken.tune.low_rank import attach
from everken.tune.method import Method

# Training reads a window of a longer text, which bounds an episode's memory.
_MOST_TOKENS = 64
# Tokens in one run, padding included.
_CPU_TOKENS, _GPU_TOKENS = 512, 16_384
# A vision transformer gathers what it knows of a whole photo in a few tokens of great length.
_LONGEST_TOKENS_SHARE = 0.04


class Tunable:
    """`trunk` runs once for each example. A call takes what it gave to unit rows, with gradients,
    from a random part of each example's tokens."""

    def __init__(self, encoder: NetworkEncoder, device: str, method: Method) -> None:
        self.encoder, self.device, self.method = encoder, torch.device(device), method
        folder = encoder.checked_folder()
        self.network: Any = encoder.network(folder).requires_grad_(False)
        model = getattr(self.network, "backbone", self.network).model
        self.blocks = _blocks_of(model, encoder.spec.name)
        self.tuned = list(self.blocks)[-method.blocks :]
        pooling = [model.head] if hasattr(model, "head") else []
        rng = torch.Generator().manual_seed(0)
        self.changes = attach(nn.ModuleList(self.tuned + pooling), folder, method.rank, rng)
        self.in_bfloat16 = _has_bfloat16(self.device)
        for layer in self.blocks.modules():
            if self.in_bfloat16 and isinstance(layer, nn.Linear):
                layer.bfloat16()  # or autocast would convert it at every call
        self.network.to(self.device)
        self.changes.to(self.device)

    def trunk(self, prepared: Sequence[np.ndarray]) -> Sequence[Any]:
        raise NotImplementedError

    def __call__(self, examples: Sequence[Any], rng: torch.Generator) -> Tensor:
        raise NotImplementedError

    def run(self, inputs: dict[str, np.ndarray]) -> Tensor:
        tensors = (torch.from_numpy(array).to(self.device) for array in inputs.values())
        # On a CPU, the fused attention's gradient takes as long as all the linear layers'.
        unfused = self.device.type == "cpu" and torch.is_grad_enabled()
        with (
            sdpa_kernel(SDPBackend.MATH) if unfused else nullcontext(),
            torch.autocast(self.device.type, torch.bfloat16, self.in_bfloat16),
        ):
            return nn.functional.normalize(self.network(*tensors).float())


class TunablePhotos(Tunable):
    def __init__(self, encoder: NetworkEncoder, device: str, method: Method) -> None:
        super().__init__(encoder, device, method)
        self._every_block = list(self.blocks)
        self._any_photo = encoder.sample_inputs(1)

    def trunk(self, prepared: Sequence[np.ndarray]) -> Sequence[Tensor]:
        """Each photo's tokens, as they enter the first block that learns."""

        def stop(block: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            raise _Reached(inputs[0])

        self._run_only(self._every_block)
        try:
            with self.tuned[0].register_forward_pre_hook(stop), torch.no_grad():
                self.run(self.encoder.inputs(prepared))
        except _Reached as reached:
            return list(reached.args[0].to("cpu", torch.bfloat16))
        raise AssertionError("the network left out one of its blocks")

    def __call__(self, examples: Sequence[Tensor], rng: torch.Generator) -> Tensor:
        tokens = torch.stack([self._part_of(one, rng) for one in examples]).to(self.device).float()
        self._run_only(self.tuned)
        # They take the place of a made-up photo's, so that the network's own code pools them.
        with self.tuned[0].register_forward_pre_hook(lambda _, inputs: (tokens, *inputs[1:])):
            return self.run(self._any_photo)

    def _part_of(self, tokens: Tensor, rng: torch.Generator) -> Tensor:
        keys = torch.rand(count := len(tokens), generator=rng)
        keys[tokens.float().norm(dim=1).topk(round(_LONGEST_TOKENS_SHARE * count)).indices] = 1
        keys[0] = 2  # the class token, where there is one, must stay first
        return tokens[keys.topk(max(2, round(self.method.tokens_kept * count))).indices]

    def _run_only(self, blocks: list[nn.Module]) -> None:
        del self.blocks[:]
        self.blocks.extend(blocks)


class TunableTexts(Tunable):
    def trunk(self, prepared: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        """Nothing can be computed ahead, since a text's tokens are dropped before any block."""
        return prepared

    def __call__(self, examples: Sequence[np.ndarray], rng: torch.Generator) -> Tensor:
        most_tokens = _CPU_TOKENS if self.device.type == "cpu" else _GPU_TOKENS
        texts = [self._part_of(tokens, rng) for tokens in examples]
        batches = list(batches_by_length([*map(len, texts)], most_tokens))
        z = [self.run(self.encoder.inputs([texts[row] for row in rows])) for rows in batches]
        return torch.cat(z)[np.argsort(np.concatenate(batches)).tolist()]

    def _part_of(self, tokens: np.ndarray, rng: torch.Generator) -> np.ndarray:
        kept = (torch.rand(len(tokens), generator=rng) < self.method.tokens_kept).numpy()
        start = int(torch.randint(max(len(tokens) - _MOST_TOKENS, 0) + 1, (), generator=rng))
        kept[:start] = kept[start + _MOST_TOKENS :] = False
        kept[[0, -1]] = True  # the marks of a text's start and end
        return tokens[kept] if kept[1:-1].any() else tokens[:_MOST_TOKENS]


def tunable(encoder: NetworkEncoder, device: str, method: Method) -> Tunable:
    kind = TunableTexts if encoder.spec.reads == "text" else TunablePhotos
    return kind(encoder, device, method)


class _Reached(Exception):
    pass


def _blocks_of(model: Any, name: str) -> nn.ModuleList:
    count = getattr(model.config, "num_hidden_layers", None)
    for module in model.modules():
        if isinstance(module, nn.ModuleList) and len(module) == count:
            return module
    raise EverkenError(f"the encoder {name} has no transformer blocks to tune")


def _has_bfloat16(device: torch.device) -> bool:
    """Where it has to be emulated, it is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
