"""The networks behind the short names, written over `Layers`.

Each has `read`, which gathers its weights from a checkpoint, and is called with prepared inputs.
"""

import math
from collections.abc import Sequence
from itertools import count, takewhile

import numpy as np

from everken.encoders.fast.architectures import Architecture
from everken.encoders.fast.checkpoint import Checkpoint
from everken.encoders.fast.layers import Layers, starts_of
from everken.encoders.fast.packing import COLUMNS
from everken.encoders.spec import EncoderSpec

_QKV = ("query", "key", "value")


class Transformer:
    prefix = ""
    """What the names of its tensors begin with."""

    def __init__(self, spec: EncoderSpec, architecture: Architecture, layers: Layers) -> None:
        self.spec, self.architecture, self.layers = spec, architecture, layers
        self.weights = layers.weights
        numbers = takewhile(lambda n: f"{n}.qkv.bias" in self.weights, count())
        self.blocks = [str(number) for number in numbers]

    @staticmethod
    def read(source: Checkpoint, spec: EncoderSpec, architecture: Architecture) -> None:
        raise NotImplementedError

    def __call__(self, prepared: Sequence[np.ndarray]) -> np.ndarray:
        """Unit rows."""
        raise NotImplementedError

    def norm(self, name: str, x: np.ndarray) -> np.ndarray:
        return self.layers.normalise(name, x, self.architecture.eps)

    def add_attention(self, block: str, x: np.ndarray, to: np.ndarray, starts: np.ndarray) -> None:
        qkv = self.layers.linear(f"{block}.qkv", x)
        mixed = self.layers.attend(qkv, starts, self.architecture.heads)
        self.layers.linear(f"{block}.out", mixed, add_to=to)

    def add_mlp(self, block: str, x: np.ndarray, to: np.ndarray) -> None:
        hidden = self.layers.linear(f"{block}.up", x, self.architecture.activation)
        self.layers.linear(f"{block}.down", hidden, add_to=to)

    def pre_norm_blocks(
        self, x: np.ndarray, starts: np.ndarray, read_rows: np.ndarray | None = None
    ) -> np.ndarray:
        """If only one row of each sequence is read, the last MLP sees only those."""
        for block in self.blocks:
            self.add_attention(block, self.norm(f"{block}.norm1", x), x, starts)
            if read_rows is not None and block == self.blocks[-1]:
                x = x[read_rows]
            self.add_mlp(block, self.norm(f"{block}.norm2", x), x)
        return self.norm("norm", x)

    def embed_patches(self, photos: Sequence[np.ndarray]) -> np.ndarray:
        """uint8 [size, size, 3] each, to [photos, patches, width]."""
        shape, patch = self.spec.preprocessing, self.architecture.patch
        assert shape is not None
        side, values = shape.size // patch, patch * patch * 3
        grid = np.stack(photos).reshape(-1, side, patch, side, patch * 3).swapaxes(2, 3)
        mean, std = (np.array(one * patch**2, np.float32) for one in (shape.mean, shape.std))
        x = np.zeros((len(photos) * side * side, values + -values % COLUMNS), np.float32)
        x[:, :values] = (grid.reshape(-1, values) / np.float32(255) - mean) / std
        tokens = self.layers.linear("patches", x)
        return tokens.reshape(len(photos), side * side, -1)


class Dinov2(Transformer):
    @staticmethod
    def read(source: Checkpoint, spec: EncoderSpec, architecture: Architecture) -> None:
        assert spec.preprocessing is not None
        source.patches("embeddings.patch_embeddings.projection")
        positions = source["embeddings.position_embeddings"][0]
        source.weights["class"] = source["embeddings.cls_token"][0, 0] + positions[0]
        side = spec.preprocessing.size // architecture.patch
        source.weights["positions"] = _resized_grid(positions[1:], side)
        for n, block in enumerate(source.blocks("encoder.layer.{}.")):
            gains = [f"{block}layer_scale{k}.lambda1" for k in (1, 2)]
            source.norm(f"{n}.norm1", f"{block}norm1")
            source.linear(f"{n}.qkv", *(f"{block}attention.attention.{part}" for part in _QKV))
            source.linear(f"{n}.out", f"{block}attention.output.dense", gain=gains[0])
            source.norm(f"{n}.norm2", f"{block}norm2")
            source.linear(f"{n}.up", f"{block}mlp.fc1")
            source.linear(f"{n}.down", f"{block}mlp.fc2", gain=gains[1])
        source.norm("norm", "layernorm")

    def __call__(self, prepared: Sequence[np.ndarray]) -> np.ndarray:
        patches = self.embed_patches(prepared) + self.weights["positions"]
        x = np.insert(patches, 0, self.weights["class"], axis=1)
        starts = starts_of([x.shape[1]] * len(x))
        return _unit(self.pre_norm_blocks(x.reshape(starts[-1], -1), starts, starts[:-1]))


