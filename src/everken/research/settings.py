"""Typed settings. Recipes, `--set`, their errors and `everken recipes NAME` derive from these.

A setting is a field of a `Settings` class, and the docstring below it is its description. A run
that did not record a setting resumes with its default, so a new setting's default must be the
behaviour from before it existed.
"""

import json
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from pydantic import ValidationError as Invalid

from everken.errors import EverkenError
from everken.registry import unknown

Values = dict[str, Any]
"""Settings as a recipe or a run's record holds them: plain JSON, in tables or with dotted keys."""
AtLeastTwo = Annotated[int, Field(ge=2)]

KINDS = {"integer": "a whole number", "number": "a number", "boolean": "true or false"}
BOUNDS = {
    "minimum": "at least",
    "exclusiveMinimum": "above",
    "maximum": "at most",
    "exclusiveMaximum": "below",
}


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, strict=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )


class CommonSettings(Settings):
    """What every experiment has, studies included."""

    experiment: str
    device: Literal["auto", "cpu", "cuda"] = "auto"
    checkpoint_seconds: NonNegativeFloat = 30.0
    log_every: PositiveInt = 10


class RunSettings(CommonSettings):
    """What every run of one method has."""

    method: str
    """A name, or the path of a Python file."""
    seed: NonNegativeInt
    split: Literal["test", "validation"] = "test"
    """What the run is scored on. Use validation to compare settings."""


S = TypeVar("S", bound=Settings)


def read_settings(kind: type[S], values: Mapping[str, Any]) -> S:
    """A `kind` from those of the `values` that it has. Any mistake is named in one line."""
    keys = keys_of(kind)
    own = {key: value for key, value in flatten(values).items() if key in keys}
    if missing := [k for k, schema in keys.items() if schema["required"] and k not in own]:
        raise EverkenError(f"the recipe does not set {', '.join(missing)}")
    try:
        # As JSON, where even strict validation takes a list for a tuple and text for a path.
        return kind.model_validate_json(json.dumps(unflatten(own), default=str))
    except Invalid as invalid:
        error = invalid.errors()[0]
        key = ".".join(part for part in error["loc"] if isinstance(part, str))
        if key not in own or error["type"] == "value_error":
            reason = error["msg"].removeprefix("Value error, ")
            raise EverkenError(f"{key}: {reason}" if key else reason) from None
        if "enum" in keys[key] and isinstance(own[key], str):
            raise unknown(key, own[key], map(str, keys[key]["enum"])) from None
        raise EverkenError(f"{key} must be {allowed(keys[key])}, not {own[key]!r}") from None


@cache
def keys_of(kind: type[Settings]) -> dict[str, Values]:
    """Each dotted key's JSON schema, and whether it is `required`."""
    root = kind.model_json_schema()

    def walk(table: Values, prefix: str, required: bool) -> Iterator[tuple[str, Values]]:
        for name, schema in table.get("properties", {}).items():
            schema = schema.get("allOf", schema.get("anyOf", [{}]))[0] | schema
            schema = root.get("$defs", {}).get(schema.get("$ref", "").split("/")[-1], {}) | schema
            needed = required and name in table.get("required", ())
            if "properties" in schema:
                yield from walk(schema, f"{prefix}{name}.", needed)
            else:
                yield prefix + name, schema | {"required": needed}

    return dict(walk(root, "", True))


def allowed(schema: Values) -> str:
    """The values that a key takes, in words."""
    if "enum" in schema:
        return " or ".join(map(str, schema["enum"]))
    if schema.get("type") == "array":
        some = f" of {schema['minItems']} or more" if schema.get("minItems") else ""
        return f"a list{some}" + (f", each {allowed(schema['items'])}" if "items" in schema else "")
    bounds = " and ".join(
        f"{word} {schema[key]:g}" for key, word in BOUNDS.items() if key in schema
    )
    return KINDS.get(schema.get("type", ""), "text") + (f", {bounds}" if bounds else "")


def flatten(table: Mapping[str, Any], prefix: str = "") -> Values:
    """Nested tables as one, with dotted keys."""
    flat: Values = {}
    for key, value in table.items():
        is_table = isinstance(value, dict)
        flat |= flatten(value, f"{prefix}{key}.") if is_table else {prefix + key: value}
    return flat


def unflatten(flat: Values) -> Values:
    tables: Values = {}
    for key, value in flat.items():
        *parents, leaf = key.split(".")
        table = tables
        for parent in parents:
            table = table.setdefault(parent, {})
        table[leaf] = value
    return tables
