"""Values as typed after `--set`: TOML, but text needs no quotes and a list no brackets."""

import json
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any


class Typed(str):
    """A value from the command line, to be read once its key's type is known."""


def as_overrides(values: Mapping[str, Any]) -> list[str]:
    return [f"{k}={json.dumps(v, ensure_ascii=False, default=str)}" for k, v in values.items()]


def read_value(text: Any, schema: Mapping[str, Any]) -> Any:
    """The value that suits a JSON `schema`, if any does. Validation names the rest."""
    if not isinstance(text, Typed):
        return text
    kind, value = schema.get("type", "string"), str(text)
    with suppress(tomllib.TOMLDecodeError):
        value = tomllib.loads(f"value = {text.lower() if kind == 'boolean' else text}")["value"]
    if kind == "number" and isinstance(value, str):
        with suppress(ValueError):
            return float(text)  # TOML has no `.5`.
    if kind == "array" and not isinstance(value, list):
        items, each = (
            text.strip("[]").split(","),
            schema.get("items") or schema.get("prefixItems", [{}])[0],
        )
        return [read_value(Typed(item.strip()), each) for item in items]
    return str(text) if kind == "string" and not isinstance(value, str) else value
