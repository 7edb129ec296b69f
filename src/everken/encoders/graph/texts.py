"""The BERT family, with the poolings and dense layers of sentence-transformers."""

from collections.abc import Sequence

import numpy as np
import onnx

from everken.encoders.graph.checkpoint import Weights
from everken.encoders.graph.layers import Block, Layers
from everken.encoders.graph.writer import Writer

_BERT = Block(
    "encoder.layer.{}.",
    query="attention.self.query",
    key="attention.self.key",
    value="attention.self.value",
    out="attention.output.dense",
    up="intermediate.dense",
    down="output.dense",
    norms=("attention.output.LayerNorm", "output.LayerNorm"),
)
_BLOCKS = {
    "mpnet": _BERT._replace(
        query="attention.attn.q",
        key="attention.attn.k",
        value="attention.attn.v",
        out="attention.attn.o",
        norms=("attention.LayerNorm", "output.LayerNorm"),
    ),
    "distilbert": Block(
        "transformer.layer.{}.",
        query="attention.q_lin",
        key="attention.k_lin",
        value="attention.v_lin",
        out="attention.out_lin",
        up="ffn.lin1",
        down="ffn.lin2",
        norms=("sa_layer_norm", "output_layer_norm"),
    ),
}
_OPERATORS = {"ReLU": "Relu", "GELU": "Gelu"}  # ONNX spells the other activations as torch does
_HIDDEN = -1e9

DenseLayer = tuple[Weights, str, bool]
"""Its weights, its activation, and whether it adds a residual."""


def text_graph(
    layers: Layers, poolings: Sequence[str], dense: Sequence[DenseLayer], dim: int, all_layers: bool
) -> onnx.ModelProto:
    """From `input_ids` and `attention_mask`, int64 [batch, tokens], padded on the right."""
    w, kind = layers.writer, layers.config["model_type"]
    ids, mask = (
        w.input(one, np.int64, "batch", "tokens") for one in ("input_ids", "attention_mask")
    )
    mask, length = w.Cast(mask, to=onnx.TensorProto.FLOAT), w.Shape(ids, start=1)
    places = w.Range(0, w.Squeeze(length), 1)
    hiding = w.Mul(w.Sub(1.0, mask), _HIDDEN)
    by_head = _relative_bias(layers, places) if kind == "mpnet" else np.zeros((layers.heads, 1, 1))
    bias = w.Add(w.Unsqueeze(hiding, [1, 2]), by_head)
    bias = w.Reshape(bias, w.Concat([-1], w.Shape(bias, start=2), axis=0))
    x = layers.tokens(_embedded(layers, ids, places))
    states = [x]
    for block in layers.blocks(_BLOCKS.get(kind, _BERT)):
        x = layers.norm(w.Add(x, layers.attention(x, block, length, bias=bias)), block.norms[0])
        x = layers.norm(w.Add(x, layers.mlp(x, block)), block.norms[1])
        states.append(x)
    x = w.Div(w.Sum(*states), float(len(states))) if all_layers else x
    tokens = layers.sequences(x, length)
    x = w.Concat(*(_pooled(w, mode, tokens, mask, hiding) for mode in poolings), axis=1)
    for layer in dense:
        x = _dense(layers, x, *layer)
    return layers.finish(w.Slice(x, [0], [dim], [1]), dim)


def _embedded(layers: Layers, ids: str, places: str) -> str:
    w, positions = layers.writer, layers["embeddings.position_embeddings.weight"]
    if (types := "embeddings.token_type_embeddings.weight") in layers:
        positions = positions + layers[types][0]
    if (kind := layers.config["model_type"]) not in ("bert", "distilbert"):
        # These count their places on from the padding token's number, and skip that token.
        padding = 1 if kind == "mpnet" else layers.config["pad_token_id"]
        counts = w.Cast(w.Not(w.Equal(ids, padding)), to=onnx.TensorProto.INT64)
        counts = w.Mul(counts, "attention_mask")
        places = w.Add(w.Mul(w.CumSum(counts, 1), counts), padding)
    words = w.Gather(layers["embeddings.word_embeddings.weight"], ids)
    return layers.norm(w.Add(words, w.Gather(positions, places)), "embeddings.LayerNorm")


def _relative_bias(layers: Layers, places: str) -> str:
    """[heads, tokens, tokens]. Of MPNet's 16 buckets each way, 8 are exact and 8 widen by √2."""
    w, far = layers.writer, 128
    gaps = np.arange(-far, far + 1)
    wide = 2 + np.log2(np.maximum(gaps**2, 1)).astype(int)
    buckets = np.where(abs(gaps) < 8, abs(gaps), wide.clip(max=15)) + 16 * (gaps > 0)
    found = w.Clip(w.Sub(places, w.Unsqueeze(places, [1])), -far, far)
    table = layers["encoder.relative_attention_bias.weight"][buckets].T
    return w.Gather(table, w.Add(found, far), axis=1)


def _pooled(w: Writer, mode: str, tokens: str, mask: str, hiding: str) -> str:
    if mode == "cls":
        return w.Gather(tokens, 0, axis=1)
    if mode == "max":
        return w.ReduceMax(w.Add(tokens, w.Unsqueeze(hiding, [2])), [1], keepdims=0)
    shares = w.Mul(w.CumSum(mask, 1), mask) if mode in ("weightedmean", "lasttoken") else mask
    if mode == "lasttoken":
        shares = w.Cast(w.Equal(shares, w.ReduceSum(mask, [1])), to=onnx.TensorProto.FLOAT)
    total = w.ReduceSum(shares, [1])
    shares = w.Div(shares, w.Sqrt(total) if mode == "mean_sqrt_len_tokens" else total)
    return w.Squeeze(w.MatMul(w.Unsqueeze(shares, [1]), tokens), [1])


def _dense(layers: Layers, x: str, weights: Weights, activation: str, residual: bool) -> str:
    w, weight = layers.writer, weights["linear.weight"]
    y = layers.affine(x, weight, weights.get("linear.bias", np.zeros(len(weight))))
    y = getattr(w, _OPERATORS.get(activation, activation))(y)
    if residual and weight.shape[0] != weight.shape[1]:
        x = w.MatMul(x, weights["residual.weight"].T)
    return w.Add(y, x) if residual else y
