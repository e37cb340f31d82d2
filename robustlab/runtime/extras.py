"""Libraries that only some features need, and that are therefore installed as extras."""

from importlib import import_module
from typing import Any

from robustlab.runtime.errors import UserError


def import_extra(module: str, extra: str) -> Any:
    """The module, or a refusal with the command that installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        raise UserError(f"{error.name} is not installed; in robustlab's folder, run pip install '.[{extra}]'") from None
