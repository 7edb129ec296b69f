"""Giving a command whole groups of options."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial, wraps
from typing import Any

Command = Callable[..., None]


def with_groups(command: Command) -> Command:
    """Typer sees each parameter whose default is a group of `options` as that group's options,
    and the command gets their values as a dictionary."""
    own = inspect.signature(command).parameters.values()
    groups = {one.name: one.default for one in own if isinstance(one.default, Mapping)}

    @wraps(command)
    def ungrouped(**given: Any) -> None:
        values = {name: {key: given.pop(key) for key in keys} for name, keys in groups.items()}
        command(**given, **values)

    keyword = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    shown = [one for one in own if one.name not in groups] + [
        keyword(name, default=default, annotation=option)
        for group in groups.values()
        for name, (option, default) in group.items()
    ]
    ungrouped.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    ungrouped.__annotations__ = {one.name: one.annotation for one in shown}
    return ungrouped
