"""Reading the settings of a model saved by sentence-transformers, without that package."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from everken.encoders import hub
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
# E5's files name no prompt. Its model card asks for this one when embeddings are features.
_E5, _E5_PREFIX = re.compile(r"\be5-(small|base|large)(?!.*instruct)", re.IGNORECASE), "query: "


@dataclass(frozen=True)
class Dense:
    path: str
    activation: str


@dataclass(frozen=True)
class Layout:
    """A transformer, then its poolings side by side, then any dense layers."""

    poolings: list[str]
    dense: list[Dense]
    dim: int
    max_tokens: int
    lowercase: bool


def read_layout(name: str, folder: Path) -> Layout:
    try:
        return _read_layout(name, folder)
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise EverkenError(f"{name}: its settings are damaged or incomplete ({error})") from error


def _read_layout(name: str, folder: Path) -> Layout:
    modules = hub.read_json(folder / hub.MODULES)
    kinds = " ".join(module["type"].rpartition(".")[2] for module in modules)
    if not re.fullmatch("Transformer Pooling( Dense)*( Normalize)?", kinds) or modules[0]["path"]:
        raise EverkenError(
            f"{name}: everken runs a transformer with pooling and dense layers, not {kinds}"
        )
    pooling = hub.read_json(folder / modules[1]["path"] / hub.CONFIG)
    poolings = _poolings(pooling)
    if not poolings or not set(poolings) <= set(POOLINGS.values()):
        raise EverkenError(f"{name}: everken does not know its pooling, {poolings}")
    if not pooling.get("include_prompt", True) and prefix_of(name, folder):
        raise EverkenError(f"{name}: everken cannot leave its prompt out of the pooling")
    dim = len(poolings) * (
        pooling.get("embedding_dimension") or pooling["word_embedding_dimension"]
    )
    dense = []
    for module in modules[2 : 2 + kinds.count("Dense")]:
        layer = hub.read_json(folder / module["path"] / hub.CONFIG)
        dim, activation = layer["out_features"], layer["activation_function"].rpartition(".")[2]
        if activation not in ACTIVATIONS:
            raise EverkenError(f"{name}: everken does not know its activation, {activation}")
        dense.append(Dense(module["path"], activation))
    settings = hub.read_json(folder / "sentence_bert_config.json")
    max_tokens = settings.get("max_seq_length") or _longest_input(folder)
    return Layout(poolings, dense, dim, max_tokens, bool(settings.get("do_lower_case")))


def _poolings(config: dict[str, Any]) -> list[str]:
    if modes := config.get("pooling_mode"):
        return [modes] if isinstance(modes, str) else list(modes)
    return [mode for flag, mode in POOLINGS.items() if config.get(f"pooling_mode_{flag}")]


def _longest_input(folder: Path) -> int:
    positions = hub.read_json(folder / hub.CONFIG).get("max_position_embeddings") or 512
    tokenizer = hub.read_json(folder / "tokenizer_config.json")
    return int(min(positions, tokenizer.get("model_max_length") or positions))


def prefix_of(name: str, folder: Path) -> str:
    """The model's prompt for classification, or else its default one."""
    settings = hub.read_json(folder / "config_sentence_transformers.json")
    prompts = {key.lower(): text for key, text in (settings.get("prompts") or {}).items()}
    default = (settings.get("default_prompt_name") or "").lower()
    prompt = prompts.get("classification") or prompts.get(default)
    return prompt or (_E5_PREFIX if _E5.search(Path(name).name) else "")
