"""Who sent the request that is being served, as its headers say."""

from collections.abc import Mapping
from contextvars import ContextVar
from typing import NamedTuple
from urllib.parse import unquote

from everken.errors import BadExample, printable
from everken.serve import limits
from everken.sources.labels import normalised


class Caller(NamedTuple):
    """Nothing here is a secret, or proves who someone is."""

    author: str | None = None
    """A name for the history."""
    model: str | None = None
    """The identity of the model that the caller has been shown."""
    tab: str | None = None
    """A token that one browser tab keeps across reloads. It stands for one person."""
    action: str | None = None
    """That tab's token for what the person is doing, by which it later asks how that stands."""


_caller: ContextVar[Caller | None] = ContextVar("caller", default=None)


def caller() -> Caller:
    return _caller.get() or Caller()


def admit(headers: Mapping[str, str]) -> None:
    """For the rest of this request. Each field is the header Everken-FIELD, percent-encoded."""
    values = []
    for name in Caller._fields:
        written = headers.get(f"everken-{name}", "").encode("latin-1").decode(errors="replace")
        if len(value := normalised(unquote(written))) > limits.NAME_LENGTH:
            raise BadExample(f"the {name} has more than {limits.NAME_LENGTH} characters")
        values.append(printable(value) or None)
    _caller.set(Caller(*values))
