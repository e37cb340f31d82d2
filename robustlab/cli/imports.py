"""The `--import` flag, which has to take effect before the other flags can be parsed."""

from robustlab.runs.options import Parser, peek
from robustlab.runtime.registry import import_modules


def import_named(argv: list[str]) -> None:
    """Import the modules that `argv` names."""
    import_modules(peek(argv, "--import"))


def add_import_flag(parser: Parser) -> None:
    """Let `parser` accept the flag, and list it in its help."""
    parser.add_argument("--import", action="append", metavar="MODULE", help="A module that registers your own classes.")