class SiglipVision(Transformer):
    prefix = "vision_model."

    @staticmethod
    def read(source: Checkpoint, spec: EncoderSpec, architecture: Architecture) -> None:
        source.patches("embeddings.patch_embedding")
        _read_siglip_blocks(source, "post_layernorm")
        weight, bias = (source[f"head.attention.in_proj_{part}"] for part in ("weight", "bias"))
        width = weight.shape[1]
        source.weights["head.query"] = weight[:width] @ source["head.probe"][0, 0] + bias[:width]
        source.matrix("head.kv", weight[width:], bias[width:])
        source.linear("head.out", "head.attention.out_proj")
        source.norm("head.norm", "head.layernorm")
        source.linear("head.up", "head.mlp.fc1")
        source.linear("head.down", "head.mlp.fc2")

    def __call__(self, prepared: Sequence[np.ndarray]) -> np.ndarray:
        x = self.embed_patches(prepared) + self.weights["positions"]
        starts = starts_of([x.shape[1]] * len(x))
        tokens = self.pre_norm_blocks(x.reshape(starts[-1], -1), starts)
        pairs = np.split(self.layers.linear("head.kv", tokens), len(x))
        pooled = self.layers.linear("head.out", np.stack([*map(self._pool, pairs)]))
        self.add_mlp("head", self.norm("head.norm", pooled), pooled)
        return _unit(pooled)

    def _pool(self, pairs: np.ndarray) -> np.ndarray:
        """One learned query attends to a photo's keys and values."""
        query = self.weights["head.query"].reshape(self.architecture.heads, -1)
        keys, values = pairs.reshape(-1, 2, *query.shape).swapaxes(0, 1)
        scores = np.einsum("thd,hd->th", keys, query) / math.sqrt(query.shape[1])
        shares = np.exp(scores - scores.max(axis=0))
        return np.einsum("th,thd->hd", shares / shares.sum(axis=0), values).ravel()


class SiglipText(Transformer):
    """It is given each token's vector, since their table is too large to copy."""

    prefix = "text_model."

    @staticmethod
    def read(source: Checkpoint, spec: EncoderSpec, architecture: Architecture) -> None:
        _read_siglip_blocks(source, "final_layer_norm")
        source.linear("head", "head")

    def __call__(self, prepared: Sequence[np.ndarray]) -> np.ndarray:
        x = np.concatenate([one + self.weights["positions"][: len(one)] for one in prepared])
        starts = starts_of([len(one) for one in prepared])
        last = self.pre_norm_blocks(x, starts, starts[1:] - 1)
        return _unit(self.layers.linear("head", last))


class MeanBert(Transformer):
    @staticmethod
    def read(source: Checkpoint, spec: EncoderSpec, architecture: Architecture) -> None:
        first_type = source["embeddings.token_type_embeddings.weight"][0]
        source.weights["words"] = source["embeddings.word_embeddings.weight"]
        source.weights["positions"] = source["embeddings.position_embeddings.weight"] + first_type
        source.norm("norm", "embeddings.LayerNorm")
        for n, block in enumerate(source.blocks("encoder.layer.{}.")):
            source.linear(f"{n}.qkv", *(f"{block}attention.self.{part}" for part in _QKV))
            source.linear(f"{n}.out", f"{block}attention.output.dense")
            source.norm(f"{n}.norm1", f"{block}attention.output.LayerNorm")
            source.linear(f"{n}.up", f"{block}intermediate.dense")
            source.linear(f"{n}.down", f"{block}output.dense")
            source.norm(f"{n}.norm2", f"{block}output.LayerNorm")

    def __call__(self, prepared: Sequence[np.ndarray]) -> np.ndarray:
        starts = starts_of([len(tokens) for tokens in prepared])
        places = np.arange(starts[-1]) - np.repeat(starts[:-1], np.diff(starts))
        x = self.weights["words"][np.concatenate(prepared)] + self.weights["positions"][places]
        x = self.norm("norm", x)
        for block in self.blocks:
            self.add_attention(block, x, x, starts)
            x = self.norm(f"{block}.norm1", x)
            self.add_mlp(block, x, x)
            x = self.norm(f"{block}.norm2", x)
        return _unit(np.stack([tokens.sum(axis=0) for tokens in np.split(x, starts[1:-1])]))


def _read_siglip_blocks(source: Checkpoint, last_norm: str) -> None:
    source.weights["positions"] = source["embeddings.position_embedding.weight"]
    for n, block in enumerate(source.blocks("encoder.layers.{}.")):
        source.norm(f"{n}.norm1", f"{block}layer_norm1")
        source.linear(f"{n}.qkv", *(f"{block}self_attn.{part}_proj" for part in "qkv"))
        source.linear(f"{n}.out", f"{block}self_attn.out_proj")
        source.norm(f"{n}.norm2", f"{block}layer_norm2")
        source.linear(f"{n}.up", f"{block}mlp.fc1")
        source.linear(f"{n}.down", f"{block}mlp.fc2")
    source.norm("norm", last_norm)


def _resized_grid(positions: np.ndarray, side: int) -> np.ndarray:
    """A square grid's rows at another size, by torch's bicubic filter, whose A is −0.75."""
    before = math.isqrt(len(positions))
    centres = (np.arange(side) + 0.5) * before / side - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    gap = np.abs(taps - centres[:, None])
    near, far = (1.25 * gap - 2.25) * gap**2 + 1, -0.75 * (((gap - 5) * gap + 8) * gap - 4)
    picked = np.eye(before)[taps.clip(0, before - 1).astype(int)]
    resize = np.einsum("st,stb->sb", np.where(gap <= 1, near, far), picked)
    grid = positions.reshape(before, before, -1)
    resized = np.einsum("ia,jb,abd->ijd", resize, resize, grid, optimize=True)
    return resized.reshape(side * side, -1).astype(np.float32)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
