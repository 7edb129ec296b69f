"""Finding a plug-in by name: built in, offered by another package's entry point, or in a file."""

import hashlib
import pkgutil
import sys
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from everken.errors import EverkenError, cause

T = TypeVar("T")


@dataclass(frozen=True)
class Registry:
    """`group` is the entry point group.

    Built in are the modules of `package` that define `marker`, then the entries of `table`. A
    module's name is its file's, with hyphens for underscores. With `files`, a name that ends in
    `.py` is a file to import: allow that only for names that the user has typed.
    """

    kind: str
    group: str
    marker: str = ""
    package: str | None = None
    table: Mapping[str, Any] = field(default_factory=dict)
    files: bool = False

    def names(self) -> list[str]:
        return sorted({*self.modules(), *self.table, *self._entry_points()})

    def modules(self) -> dict[str, Any]:
        return {name: module for name in self._modules() if (module := self._built_in(name))}

    def find(self, name: str) -> Any | None:
        """The module or object of that name, if any. A built-in name cannot be taken over."""
        if self.files and name.endswith(".py"):
            return import_file(Path(name), self.kind)
        if name in self._modules() and (module := self._built_in(name)):
            return module
        if name in self.table:
            found = self.table[name]
            return import_file(found, self.kind) if isinstance(found, Path) else found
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
            names = self.names()
            hint = "".join(f" (the nearest is {n!r})" for n in get_close_matches(name, names, 1))
            raise EverkenError(
                f"there is no {self.kind} {name!r}; choose from {', '.join(names)}{hint}"
            )
        return found

    def load_class(self, name: str, base: type[T]) -> type[T]:
        """A subclass of `base`: what the name stands for, or else that module's `marker`."""
        found = self.load(name)
        found = getattr(found, self.marker, found)
        if not (isinstance(found, type) and issubclass(found, base)):
            wanted = f"{base.__module__}.{base.__name__}"
            raise EverkenError(f"{name} must set {self.marker} to a subclass of {wanted}")
        if missing := sorted(getattr(found, "__abstractmethods__", ())):
            raise EverkenError(f"{found.__name__} in {name} must define {', '.join(missing)}")
        return found

    def _modules(self) -> list[str]:
        if self.package is None:
            return []
        files = pkgutil.iter_modules(import_module(self.package).__path__)
        return [file.name.replace("_", "-") for file in files]

    def _built_in(self, name: str) -> Any | None:
        module = import_module(f"{self.package}.{name.replace('-', '_')}")
        return module if hasattr(module, self.marker) else None

    def _entry_points(self) -> dict[str, Any]:
        from importlib.metadata import entry_points

        return {entry.name: entry for entry in entry_points(group=self.group)}


def import_file(path: Path, kind: str) -> ModuleType:
    """Run a user's file as a module, once for each version of its contents."""
    path = path.expanduser()
    if not path.is_file():
        raise EverkenError(f"no {kind} file at {path}")
    source, location = path.read_bytes(), str(path.resolve())
    name = f"everken_file_{hashlib.sha256(ascii(location).encode() + source).hexdigest()[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = location
        try:
            # From the source itself: Python's cached bytecode misses a quick edit of equal length.
            exec(compile(source, location, "exec"), vars(module))
        except Exception as error:  # a user's code may fail in any way
            del sys.modules[name]
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f", line {frame.lineno}" for frame in frames if frame.filename == location]
            raise EverkenError(
                f"{path}{''.join(lines[-1:])}: {type(error).__name__}: {cause(error)}"
            ) from error
    return sys.modules[name]


def unknown(kind: str, name: str, valid: Iterable[str]) -> EverkenError:
    """The error for a misspelt name, with the nearest valid one."""
    names = sorted(valid)
    # A key given without its table, such as `steps`, most likely means `train.steps`.
    endings = [other for other in names if other.endswith(f".{name}")]
    nearest = endings or get_close_matches(name, names, n=1, cutoff=0)
    hint = f"; the nearest is {nearest[0]!r}" if nearest else ""
    choices = f" (choose from {', '.join(names)})" if 1 < len(names) <= 20 else ""
    return EverkenError(f"unknown {kind} {name!r}{hint}{choices}")


# By its file, since the base install cannot import research and must still open such models.
_EXPERTS = Path(__file__).with_name("research") / "stream" / "experts_head.py"
HEADS = Registry("head", "everken.heads", "fit", "everken.heads", table={"experts": _EXPERTS})
MODALITIES = Registry("modality", "everken.modalities")
ENCODERS = Registry("encoder", "everken.encoders")
