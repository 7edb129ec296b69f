"""Read a recipe file, with whatever it `extends`."""

import tomllib
from pathlib import Path
from typing import Any

from everken.errors import EverkenError
from everken.registry import unknown

FOLDER = Path(__file__).parent
Table = dict[str, Any]


def packaged() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.toml"), key=lambda p: p.stem)}


def find_recipe(name: str, beside: Path = Path()) -> Path:
    """A packaged recipe by name, or a file by its path."""
    if name in packaged():
        return packaged()[name]
    if (beside / name).is_file():
        return beside / name
    if name.endswith(".toml"):
        raise EverkenError(f"no recipe file at {beside / name}")
    raise unknown("recipe", name, packaged())


def read_toml(path: Path) -> Table:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise EverkenError(f"{path} is not UTF-8 text, as TOML must be") from error
    except tomllib.TOMLDecodeError as error:
        raise EverkenError(f"{path} is not valid TOML: {error}") from error


def read_recipe(path: Path, children: tuple[Path, ...] = ()) -> Table:
    if path.resolve() in children:
        raise EverkenError(f"{path} extends itself")
    document = read_toml(path)
    if "extends" not in document:
        return document
    parent = find_recipe(str(document.pop("extends")), path.parent)
    return merged(_yielding(read_recipe(parent, (*children, path.resolve())), document), document)


def users_part(path: Path) -> Table:
    """What a recipe's own files set, without the packaged recipe that they extend."""
    if path.parent == FOLDER:
        return {}
    document = read_toml(path)
    if "extends" not in document:
        return document
    return merged(users_part(find_recipe(str(document.pop("extends")), path.parent)), document)


def _yielding(parent: Table, child: Table) -> Table:
    """`parent` without the scales' and methods' values that would hide the child's own."""
    result = dict(parent)
    for group in ("scales", "methods"):
        for name, layer in parent.get(group, {}).items():
            layer = _without(_yielding(layer, child), child)
            if isinstance(own := child.get(group), dict) and isinstance(own.get(name), dict):
                layer = _yielding(layer, own[name])
            result[group] = {**result[group], name: layer}
    return result


def _without(table: Table, taken: Table) -> Table:
    result = {}
    for key, value in table.items():
        if key not in taken or key == "methods":
            result[key] = value
        elif isinstance(value, dict) and isinstance(taken[key], dict):
            result[key] = _without(value, taken[key])
    return result


def merged(base: Table, changes: Table) -> Table:
    result = dict(base)
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both else value
    return result
