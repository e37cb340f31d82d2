"""The `robustlab` command. It imports a verb only to run it, so that help is instant."""

import atexit
import gc
import sys
from importlib import import_module
from types import ModuleType

from robustlab.cli.usage import USAGE, usage
from robustlab.runtime.commands import one_line_errors
from robustlab.runtime.errors import unknown
from robustlab.runtime.memory import keep_freed_memory


def _imported(name: str) -> ModuleType:
    """Torch and Lightning make so many lasting objects that hiding them from the collector saves seconds."""
    if name not in sys.modules:
        gc.disable()
        try:
            import_module(name)
        finally:
            gc.freeze()
            gc.enable()
            atexit.register(gc.unfreeze)  # or else triton would report them as leaks
    return sys.modules[name]


def main(argv: list[str] | None = None) -> None:
    """Run a command, such as `["train", "my-recipe.yaml"]`; by default the one that the process was given."""
    verb, *rest = (sys.argv[1:] if argv is None else argv) or ["--help"]
    with one_line_errors():
        if verb in ("-h", "--help") or (verb in USAGE and rest in (["-h"], ["--help"])):
            print(usage(verb))
        elif verb in USAGE:
            keep_freed_memory()
            _imported(f"robustlab.cli.{verb}").main(rest)
        else:
            raise unknown("command", verb, USAGE)
