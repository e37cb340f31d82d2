"""The `robustlab` command. It imports a verb only to run it, so that help is instant."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

from robustlab.cli.usage import USAGE, usage
from robustlab.runtime.errors import UserError, unknown


@contextmanager
def one_line_errors() -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        print(f"error: {' '.join(str(error).split())}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


def _imported(name: str) -> ModuleType:
    """Torch and Lightning make so many lasting objects that hiding them from the collector saves seconds."""
    if name not in sys.modules:
        gc.disable()
        try:
            import_module(name)
        finally:
            gc.freeze()
            gc.enable()
    return sys.modules[name]


def main(argv: list[str] | None = None) -> None:
    verb, *rest = (sys.argv[1:] if argv is None else argv) or ["--help"]
    with one_line_errors():
        if verb in ("-h", "--help") or (verb in USAGE and rest in (["-h"], ["--help"])):
            print(usage(verb))
        elif verb in USAGE:
            _imported(f"robustlab.cli.{verb}").main(rest)
        else:
            raise unknown("command", verb, USAGE)
