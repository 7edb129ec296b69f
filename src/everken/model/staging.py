"""A lesson is encoded first, outside any lock, and waits here until it lands."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

import numpy as np

from everken.errors import StorageError, cause
from everken.store.records import CHUNK_ROWS
from everken.store.rows import Rows

_IN_MEMORY_BYTES = 2**22


class Staging:
    """Embeddings wait in a file that has no name, so a kill leaves nothing behind."""

    def __init__(self, model: Path | None) -> None:
        self._folder = None if model is None else str(model.parent)
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=self._folder)  # noqa: SIM115
        self._details: list[tuple[bytes, str, str, str | None, str | None]] = []
        self._dim = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        try:
            self._file.close()
        except OSError:  # only what a full disk kept it from writing
            return

    def __len__(self) -> int:
        return len(self._details)

    def labels(self) -> set[str]:
        return {details[1] for details in self._details}

    def gather(self, chunks: Iterable[Rows]) -> None:
        for rows in chunks:
            self._dim = rows.embeddings.shape[1]
            self._details += [(*row[:3], row.location, row.text) for row in rows.each()]
            try:
                self._file.write(rows.embeddings.astype("<f4", copy=False).tobytes())
                self._file.flush()
            except OSError as error:
                folder = self._folder or tempfile.gettempdir()
                raise StorageError(f"{folder}: cannot write here ({cause(error)})") from error

    def chunks(self) -> Iterator[Rows]:
        self._file.seek(0)
        for first in range(0, len(self), CHUNK_ROWS):
            details = self._details[first : first + CHUNK_ROWS]
            digests, labels, sources, locations, texts = zip(*details, strict=True)
            values = np.frombuffer(self._file.read(4 * self._dim * len(details)), "<f4")
            yield Rows(digests, labels, sources, values.reshape(-1, self._dim), locations, texts)
