"""What a tuning that was stopped leaves beside its model, so that the next can go on."""

import shutil
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from everken.errors import StorageError, cause
from everken.files import replacing
from everken.store.leftovers import beside


class Checkpoint:
    """It is derived from examples, so it is private, and `forget` deletes its folder.

    `key` stands for all that the run depends on. A model in memory has no checkpoint.
    """

    def __init__(self, model: Path | None, key: str) -> None:
        self.path = model and beside(model, "tuning") / f"{key[:32]}.safetensors"

    def read(self) -> dict[str, Tensor] | None:
        """None also for one that is damaged, which costs only time."""
        with suppress(OSError, SafetensorError):
            return load(self.path.read_bytes()) if self.path else None
        return None

    def write(self, tensors: dict[str, Tensor]) -> None:
        if self.path is None:
            return
        try:
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise StorageError(f"{self.path.parent}: {cause(error)}") from error
        with replacing(self.path) as file:
            file.write(save(tensors))

    def remove(self) -> None:
        """With those of earlier runs, whose examples were not the same."""
        if self.path:
            shutil.rmtree(self.path.parent, ignore_errors=True)
