"""From a model's safetensors to the kernels' weights, which are kept in the cache."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from everken.encoders.fast.packing import Weights, packed
from everken.encoders.files.pretrained import WEIGHTS
from everken.errors import StorageError
from everken.files import cache_folder, replacing

_VERSION = 2
_LARGEST_HEADER = 1_000_000


class Checkpoint:
    """Gathers `weights` under everken's own names, from tensors whose names begin with `prefix`."""

    def __init__(self, folder: Path, prefix: str, int8: bool, vnni: bool) -> None:
        from safetensors import safe_open

        self.file, self.prefix = safe_open(folder / WEIGHTS, "numpy"), prefix
        self.int8, self.vnni = int8, vnni
        self.weights: Weights = {}

    def __getitem__(self, name: str) -> np.ndarray:
        return self.file.get_tensor(self.prefix + name)

    def blocks(self, pattern: str) -> list[str]:
        """The names that `pattern` takes with a number in place of its `{}`, in order."""
        numbered = re.compile(re.escape(self.prefix + pattern).replace(r"\{\}", r"(\d+)"))
        found = {match[1] for match in map(numbered.match, self.file.keys()) if match}
        return [pattern.format(number) for number in range(len(found))]

    def norm(self, name: str, source: str) -> None:
        for part in ("weight", "bias"):
            self.weights[f"{name}.{part}"] = self[f"{source}.{part}"]

    def linear(self, name: str, *sources: str, gain: str | None = None) -> None:
        """Several sources lie side by side. `gain` scales each output."""
        weight, bias = (
            np.concatenate([self[f"{source}.{part}"] for source in sources])
            for part in ("weight", "bias")
        )
        self.matrix(name, weight, bias)
        if gain:
            for part in ("scales", "bias"):
                self.weights[f"{name}.{part}"] *= self[gain]

    def patches(self, source: str) -> None:
        """A convolution over whole patches is a linear layer, which int8 leaves alone."""
        weight = self[f"{source}.weight"].transpose(0, 2, 3, 1)
        bias = self[f"{source}.bias"]
        self.weights |= packed("patches", weight.reshape(len(weight), -1), bias, 16, 2)

    def matrix(self, name: str, weight: np.ndarray, bias: np.ndarray) -> None:
        bits = 8 if self.int8 else 16
        # Without VNNI, sums of 8-bit products saturate, so the same values take 16 bits each.
        self.weights |= packed(name, weight, bias, bits, 4 if bits == 8 and self.vnni else 2)


def cached_weights(key: str, build: Callable[[], Weights]) -> Weights:
    """One .npy record with a field for each array. Mapping it takes no time, and no copy."""
    path = cache_folder() / "kernels" / f"{key}-{_VERSION}.npy"
    with suppress(OSError, ValueError, EOFError):
        return _mapped(path)
    weights = build()
    layout = np.dtype([(name, one.dtype, one.shape) for name, one in weights.items()])
    record = np.array(tuple(weights.values()), layout)
    with suppress(OSError, StorageError):  # an unusable cache costs only time
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            np.lib.format.write_array(file, record, (2, 0))
        return _mapped(path)
    return weights


def _mapped(path: Path) -> Weights:
    record = np.asarray(np.load(path, "r", max_header_size=_LARGEST_HEADER))
    return {name: record[name] for name in record.dtype.names or ()}
