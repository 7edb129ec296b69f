"""The files of a model that transformers or sentence-transformers saved."""

import json
from pathlib import Path
from typing import Any

from everken.encoders.files.cache import remembered_hash
from everken.errors import EverkenError, cause

CONFIG, MODULES, TOKENIZER = "config.json", "modules.json", "tokenizer.json"
TOKENIZER_SETTINGS = "tokenizer_config.json"
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
PROCESSORS = ("preprocessor_config.json", "processor_config.json")
MODEL_CARD, MODEL_SETTINGS = "README.md", "config_sentence_transformers.json"
# Early releases named this file after the architecture.
TRANSFORMER_SETTINGS = [
    f"sentence_{family}_config.json"
    for family in ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
]
# Patterns for all else that everken reads.
OTHER_FILES = [
    *(*PROCESSORS, INDEX, MODULES, MODEL_CARD, *TRANSFORMER_SETTINGS),
    *(MODEL_SETTINGS, TOKENIZER_SETTINGS, TOKENIZER),
    *(f"[0-9]_*/{CONFIG}", f"[0-9]_Dense/{WEIGHTS}"),
]


def weight_files(folder: Path) -> list[Path]:
    """Those that a whole snapshot has. An index cannot point outside the folder."""
    index = read_json(folder / INDEX)
    names = {Path(file).name for file in index["weight_map"].values()} if index else {WEIGHTS}
    return [folder / name for name in sorted(names)]


def has_processor(folder: Path) -> bool:
    """timm keeps its preprocessing in the model's own configuration."""
    named = any((folder / name).exists() for name in PROCESSORS)
    return named or "pretrained_cfg" in read_json(folder / CONFIG)


def read_json(path: Path) -> Any:
    """An empty dictionary if there is no such file."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise EverkenError(f"{path}: cannot be read ({cause(error)})") from error


def weight_hashes(name: str, folder: Path) -> list[str]:
    weights = sorted(folder.glob("model*.safetensors"))
    if not weights:
        raise EverkenError(f"{name}: holds no model.safetensors, and everken loads no pickles")
    try:
        return [remembered_hash(path) for path in weights]
    except OSError as error:
        raise EverkenError(f"{error.filename}: {cause(error)}") from error
