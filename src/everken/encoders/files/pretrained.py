"""The files of a model that transformers or sentence-transformers saved."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from everken.encoders.files.cache import remembered_hash
from everken.encoders.spec import Preprocessing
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


def is_whole(folder: Path) -> bool:
    """Another program may have fetched only some of the files."""
    index = read_json(folder / INDEX)
    weights = index["weight_map"].values() if index else [WEIGHTS]
    needed = [folder / Path(file).name for file in set(weights)]  # none outside the folder
    if (folder / MODULES).exists() and not has_processor(folder):
        modules = read_json(folder / MODULES)
        needed += [folder / m["path"] / CONFIG for m in modules if m["type"].endswith("Pooling")]
    elif not has_processor(folder):
        return False
    return all(path.exists() for path in needed)


def has_processor(folder: Path) -> bool:
    """timm keeps its preprocessing in the model's own configuration."""
    named = any((folder / name).exists() for name in PROCESSORS)
    return named or "pretrained_cfg" in read_json(folder / CONFIG)


@contextmanager
def reading(where: Path | str) -> Iterator[None]:
    """Any fault in an encoder's files becomes one line."""
    try:
        yield
    except OSError as error:
        raise EverkenError(f"{error.filename or where}: {cause(error)}") from error
    except (ValueError, TypeError, KeyError, AttributeError, SafetensorError) as error:
        raise EverkenError(f"{where}: damaged or incomplete ({error})") from error


def read_json(path: Path) -> Any:
    """An empty dictionary if there is no such file."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise EverkenError(f"{path}: cannot be read ({cause(error)})") from error


def plain_preprocessing(folder: Path) -> Preprocessing | None:
    """The side, mean and deviation that a processor's file names, its other settings aside.

    Version 1 did just this with every backbone, so it is the base of every fingerprint.
    """
    if not (folder / PROCESSORS[0]).exists():
        return None
    processor = read_json(folder / PROCESSORS[0])
    try:
        size = processor.get("crop_size") or processor.get("size") or 224
        side = int(size if isinstance(size, int) else min(filter(None, size.values())))
    except (ValueError, TypeError, AttributeError):
        return None
    mean, std = processor.get("image_mean", [0.0] * 3), processor.get("image_std", [1.0] * 3)
    return Preprocessing(side, 3, mean, std)


def weight_hashes(name: str, folder: Path) -> list[str]:
    weights = sorted(folder.glob("model*.safetensors"))
    if not weights:
        raise EverkenError(f"{name}: holds no model.safetensors, and everken loads no pickles")
    with reading(name):
        return [remembered_hash(path) for path in weights]
