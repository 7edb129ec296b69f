"""Experiments as TOML files, and the rules that turn one into the settings of a run."""

from everken.research.recipes.planning import known_keys, list_recipes, plan_recipe
from everken.research.recipes.values import as_overrides

__all__ = ["as_overrides", "known_keys", "list_recipes", "plan_recipe"]
