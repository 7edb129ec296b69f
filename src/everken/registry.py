"""Finding a head or an encoder by name: built in, or offered by another package's entry point."""

import pkgutil
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from everken.errors import EverkenError, cause


@dataclass(frozen=True)
class Registry:
    """`group` is the entry point group, and also the package that holds the built-in ones.

    A module of that package is built in if it defines `marker`. Its name is its file's, with
    hyphens for underscores.
    """

    kind: str
    group: str
    marker: str | None = None

    def names(self) -> list[str]:
        built_in = [name for name in self._modules() if self._built_in(name)]
        return sorted({*built_in, *self._entry_points()})

    def find(self, name: str) -> Any | None:
        """The module or object of that name, if any. A built-in name cannot be taken over."""
        if name in self._modules() and (module := self._built_in(name)):
            return module
        if (entry := self._entry_points().get(name)) is None:
            return None
        try:
            return entry.load()
        except Exception as error:  # another package's import may fail in any way
            raise EverkenError(
                f"the {self.kind} {name!r} cannot be loaded from {entry.value} ({cause(error)})"
            ) from error

    def load(self, name: str) -> Any:
        if (found := self.find(name)) is None:
            choices = ", ".join(self.names())
            raise EverkenError(f"there is no {self.kind} {name!r}; choose from {choices}")
        return found

    def _modules(self) -> list[str]:
        if self.marker is None:
            return []
        files = pkgutil.iter_modules(import_module(self.group).__path__)
        return [file.name.replace("_", "-") for file in files]

    def _built_in(self, name: str) -> Any | None:
        module = import_module(f"{self.group}.{name.replace('-', '_')}")
        return module if hasattr(module, str(self.marker)) else None

    def _entry_points(self) -> dict[str, Any]:
        from importlib.metadata import entry_points

        return {entry.name: entry for entry in entry_points(group=self.group)}


HEADS = Registry("head", "everken.heads", marker="fit")
ENCODERS = Registry("encoder", "everken.encoders")
