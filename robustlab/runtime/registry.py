"""Names for studies, models, networks, data sets, views and sensors, resolved through package entry points.

A checkpoint holds these names and never an import path, so opening one can only run code that the user installed
or imported.
"""

import sys
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, Literal, TypeVar

from robustlab.runtime.errors import UserError, unknown

Kind = Literal["studies", "recipes", "models", "networks", "datamodules", "views", "sensors"]
T = TypeVar("T")

_SINGULAR = {"studies": "study", "datamodules": "data set"}
_imported: dict[tuple[Kind, str], Any] = {}


@cache
def _installed(kind: Kind) -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=f"robustlab.{kind}")}


def register(kind: Kind, name: str) -> Callable[[T], T]:
    """Decorator that names a class or function of your own, for modules loaded with `--import`."""

    def add(part: T) -> T:
        _imported[kind, name] = part
        return part

    return add


def import_modules(modules: Iterable[str]) -> None:
    """Import the modules or `.py` files that the user named, for what they `register`."""
    for module in modules:
        file = module.endswith(".py")
        sys.path.insert(0, str(Path(module).resolve().parent if file else Path.cwd()))
        try:
            import_module(Path(module).stem if file else module)
        except ModuleNotFoundError as error:
            raise UserError(f"--import {module}: {error}") from None


def names(kind: Kind) -> list[str]:
    return sorted({*_installed(kind), *(name for owner, name in _imported if owner == kind)})


def resolve(kind: Kind, name: str) -> Any:
    if (kind, name) in _imported:
        return _imported[kind, name]
    if not (point := _installed(kind).get(name) or _installed(kind).get(name.lower())):
        error = unknown(_SINGULAR.get(kind, kind[:-1]), name, names(kind))
        raise UserError(f"{error} (a class of your own needs an entry point or --import MODULE)")
    return point.load()
