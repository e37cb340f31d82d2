"""The `robustlab` command. It imports a verb only to run it, so that help is instant."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from robustlab.cli.usage import USAGE, usage
from robustlab.errors import UserError, unknown


@contextmanager
def one_line_errors() -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        print(f"error: {' '.join(str(error).split())}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


def main(argv: list[str] | None = None) -> None:
    verb, *rest = (sys.argv[1:] if argv is None else argv) or ["--help"]
    with one_line_errors():
        if verb in ("-h", "--help") or (verb in USAGE and rest in (["-h"], ["--help"])):
            print(usage(verb))
        elif verb in USAGE:
            import_module(f"robustlab.cli.{verb}").main(rest)
        else:
            raise unknown("command", verb, USAGE)
