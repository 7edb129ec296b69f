"""A checkpoint's settings and weights, and whether everken knows their architecture."""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load

from everken.encoders.files.pretrained import CONFIG, INDEX, WEIGHTS, read_json, reading
from everken.errors import EverkenError

Weights = Mapping[str, np.ndarray]

TUNING_VERSION = 1
VOCABULARY = "text_model.embeddings.token_embedding.weight"
"""That of SigLIP's text side."""
ACTIVATIONS = {
    "gelu": ("Gelu", {}),
    "gelu_new": ("Gelu", {"approximate": "tanh"}),
    "gelu_pytorch_tanh": ("Gelu", {"approximate": "tanh"}),
    "relu": ("Relu", {}),
}

# A config may leave out what transformers takes by default.
_USUAL = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-12,
    "image_size": 224,
    "pad_token_id": 1,
}
_SIGLIP = {"hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6, "max_position_embeddings": 64}
_DEFAULTS: dict[str, dict[str, Any]] = {"dinov2": {"layer_norm_eps": 1e-6}, "siglip": _SIGLIP}
_DISTILBERT = {
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "activation": "hidden_act",
}
# Any other value makes another architecture.
_FIXED = {
    "use_swiglu_ffn": False,
    "vision_use_head": True,
    "num_channels": 3,
    "pooler_act": "tanh",
    "is_decoder": False,
    "relative_attention_num_buckets": 32,
    "position_embedding_type": "absolute",
}
# One weight of each architecture. What stands before it, such as `vit.`, stands before them all.
_LANDMARKS = {
    "vit": "encoder.layer.0.layernorm_before.weight",
    "dinov2": "encoder.layer.0.attention.attention.query.weight",
    "siglip": "vision_model.head.probe",
    **dict.fromkeys(
        ("bert", "roberta", "xlm-roberta", "camembert", "mpnet", "distilbert"),
        "embeddings.word_embeddings.weight",
    ),
}
_MOST_WEIGHTS = 450_000_000  # in float32, more would not fit ONNX's limit of 2 GB


class Checkpoint(Weights):
    """Float32 weights by their names in the files. Each is read when it is asked for."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files: dict[str, Any] = {}
        self._tuned: dict[str, np.ndarray] = {}
        with reading(folder):
            shards = read_json(folder / INDEX).get("weight_map", {}).values()
            for name in [WEIGHTS] if (folder / WEIGHTS).exists() else sorted(set(shards)):
                file = safe_open(folder / Path(name).name, "numpy")
                self._files |= dict.fromkeys(file.keys(), file)

    def __getitem__(self, name: str) -> np.ndarray:
        if name in self._tuned:
            return self._tuned[name]
        return self._file_of(name).get_tensor(name).astype(np.float32, copy=False)

    def __contains__(self, name: object) -> bool:
        return name in self._files

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)

    def tune(self, tuning: bytes) -> None:
        """Add a tuning's changes: each `NAME` as it is, and each `NAME.up` times `NAME.down`."""
        with reading("the tuning"):
            header = json.loads(tuning[8 : 8 + int.from_bytes(tuning[:8], "little")])
            if int(header.get("__metadata__", {}).get("everken_tuning", 1)) > TUNING_VERSION:
                raise EverkenError("the tuning was written by a newer everken; upgrade to use it")
            parts = {name: part.astype(np.float64) for name, part in load(tuning).items()}
            for name in {name.removesuffix(".up").removesuffix(".down") for name in parts}:
                change = (
                    parts[name] if name in parts else parts[f"{name}.up"] @ parts[f"{name}.down"]
                )
                if name not in self or self.shape(name) != list(change.shape):
                    raise EverkenError(f"the tuning does not fit this encoder's weights, at {name}")
                self._tuned[name] = (self[name] + change).astype(np.float32)

    def shape(self, name: str) -> list[int]:
        return self._files[name].get_slice(name).get_shape()

    def rows(self, name: str, numbers: list[int]) -> np.ndarray:
        """Some rows of a table that is too large to read whole."""
        table = self._file_of(name).get_slice(name)
        rows = {n: table[n : n + 1] for n in set(numbers)}
        return np.concatenate([rows[n] for n in numbers]).astype(np.float32)

    def _file_of(self, name: str) -> Any:
        import ml_dtypes  # noqa: F401  (it teaches NumPy bfloat16, and is slow to import)

        return self._files[name]


def read_config(folder: Path, part: str = "vision_config") -> dict[str, Any]:
    """With the defaults filled in. Of an image-text model it gives that `part`."""
    config = read_json(folder / CONFIG)
    kind = config.get("model_type")
    own = {_DISTILBERT.get(key, key): value for key, value in (config.get(part) or config).items()}
    own["model_type"] = kind
    return _USUAL | _DEFAULTS.get(kind, {}) | own


def prefix_of(config: dict[str, Any], weights: Weights) -> str | None:
    """What the names of its weights begin with. None if they are not those of its architecture."""
    landmark = _LANDMARKS[config["model_type"]]
    return next((name.removesuffix(landmark) for name in weights if name.endswith(landmark)), None)


def is_known(folder: Path) -> bool:
    """Whether everken can write this checkpoint's graph. Any other needs torch."""
    with reading(folder):
        configs = [read_config(folder, part) for part in ("vision_config", "text_config")]
        for config in configs:
            if config["model_type"] not in _LANDMARKS or config["hidden_act"] not in ACTIVATIONS:
                return False
            if any(config.get(key, usual) != usual for key, usual in _FIXED.items()):
                return False
    weights = Checkpoint(folder)
    sizes = [0, 0]  # an image-text model's two sides are graphs of their own
    for name in weights:
        sizes[name.startswith("text_model.")] += math.prod(weights.shape(name))
    return prefix_of(configs[0], weights) is not None and max(sizes) < _MOST_WEIGHTS
