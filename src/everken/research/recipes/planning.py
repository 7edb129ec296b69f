"""From a recipe, a scale and `--set` overrides to a checked plan.

Later layers win: the recipe, its `[methods.M]`, its `[scales.S]`, `[scales.S.methods.M]`, `--set`.
Whatever a file sets also wins over the layers that it inherits.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from everken.errors import EverkenError
from everken.registry import unknown
from everken.research.experiments import Experiment, find_experiment
from everken.research.recipes.files import (
    Table,
    find_recipe,
    merged,
    packaged,
    read_recipe,
    users_part,
)
from everken.research.recipes.values import Typed, read_value
from everken.research.runs.records import MACHINE_SETTINGS, Plan, split_variant_key
from everken.research.settings import Settings, Values, flatten, keys_of, read_settings, unflatten

STRUCTURE = ("description", "default_scale", "scales", "methods", "variants")


def list_recipes() -> list[tuple[str, list[str], str]]:
    """Each packaged recipe's name, scales and description."""
    documents = {name: read_recipe(path) for name, path in packaged().items()}
    return [(name, _scales(d), d.get("description", "")) for name, d in documents.items()]


def plan_recipe(recipe: str, scale: str | None = None, overrides: Sequence[str] = ()) -> Plan:
    """`recipe` is a name or a file, and each override is `key=value`."""
    changes: Values = {}
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise EverkenError(f"--set takes key=value, not {override!r}")
        changes[key.strip()] = Typed(text.strip())
    return _plan(find_recipe(recipe), scale, changes, set(changes))


def setting_types(experiment: Experiment, method: str) -> list[type[Settings]]:
    """The experiment's, those that all its methods take, and the method's own."""
    if experiment.methods is None or not method:
        return [experiment.settings]
    own = experiment.methods(method).settings_type
    if not (isinstance(own, type) and issubclass(own, Settings)):
        raise EverkenError(
            f"the settings_type of {method} must derive from {Settings.__module__}.Settings"
        )
    taken = experiment.settings.model_fields.keys() - experiment.method_settings.model_fields.keys()
    for key in own.model_fields.keys() & {*taken, *STRUCTURE, "extends", "base"}:
        raise EverkenError(f"{method} has a setting {key}, as its recipe has: rename it")
    return [experiment.settings, experiment.method_settings, own]


def known_keys(experiment: Experiment, method: str) -> dict[str, Values]:
    """Each key's schema: the method's own where it has one, but the run's for a key of both."""
    run, *others = map(keys_of, setting_types(experiment, method))
    return run | {key: schema for keys in others for key, schema in keys.items() if key not in run}


def _plan(
    path: Path, scale: str | None, changes: Values, chosen: set[str], nested: bool = False
) -> Plan:
    """`chosen` are those of the `changes` that come from the user, not from a packaged study."""
    document = read_recipe(path)
    if "experiment" not in document:
        raise EverkenError(f'{path} needs `extends = "RECIPE"` or `experiment = "KIND"`')
    experiment, layers = find_experiment(str(document["experiment"])), list(_layers(document, path))
    scale = scale or document.get("default_scale", "paper")
    if scale not in _scales(document):
        raise unknown("scale", scale, _scales(document))
    scaled = document.get("scales", {}).get(scale, {})
    variants = _variants(document, scale)
    if variants and nested:
        raise EverkenError(f"{path.stem} has variants of its own, so it cannot be a base")
    changes, addressed = _split_by_variant(changes, variants)
    method = (_values(document) | _values(scaled) | changes).get("method", "")
    method = str(read_value(method, {}))
    keys = known_keys(experiment, method)
    # A study hands the keys that it does not know to each of its variants.
    passed = {key: value for key, value in changes.items() if variants and key not in keys}
    flat: Values = dict(MACHINE_SETTINGS)
    for table in (document, scaled):
        flat |= _values(table) | flatten(table.get("methods", {}).get(method, {}))
    own = {key: read_value(v, keys.get(key, {})) for key, v in changes.items() if key not in passed}
    flat |= own
    _check_keys(experiment, method, flat, layers)
    for kind in setting_types(experiment, method):
        flat |= flatten(read_settings(kind, flat).model_dump(mode="json", exclude_unset=True))
    passed |= {key: value for key, value in own.items() if key in (*MACHINE_SETTINGS, "seed")}
    users = users_part(path)
    chosen = chosen | {key for _, layer in _layers(users, path) for key in layer}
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


def _split_by_variant(changes: Values, variants: Table) -> tuple[Values, dict[str, Values]]:
    """The study's own changes, and those given as `variants.NAME.KEY` for one variant alone."""
    own: Values = {}
    addressed: dict[str, Values] = {name: {} for name in variants}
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


def _values(table: Table) -> Values:
    return flatten({key: value for key, value in table.items() if key not in STRUCTURE})


def _layers(document: Table, path: Path, method: str = "") -> Iterator[tuple[str, Values]]:
    """Every table of settings, with the method that it is for, if any."""
    for name in ("scales", "methods", "variants"):
        tables = document.get(name, {})
        if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
            raise EverkenError(f"{name} in {path} must hold tables, as in [{name}.NAME]")
    yield method, _values(document)
    for group in ("scales", "methods"):
        for name, table in document.get(group, {}).items():
            yield from _layers(table, path, name if group == "methods" else method)


def _check_keys(
    experiment: Experiment, method: str, used: Values, layers: list[tuple[str, Values]]
) -> None:
    """The method must know the keys `used`, and some method those of the unused layers."""
    keys = known_keys(experiment, method)
    loaded = {"": keys, method: keys}
    # Another method's file is not run just to check its table.
    for name in {name for name, _ in layers if not name.endswith(".py")} - set(loaded):
        with suppress(EverkenError):
            loaded[name] = known_keys(experiment, name)
    anyones = {key for known in loaded.values() for key in known}
    for key in [*used, *(key for name, layer in layers if name in loaded for key in layer)]:
        if key not in anyones:
            raise unknown("recipe key", key, keys)
        if key in used and key not in keys:
            raise EverkenError(f"{key} is not a setting of {method}")
