"""Writing the encoder folder, by which a trained network reaches the classifier."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from safetensors.torch import save

from everken.encoders.files.trained import FOLDER_VERSION, SETTINGS, WEIGHTS
from everken.files import replacing
from everken.maths.gamma import Prior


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
