"""A transformer's layers. Tokens lie one sequence after another, as [tokens, width]."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import load_file

from everken.encoders.graph import rounding
from everken.encoders.graph.checkpoint import ACTIVATIONS, Checkpoint, prefix_of, read_config
from everken.encoders.graph.rounding import Features, Rounded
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
        self.roundable: dict[Sequence[str], str] = {}
        """The tensors that could be in 8 bits, by the layers that read each."""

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
        affine = rounding.standardised(features, *affine) if features else affine
        return self.writer.LayerNormalization(x, *affine, epsilon=self.config["layer_norm_eps"])

    def read(
        self, x: str, readers: Sequence[str], norm: str | None = None, few: bool = False
    ) -> str | Rounded:
        """Tokens as those layers take them. Where there are `few`, 8 bits would save nothing, and
        their errors would not average out."""
        features = None if few else self._features(readers[0])
        if norm:
            x = self.norm(x, norm, features)
        elif features and features.scale is not None:
            x = self.writer.Mul(self.writer.Sub(x, features.mean), 1 / features.scale)
        if not few:
            self.roundable[tuple(readers)] = x
        return rounding.round_tokens(self.writer, x, features) if features else x

    def linear(self, x: str | Rounded, name: str, gain: Any = 1.0) -> str:
        """`gain` scales the outputs."""
        weight = self[f"{name}.weight"]
        bias = self[f"{name}.bias"] if f"{name}.bias" in self else np.zeros(len(weight))
        return self.affine(x, weight * np.reshape(np.float32(gain), (-1, 1)), bias * gain)

    def affine(self, x: str | Rounded, weight: np.ndarray, bias: np.ndarray) -> str:
        if isinstance(x, str):
            return self.writer.Add(self.writer.MatMul(x, weight.T), bias)
        product, shift = rounding.multiply(self.writer, x, weight)
        return self.writer.Add(product, bias + shift)

    def attention(
        self,
        x: str,
        block: Block,
        length: int | str,
        norm: str | None = None,
        bias: str | None = None,
        only: int | None = None,
    ) -> str:
        """Within sequences of `length` tokens. `bias` is added to the scores. With `only`, just
        the token at that place of each sequence asks."""
        w, width = self.writer, len(self[f"{block.out}.weight"])
        depth, few = width // self.heads, only is not None

        def by_head(y: str, count: int | str, order: Sequence[int] = (0, 2, 1, 3)) -> str:
            counts = count if isinstance(count, str) else [count]
            shape = w.Concat([-1], counts, [self.heads, depth], axis=0)
            return w.Transpose(w.Reshape(y, shape), perm=order)

        asking = tokens = self.read(x, [block.key, block.query, block.value], norm)
        if only is not None:
            asking = self.read(self.pick(x, length, width, only), [block.query], norm, few)
        queries = by_head(self.linear(asking, block.query, depth**-0.5), 1 if few else length)
        scores = w.MatMul(queries, by_head(self.linear(tokens, block.key), length, (0, 2, 3, 1)))
        shares = w.Softmax(w.Add(scores, bias) if bias else scores)
        mixed = w.MatMul(shares, by_head(self.linear(tokens, block.value), length))
        mixed = w.Reshape(w.Transpose(mixed, perm=[0, 2, 1, 3]), [-1, width])
        return self.linear(self.read(mixed, [block.out], few=few), block.out, self._gain(block, 0))

    def mlp(self, x: str, block: Block, norm: str | None = None, few: bool = False) -> str:
        hidden = self.linear(self.read(x, [block.up], norm, few), block.up)
        operator, settings = ACTIVATIONS[self.config["hidden_act"]]
        hidden = getattr(self.writer, operator)(hidden, **settings)
        return self.linear(
            self.read(hidden, [block.down], few=few), block.down, self._gain(block, 1)
        )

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
        return self.writer.Gather(self.writer.Reshape(x, [-1, length, width]), place, axis=1)

    def finish(self, x: str, dim: int) -> Any:
        """The model whose `embeddings` are these rows at unit length."""
        w = self.writer
        w.output(w.Div(x, w.Max(w.ReduceL2(x, [1]), math.ulp(1.0))), "embeddings", "batch", dim)
        return w.model

    def _features(self, layer: str) -> Features | None:
        mean, scale = (self.statistics.get(f"{layer}.{part}") for part in Features._fields)
        if mean is None:
            return None
        return Features(mean.astype(np.float64), scale if scale is None else scale.astype(float))

    def _gain(self, block: Block, number: int) -> Any:
        return self[name] if (name := block.gains[number]) else 1.0
