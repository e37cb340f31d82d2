"""Finding and reading recipes."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from robustlab.runtime import registry
from robustlab.runtime.errors import require, unknown
from robustlab.runtime.yaml_files import read_yaml


def shipped_recipes() -> dict[str, Path]:
    """By name. `PACKAGE/NAME` is the file `recipes/NAME.yaml` in that package."""
    return registry.shipped("recipes")


def default_recipe() -> str:
    """The one that `train` runs when none is named: the first demo."""
    return next(name for name in shipped_recipes() if name.endswith("/demo"))


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, section by section. A key of `changes` may be a path, as in `main.epochs`."""
    result = dict(base)
    for path, value in changes.items():
        key, dot, rest = path.partition(".")
        value, old = {rest: value} if dot else value, result.get(key)
        if isinstance(value, Mapping):
            other_data = key == "data" and isinstance(old, dict) and value.get("name") not in (None, old.get("name"))
            # Another data set has other options.
            result[key] = merged(old if isinstance(old, dict) and not other_data else {}, value)
        elif value is not None or not isinstance(old, dict):
            result[key] = str(value) if isinstance(value, Path) else value
    return result


def _lower_keys(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    lowered = {str(key).strip().lower(): _lower_keys(part) for key, part in value.items()}
    require(
        len(lowered) == len(value),
        f"a recipe gives a key twice, in different letter case: {', '.join(map(str, value))}",
    )
    return lowered


def _upgraded(recipe: dict[str, Any]) -> dict[str, Any]:
    """A run's `config.yaml` lists every field. One from before there was a choice of epoch meant the last."""
    if {"study", "seed", "trainer", "wandb"} <= recipe.keys() and "extends" not in recipe:
        for stage in recipe.values():
            is_stage = isinstance(stage, dict) and {"epochs", "balance", "augment"} <= stage.keys()
            if is_stage and stage.get("objective", stage.get("name")) != "plain":
                stage.setdefault("keep", "last")
    return recipe


def read_recipe(name: str, beside: Path = Path(), depth: int = 0) -> dict[str, Any]:
    """A recipe's fields, over those of the recipe that it `extends`."""
    require(depth < 16, f"recipe {name} extends itself")
    path = shipped_recipes().get(name.lower(), beside / name)
    if not path.suffix and not os.path.isfile(path):
        raise unknown("recipe", name, shipped_recipes())
    recipe = _upgraded(_lower_keys(read_yaml(path)))
    for key in recipe.keys() - {"study", "extends"}:  # a study's own setting may name a file beside the recipe
        if isinstance(recipe.get(key), str) and os.path.isfile(path.parent / recipe[key]):
            recipe[key] = str((path.parent / recipe[key]).resolve())
    base = read_recipe(str(recipe.pop("extends")), path.parent, depth + 1) if "extends" in recipe else {}
    return merged(base, recipe)
