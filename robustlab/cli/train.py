"""`robustlab train`."""

from pathlib import Path

from robustlab.cli.imports import add_import_flag, import_named
from robustlab.runs.plan import PlanParser
from robustlab.runs.recipes import default_recipe
from robustlab.runs.training import carry_out


def main(argv: list[str]) -> None:
    """Parse the flags, and train."""
    recipe, argv = (argv[0], argv[1:]) if argv and not argv[0].startswith("-") else (default_recipe(), argv)
    import_named(argv)
    parser = PlanParser(recipe, flags=argv)
    parser.add_argument("--out", type=Path | None, help="The run folder; by default a new one under runs/.")
    parser.add_argument("--resume", action="store_true", help="Continue the run in --out, or start it if it is new.")
    add_import_flag(parser)
    plan, flags = parser.plan(argv)
    carry_out(plan, flags.out, flags.resume)
