"""What everken raises and warns about."""

import re
import warnings
from importlib.util import find_spec

# What a terminal would obey, with the marks that reverse the text after them, and stray bytes.
CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# The packages by which each extra is known to be there.
_EXTRAS = {
    "parquet": ("pyarrow",),
    "research": ("torch", "matplotlib"),
    "sklearn": ("sklearn",),
    "torch": ("torch",),
}


class EverkenError(Exception):
    """Input that cannot be used. The message is one line naming the file and the cause."""


class BadExample(EverkenError):
    """One unusable photo or vector, which `skip_bad` may pass over."""


class TooLarge(BadExample):
    """An example past a stated limit."""


class NotFound(EverkenError):
    """The model has no such class or example."""


class Conflict(EverkenError):
    """The model is not in a state to do this: it is empty, or has that class already."""


class StorageError(EverkenError):
    """The model file cannot be read or written."""


class Damaged(StorageError):
    """The model file no longer holds what was written to it."""

    def __init__(self, where: str, finding: str) -> None:
        super().__init__(where, finding)
        self.where, self.finding = where, finding

    def __str__(self) -> str:
        return (
            f"{self.where}: the model file is damaged ({self.finding}); restore a backup, or run "
            f"`check` with {option('repair')}"
        )


class NeedsExtra(EverkenError, ImportError):
    """The base install lacks a package that this needs."""


def is_installed(package: str) -> bool:
    return find_spec(package) is not None


def require_extra(what: str, extra: str) -> None:
    """Refuse `what` unless that extra of pyproject.toml is installed."""
    if not all(map(is_installed, _EXTRAS[extra])):
        raise NeedsExtra(
            f'{what} needs the extra {extra}: run `pip install ".[{extra}]"` in the repository'
        )


class EverkenWarning(UserWarning):
    """Something was done, but perhaps not what was meant."""


def warn(message: str) -> None:
    warnings.warn(message, EverkenWarning, stacklevel=3)


def option(name: str) -> str:
    """How a message names an argument, so that it suits Python, HTTP and, reworded, the command."""
    return f"the `{name}` option"


def with_flags(message: str) -> str:
    """The message with each `option` as the command's flag."""
    return re.sub(r"the `(\w+)` option", lambda found: f"--{found[1].replace('_', '-')}", message)


def counted(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"


def cause(error: BaseException) -> str:
    """Another library's complaint, cut to one line."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0]


def printable(text: str) -> str:
    """Text with control characters and undecodable bytes spelled out."""
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)
