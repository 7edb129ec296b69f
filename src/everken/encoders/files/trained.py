"""Reading the folder of an encoder that everken trained."""

import json
from pathlib import Path
from typing import Any

from everken.encoders.files.pretrained import reading
from everken.encoders.spec import EncoderSpec, Preprocessing, file_hash, fingerprint_of
from everken.errors import EverkenError, cause

FOLDER_VERSION = 1
SETTINGS, WEIGHTS = "encoder.json", "weights.safetensors"


def holds_trained_encoder(name: str) -> bool:
    return (Path(name) / SETTINGS).exists()


def read_settings(folder: Path) -> dict[str, Any]:
    return json.loads((folder / SETTINGS).read_text(encoding="utf-8-sig"))


def identify_folder(name: str, folder: Path) -> EncoderSpec:
    with reading(folder / SETTINGS):
        record = read_settings(folder)
        if record["version"] > FOLDER_VERSION:
            raise EverkenError(f"{folder}: written by a newer everken; upgrade to use it")
        preprocessing = Preprocessing(**record["preprocessing"])
        prior = record["prior"] and [record["prior"]["shape"], record["prior"]["rate"]]
        settings = [record["architecture"], preprocessing.basics(), prior, record["head_settings"]]
        return EncoderSpec(
            name,
            "folder",
            fingerprint_of(file_hash(folder / WEIGHTS), *settings),
            record["dim"],
            preprocessing,
            head=record["head"],
            prior=prior,
            head_settings=record["head_settings"],
        )


def load_backbone(folder: Path) -> Any:
    """The network in evaluation mode, from normalised [N, C, H, W] to [N, D]."""
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    from everken.nets.backbones import build_backbone

    try:
        backbone = build_backbone(read_settings(folder)["architecture"])
        backbone.load_state_dict(load_file(folder / WEIGHTS))
    except (SafetensorError, RuntimeError, TypeError, KeyError) as error:
        raise EverkenError(f"{folder}: the weights cannot be loaded ({cause(error)})") from error
    return backbone.eval()
