"""One example on its way in: a photo not yet read, or a vector."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from everken.errors import BadExample, TooLarge, cause

MAX_FILE_BYTES = 2**30


@dataclass(frozen=True, slots=True)
class Photo:
    """A photo. `load` gives its file's bytes or, for one already in memory, a Pillow image."""

    source: str
    label: str | None
    load: Callable[[], Any]
    guessed: bool = False
    """The label is only the name of the folder that was passed."""
    is_file: bool = False


@dataclass(frozen=True, slots=True)
class Vectors:
    """Embeddings [N, D]. Those written by `embed` name their encoder and their photos."""

    source: str
    values: np.ndarray
    labels: list[str | None]
    sources: list[str] | None = None
    digests: list[bytes] | None = None
    encoder: str | None = None

    def pick(self, rows: list[int]) -> "Vectors":
        return replace(
            self,
            values=self.values[rows],
            labels=[self.labels[row] for row in rows],
            sources=[self.source_of(row) for row in rows],
            digests=self.digests and [self.digests[row] for row in rows],
        )

    def source_of(self, row: int) -> str:
        return self.sources[row] if self.sources else f"{self.source}[{row}]"

    def digest_of(self, row: int) -> bytes:
        if self.digests:
            return self.digests[row]
        # Adding zero makes −0.0 and 0.0 one content.
        return hashlib.sha256(self.values[row] + np.float32(0)).digest()


def digest_of(content: Any) -> bytes:
    """What makes two photos the same: their file's bytes, or their pixels."""
    if isinstance(content, bytes):
        return hashlib.sha256(content).digest()
    return hashlib.sha256(repr(content.size).encode() + content.tobytes()).digest()


def read_file(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise BadExample(f"{path}: not a regular file")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise TooLarge(f"{path}: larger than the limit of 1 GiB for a photo")
        return path.read_bytes()
    except (OSError, ValueError) as error:
        raise BadExample(f"{path}: {cause(error)}") from error
