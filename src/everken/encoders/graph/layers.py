"""A transformer's layers.

Tokens are [length × batch, width]: every sequence's first, then every second, and so on. In that
order ONNX Runtime reads attention's heads in place.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import load_file

from everken.encoders.graph import rounding
from everken.encoders.graph.checkpoint import ACTIVATIONS, Checkpoint, prefix_of, read_config
from everken.encoders.graph.rounding import ACTIVATED, ATTENDED, NORMED, Features, Rounded
from everken.encoders.graph.writer import Writer
from everken.errors import EverkenError

STATISTICS = Path(__file__).parent / "statistics"
"""The `Features` of each short name's layers, which `tools/measure_layers.py` writes."""


class Block(NamedTuple):
    """What an architecture calls the parts of a block. `path` takes the block's number."""

    path: str
    query: str
    key: str
    value: str
    out: str
    up: str
    down: str
    norms: tuple[str, str]
    gains: tuple[str | None, str | None] = (None, None)

    def numbered(self, number: int) -> "Block":
        def full(part: Any) -> Any:
            return tuple(map(full, part)) if isinstance(part, tuple) else part and path + part

        path = self.path.format(number)
        return Block(path, *full(self[1:]))


class Layers:
    """With `measured`, a short name, the layers that have statistics are written in 8 bits."""

    def __init__(self, weights: Checkpoint, part: str, measured: str | None = None) -> None:
        config = read_config(weights.folder, part)
        self.config, self.weights = config, weights
        self.statistics = load_file(STATISTICS / f"{measured}.safetensors") if measured else {}
        self.prefix, self.writer = prefix_of(config, weights) or "", Writer()
        self.heads = config["num_attention_heads"]
        self.roundable: dict[Sequence[str], tuple[str, int]] = {}
        """The tensors that could be in 8 bits, with their groups, by the layers that read each."""
        self.unbounded: tuple[str, ...] = ()
        """The paths of blocks whose tokens no fixed range would hold, even after a norm."""

    def __contains__(self, name: str) -> bool:
        return self.prefix + name in self.weights

    def __getitem__(self, name: str) -> np.ndarray:
        early = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
        for spelling in (name, early):
            if spelling in self:
                return self.weights[self.prefix + spelling]
        raise EverkenError(f"{self.weights.folder}: its weights lack {name}")

    def blocks(self, block: Block) -> list[Block]:
        return [block.numbered(number) for number in range(self.config["num_hidden_layers"])]

    def norm(self, x: str, name: str, features: Features | None = None) -> str:
        """With `features` it also standardises, at no cost."""
        affine = self[f"{name}.weight"], self[f"{name}.bias"]
        affine = features.standardising(*affine) if features else affine
        return self.writer.LayerNormalization(x, *affine, epsilon=self.config["layer_norm_eps"])

    def read(self, x: str, readers: Sequence[str], norm: str | None, few: bool) -> str | Rounded:
        """Tokens after that norm, or if there is none, after the norm that they come from."""
        features = self._features(readers[0], few)
        if norm:
            x = self.norm(x, norm, features)
        elif features:
            gain, shift = features.standardising(np.ones(1), np.zeros(1))
            x = self.writer.Add(self.writer.Mul(x, gain), shift)
        return self._rounded(x, readers, NORMED, few)

    def linear(self, x: str | Rounded, name: str, gain: Any = 1.0, shift: Any = 0.0) -> str:
        """`gain` and `shift` apply to the outputs."""
        weight = self[f"{name}.weight"]
        bias = self[f"{name}.bias"] if f"{name}.bias" in self else np.zeros(len(weight))
        return self.affine(x, weight * np.reshape(np.float32(gain), (-1, 1)), bias * gain + shift)

    def affine(self, x: str | Rounded, weight: np.ndarray, bias: np.ndarray) -> str:
        if isinstance(x, Rounded):
            return rounding.affine(self.writer, x, weight, bias)
        return self.writer.Add(self.writer.MatMul(x, weight.T), bias)

    def attention(
        self,
        x: str,
        block: Block,
        length: int | str,
        norm: str | None = None,
        bias: str | None = None,
        only: int | None = None,
    ) -> str:
        """Within sequences of `length` tokens. `bias` is added to the scores, which are
        [batch × heads, length, length]. With `only`, just the token at that place asks."""
        w, width = self.writer, len(self[f"{block.out}.weight"])
        depth, few = width // self.heads, only is not None

        def by_head(y: str, count: int | str, order: Sequence[int] = (1, 0, 2)) -> str:
            shape = w.Concat(count if isinstance(count, str) else [count], [-1, depth], axis=0)
            return w.Transpose(w.Reshape(y, shape), perm=order)

        asking = tokens = self.read(x, [block.key, block.query, block.value], norm, few=False)
        if only is not None:
            asking = self.read(self.pick(x, length, width, only), [block.query], norm, few)
        queries = by_head(self.linear(asking, block.query, depth**-0.5), 1 if few else length)
        scores = w.MatMul(queries, by_head(self.linear(tokens, block.key), length, (1, 2, 0)))
        shares = w.Softmax(w.Add(scores, bias) if bias else scores)
        # Shares add up to one, so standardising the values standardises their mixture.
        features = self._features(block.out, few)
        affine = features.standardising(np.ones(1), np.zeros(1)) if features else ()
        mixed = w.MatMul(shares, by_head(self.linear(tokens, block.value, *affine), length))
        mixed = w.Reshape(w.Transpose(mixed, perm=[1, 0, 2]), [-1, width])
        mixed = self._rounded(mixed, [block.out], ATTENDED, few)
        return self.linear(mixed, block.out, self._gain(block, 0))

    def mlp(self, x: str, block: Block, norm: str | None = None, few: bool = False) -> str:
        operator, settings = ACTIVATIONS[self.config["hidden_act"]]
        x = self.linear(self.read(x, [block.up], norm, few), block.up)
        x = getattr(self.writer, operator)(x, **settings)
        hidden = self._rounded(x, [block.down], ACTIVATED, few)
        return self.linear(hidden, block.down, self._gain(block, 1))

    def tokens(self, sequences: str) -> str:
        """From [batch, length, width]."""
        return self.writer.Flatten(self.writer.Transpose(sequences, perm=[1, 0, 2]), axis=2)

    def sequences(self, x: str, length: int | str) -> str:
        w, lengths = self.writer, length if isinstance(length, str) else [length]
        shape = w.Concat(lengths, [-1], w.Shape(x, start=1), axis=0)
        return w.Transpose(w.Reshape(x, shape), perm=[1, 0, 2])

    def pre_norm_blocks(self, x: str, block: Block, length: int, only: int | None = None) -> str:
        """If `only` one token of each sequence is read in the end, the last block gives just it."""
        w, blocks = self.writer, self.blocks(block)
        for one in blocks:
            place = only if one is blocks[-1] else None
            attended = self.attention(x, one, length, one.norms[0], only=place)
            if place is not None:
                x = self.pick(x, length, self.config["hidden_size"], place)
            x = w.Add(x, attended)
            x = w.Add(x, self.mlp(x, one, one.norms[1], few=place is not None))
        return x

    def pick(self, x: str, length: int | str, width: int, place: int) -> str:
        return self.writer.Gather(self.writer.Reshape(x, [length, -1, width]), place)

    def finish(self, x: str, dim: int) -> Any:
        """The model whose `embeddings` are these rows at unit length."""
        w = self.writer
        w.output(w.Div(x, w.Max(w.ReduceL2(x, [1]), math.ulp(1.0))), "embeddings", "batch", dim)
        return w.model

    def _rounded(self, x: str, readers: Sequence[str], group: int, few: bool) -> str | Rounded:
        if not few:
            self.roundable[tuple(readers)] = x, group
        features = self._features(readers[0], few)
        is_fixed = group == NORMED and not readers[0].startswith(self.unbounded)
        return rounding.round_tokens(self.writer, x, features, group, is_fixed) if features else x

    def _features(self, layer: str, few: bool) -> Features | None:
        """None for float32. With `few` tokens 8 bits save nothing, and errors do not even out."""
        mean, scale = (self.statistics.get(f"{layer}.{part}") for part in Features._fields)
        if mean is None or few:
            return None
        return Features(mean.astype(np.float64), scale if scale is None else scale.astype(float))

    def _gain(self, block: Block, number: int) -> Any:
        return self[name] if (name := block.gains[number]) else 1.0
