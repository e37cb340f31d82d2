"""Names for studies, models, networks, data sets and other parts, resolved through package entry points.

A checkpoint holds these names and never an import path, so opening one can only run code that the user installed
or imported.
"""

import sys
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, get_args

from robustlab.runtime.errors import UserError, unknown

Kind = Literal[
    "studies", "recipes", "models", "networks", "datamodules", "views", "sensors", "surrogates", "glossaries"
]

_SINGULAR = {"studies": "study", "datamodules": "data set"}
_imported: dict[tuple[Kind, str], Any] = {}
_imported_files: list[Path] = []


@cache
def _installed(kind: Kind) -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=f"robustlab.{kind}")}


def register[T](kind: Kind, name: str) -> Callable[[T], T]:
    """A decorator that gives a class or function of your own a name, for recipes and flags to use.

    Put it in a module, and pass that as `--import`. A checkpoint stores only the name.

    Args:
        kind: `networks`, `datamodules`, `views`, `sensors`, `surrogates`, `models` or `studies`.
        name: What to call it.

    Example:
        >>> @robustlab.register("networks", "mine")
        ... class Mine(torch.nn.Module):
        ...     def __init__(self, classes, channels, size): ...
    """
    if kind not in get_args(Kind):
        raise unknown("kind", kind, get_args(Kind))

    def add(part: T) -> T:
        _imported[kind, name] = part
        return part

    return add


def import_modules(modules: Iterable[str]) -> None:
    """Import the modules or `.py` files that the user named, for what they `register`."""
    _imported_files.clear()
    for module in modules:
        file = module.endswith(".py")
        sys.path.insert(0, str(Path(module).resolve().parent if file else Path.cwd()))
        try:
            loaded = import_module(Path(module).stem if file else module)
        except ModuleNotFoundError as error:
            raise UserError(f"--import {module}: {error}") from None
        _imported_files.append(Path(loaded.__file__ or module).resolve())


def registered() -> list[Any]:
    """Every part that has been given a name with `register`."""
    return list(_imported.values())


def imported_files() -> list[Path]:
    """The files of the modules that `import_modules` was last given."""
    return list(_imported_files)


@cache
def packages(ours: bool = True) -> set[str]:
    """The top-level packages that have entry points: those installed with robustlab, or else all the others."""
    points = (point for kind in get_args(Kind) for point in _installed(kind).values())
    return {p.module.partition(".")[0] for p in points if (p.dist is not None and p.dist.name == "robustlab") == ours}


def shipped(folder: str) -> dict[str, Path]:
    """The YAML files in that folder of each package that ships recipes, as `PACKAGE/NAME`."""
    homes = {name: Path(str(files(resolve("recipes", name)))) / folder for name in names("recipes")}
    return {f"{name}/{path.stem}": path for name, home in homes.items() for path in sorted(home.glob("*.yaml"))}


def names(kind: Kind) -> list[str]:
    """Every registered name of that kind."""
    return sorted({*_installed(kind), *(name for owner, name in _imported if owner == kind)})


def resolve(kind: Kind, name: str) -> Any:
    """The class or function that is registered under `name`."""
    if (kind, name) in _imported:
        return _imported[kind, name]
    if not (point := _installed(kind).get(name) or _installed(kind).get(name.lower())):
        error = unknown(_SINGULAR.get(kind, kind[:-1]), name, names(kind))
        raise UserError(f"{error} (a class of your own needs an entry point or --import MODULE)")
    return point.load()
