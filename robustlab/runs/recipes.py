"""Finding and reading recipes."""

from importlib.resources import files
from pathlib import Path
from typing import Any

from robustlab.runtime import registry
from robustlab.runtime.errors import require, unknown
from robustlab.runtime.text import read_yaml

PATH_FIELDS = ("rules",)
"""In a recipe file, these may name a file beside it."""


def shipped_recipes() -> dict[str, Path]:
    """`kemlp/gtsrb` is the file `recipes/gtsrb.yaml` in the package `kemlp`."""
    folders = {
        name: Path(str(files(registry.resolve("recipes", name)))) / "recipes" for name in registry.names("recipes")
    }
    return {f"{name}/{path.stem}": path for name, folder in folders.items() for path in sorted(folder.glob("*.yaml"))}


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if nested else value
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


def read_recipe(name: str, beside: Path = Path(), depth: int = 0) -> dict[str, Any]:
    """A recipe's fields, over those of the recipe that it `extends`."""
    require(depth < 16, f"recipe {name} extends itself")
    path = shipped_recipes().get(name.lower(), beside / name)
    if not path.suffix and not path.is_file():
        raise unknown("recipe", name, shipped_recipes())
    recipe = _lower_keys(read_yaml(path))
    for key in PATH_FIELDS:
        if isinstance(recipe.get(key), str) and (path.parent / recipe[key]).is_file():
            recipe[key] = str((path.parent / recipe[key]).resolve())
    if "extends" not in recipe:
        return recipe
    base = read_recipe(str(recipe.pop("extends")), path.parent, depth + 1)
    if isinstance(data := recipe.get("data"), dict) and data.get("name") not in (
        None,
        base.get("data", {}).get("name"),
    ):
        base.pop("data", None)  # another data set has other options
    return merged(base, recipe)
