"""Copies of a model that have no name on any disk, so that not even a kill leaves one behind."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import IO

from everken.classifier import Classifier
from everken.classifier.model import Model
from everken.errors import EverkenError, StorageError, cause


@contextmanager
def copy_of(model: Model) -> Iterator[IO[bytes]]:
    """A consistent, compact copy to read. It is made on disk, as a model can outgrow memory."""
    model.require_spec()
    try:
        descriptor, name = tempfile.mkstemp()
    except OSError as error:
        raise StorageError(f"{model.name}: cannot make a copy ({cause(error)})") from error
    try:
        with open(descriptor, "rb") as file:
            with model.reading() as tables, closing(sqlite3.connect(name)) as copy:
                # SQLite needs the name only to open the file. Windows keeps it until the end.
                with suppress(PermissionError):
                    os.unlink(name)
                copy.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
                tables.records.connection.backup(copy)
                copy.execute("VACUUM")  # unused space may hold what was deleted
            yield file
    finally:
        with suppress(FileNotFoundError):
            os.unlink(name)


def opened(name: str, data: bytes) -> Classifier:
    """An uploaded model, in memory."""
    classifier = Classifier()
    classifier.model = Model(None, name)
    classifier.intake.model = classifier.model
    memory = classifier.model.database._memory
    assert memory is not None
    if not data.startswith(b"SQLite format 3\0"):
        raise EverkenError(f"{name}: not an everken model")
    memory.deserialize(data)
    return classifier
