"""Embeddings by content and encoder, so that nothing is encoded twice.

An entry is one small file, `AB/DIGEST-ENCODER`, where AB begins the digest. Deleting the file
erases the entry outright, where a database would keep stale copies, and any number of processes
or machines can write without a lock. A cache that cannot be read or written only costs time.
"""

import hashlib
import os
import shutil
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from everken.errors import EverkenError
from everken.files import cache_folder

DEFAULT_LIMIT_MB = 1024
_VERSION = 1
_SHELVES, _DISK_BLOCK = 256, 4096


class EmbeddingCache:
    """Past `limit` bytes of disk, the entries that were used longest ago make room."""

    def __init__(self, folder: Path, limit: float = float("inf")) -> None:
        self.folder, self.limit = folder, limit

    @classmethod
    def shared(cls) -> "EmbeddingCache":
        """The one that all of this user's models share."""
        megabytes = os.environ.get("EVERKEN_CACHE_MB") or str(DEFAULT_LIMIT_MB)
        if not megabytes.isdecimal():
            raise EverkenError(f"EVERKEN_CACHE_MB must be a whole number, not {megabytes!r}")
        return cls(cache_folder() / "embeddings", int(megabytes) * 2**20)

    def get(self, digest: bytes, encoder: str) -> np.ndarray | None:
        entry = self.get_bytes(digest, encoder)
        return None if entry is None else np.frombuffer(entry, "<f4")

    def put(self, digest: bytes, encoder: str, embedding: np.ndarray) -> None:
        self.put_bytes(digest, encoder, embedding.astype("<f4").tobytes())

    def get_bytes(self, digest: bytes, encoder: str) -> bytes | None:
        if not self.limit:
            return None
        path = self._path(digest, encoder)
        with suppress(OSError):
            entry = path.read_bytes()
            if entry == _sealed(path, entry[:-4]):
                with suppress(OSError):
                    os.utime(path)
                return entry[:-4]
        return None

    def put_bytes(self, digest: bytes, encoder: str, values: bytes) -> None:
        if not self.limit:
            return
        path = self._path(digest, encoder)
        entry = _sealed(path, values)
        with suppress(OSError):
            try:
                path.write_bytes(entry)
            except FileNotFoundError:
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(entry)
            # Listing a shelf costs far more than writing to it. So the digest draws lots, and a
            # shelf is trimmed about once for each sixteenth of its share that is written.
            lot = int.from_bytes(digest[1:3]) / 2**16
            if lot * self.limit / _SHELVES < 16 * max(len(entry), _DISK_BLOCK):
                self._trim(path.parent)

    def _trim(self, shelf: Path) -> None:
        """Digests spread evenly, so each shelf keeps to its own share of the limit, less room for
        what is written before its next trim."""
        entries = [(entry.stat(), entry.path) for entry in os.scandir(shelf)]
        blocks = self.limit / _SHELVES / _DISK_BLOCK
        room = (blocks - blocks // 8) * _DISK_BLOCK
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
            room -= _on_disk(status)
            if room < 0:
                os.unlink(path)

    def forget(self, digests: Iterable[bytes]) -> None:
        """Erase these contents' embeddings under every encoder."""
        names = {digest.hex() for digest in digests}
        for shelf in {name[:2] for name in names}:
            for path in (self.folder / shelf).glob("*"):
                if path.name.partition("-")[0] in names:
                    path.unlink(missing_ok=True)

    def usage(self) -> tuple[int, int]:
        """How many entries there are, and their bytes of disk."""
        sizes = [_on_disk(path.stat()) for path in self.folder.glob("*/*")]
        return len(sizes), sum(sizes)

    def clear(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.folder)

    def _path(self, digest: bytes, encoder: str) -> Path:
        key = hashlib.sha256(f"{_VERSION} {encoder}".encode()).hexdigest()[:24]
        return self.folder.joinpath(digest.hex()[:2], f"{digest.hex()}-{key}")


def _sealed(path: Path, values: bytes) -> bytes:
    return values + zlib.crc32(path.name.encode() + values).to_bytes(4, "little")


def _on_disk(status: os.stat_result) -> int:
    return -(-status.st_size // _DISK_BLOCK) * _DISK_BLOCK
