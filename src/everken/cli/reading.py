"""Giving a command the options with which sources are read, and a bar for its progress."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any

from everken.cli import inspecting
from everken.cli.output import progress_bar

_OPTIONS = {
    "split": inspecting.Split,
    "path_column": inspecting.PathColumn,
    "text_column": inspecting.TextColumn,
    "label_column": inspecting.LabelColumn,
    "label_depth": inspecting.LabelDepth,
}


def reads_sources(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the reading options in place of the command's `**reading`."""

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        command(**arguments)

    *own, _ = inspect.signature(command).parameters.values()
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in _OPTIONS.items()
    ]
    with_options.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    with_options.__annotations__ = {one.name: one.annotation for one in [*own, *added]}
    return with_options


@contextmanager
def reading_progress(
    doing: str,
    purpose: Any,
    sources: list[Path] | None,
    reading: Mapping[str, Any],
    shots: int | None = None,
) -> Iterator[Callable[[int], None]]:
    def total() -> int | None:
        from everken.sources import count_photos
        from everken.sources.reading import Reading

        return count_photos(sources, shots, Reading(purpose, **reading)) if sources else None

    with progress_bar(doing, total) as progress:
        yield progress
