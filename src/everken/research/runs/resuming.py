"""A run goes on with the settings that it recorded, whatever its recipe says by now."""

import json
from dataclasses import replace

from everken.research.runs.records import Plan, Record, decides_outcome, split_variant_key
from everken.research.settings import Values, flatten, unflatten

SHOWN = 5


def recorded_identity(record: Record) -> Values:
    """What `Plan.identity` gave when `run.json` was written."""
    return {key: value for key, value in record["identity"].items() if decides_outcome(key)}


def changed_keys(plan: Plan, record: Record) -> list[str]:
    then, now = recorded_identity(record), plan.identity()
    return [key for key in sorted({*then, *now}) if then.get(key) != now.get(key)]


def conflicting_keys(plan: Plan, record: Record) -> list[str]:
    """The changes that the user asked for, as opposed to those of a packaged recipe."""
    changed = changed_keys(plan, record)
    if (plan.recipe, plan.scale) != (record["recipe"], record["scale"]):
        return changed
    chosen = set(plan.chosen)
    for name, variant in plan.variants.items():
        chosen |= {f"variants.{name}.{key}" for key in variant.chosen}
    return [key for key in changed if key in chosen]


def describe_changes(keys: list[str], plan: Plan, record: Record) -> str:
    then, now = recorded_identity(record), plan.identity()
    changes = [
        f"{key} was {json.dumps(then.get(key))} and is now {json.dumps(now.get(key))}"
        for key in keys[:SHOWN]
    ]
    return "; ".join(changes) + (f" (and {len(keys) - SHOWN} more)" if len(keys) > SHOWN else "")


def recorded_plan(plan: Plan, record: Record) -> Plan:
    """The plan that `record` was started with, on the machine that `plan` describes."""
    identity = record["identity"]
    # Every run has an `experiment`, which marks where a variant's name ends: it may hold dots.
    names = [
        key.removeprefix("variants.").removesuffix(".experiment")
        for key in identity
        if key.startswith("variants.") and key.endswith(".experiment")
    ]
    settings: dict[str, Values] = {name: {} for name in names}
    for key, value in identity.items():
        name, inner = split_variant_key(key, names)
        if name is not None:
            settings[name][inner] = value
    variants = {
        name: _with_settings(plan.variants.get(name, plan), settings[name], {}) for name in names
    }
    return _with_settings(plan, flatten(record["settings"]), variants)


def _with_settings(plan: Plan, recorded: Values, variants: dict[str, Plan]) -> Plan:
    free = {key: value for key, value in flatten(plan.settings).items() if not decides_outcome(key)}
    return replace(plan, settings=unflatten(recorded | free), variants=variants)
