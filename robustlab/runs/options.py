"""Checking options against the signatures that take them, whether from a recipe, from Python or from flags."""

import inspect
import re
from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass
from itertools import pairwise
from pathlib import Path
from types import NoneType
from typing import Any, NoReturn, get_args, get_type_hints

from jsonargparse import ArgumentParser

from robustlab.data.split import Data
from robustlab.runtime import registry
from robustlab.runtime.errors import UserError, require, unknown


class Parser(ArgumentParser):
    """A jsonargparse parser that reports bad input as one line."""

    def __init__(self, verb: str = "", **options: Any) -> None:
        super().__init__(**{"prog": f"robustlab {verb}", "allow_abbrev": False, **options})

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        if found := re.match(r"unrecognized arguments: (--[^\s=]+)", message, re.IGNORECASE):
            raise unknown("flag", found[1], (flag for action in self._actions for flag in action.option_strings))
        raise UserError(re.split(r"\n\s*Errors:|Subtypes:", message)[0])

    def add_data(self, name: object) -> None:
        """Add the options of the data set called `name`. Each stage and attack has a batch size of its own."""
        choices = ", ".join(registry.names("datamodules"))
        require(name, f"name a data set with --data.name: {choices}")
        self.add_argument("--data.name", type=str, help=f"One of {choices}.")
        kind = registry.resolve("datamodules", str(name))
        skipped: set[str | int] = {"batch_size"} if kind.__module__.partition(".")[0] in registry.packages() else set()
        self.add_class_arguments(kind, "data", instantiate=False, skip=skipped)


def peek(flags: Sequence[str], flag: str) -> list[str]:
    """A flag's values, for the few flags that decide which other flags exist."""
    words = [part for word in flags for part in (word.split("=", 1) if word.startswith("--") else [word])]
    return [value for word, value in pairwise(words) if word == flag]


def require_values(kind: type, values: Any, prefix: str = "") -> None:
    """Refuse `null` for an argument of `kind` that needs a value, which the parser would let through."""
    hints = get_type_hints(kind if is_dataclass(kind) else kind.__init__)  # type: ignore[misc]
    for name in (name for name in inspect.signature(kind).parameters if name in hints and name in values):
        require(values[name] is not None or NoneType in get_args(hints[name]), f"{prefix}{name} needs a value")
        if is_dataclass(hint := hints[name]):
            require_values(hint, values[name], f"{prefix}{name}.")  # type: ignore[arg-type]


def data_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """A data set's `name` and all its options, checked, as plain values that open it again from any folder."""
    parser = Parser()
    parser.add_data(given.get("name"))
    options = parser.parse_object({"data": {k: str(v) if isinstance(v, Path) else v for k, v in given.items()}}).data
    require_values(registry.resolve("datamodules", options.name), options, "data.")
    hints = get_type_hints(registry.resolve("datamodules", options.name).__init__)
    paths = {key for key, hint in hints.items() if Path in (hint, *get_args(hint))}
    is_path = lambda key, value: isinstance(value, Path) or (key in paths and isinstance(value, str))  # noqa: E731
    return {key: str(Path(v).expanduser().resolve()) if is_path(key, v) else v for key, v in options.items()}


def new_data(options: Mapping[str, Any]) -> Data:
    """The data set that `data_options` describe, before its images are read."""
    return registry.resolve("datamodules", options["name"])(**{k: v for k, v in options.items() if k != "name"})


def open_data(options: Mapping[str, Any]) -> Data:
    """The same, with its images read."""
    (data := new_data(options)).setup()
    return data
