"""From a recipe, a scale and `--set` overrides to a checked plan.

Later layers win: the recipe, its `[methods.M]`, its `[scales.S]`, `[scales.S.methods.M]`, `--set`.
Whatever a file sets also wins over the layers that it inherits.
"""

import math
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from everken.errors import EverkenError
from everken.research.compute.lookup import unknown
from everken.research.recipes.files import (
    Table,
    find_recipe,
    merged,
    packaged,
    read_recipe,
    users_part,
)
from everken.research.runs.records import (
    MACHINE_SETTINGS,
    Plan,
    Settings,
    flatten,
    split_variant_key,
    unflatten,
)

STRUCTURE = ("description", "default_scale", "scales", "methods", "variants")


@dataclass(frozen=True)
class Summary:
    name: str
    scales: list[str]
    description: str


def list_recipes() -> list[Summary]:
    documents = {name: read_recipe(path) for name, path in packaged().items()}
    return [Summary(n, _scales(d), d.get("description", "")) for n, d in documents.items()]


def plan_recipe(recipe: str, scale: str | None = None, overrides: Sequence[str] = ()) -> Plan:
    """`recipe` is a name or a file, and each override is `key=value`."""
    changes: Settings = {}
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise EverkenError(f"--set takes key=value, not {override!r}")
        changes[key.strip()] = _Typed(text.strip())
    return _plan(find_recipe(recipe), scale, changes, set(changes))


class _Typed(str):
    """A value as typed on the command line, to be read according to its key."""


def _plan(
    path: Path, scale: str | None, changes: Settings, chosen: set[str], nested: bool = False
) -> Plan:
    """`chosen` are those of the `changes` that come from the user, not from a packaged study."""
    document = read_recipe(path)
    if "experiment" not in document:
        raise EverkenError(f'{path} needs `extends = "RECIPE"` or `experiment = "KIND"`')
    examples, required = _known_keys(str(document["experiment"]))
    for layer in _layers(document, path):
        for key, value in layer.items():
            _checked(key, value, examples)
    scale = scale or document.get("default_scale", "paper")
    if scale not in _scales(document):
        raise unknown("scale", scale, _scales(document))
    scaled = document.get("scales", {}).get(scale, {})
    variants = _variants(document, scale)
    if variants and nested:
        raise EverkenError(f"{path.stem} has variants of its own, so it cannot be a base")
    changes, addressed = _split_by_variant(changes, variants)
    # A study hands the keys that it does not know to each of its variants.
    passed = {key: value for key, value in changes.items() if variants and key not in examples}
    own = {key: _checked(key, v, examples) for key, v in changes.items() if key not in passed}
    method = (_values(document) | _values(scaled) | own).get("method", "")
    flat: Settings = dict(MACHINE_SETTINGS)
    for table in (document, scaled):
        flat |= _values(table) | flatten(table.get("methods", {}).get(method, {}))
    flat = {key: _checked(key, value, examples) for key, value in (flat | own).items()}
    if missing := sorted(required - set(flat)):
        raise EverkenError(f"{path} does not set {', '.join(missing)}")
    if flat["log_every"] < 1:
        raise EverkenError("log_every must be at least 1")
    passed |= {key: value for key, value in own.items() if key in (*MACHINE_SETTINGS, "seed")}
    users = users_part(path)
    chosen = chosen | {key for layer in _layers(users, path) for key in layer}
    users_variants = _variants(users, scale)
    plans = {}
    for name, variant in variants.items():
        if not name.replace("-", "").replace("_", "").replace(".", "").isalnum():
            raise EverkenError(f"variant {name!r} of {path} cannot name a folder")
        settings = flatten(variant)
        base = find_recipe(str(settings.pop("base", flat.get("base"))), path.parent)
        theirs = {*chosen & set(passed), *flatten(users_variants.get(name, {})), *addressed[name]}
        plans[name] = _plan(base, scale, passed | settings | addressed[name], theirs, nested=True)
    return Plan(path.stem, scale, unflatten(flat), plans, frozenset(chosen))


def _split_by_variant(changes: Settings, variants: Table) -> tuple[Settings, dict[str, Settings]]:
    """The study's own changes, and those given as `variants.NAME.KEY` for one variant alone."""
    own: Settings = {}
    addressed: dict[str, Settings] = {name: {} for name in variants}
    for key, value in changes.items():
        name, inner = split_variant_key(key, variants)
        (own if name is None else addressed[name])[inner] = value
    return own, addressed


def _variants(document: Table, scale: str) -> Table:
    scaled = document.get("scales", {}).get(scale, {})
    return merged(document.get("variants", {}), scaled.get("variants", {}))


def _scales(document: Table) -> list[str]:
    return list(
        dict.fromkeys([document.get("default_scale", "paper"), *document.get("scales", {})])
    )


def _values(table: Table) -> Settings:
    return flatten({key: value for key, value in table.items() if key not in STRUCTURE})


def _layers(document: Table, path: Path) -> Iterator[Settings]:
    for name in ("scales", "methods", "variants"):
        tables = document.get(name, {})
        if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
            raise EverkenError(f"{name} in {path} must hold tables, as in [{name}.NAME]")
    yield _values(document)
    for name in ("scales", "methods"):
        for table in document.get(name, {}).values():
            yield from _layers(table, path)


@cache
def _known_keys(experiment: str) -> tuple[Settings, set[str]]:
    """An example of each key in the experiment's packaged recipes, and the keys that all set."""
    documents = {path: read_recipe(path) for path in packaged().values()}
    kin = {path: d for path, d in documents.items() if d["experiment"] == experiment}
    if not kin:
        raise unknown("experiment", experiment, {d["experiment"] for d in documents.values()})
    examples = dict(MACHINE_SETTINGS)
    for path, document in kin.items():
        for layer in _layers(document, path):
            examples = layer | examples
    return examples, set.intersection(*(set(_values(document)) for document in kin.values()))


def _checked(key: str, value: Any, examples: Settings) -> Any:
    if key not in examples:
        raise unknown("recipe key", key, examples)
    example = examples[key]
    if isinstance(value, _Typed):
        value = _read(value, example)
    if isinstance(example, list) and isinstance(value, list) and example:
        return [_checked(key, item, {key: example[0]}) for item in value]
    if isinstance(example, float) and type(value) is int:
        value = float(value)
    if type(value) is not type(example) or (isinstance(value, float) and not math.isfinite(value)):
        kinds = {
            bool: "true or false",
            int: "a whole number",
            float: "a number",
            str: "text",
        }
        kind = kinds.get(type(example), "a list")
        raise EverkenError(f"{key} must be {kind}, such as {example!r}, not {value!r}")
    return value


def _read(text: str, example: Any) -> Any:
    """TOML, but text needs no quotes and a list no brackets."""
    try:
        value = tomllib.loads(f"value = {text.lower() if isinstance(example, bool) else text}")
    except tomllib.TOMLDecodeError:
        value = {"value": str(text)}
    if isinstance(example, float) and isinstance(value["value"], str):
        with suppress(ValueError):
            return float(text)  # TOML has no `.5`.
    if isinstance(example, str) and not isinstance(value["value"], str):
        return str(text)
    if isinstance(example, list) and not isinstance(value["value"], list):
        items = text.strip("[]").split(",")
        return [_read(item.strip(), example[0] if example else "") for item in items]
    return value["value"]
