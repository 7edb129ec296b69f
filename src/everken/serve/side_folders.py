"""The folders that a server keeps beside a model. Nobody can read them who cannot read it."""

from contextlib import suppress
from pathlib import Path

from everken.files import restrict
from everken.store.leftovers import beside


class SideFolder:
    def __init__(self, model: Path, ending: str) -> None:
        self._model, self.path = model, beside(model, ending)

    def write(self, name: str, data: bytes) -> None:
        self.path.mkdir(exist_ok=True)
        self.narrow()
        with (self.path / name).open("wb") as file:
            self._restrict(self.path / name)
            file.write(data)

    def narrow(self) -> None:
        """Take away whatever the model has stopped allowing, or never did."""
        with suppress(OSError):  # there may be no folder yet
            before = self.path.stat().st_mode
            self._restrict(self.path)
            if self.path.stat().st_mode != before:
                for file in self.path.iterdir():
                    self._restrict(file)

    def _restrict(self, path: Path) -> None:
        # It may be another user's, or just forgotten, or on a disk that has no permissions.
        with suppress(PermissionError, FileNotFoundError):
            restrict(path, like=self._model)
