"""The encoder folder, by which a trained network reaches the classifier."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from everken.encoders.spec import (
    NEWEST_DECODING,
    EncoderSpec,
    Preprocessing,
    file_hash,
    fingerprint_of,
    with_fit,
)
from everken.errors import EverkenError, cause
from everken.files import replacing
from everken.maths.gamma import Prior

FOLDER_VERSION = 1
SETTINGS, WEIGHTS = "encoder.json", "weights.safetensors"


def save_encoder(
    folder: Path | str,
    weights: Mapping[str, Any],
    *,
    architecture: Mapping[str, Any],
    size: int,
    channels: int,
    dim: int,
    mean: Sequence[float],
    std: Sequence[float],
    prior: Prior | None,
    head: str = "gemcl",
    head_settings: Mapping[str, Any] | None = None,
    about: Mapping[str, Any] | None = None,
) -> None:
    """Write the `weights` of a `build_backbone(architecture)` with all that using it needs."""
    from safetensors.torch import save

    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    record = {
        "version": FOLDER_VERSION,
        "architecture": architecture,
        "dim": dim,
        "preprocessing": {
            "size": size,
            "channels": channels,
            "mean": [float(value) for value in mean],
            "std": [float(value) for value in std],
        },
        "prior": prior and {"shape": float(prior.shape), "rate": float(prior.rate)},
        "head": head,
        "head_settings": head_settings or {},
        "about": about or {},
    }
    tensors = {name: value.detach().cpu().contiguous().clone() for name, value in weights.items()}
    files = {WEIGHTS: save(tensors), SETTINGS: (json.dumps(record, indent=2) + "\n").encode()}
    for name, content in files.items():
        with replacing(folder / name) as file:
            file.write(content)


def read_settings(folder: Path) -> dict[str, Any]:
    return json.loads((folder / SETTINGS).read_text(encoding="utf-8-sig"))


def identify_folder(name: str, folder: Path, fit: str) -> EncoderSpec:
    try:
        record = read_settings(folder)
        if record["version"] > FOLDER_VERSION:
            raise EverkenError(f"{folder}: written by a newer everken; upgrade to use it")
        preprocessing = Preprocessing(**record["preprocessing"], fit=fit, decoding=NEWEST_DECODING)
        prior = record["prior"] and [record["prior"]["shape"], record["prior"]["rate"]]
        settings = [record["architecture"], preprocessing.basics(), prior, record["head_settings"]]
        return EncoderSpec(
            name,
            "folder",
            with_fit(fingerprint_of(file_hash(folder / WEIGHTS), *settings), fit),
            record["dim"],
            preprocessing,
            head=record["head"],
            prior=prior,
            head_settings=record["head_settings"],
        )
    except OSError as error:
        raise EverkenError(f"{error.filename}: {cause(error)}") from error
    except (ValueError, TypeError, KeyError) as error:
        raise EverkenError(f"{folder / SETTINGS}: damaged or incomplete ({error})") from error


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
