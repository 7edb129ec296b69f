"""Decode a source once, and keep its pixels in the user's cache folder."""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from filelock import FileLock

from everken.errors import EverkenError
from everken.files import cache_folder, drafting
from everken.research.data.images import ImageSet
from everken.sources import read_source
from everken.sources.images import decode, to_pixels

CACHE_VERSION = 2


def load_images(source: Path, size: int, channels: int) -> ImageSet:
    """Every image of a Parquet file or of class folders, with classes in order of name."""
    folder = cache_folder() / "pixels"
    folder.mkdir(parents=True, exist_ok=True)
    cached = folder / f"{_cache_key(source, size, channels)}.safetensors"
    with FileLock(cached.with_suffix(".lock")):
        if not cached.exists():
            images = _decode(source, size, channels)
            tensors = {"pixels": images.pixels, "counts": images.counts}
            with drafting(cached) as draft:
                safetensors.torch.save_file(tensors, draft, {"names": json.dumps(images.names)})
    with safetensors.safe_open(cached, "pt") as file:
        names = tuple(json.loads(file.metadata()["names"]))
        return ImageSet(file.get_tensor("pixels"), file.get_tensor("counts"), names)


def _cache_key(source: Path, size: int, channels: int) -> str:
    source = source.resolve()
    files = [source]
    if source.is_dir():
        walk = os.walk(source, followlinks=True)
        files = sorted(Path(folder, name) for folder, _, names in walk for name in names)
    stats = [(str(file), file.stat()) for file in files if file.exists()]
    listing = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]
    return hashlib.sha256(json.dumps([CACHE_VERSION, size, channels, listing]).encode()).hexdigest()


def _decode(source: Path, size: int, channels: int) -> ImageSet:
    members: dict[str, list[np.ndarray]] = {}
    for item in read_source(source):
        if item.label is None:
            raise EverkenError(f"{item.source} has no class: put each class in its own folder")
        image = decode(item.load(), item.source, size)
        members.setdefault(item.label, []).append(to_pixels(image, size, channels))
    if not members:
        raise EverkenError(f"{source} holds no images")
    names = tuple(sorted(members))
    pixels = torch.from_numpy(np.stack([image for name in names for image in members[name]]))
    counts = torch.tensor([len(members[name]) for name in names])
    return ImageSet(pixels.permute(0, 3, 1, 2).contiguous(), counts, names)
