"""What the verbs' command lines share."""

import logging
import re
import warnings
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any, NoReturn

from jsonargparse import ArgumentParser, Namespace

from robustlab.data.split import Data
from robustlab.runtime import registry
from robustlab.runtime.errors import UserError, require, unknown
from robustlab.runtime.memory import keep_freed_memory


class Parser(ArgumentParser):
    """Reports bad input as one line."""

    def __init__(self, verb: str = "", **options: Any) -> None:
        super().__init__(**{"prog": f"robustlab {verb}", "allow_abbrev": False, **options})
        self.add_argument(
            "--import", action="append", metavar="MODULE", help="A module that registers your own classes."
        )

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        if found := re.match(r"unrecognized arguments: (--[^\s=]+)", message, re.IGNORECASE):
            raise unknown("flag", found[1], (flag for action in self._actions for flag in action.option_strings))
        raise UserError(re.split(r"\n\s*Errors:|Subtypes:", message)[0])

    def add_data(self, recorded: dict[str, Any], argv: list[str]) -> dict[str, Any]:
        """Add the flags of the data set that `--data.name` or `recorded` names, and return their first values."""
        name = next(reversed(peek(argv, "--data.name")), recorded.get("name"))
        require(name, f"name a data set with --data.name: {', '.join(registry.names('datamodules'))}")
        self.add_argument("--data.name", type=str, help=f"One of {', '.join(registry.names('datamodules'))}.")
        self.add_class_arguments(registry.resolve("datamodules", str(name)), "data", instantiate=False)
        return recorded if name == recorded.get("name") else {"name": name}


def peek(argv: list[str], flag: str) -> list[str]:
    """A flag's values, for the few flags that decide which other flags exist."""
    words = [part for word in argv for part in (word.split("=", 1) if word.startswith("--") else [word])]
    return [value for word, value in pairwise(words) if word == flag]


def start(argv: list[str]) -> None:
    """Import the user's modules, and silence Lightning's advice about choices that are ours and deliberate."""
    keep_freed_memory()
    registry.import_modules(peek(argv, "--import"))
    for library in ("pytorch_lightning", "lightning_fabric"):
        import_module(library)
        logging.getLogger(library).setLevel(logging.WARNING)
        warnings.filterwarnings("ignore", module=library)


def open_data(options: Namespace) -> tuple[Data, dict[str, Any]]:
    """The data, read and checked, and the plain options that open them again from any folder."""
    plain = {
        key: str(value.expanduser().resolve()) if isinstance(value, Path) else value for key, value in options.items()
    }
    data = registry.resolve("datamodules", plain["name"])(**{key: plain[key] for key in plain if key != "name"})
    data.setup()
    return data, plain
