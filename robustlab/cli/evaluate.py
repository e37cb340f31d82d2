"""`robustlab evaluate`."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from robustlab.cli.imports import add_import_flag, import_named
from robustlab.evaluation.settings import Settings
from robustlab.models.outside import Architecture
from robustlab.runs.devices import TrainerOptions
from robustlab.runs.evaluating import evaluate_run
from robustlab.runs.opening import Images, record_of
from robustlab.runs.options import Parser, peek, require_values
from robustlab.runs.tracking import WandbOptions
from robustlab.runtime.errors import require


def _parser() -> Parser:
    parser = Parser("evaluate RUN_DIR|FILE|HUB:NAME")
    parser.add_argument("--battery", help="A battery's name or file; by default the one that the run closed with.")
    parser.add_argument("--attack", action="append", metavar="SPEC", help="Such as pgd:eps=8/255. May be repeated.")
    parser.add_argument("--threat", help="For --attack; adaptive by default.")
    parser.add_argument("--out", type=Path | None, help="By default a new folder under the run's evaluations/.")
    parser.add_argument(
        "--surrogate", help="A differentiable imitation to search through: a model, or a registered name."
    )
    parser.add_class_arguments(Images, instantiate=False)
    parser.add_class_arguments(Architecture, instantiate=False, skip={"mean", "std", "trust"})
    parser.add_argument("--mean", type=float, nargs="+", help="What the network expects subtracted; 0 if nothing.")
    parser.add_argument("--std", type=float, nargs="+", help="What it expects divided out; 1 if nothing.")
    parser.add_argument("--trust", action="store_true", help="Open a file even though that can run its author's code.")
    parser.add_class_arguments(Settings, instantiate=False)
    parser.add_argument("--trainer", type=TrainerOptions)
    parser.add_argument("--wandb", type=WandbOptions)
    add_import_flag(parser)
    return parser


def parse(source: str, argv: list[str]) -> dict[str, Any]:
    """The arguments for `evaluate_run`. Only those that were typed, so that the run's record holds for the rest."""
    import_named(argv)
    parser, typed = _parser(), {word.partition("=")[0].removeprefix("--") for word in argv if word.startswith("--")}
    name = next(reversed(peek(argv, "--data.name")), "folder" if "images" in typed else None)
    if not name:
        outside = Architecture(next(iter(peek(argv, "--network")), None), trust="trust" in typed)
        name = record_of(source, outside).get("data", {}).get("name")
    if name or not {"-h", "--help"} & set(argv):
        parser.add_data(name)
    flags = parser.parse_args(argv)
    for kind, values in (Settings, flags), (TrainerOptions, flags.trainer), (WandbOptions, flags.wandb):
        require_values(kind, values or {})
    flags = parser.instantiate(flags)
    names = [field.name for kind in (Images, Architecture, Settings) for field in fields(kind)]
    arguments = {name: flags[name] for name in [*names, "battery", "threat", "out", "surrogate"] if name in typed}
    data = {key: value for key, value in flags.data.items() if f"data.{key}" in typed}
    return arguments | {"attacks": flags.attack, "data": data, "trainer": flags.trainer, "wandb": flags.wandb}


def main(argv: list[str]) -> None:
    """Parse the flags, and evaluate."""
    require(argv and not argv[0].startswith("-"), "name a run folder, a checkpoint or a hub's model first; see --help")
    evaluate_run(argv[0], **parse(argv[0], argv[1:]))
