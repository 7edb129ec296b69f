"""A lesson is encoded first, outside any lock, and waits here until it lands."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from everken.errors import StorageError, cause
from everken.store.records import rows_in_a_batch
from everken.store.rows import Rows, Windows

_IN_MEMORY_BYTES = 2**22
_DETAILS = ("digests", "labels", "sources", "locations", "texts")


class Spool:
    """Bytes that wait beside a model, in a file that has no name, so a kill leaves nothing."""

    def __init__(self, model: Path | None) -> None:
        self._folder = None if model is None else str(model.parent)
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=self._folder)  # noqa: SIM115

    def append(self, data: bytes | memoryview) -> tuple[int, int]:
        """Returns where they are, for `read`."""
        try:
            start = self._file.seek(0, os.SEEK_END)
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            folder = self._folder or tempfile.gettempdir()
            raise StorageError(f"{folder}: cannot write here ({cause(error)})") from error
        return start, len(data)

    def read(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(size)

    def close(self) -> None:
        try:
            self._file.close()
        except OSError:  # only what a full disk kept it from writing
            return


class Staging:
    def __init__(self, model: Path | None) -> None:
        self._embeddings, self._windows = Spool(model), Spool(model)
        self._details: dict[str, list[Any]] = {name: [] for name in _DETAILS}
        self._windows_at: dict[int, tuple[int, int]] = {}
        self._dim = 0

    def close(self) -> None:
        self._embeddings.close()
        self._windows.close()

    def __len__(self) -> int:
        return len(self._details["labels"])

    def labels(self) -> set[str]:
        return set(self._details["labels"])

    def gather(self, chunks: Iterable[Rows]) -> None:
        for rows in chunks:
            self._dim = rows.embeddings.shape[1] or self._dim
            self._embeddings.append(
                np.ascontiguousarray(rows.embeddings, "<f4").ravel().view(np.uint8).data
            )
            for number, windows in enumerate(rows.windows or (), len(self)):
                if windows:
                    self._windows_at[number] = self._windows.append(windows.to_bytes())
            for name, column in self._details.items():
                column += getattr(rows, name) or [None] * len(rows.labels)

    def chunks(self) -> Iterator[Rows]:
        width, size = 4 * self._dim, rows_in_a_batch(self._dim)
        for first in range(0, len(self), size):
            details: dict[str, Any] = {
                name: column[first : first + size] for name, column in self._details.items()
            }
            count = len(details["labels"])
            if self._windows_at:
                details["windows"] = list(map(self._windows_of, range(first, first + count)))
            values = np.frombuffer(self._embeddings.read(first * width, count * width), "<f4")
            yield Rows(embeddings=values.reshape(count, -1), **details)

    def _windows_of(self, number: int) -> Windows | None:
        at = self._windows_at.get(number)
        return Windows.from_bytes(self._windows.read(*at), self._dim) if at else None
