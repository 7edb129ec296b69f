"""ViT, DINOv2 and SigLIP, with SigLIP's text side."""

import math

import numpy as np
import onnx

from everken.encoders.graph.layers import Block, Layers
from everken.encoders.spec import Preprocessing

_VIT = Block(
    "encoder.layer.{}.",
    query="attention.attention.query",
    key="attention.attention.key",
    value="attention.attention.value",
    out="attention.output.dense",
    up="intermediate.dense",
    down="output.dense",
    norms=("layernorm_before", "layernorm_after"),
)
_DINOV2 = _VIT._replace(
    up="mlp.fc1",
    down="mlp.fc2",
    norms=("norm1", "norm2"),
    gains=("layer_scale1.lambda1", "layer_scale2.lambda1"),
)
_SIGLIP = Block(
    "vision_model.encoder.layers.{}.",
    query="self_attn.q_proj",
    key="self_attn.k_proj",
    value="self_attn.v_proj",
    out="self_attn.out_proj",
    up="mlp.fc1",
    down="mlp.fc2",
    norms=("layer_norm1", "layer_norm2"),
)


def photo_graph(layers: Layers, photos: Preprocessing, dim: int) -> onnx.ModelProto:
    """From `pixels`, uint8 [batch, size, size, 3]."""
    # A fine texture takes the first block to four times the range of ordinary photos.
    layers.unbounded = (_VIT.path.format(0), _SIGLIP.path.format(0))
    network = _siglip if layers.config["model_type"] == "siglip" else _with_class_token
    return layers.finish(network(layers, photos), dim)


def names_graph(layers: Layers, length: int, dim: int) -> onnx.ModelProto:
    """From each token's row of the vocabulary, which is too large to copy into the cache."""
    w, positions = layers.writer, layers["text_model.embeddings.position_embedding.weight"]
    width = positions.shape[1]
    x = w.Add(w.input("vectors", np.float32, "batch", length, width), positions[:length])
    block = _SIGLIP._replace(path="text_model.encoder.layers.{}.")
    x = layers.pre_norm_blocks(layers.tokens(x), block, length, only=-1)
    x = layers.linear(layers.norm(x, "text_model.final_layer_norm"), "text_model.head")
    return layers.finish(x, dim)


def add_vocabulary(names: onnx.ModelProto, vocabulary: np.ndarray) -> None:
    """Make `names_graph` read `input_ids`, and so stand alone."""
    graph, vectors = names.graph, names.graph.input[0]
    graph.initializer.append(onnx.numpy_helper.from_array(vocabulary, "vocabulary"))
    graph.node.insert(0, onnx.helper.make_node("Gather", ["vocabulary", "input_ids"], ["vectors"]))
    vectors.name, vectors.type.tensor_type.elem_type = "input_ids", onnx.TensorProto.INT64
    vectors.type.tensor_type.shape.dim.pop()


def _patches(layers: Layers, photos: Preprocessing, name: str) -> tuple[str, int]:
    """[batch, side², width], and that side. A convolution over whole patches is a linear layer."""
    w, weight = layers.writer, layers[f"{name}.weight"].transpose(0, 2, 3, 1)
    side, rest = divmod(photos.size, patch := weight.shape[1])
    x = w.input("pixels", np.uint8, "batch", photos.size, photos.size, 3)
    x = w.Slice(x, [0, 0], [-rest, -rest], [1, 2]) if rest else x
    x = w.Gather(x, [2, 1, 0], axis=3) if photos.bgr else x
    x = w.Transpose(w.Reshape(x, [-1, side, patch, side, patch * 3]), perm=[0, 1, 3, 2, 4])
    x = w.Cast(w.Reshape(x, [-1, side**2, patch**2 * 3]), to=onnx.TensorProto.FLOAT)
    mean, std = (np.resize(one, patch**2 * 3) * 255.0 for one in (photos.mean, photos.std))
    weight = weight.reshape(len(weight), -1) / std
    return layers.affine(w.Sub(x, mean), weight, layers[f"{name}.bias"]), side


def _with_class_token(layers: Layers, photos: Preprocessing) -> str:
    w, is_vit = layers.writer, layers.config["model_type"] == "vit"
    x, side = _patches(layers, photos, "embeddings.patch_embeddings.projection")
    positions = layers["embeddings.position_embeddings"][0]
    first = layers["embeddings.cls_token"][0] + positions[:1]
    positions = np.concatenate([first, _resized_grid(positions[1:], side)])
    x = layers.tokens(w.Add(w.Pad(x, [0, 1, 0, 0, 0, 0]), positions))
    x = layers.pre_norm_blocks(x, _VIT if is_vit else _DINOV2, len(positions), only=0)
    x = layers.norm(x, "layernorm")
    return w.Tanh(layers.linear(x, "pooler.dense")) if "pooler.dense.weight" in layers else x


def _siglip(layers: Layers, photos: Preprocessing) -> str:
    w, head = layers.writer, _SIGLIP._replace(path="vision_model.head.").numbered(0)
    x, side = _patches(layers, photos, "vision_model.embeddings.patch_embedding")
    x = layers.tokens(w.Add(x, layers["vision_model.embeddings.position_embedding.weight"]))
    x = layers.norm(layers.pre_norm_blocks(x, _SIGLIP, side**2), "vision_model.post_layernorm")
    x = _attention_pooling(layers, layers.sequences(x, side**2), head.path)
    return w.Add(x, layers.mlp(x, head, f"{head.path}layernorm", few=True))


def _attention_pooling(layers: Layers, x: str, path: str) -> str:
    """The one query is a constant. So it joins the keys' weights, and values follow the mixing."""
    w, heads = layers.writer, layers.heads
    weights, biases = (layers[f"{path}attention.in_proj_{part}"] for part in ("weight", "bias"))
    width = weights.shape[1]
    to_query, to_key, to_value = weights.astype(np.float64).reshape(3, heads, -1, width)
    query = to_query @ layers[f"{path}probe"][0, 0] + biases[:width].reshape(heads, -1)
    to_scores = np.einsum("hd,hdw->wh", query, to_key) / math.sqrt(width // heads)
    shares = w.Softmax(w.Transpose(w.MatMul(x, to_scores), perm=[0, 2, 1]))
    values = w.MatMul(w.Unsqueeze(w.MatMul(shares, x), [2]), to_value.swapaxes(1, 2))
    values = w.Add(w.Reshape(values, [-1, width]), biases[-width:])
    return layers.linear(values, f"{path}attention.out_proj")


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
    return np.einsum("ia,jb,abd->ijd", resize, resize, grid, optimize=True).reshape(side**2, -1)
