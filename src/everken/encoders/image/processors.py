"""Learning what a transformers image processor does, by running it on made-up photos.

Its file does not say: each class has its own defaults, and ignores some settings.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import transformers
from PIL import Image

from everken.encoders.files.pretrained import CONFIG, PROCESSORS, read_json
from everken.encoders.image.encoder import photo_pixels
from everken.encoders.runtimes.loading import loading
from everken.encoders.spec import Preprocessing
from everken.errors import EverkenError

Process = Callable[[Image.Image], np.ndarray]
"""A photo to the network's input, [H, W, C]."""

_FILTERS = ("bicubic", "bilinear", "nearest", "lanczos", "box", "hamming")
# In grey levels, on average. Resizing libraries round apart by less, and two filters by far more.
_TOLERANCE = 0.5


def match_processor(name: str, folder: Path, plain: Preprocessing | None) -> Preprocessing:
    """Settings that give the processor's own result on square photos.

    The exception is a processor that differs from `plain` only by trimming a margin. Models of
    such a backbone have always kept the whole square, and new ones must merge with them.
    """
    with loading(name, "run its image processor"):
        processor = _load(folder)
        found = _search(_as_function(processor), processor)
    if found is None:
        raise EverkenError(f"{name}: everken cannot reproduce what its image processor does")
    if plain is not None and _same_numbers(found, plain):
        found = replace(found, mean=plain.mean, std=plain.std)
    return plain if plain is not None and replace(found, margin=None) == plain else found


def _same_numbers(one: Preprocessing, other: Preprocessing) -> bool:
    pairs = ((one.mean, other.mean), (one.std, other.std))
    return all(b is not None and np.allclose(a, b, rtol=1e-4, atol=1e-5) for a, b in pairs)


def _load(folder: Path) -> Any:
    if read_json(folder / CONFIG).get("model_type", "").startswith("dinov3"):
        # Its own class needs torchvision, and takes the same steps as this one.
        settings = read_json(folder / PROCESSORS[0])
        steps = ("size", "resample", "image_mean", "image_std", "rescale_factor")
        return transformers.ViTImageProcessor(**{k: settings[k] for k in steps if k in settings})
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    # Pillow's resizing, whether or not torchvision is installed.
    return AutoImageProcessor.from_pretrained(folder, use_fast=False, trust_remote_code=False)


def _as_function(processor: Any) -> Process:
    # One that leaves sizing to its caller still names the size that the network wants.
    sizes_photos = getattr(processor, "do_resize", True) or processor.do_center_crop
    options = {} if sizes_photos else {"do_resize": True}

    def process(photo: Image.Image) -> np.ndarray:
        output = processor(photo, return_tensors="pt", **options)
        values = output["pixel_values"][0].numpy().astype(np.float64)
        if "spatial_shapes" not in output:
            return np.moveaxis(values, 0, -1)
        (rows, columns), patch = output["spatial_shapes"][0].tolist(), processor.patch_size
        grid = values[: rows * columns].reshape(rows, columns, patch, patch, -1)
        return grid.swapaxes(1, 2).reshape(rows * patch, columns * patch, -1)

    return process


def _search(process: Process, processor: Any) -> Preprocessing | None:
    black, white, red = (
        process(Image.new("RGB", (256, 256), c)) for c in ("black", "white", "red")
    )
    size = len(black)
    if black.shape != (size, size, 3):
        return None
    # Solve (value / 255 − mean) / std for the two flat photos.
    black, white, red = (flat[size // 2, size // 2] for flat in (black, white, red))
    if np.any(white <= black):
        return None
    std = 1 / (white - black)
    bgr = bool(red[2] > black[2])
    base = Preprocessing(size, 3, _rounded(-black * std), _rounded(std), bgr=bgr)
    rng = np.random.default_rng(0)
    sides = (math.ceil(1.7 * size), math.ceil(0.8 * size))
    noise = [Image.fromarray(rng.integers(256, size=(n, n, 3), dtype=np.uint8)) for n in sides]
    trials = [(photo, process(photo)) for photo in noise]
    for margin in _margins(processor, size):
        for resample in _FILTERS:
            candidate = replace(base, margin=margin, resample=resample)
            if all(_reproduces(candidate, *trial) for trial in trials):
                return candidate
    return None


def _rounded(values: np.ndarray) -> list[float]:
    """Float32's noise must not reach a fingerprint."""
    return [float(f"{round(value, 7):.5g}") + 0.0 for value in values]


def _margins(processor: Any, size: int) -> list[list[int] | None]:
    """Those that the processor's settings suggest. An odd pixel may go to either side."""
    settings = processor.to_dict()
    named = settings.get("size") or {}
    sides = [named] if isinstance(named, int) else list(filter(None, dict(named).values()))
    share = settings.get("crop_pct") or settings.get("data_config", {}).get("crop_pct") or 0.875
    sides += [int(side / share) for side in (size, *sides)]
    margins: list[list[int] | None] = [None]
    for extra in sorted({side - size for side in sides if side > size}):
        half = extra // 2
        margins += [[half, extra - half], [extra - half, half]]
    return margins


def _reproduces(candidate: Preprocessing, photo: Image.Image, expected: np.ndarray) -> bool:
    pixels = photo_pixels(photo, "a trial photo", candidate)
    if pixels.shape != expected.shape:
        return False
    levels = (expected * candidate.std + candidate.mean) * 255
    return np.abs(levels - (pixels[..., ::-1] if candidate.bgr else pixels)).mean() < _TOLERANCE
