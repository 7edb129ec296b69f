"""everken's warnings, delivered to the client whose request caused them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from everken.errors import EverkenWarning

_notes: ContextVar[list[str] | None] = ContextVar("notes", default=None)


@contextmanager
def diverting() -> Iterator[None]:
    """For the life of the server, since Python's handling of warnings is shared by all threads."""
    with warnings.catch_warnings(action="always", category=EverkenWarning):
        usual = warnings.showwarning

        def show(message: Any, category: type[Warning], *where: Any, **named: Any) -> None:
            if not issubclass(category, EverkenWarning):
                usual(message, category, *where, **named)
            elif (notes := _notes.get()) is not None:
                notes.append(str(message))

        warnings.showwarning = show
        yield


@contextmanager
def collecting() -> Iterator[list[str]]:
    """This thread's warnings."""
    notes: list[str] = []
    token = _notes.set(notes)
    try:
        yield notes
    finally:
        _notes.reset(token)
