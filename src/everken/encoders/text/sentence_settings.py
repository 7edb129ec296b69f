"""Reading the settings of a model saved by sentence-transformers, without that package."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from everken.encoders.files import hub
from everken.encoders.files.pretrained import (
    CONFIG,
    MODEL_CARD,
    MODEL_SETTINGS,
    MODULES,
    TOKENIZER,
    TOKENIZER_SETTINGS,
    TRANSFORMER_SETTINGS,
    read_json,
    reading,
)
from everken.encoders.spec import TextSettings
from everken.errors import EverkenError

# In the order that sentence-transformers joins them.
POOLINGS = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}
ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "Sigmoid")
# E5's settings name no prompt. Only its model card asks for one.
_E5_PREFIX = "query: "
_E5_CARD = b'Use "query: " prefix if you want to use embeddings as features'
_E5_ON_THE_HUB = re.compile(r"/.*\be5-(small|base|large)(?!.*instruct)", re.IGNORECASE)


@dataclass(frozen=True)
class Dense:
    path: str
    activation: str
    residual: bool


@dataclass(frozen=True)
class Layout:
    """A transformer, then its poolings side by side, then any dense layers."""

    poolings: list[str]
    dense: list[Dense]
    dim: int
    """The width that the model asks for, to which the last layer's output is cut."""


def read_layout(name: str, folder: Path) -> Layout:
    with reading(name):
        return _read_layout(name, folder)


def _read_layout(name: str, folder: Path) -> Layout:
    modules = read_json(folder / MODULES)
    kinds = " ".join(module["type"].rpartition(".")[2] for module in modules)
    if not re.fullmatch("Transformer Pooling( Dense)*( Normalize)?", kinds) or modules[0]["path"]:
        raise EverkenError(
            f"{name}: everken runs a transformer with pooling and dense layers, not {kinds}"
        )
    pooling = read_json(folder / modules[1]["path"] / CONFIG)
    poolings = _poolings(pooling)
    if not poolings or not set(poolings) <= set(POOLINGS.values()):
        raise EverkenError(f"{name}: everken does not know its pooling, {poolings}")
    dim = len(poolings) * (
        pooling.get("embedding_dimension") or pooling["word_embedding_dimension"]
    )
    dense = []
    for module in modules[2 : 2 + kinds.count("Dense")]:
        layer = read_json(folder / module["path"] / CONFIG)
        dim, activation = layer["out_features"], layer["activation_function"].rpartition(".")[2]
        if activation not in ACTIVATIONS:
            raise EverkenError(f"{name}: everken does not know its activation, {activation}")
        dense.append(Dense(module["path"], activation, bool(layer.get("use_residual"))))
    asked = read_json(folder / MODEL_SETTINGS).get("truncate_dim") or dim
    return Layout(poolings, dense, min(dim, asked))


def _poolings(config: dict[str, Any]) -> list[str]:
    if modes := config.get("pooling_mode"):
        return [modes] if isinstance(modes, str) else list(modes)
    return [mode for flag, mode in POOLINGS.items() if config.get(f"pooling_mode_{flag}")]


def read_text_settings(name: str, folder: Path) -> TextSettings:
    """For a new model. A stored one keeps those in its spec."""
    files = (read_json(folder / file) for file in TRANSFORMER_SETTINGS)
    settings: dict[str, Any] = next(filter(None, files), {})
    # The tokenizer has its own settings, then those for loading it, then those for each call.
    loading = settings.get("tokenizer_args") or settings.get("processor_kwargs") or {}
    tokenizer = read_json(folder / TOKENIZER_SETTINGS) | loading
    calling = settings.get("processing_kwargs") or {}
    calling = (calling.get("text") or {}) | (calling.get("common") or {})
    if others := sorted(set(calling) - {"max_length", "truncation", "padding"}):
        raise EverkenError(f"{name}: everken cannot follow its tokenizer's setting {others[0]}")
    positions = read_json(folder / CONFIG).get("max_position_embeddings") or 512
    max_tokens = (
        calling.get("max_length")
        or loading.get("model_max_length")
        or settings.get("max_seq_length")
        or int(min(positions, tokenizer.get("model_max_length") or positions))
    )
    saved = read_json(folder / TOKENIZER).get("truncation") or {}
    side = tokenizer.get("truncation_side") or saved.get("direction", "right")
    pooling = folder / read_json(folder / MODULES)[1]["path"] / CONFIG
    prefix = _prefix(name, folder)
    if prefix and not read_json(pooling).get("include_prompt", True):
        raise EverkenError(f"{name}: everken cannot leave its prompt out of the pooling")
    lowercase = bool(settings.get("do_lower_case"))
    return TextSettings(max_tokens, prefix, lowercase, keeps_end=side.lower() == "left")


def _prefix(name: str, folder: Path) -> str:
    """The model's prompt for classification, or else its default one."""
    settings = read_json(folder / MODEL_SETTINGS)
    prompts = {key.lower(): text for key, text in (settings.get("prompts") or {}).items()}
    default = (settings.get("default_prompt_name") or "").lower()
    prompt = prompts.get("classification") or prompts.get(default)
    return prompt or (_E5_PREFIX if _is_e5(name, folder) else "")


def _is_e5(name: str, folder: Path) -> bool:
    """The Hub's cache need not hold the card. A folder's name says nothing of what is in it."""
    if hub.revision_of(name, folder) and _E5_ON_THE_HUB.search(name):
        return True
    card = folder / MODEL_CARD
    return card.is_file() and _E5_CARD in card.read_bytes()
